-- Which kernels and transfers matter to the time from ?1 to ?2, whose operators and API calls are in nearby_* already.
-- from_ns and to_ns widen that time to take in all work that was launched in it, from its launch to its end.
-- `edges` is a JSON list of the times at which each device's work last ended before from_ns, and first began after
-- to_ns. Those neighbours bound the device's idle gaps.
WITH work AS NOT MATERIALIZED (
  SELECT device, grid_id IS NULL AND api_call_id IS NULL AS may_be_cpu, op_id, api_call_id, start_ns, end_ns
  FROM main.kernel_events
  UNION ALL SELECT device, false, op_id, api_call_id, start_ns, end_ns FROM main.transfer_events
), launched AS MATERIALIZED (
  SELECT start_ns, end_ns, (SELECT start_ns FROM main.api_call_events WHERE id = api_call_id) AS call_ns FROM work
  WHERE start_ns BETWEEN ?1 AND ?2 OR op_id IN (SELECT id FROM nearby_op_events)
     OR api_call_id IN (SELECT id FROM nearby_api_call_events)
), reach AS MATERIALIZED (
  SELECT min(time_ns) AS from_ns, max(time_ns) AS to_ns FROM (
    SELECT ?1 AS time_ns UNION ALL SELECT ?2 UNION ALL SELECT start_ns FROM launched
    UNION ALL SELECT end_ns FROM launched UNION ALL SELECT call_ns FROM launched
  )
), neighbours AS MATERIALIZED (
  SELECT max(end_ns) FILTER (WHERE end_ns < from_ns) AS before_ns,
         min(start_ns) FILTER (WHERE start_ns > to_ns) AS after_ns
  FROM reach CROSS JOIN work WHERE end_ns >= start_ns GROUP BY device, may_be_cpu
)
SELECT from_ns, to_ns, (
  SELECT json_group_array(ns) FROM (SELECT before_ns AS ns FROM neighbours UNION SELECT after_ns FROM neighbours)
) AS edges FROM reach
