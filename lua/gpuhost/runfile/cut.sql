-- The common table expressions of a query on a part of a run. Each hides a table of events behind a filter of its name.
-- part_tables.lua provides `part` and `nearby_*`, and bindings/export.h describes the functions. The braces stand for
-- cut_work.sql. A range that reaches beyond the part is shortened.
part_sites AS (SELECT value FROM part, json_each(part.site_ids)),
before_capture AS (SELECT id FROM main.sites WHERE kind = 4),
own_spans AS MATERIALIZED (
  SELECT json_extract(value, '$.process') AS of_process, json_extract(value, '$.start_ns') AS own_from_ns,
         coalesce(json_extract(value, '$.end_ns'), 1 << 62) AS own_to_ns
  FROM part, json_each(part.own_spans)
), op_events AS NOT MATERIALIZED (
  SELECT * FROM nearby_op_events AS e WHERE ((SELECT site_ids IS NULL FROM part) OR site_id IN part_sites)
    AND process IS coalesce((SELECT process FROM part), process) AND in_window(start_ns)
    AND ((SELECT own_spans IS NULL FROM part) OR EXISTS (
      SELECT 1 FROM own_spans WHERE of_process = e.process AND e.start_ns >= own_from_ns AND e.start_ns < own_to_ns))
), range_events AS NOT MATERIALIZED (
  SELECT id, parent_id, site_id, process, thread, max(start_ns, next_window(start_ns)) AS start_ns,
         min(end_ns, (SELECT to_ns FROM part)) AS end_ns, is_open, self_ns, first_op_id, last_op_id,
         iif(in_window(start_ns) AND end_ns <= (SELECT to_ns FROM part), peak_bytes, NULL) AS peak_bytes
  FROM nearby_range_events AS e WHERE ((SELECT site_ids IS NULL FROM part) OR site_id IN part_sites)
    AND process IS coalesce((SELECT process FROM part), process)
    AND next_window(e.start_ns) < max(coalesce(e.end_ns, (SELECT to_ns FROM part)), e.start_ns + 1)
    AND ((SELECT own_spans IS NULL FROM part) OR EXISTS (
      SELECT 1 FROM own_spans WHERE of_process = e.process AND e.start_ns < own_to_ns AND coalesce(e.end_ns, 1 << 62) > own_from_ns))
), kernel_events AS NOT MATERIALIZED (
  SELECT * FROM nearby_kernel_events AS e WHERE {is_work_in_part}
), transfer_events AS NOT MATERIALIZED (
  SELECT * FROM nearby_transfer_events AS e WHERE {is_work_in_part}
), api_call_events AS NOT MATERIALIZED (
  SELECT * FROM nearby_api_call_events AS e WHERE ((SELECT site_ids IS NULL FROM part) OR site_id IN part_sites)
    AND process IS coalesce((SELECT process FROM part), process) AND in_window(start_ns)
    AND ((SELECT own_spans IS NULL FROM part) OR EXISTS (
      SELECT 1 FROM own_spans WHERE of_process = e.process AND e.start_ns >= own_from_ns AND e.start_ns < own_to_ns))
    OR id IN (SELECT api_call_id FROM kernel_events WHERE graph_node
              UNION SELECT api_call_id FROM transfer_events WHERE graph_node)
), overhead_events AS NOT MATERIALIZED (
  SELECT * FROM nearby_overhead_events AS e WHERE ((SELECT site_ids IS NULL FROM part) OR site_id IN part_sites)
    AND process IS coalesce((SELECT process FROM part), process) AND in_window(start_ns)
    AND ((SELECT own_spans IS NULL FROM part) OR EXISTS (
      SELECT 1 FROM own_spans WHERE of_process = e.process AND e.start_ns >= own_from_ns AND e.start_ns < own_to_ns))
), mark_events AS NOT MATERIALIZED (
  SELECT * FROM nearby_mark_events WHERE in_window(time_ns)
), metric_events AS NOT MATERIALIZED (
  SELECT * FROM nearby_metric_events WHERE in_window(time_ns)
), capture_events AS NOT MATERIALIZED (
  SELECT c.id, max(c.start_ns, from_ns) AS start_ns, min(c.end_ns, to_ns) AS end_ns, is_open,
         (SELECT max(peak_bytes) FROM op_events) AS peak_bytes, dropped, stall_ns, launches, lost, untimed,
         clock_step_ns
  FROM (SELECT json_extract(value, '$[0]') AS from_ns, json_extract(value, '$[1]') AS to_ns
        FROM part, json_each(part.spans))
  JOIN main.capture_events AS c ON c.start_ns < to_ns AND c.end_ns > from_ns
)
