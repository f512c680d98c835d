-- The host's time in some gaps, by thread and by site or call. The gaps are the reader's windows.
WITH RECURSIVE events AS NOT MATERIALIZED (
  SELECT site_id, NULL AS name_id, process, thread, start_ns, coalesce(end_ns, 1 << 62) AS end_ns
  FROM nearby_range_events
  UNION ALL
  SELECT site_id, NULL, process, thread, start_ns, end_ns FROM nearby_op_events
  UNION ALL
  SELECT NULL, name_id, process, thread, start_ns, end_ns FROM nearby_api_call_events
  UNION ALL
  SELECT NULL, name_id, process, thread, start_ns, end_ns FROM nearby_overhead_events
), touches AS (
  SELECT *, next_window(start_ns) AS gap_ns FROM events WHERE next_window(start_ns) < end_ns
  UNION ALL
  SELECT site_id, name_id, process, thread, start_ns, end_ns, next_window(window_end(gap_ns)) FROM touches
  WHERE next_window(window_end(gap_ns)) < end_ns
)
SELECT gap_ns, process, thread, site_id, (SELECT text FROM names WHERE id = name_id) AS call,
       sum(min(end_ns, window_end(gap_ns)) - max(start_ns, gap_ns)) AS host_ns
FROM touches
GROUP BY gap_ns, process, thread, site_id, name_id
