-- A stage's kernels, in their own order, and its transfers.
SELECT process, correlation, name, device, stream, start_ns, end_ns, graph_node, grid, block, registers, shared_bytes,
       range_names || char(31), NULL AS bytes, 1 AS is_kernel, NULL AS details
FROM kernels
UNION ALL
SELECT process, correlation, name, device, stream, start_ns, end_ns, graph_node, NULL, NULL, NULL, NULL, NULL, bytes, 0,
       details
FROM transfers
