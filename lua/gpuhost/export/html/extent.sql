-- The times at which the timeline of the HTML page begins and ends.
SELECT coalesce(min(start_ns), 0) AS first_ns, coalesce(max(coalesce(end_ns, start_ns)), 0) AS last_ns FROM (
  SELECT start_ns, end_ns FROM range_events
  UNION ALL SELECT start_ns, end_ns FROM op_events
  UNION ALL SELECT start_ns, end_ns FROM api_call_events
  UNION ALL SELECT time_ns, NULL FROM mark_events
  UNION ALL SELECT start_ns, end_ns FROM kernel_events
  UNION ALL SELECT start_ns, end_ns FROM transfer_events
)
