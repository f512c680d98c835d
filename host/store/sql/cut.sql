-- The head of a query that is to see only part of a run: each table of events is hidden behind a filter of its name.
-- lua/gpuhost/runfile/cut.lua fills in the braces. Work on a device goes by the time of its launch, and a range that
-- reaches beyond the part is shortened.
WITH op_events AS NOT MATERIALIZED (
  SELECT * FROM main.op_events WHERE {has_site} AND next_window(start_ns) <= start_ns
), range_events AS NOT MATERIALIZED (
  SELECT id, parent_id, site_id, process, thread, max(start_ns, next_window(start_ns)) AS start_ns,
         min(end_ns, {end_ns}) AS end_ns, is_open, self_ns, first_op_id, last_op_id,
         iif(next_window(start_ns) <= start_ns AND end_ns <= {end_ns}, peak_bytes, NULL) AS peak_bytes
  FROM main.range_events AS e
  WHERE {has_site} AND next_window(e.start_ns) < max(coalesce(e.end_ns, {end_ns}), e.start_ns + 1)
), kernel_events AS NOT MATERIALIZED (
  SELECT * FROM main.kernel_events AS e WHERE {has_site} AND {is_launched_inside}
), transfer_events AS NOT MATERIALIZED (
  SELECT * FROM main.transfer_events AS e WHERE {has_site} AND {is_launched_inside}
), api_call_events AS NOT MATERIALIZED (
  SELECT * FROM main.api_call_events
  WHERE {has_site} AND next_window(start_ns) <= start_ns
     OR id IN (SELECT api_call_id FROM kernel_events WHERE graph_node
               UNION SELECT api_call_id FROM transfer_events WHERE graph_node)
), overhead_events AS NOT MATERIALIZED (
  SELECT * FROM main.overhead_events WHERE {has_site} AND next_window(start_ns) <= start_ns
), mark_events AS NOT MATERIALIZED (
  SELECT * FROM main.mark_events WHERE next_window(time_ns) <= time_ns
), metric_events AS NOT MATERIALIZED (
  SELECT * FROM main.metric_events WHERE next_window(time_ns) <= time_ns
), capture_events AS NOT MATERIALIZED (
  SELECT c.id, max(c.start_ns, from_ns) AS start_ns, min(c.end_ns, to_ns) AS end_ns, is_open,
         (SELECT max(peak_bytes) FROM op_events) AS peak_bytes, dropped, stall_ns, launches, lost, untimed,
         clock_step_ns
  FROM (SELECT json_extract(value, '$[0]') AS from_ns, json_extract(value, '$[1]') AS to_ns FROM json_each('{spans}'))
  JOIN main.capture_events AS c ON c.start_ns < to_ns AND c.end_ns > from_ns
)
