-- Kernels and transfers, each with a flow from its launch. What overlaps on a stream goes to a further lane of it,
-- because viewers expect one thread's events to nest. A flow's id is the correlation, as in PyTorch, unless several
-- events share that: Perfetto ends a flow only once. Holistic Trace Analysis overlooks stream 0, so if the run
-- :has_cpu_kernels, their streams count from 1.
WITH work AS NOT MATERIALIZED (
  SELECT 2 * id AS key, coalesce(device, 0) AS device,
         coalesce(stream, 0) + (:has_cpu_kernels AND api_call_id IS NULL AND grid_id IS NULL) AS stream, start_ns,
         end_ns
  FROM kernel_events
  UNION ALL
  SELECT 2 * id + 1, coalesce(device, 0), coalesce(stream, 0), start_ns, end_ns FROM transfer_events
), in_lanes AS (
  SELECT *, lane(start_ns, coalesce(end_ns, start_ns)) OVER (
    PARTITION BY device, stream ORDER BY start_ns ROWS UNBOUNDED PRECEDING
  ) AS lane
  FROM work
), shared AS MATERIALIZED (
  SELECT coalesce(api_call_id, :last_call_id + op_id) AS correlation FROM (
    SELECT api_call_id, op_id FROM kernel_events UNION ALL SELECT api_call_id, op_id FROM transfer_events
  )
  GROUP BY correlation HAVING count(*) > 1
), events AS (
  SELECT key, lane, e.device, e.stream, e.start_ns, e.end_ns, :device_pid + e.device AS pid,
         e.stream + 1000000 * (lane >> 1) AS tid, k.grid_id, k.block_id, k.registers, k.shared_bytes, k.flops,
         k.bytes AS kernel_bytes, t.bytes, coalesce(k.name_id, t.name_id) AS name_id,
         coalesce(k.op_id, t.op_id) AS op_id, coalesce(k.range_id, t.range_id) AS range_id,
         coalesce(k.api_call_id, t.api_call_id) AS call_id, coalesce(k.graph_node, t.graph_node) AS graph_node,
         coalesce(k.api_call_id, t.api_call_id, :last_call_id + k.op_id, :last_call_id + :last_op_id + key) AS correlation
  FROM in_lanes AS e
  LEFT JOIN main.kernel_events AS k ON k.id = iif(key & 1, NULL, key >> 1)
  LEFT JOIN main.transfer_events AS t ON t.id = iif(key & 1, key >> 1, NULL)
)
SELECT iif(lane & 1, 'M', NULL) AS ph, 'thread_name' AS name, pid, tid,
       'stream ' || e.stream || iif(lane > 1, ' (overlapping)', '') AS "args.name",

       'X' AS ph, CASE WHEN NOT key & 1 THEN 'kernel' WHEN name.text GLOB 'Memset*' THEN 'gpu_memset'
                       ELSE 'gpu_memcpy' END AS cat,
       coalesce(name.text, '') AS name, pid, tid, coalesce(e.start_ns, 0) + :shift_ns AS "ts:us",
       coalesce(e.end_ns - e.start_ns, 0) AS "dur:us",
       coalesce(e.op_id, :last_op_id + e.range_id) AS "args.External id", e.device AS "args.device",
       e.stream AS "args.stream",
       e.correlation AS "args.correlation", registers AS "args.registers per thread",
       shared_bytes AS "args.shared memory", grid.text AS "args.grid:list", block.text AS "args.block:list",
       graph_node AS "args.graph node id", e.flops AS "args.flops", kernel_bytes AS "args.bytes moved",
       e.bytes AS "args.bytes", 1.0 * e.bytes / (e.end_ns - e.start_ns) AS "args.memory bandwidth (GB/s)",
       iif(e.end_ns IS NULL, 1, NULL) AS "args.untimed",

       iif(coalesce(call.id, op.id), 's', NULL) AS ph,
       iif(e.correlation IN shared, :last_call_id + :last_op_id + key, e.correlation) AS id,
       coalesce(call.process, op.process) AS pid,
       coalesce(call.thread, op.thread) AS tid, coalesce(call.start_ns, op.start_ns) + :shift_ns AS "ts:us",
       'ac2g' AS cat, 'ac2g' AS name,

       iif(coalesce(call.id, op.id), 'f', NULL) AS ph,
       iif(e.correlation IN shared, :last_call_id + :last_op_id + key, e.correlation) AS id, pid, tid,
       coalesce(e.start_ns, 0) + :shift_ns AS "ts:us", 'ac2g' AS cat, 'ac2g' AS name, 'e' AS bp
FROM events AS e
LEFT JOIN main.api_call_events AS call ON call.id = e.call_id
LEFT JOIN main.op_events AS op ON op.id = e.op_id
LEFT JOIN names AS name ON name.id = e.name_id
LEFT JOIN names AS grid ON grid.id = e.grid_id
LEFT JOIN names AS block ON block.id = e.block_id
