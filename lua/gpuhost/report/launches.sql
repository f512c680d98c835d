-- Ranges, and the work that was launched, in order of time within each thread, or each process if :by_process.
-- from_ns to to_ns is the time on the host: of the API call, or, on the CPU, the kernel's start. In a replayed graph,
-- the operator stands in for the call. `bucket` names the sum in call_tree.lua that the work is in.
-- :with_calls adds transfers and all API calls. :with_waits adds the calls that wait for the GPU.
WITH work AS (
  SELECT 'kernel' AS kind, site_id, op_id, range_id, api_call_id, graph_node, process, start_ns, end_ns,
         printf('%d %d %d %d %d %d %d', site_id, name_id, grid_id, block_id, registers, shared_bytes,
                graph_node IS NOT NULL) AS bucket
  FROM kernel_events
  UNION ALL
  SELECT 'transfer', site_id, op_id, range_id, api_call_id, graph_node, process, start_ns, end_ns,
         printf('transfer %d %d', site_id, name_id)
  FROM transfer_events WHERE :with_calls
), waits AS MATERIALIZED (
  SELECT id, iif(text GLOB 'cudaDevice*' OR text GLOB 'cuCtx*' OR text GLOB 'cudaThread*', 'device_wait', 'wait')
    AS kind FROM names WHERE :with_waits AND text GLOB 'cu*Synchronize*'
)
SELECT kind, process, thread, iif(:by_process, 0, thread) AS lane, from_ns, to_ns, site_id, start_ns, end_ns, bucket FROM (
  SELECT 'range' AS kind, process, thread, start_ns AS from_ns,
         iif(is_open, NULL, end_ns) AS to_ns, site_id, NULL AS start_ns, NULL AS end_ns, NULL AS bucket, id
  FROM range_events
  UNION ALL
  SELECT work.kind, work.process, coalesce(call.thread, op.thread, around.thread),
         iif(call.id IS NULL, work.start_ns, iif(work.graph_node AND op.id, op.start_ns, call.start_ns)),
         iif(call.id IS NULL, work.start_ns,
             iif(work.graph_node AND op.id, op.start_ns, coalesce(call.end_ns, call.start_ns))),
         work.site_id, work.start_ns, work.end_ns, work.bucket, NULL
  FROM work
  LEFT JOIN api_call_events AS call ON call.id = work.api_call_id
  LEFT JOIN op_events AS op ON op.id = work.op_id
  LEFT JOIN range_events AS around ON around.id = work.range_id AND call.id IS NULL
  WHERE coalesce(call.id, op.id, around.id) IS NOT NULL
  UNION ALL
  SELECT 'api', process, thread, start_ns, coalesce(end_ns, start_ns), site_id, start_ns, end_ns,
         printf('api %d %d', site_id, name_id), NULL
  FROM api_call_events WHERE :with_calls
  UNION ALL
  SELECT waits.kind, process, thread, start_ns, end_ns, site_id, start_ns, end_ns, NULL, NULL
  FROM api_call_events CROSS JOIN waits ON waits.id = name_id WHERE :with_waits AND end_ns IS NOT NULL
)
WHERE from_ns IS NOT NULL
ORDER BY process, lane, from_ns, id NULLS LAST
