-- What the other chrome_*.sql need to know of a whole run. They take these as the parameters
--   ?1 shift_ns, which makes the earliest time 0 if it is negative, since Perfetto drops such events
--   ?2 last_ns, where whatever never ended is cut off
--   ?3 last_op_id, above which ranges have their "External id"
--   ?4 last_call_id, above which work without an API call has its "correlation"
--   ?5 device_pid, the pid of device 0: 0 as in PyTorch, unless a process has such a number
WITH spans AS (
  SELECT start_ns, end_ns, process FROM range_events
  UNION ALL SELECT start_ns, end_ns, process FROM op_events
  UNION ALL SELECT start_ns, end_ns, process FROM api_call_events
  UNION ALL SELECT time_ns, NULL, process FROM mark_events
  UNION ALL SELECT start_ns, end_ns, NULL FROM overhead_events
  UNION ALL SELECT start_ns, end_ns, NULL FROM kernel_events
  UNION ALL SELECT start_ns, end_ns, NULL FROM transfer_events
  UNION ALL SELECT start_ns, end_ns, NULL FROM capture_events
)
SELECT count(*) AS count, max(0, -coalesce(min(start_ns), 0)) AS shift_ns,
       coalesce(max(coalesce(end_ns, start_ns)), 0) AS last_ns,
       (SELECT coalesce(max(id), 0) FROM op_events) AS last_op_id,
       (SELECT coalesce(max(id), 0) FROM api_call_events) AS last_call_id,
       iif(min(process) < 64, 1 << 24, 0) AS device_pid, coalesce(min(process), 1) AS process
FROM spans
