-- What the other queries of this folder need to know of a run. Each column becomes their parameter of that name:
--   shift_ns      makes the earliest time 0 if it is negative, since Perfetto drops such events
--   last_ns       where whatever never ended is cut off
--   last_op_id    ranges have their "External id" above this
--   last_call_id  work without an API call has its "correlation" above this
--   device_pid    the pid of device 0: 0 as in PyTorch, unless a process has such a number
--   process       the process that gets the counters
WITH extents (first_ns, last_ns, process) AS (
  SELECT min(start_ns), max(coalesce(end_ns, start_ns)), min(process) FROM nearby_range_events
  UNION ALL SELECT min(start_ns), max(coalesce(end_ns, start_ns)), min(process) FROM nearby_op_events
  UNION ALL SELECT min(start_ns), max(coalesce(end_ns, start_ns)), min(process) FROM nearby_api_call_events
  UNION ALL SELECT min(time_ns), max(time_ns), min(process) FROM nearby_mark_events
  UNION ALL SELECT min(start_ns), max(coalesce(end_ns, start_ns)), NULL FROM nearby_overhead_events
  UNION ALL SELECT min(start_ns), max(coalesce(end_ns, start_ns)), NULL FROM nearby_kernel_events
  UNION ALL SELECT min(start_ns), max(coalesce(end_ns, start_ns)), NULL FROM nearby_transfer_events
  UNION ALL SELECT min(start_ns), max(coalesce(end_ns, start_ns)), NULL FROM main.capture_events
)
SELECT max(0, -coalesce(min(first_ns), 0)) AS shift_ns, coalesce(max(last_ns), 0) AS last_ns,
       (SELECT coalesce(max(id), 0) FROM main.op_events) AS last_op_id,
       (SELECT coalesce(max(id), 0) FROM main.api_call_events) AS last_call_id,
       iif(min(process) < 64, 1 << 24, 0) AS device_pid, coalesce(min(process), 1) AS process
FROM extents
