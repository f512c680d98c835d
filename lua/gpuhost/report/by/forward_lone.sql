-- Backward operators whose forward is not in the trace, added up by their own site, with all that is inside them.
-- ?1 lists the sites of the outermost backward operators. A wrapper may leave the link to the operator in it.
WITH lone AS MATERIALIZED (
  SELECT id, site_id, end_ns - start_ns AS host_ns FROM op_events
  WHERE site_id IN (SELECT value FROM json_each(?1)) AND forward_id IS NULL
    AND id NOT IN (SELECT parent_id FROM nearby_op_events WHERE forward_id IS NOT NULL AND parent_id IS NOT NULL)
), climb(op_id, device_ns) AS (
  SELECT op_id, sum(end_ns - start_ns) FROM kernel_events WHERE op_id IS NOT NULL AND EXISTS (SELECT 1 FROM lone)
  GROUP BY op_id
  UNION ALL
  SELECT parent_id, device_ns FROM climb JOIN main.op_events AS op ON op.id = climb.op_id
  WHERE parent_id < op.id AND forward_id IS NULL
), totals AS MATERIALIZED (
  SELECT op_id, sum(device_ns) AS device_ns FROM climb GROUP BY op_id
)
SELECT site_id, count(*) AS calls, total(host_ns) AS backward_host_ns, total(device_ns) AS backward_device_ns
FROM lone LEFT JOIN totals ON op_id = id
GROUP BY site_id
