-- Operators, and a flow to each backward one from its forward one. On the CPU no API call stands between an operator
-- and its kernels, so the operator has their correlation. A stack is innermost first, as in PyTorch.
SELECT 'X' AS ph, 'cpu_op' AS cat, coalesce(name.text, '') AS name, e.process AS pid, e.thread AS tid,
       e.start_ns + :shift_ns AS "ts:us", coalesce(e.end_ns, :last_ns) - e.start_ns AS "dur:us",
       e.id AS "args.External id",
       iif(e.id IN (SELECT op_id FROM kernel_events WHERE api_call_id IS NULL), :last_call_id + e.id, NULL)
         AS "args.correlation",
       coalesce(e.forward_id, e.id) AS "args.Sequence number", e.forward_id IS NOT NULL AS "args.Fwd thread id",
       shapes.text AS "args.Input Dims:list", source.text AS "args.source", e.flops AS "args.flops",
       e.bytes AS "args.bytes moved", stack.text AS "args.Call stack", nullif(e.is_open, 0) AS "args.unfinished",

       iif(forward.id, 's', NULL) AS ph, e.id AS id, forward.process AS pid, forward.thread AS tid,
       forward.start_ns + :shift_ns AS "ts:us", 'fwdbwd' AS cat, 'fwdbwd' AS name,

       iif(forward.id, 'f', NULL) AS ph, e.id AS id, e.process AS pid, e.thread AS tid,
       e.start_ns + :shift_ns AS "ts:us", 'fwdbwd' AS cat, 'fwdbwd' AS name, 'e' AS bp
FROM op_events AS e
LEFT JOIN op_events AS forward ON forward.id = e.forward_id
LEFT JOIN sites ON sites.id = e.site_id
LEFT JOIN names AS name ON name.id = sites.name_id
LEFT JOIN names AS shapes ON shapes.id = sites.shapes_id
LEFT JOIN names AS source ON source.id = sites.source_id
LEFT JOIN (
  SELECT stack_id, group_concat(coalesce(file || coalesce('(' || line || ')', '') || ': ', '') || function, ';') AS text
  FROM (SELECT * FROM stacks ORDER BY stack_id, depth) GROUP BY stack_id
) AS stack ON stack.stack_id = e.stack_id
ORDER BY e.id
