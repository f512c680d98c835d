-- Kernels by id, and then transfers, from :from_ns on. A kernel of the CPU has a thread, and only if :has_cpu_kernels.
SELECT e.start_ns, e.end_ns, e.id, e.site_id, e.name_id, e.process,
       iif(:has_cpu_kernels AND e.grid_id IS NULL AND e.api_call_id IS NULL,
           coalesce((SELECT thread FROM main.op_events WHERE id = e.op_id),
                    (SELECT thread FROM main.range_events WHERE id = e.range_id), e.process, 0), NULL),
       e.device, e.stream, coalesce(e.api_call_id, -1), 0
FROM nearby_kernel_events AS e WHERE e.start_ns >= :from_ns AND e.end_ns >= e.start_ns
UNION ALL
SELECT e.start_ns, e.end_ns, -e.id, e.site_id, e.name_id, e.process, NULL, e.device, e.stream,
       coalesce(e.api_call_id, -1), e.name_id IN (SELECT id FROM names WHERE text GLOB 'Memcpy*Pageable*')
         OR EXISTS (SELECT 1 FROM work_details JOIN names ON names.id = details_id
                    WHERE work_key = -e.id AND text = 'memory pageable')
FROM nearby_transfer_events AS e WHERE e.start_ns >= :from_ns AND e.end_ns >= e.start_ns
