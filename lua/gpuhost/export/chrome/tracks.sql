-- The names and order of processes and of the host's threads. Each process is named after the :program.
WITH threads AS MATERIALIZED (
  SELECT DISTINCT process, thread FROM (
    SELECT process, thread FROM range_events
    UNION ALL SELECT process, thread FROM op_events
    UNION ALL SELECT process, thread FROM api_call_events
    UNION ALL SELECT process, thread FROM mark_events
  )
), tracks AS (
  SELECT process AS pid, thread AS tid, 'thread ' || thread AS name, NULL AS label, NULL AS position FROM threads
  UNION ALL
  SELECT DISTINCT process, NULL, :program, 'CPU', process FROM threads
  UNION ALL
  SELECT :device_pid + device, NULL, :program, iif(:device = 'cpu', 'CPU kernels', 'GPU ' || device),
         (1 << 24) + device FROM (
    SELECT DISTINCT coalesce(device, 0) AS device
    FROM (SELECT device FROM kernel_events UNION ALL SELECT device FROM transfer_events)
  )
  UNION ALL
  SELECT -1, NULL, 'Overhead', NULL, 1 << 25 WHERE EXISTS (SELECT 1 FROM overhead_events)
)
SELECT 'M' AS ph, iif(tid IS NULL, 'process_name', 'thread_name') AS name, pid, coalesce(tid, 0) AS tid,
       name AS "args.name",
       iif(label IS NULL, NULL, 'M') AS ph, 'process_labels' AS name, pid, 0 AS tid, label AS "args.labels",
       iif(position IS NULL, NULL, 'M') AS ph, 'process_sort_index' AS name, pid, 0 AS tid,
       position AS "args.sort_index"
FROM tracks
