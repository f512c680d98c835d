-- Ranges, marks, API calls and overheads. Each has the table of schema.sql that it goes to, and that table's columns.
SELECT * FROM (
  SELECT 'NVTX_EVENTS' AS destination, start_ns AS start, end_ns AS end, process, thread, name_id,
         iif(sites.kind = 2, 60, 59) AS eventType, iif(sites.kind = 2, e.id, NULL) AS rangeId, NULL AS eventClass,
         NULL AS correlationId
  FROM range_events AS e LEFT JOIN sites ON sites.id = e.site_id ORDER BY start_ns, e.id LIMIT -1
)
UNION ALL
SELECT 'NVTX_EVENTS', time_ns, NULL, process, thread, name_id, 34, NULL, NULL, NULL FROM mark_events
UNION ALL
SELECT 'CUPTI_ACTIVITY_KIND_RUNTIME', start_ns, coalesce(end_ns, start_ns), process, thread, name_id, NULL, NULL,
       (SELECT text GLOB 'cu[A-Z]*' FROM names WHERE id = name_id), id
FROM api_call_events
UNION ALL
SELECT 'PROFILER_OVERHEAD', start_ns, coalesce(end_ns, start_ns), process, thread, name_id, NULL, NULL, NULL, NULL
FROM overhead_events
