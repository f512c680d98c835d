-- All kernels and transfers in or near the part of the run, for store/query/usage.c, which needs them ORDER BY 1, 2.
-- Selected are those of the sites in the JSON list :sites, unless that is NULL, and in the part, if :is_part.
-- The device is -1 for the CPU, which has kernels only if :has_cpu_kernels, and -2 if it is unknown.
-- A transfer's key is negative. :communication_names is a JSON list of the names of communication kernels.
SELECT iif(:has_cpu_kernels AND e.grid_id IS NULL AND e.api_call_id IS NULL, -1, coalesce(e.device, -2)),
       e.start_ns, e.end_ns, e.id,
       iif(:communication_names IS NULL, 0, e.name_id IN (SELECT value FROM json_each(:communication_names))),
       iif(:sites IS NULL OR e.site_id IN (SELECT value FROM json_each(:sites)),
           iif(:is_part, EXISTS (SELECT 1 FROM kernel_events WHERE id = e.id), 1), 0),
       e.process, e.stream, call.start_ns, coalesce(call.end_ns, call.start_ns)
FROM nearby_kernel_events AS e LEFT JOIN main.api_call_events AS call ON call.id = e.api_call_id
WHERE e.end_ns >= e.start_ns
UNION ALL
SELECT coalesce(e.device, -2), e.start_ns, e.end_ns, -e.id,
       iif(e.name_id IN (SELECT id FROM names WHERE text LIKE 'memset%'), 3, 2),
       iif(:sites IS NULL OR e.site_id IN (SELECT value FROM json_each(:sites)),
           iif(:is_part, EXISTS (SELECT 1 FROM transfer_events WHERE id = e.id), 1), 0),
       e.process, e.stream, call.start_ns, coalesce(call.end_ns, call.start_ns)
FROM nearby_transfer_events AS e LEFT JOIN main.api_call_events AS call ON call.id = e.api_call_id
WHERE e.end_ns >= e.start_ns
