-- Time added up by site, name and stack: that of kernels, or if ?1, of operators and API calls.
-- op_stack_id is the stack of the operator that made a call.
SELECT kind, site_id, coalesce((SELECT text FROM names WHERE id = name_id), '') AS name, stack_id, op_stack_id,
       coalesce(sum(duration_ns), 0) AS ns
FROM (
  SELECT 'kernel' AS kind, site_id, name_id, stack_id, NULL AS op_stack_id, end_ns - start_ns AS duration_ns
  FROM kernel_events WHERE NOT ?1
  UNION ALL
  SELECT 'self', site_id, NULL, stack_id, NULL, self_ns FROM op_events WHERE ?1
  UNION ALL
  SELECT 'api', call.site_id, call.name_id, call.stack_id, op.stack_id, call.end_ns - call.start_ns
  FROM api_call_events AS call
  LEFT JOIN op_events AS op ON op.id = call.op_id AND op.site_id = call.site_id
  WHERE ?1
)
GROUP BY kind, site_id, name_id, stack_id, op_stack_id
