-- The name of the kernel or transfer with the key ?1 (see usage_work.sql), and the thread that launched it.
SELECT (SELECT text FROM names WHERE id = e.name_id) AS name, e.process, coalesce(call.thread, op.thread) AS thread
FROM (
  SELECT name_id, process, api_call_id, op_id FROM main.kernel_events WHERE id = ?1
  UNION ALL
  SELECT name_id, process, api_call_id, op_id FROM main.transfer_events WHERE id = -?1
) AS e
LEFT JOIN main.api_call_events AS call ON call.id = e.api_call_id
LEFT JOIN main.op_events AS op ON op.id = e.op_id
