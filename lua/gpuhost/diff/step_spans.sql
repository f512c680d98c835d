-- The spans of the sites in the JSON list ?1, in order of time within each process. Old traces of PyTorch have steps
-- as operators.
SELECT site_id, process, start_ns, end_ns FROM range_events WHERE site_id IN (SELECT value FROM json_each(?1))
UNION ALL
SELECT site_id, process, start_ns, end_ns FROM op_events WHERE site_id IN (SELECT value FROM json_each(?1))
ORDER BY process, start_ns
