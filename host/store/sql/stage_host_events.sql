-- A stage's host events. `kind` is stage_tables.c's.
SELECT process, thread, start_ns, end_ns, iif(is_pushed, 0, 1) AS kind, name, NULL AS correlation FROM ranges
UNION ALL
SELECT process, thread, start_ns, end_ns, 2, name, correlation FROM calls
UNION ALL
SELECT process, thread, time_ns, time_ns, 3, name, NULL FROM marks
UNION ALL
SELECT process, thread, start_ns, end_ns, 4, name, NULL FROM overheads
UNION ALL
SELECT process, thread, time_ns, time_ns, 5, NULL, graph_node FROM graph_nodes
