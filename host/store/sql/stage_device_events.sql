-- A stage's kernels, in their own order, and its transfers, each with the owner of its launch.
SELECT op_id, range_id, site_id, name, e.process, device, stream, start_ns, end_ns, graph_node, call_id,
       NULL AS bytes, NULL AS flops, grid, block, registers, shared_bytes, 1 AS is_kernel, range_names
FROM kernels AS e LEFT JOIN owners ON owners.process = e.process AND owners.correlation = e.correlation
UNION ALL
SELECT op_id, range_id, site_id, name, e.process, device, stream, start_ns, end_ns, graph_node, call_id,
       bytes, NULL, NULL, NULL, NULL, NULL, 0, NULL
FROM transfers AS e LEFT JOIN owners ON owners.process = e.process AND owners.correlation = e.correlation
