-- API calls. The driver's names start with "cu" and a capital; a call's correlation is its id in the run file.
SELECT 'X' AS ph, iif(name.text GLOB 'cu[A-Z]*', 'cuda_driver', 'cuda_runtime') AS cat, coalesce(name.text, '') AS name,
       process AS pid, thread AS tid, start_ns + :shift_ns AS "ts:us",
       coalesce(end_ns, :last_ns) - start_ns AS "dur:us",
       coalesce(op_id, :last_op_id + range_id) AS "args.External id", e.id AS "args.correlation",
       iif(end_ns IS NULL, 1, NULL) AS "args.unfinished"
FROM api_call_events AS e LEFT JOIN names AS name ON name.id = e.name_id
