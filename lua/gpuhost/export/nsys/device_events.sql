-- Kernels and transfers, as in host_events.sql. Work without times lasts 0 ns, as in a report.
SELECT 'CUPTI_ACTIVITY_KIND_' || CASE WHEN is_kernel THEN 'KERNEL' WHEN name.text GLOB 'Memset*' THEN 'MEMSET'
                                      ELSE 'MEMCPY' END AS destination,
       coalesce(start_ns, 0) AS start, coalesce(end_ns, start_ns, 0) AS end, process, name_id, is_kernel,
       iif(is_kernel, NULL, coalesce(CAST(name.text AS TEXT), '')) AS transfer_name, bytes,
       coalesce(device, 0) AS deviceId, coalesce(stream, 0) AS streamId, coalesce(api_call_id, 0) AS correlationId,
       graph_node AS graphNodeId, registers AS registersPerThread, shared_bytes AS staticSharedMemory,
       0 * shared_bytes AS dynamicSharedMemory, json_extract(grid.text, '$[0]') AS gridX,
       json_extract(grid.text, '$[1]') AS gridY, json_extract(grid.text, '$[2]') AS gridZ,
       json_extract(block.text, '$[0]') AS blockX, json_extract(block.text, '$[1]') AS blockY,
       json_extract(block.text, '$[2]') AS blockZ
FROM (
  SELECT true AS is_kernel, start_ns, end_ns, process, name_id, device, stream, api_call_id, graph_node, bytes,
         registers, shared_bytes, grid_id, block_id
  FROM kernel_events
  UNION ALL
  SELECT false, start_ns, end_ns, process, name_id, device, stream, api_call_id, graph_node, bytes, NULL, NULL, NULL,
         NULL
  FROM transfer_events
) AS e
LEFT JOIN names AS name ON name.id = e.name_id
LEFT JOIN names AS grid ON grid.id = e.grid_id AND json_valid(grid.text)
LEFT JOIN names AS block ON block.id = e.block_id AND json_valid(block.text)
