-- Every event, for the timeline of the HTML page. `kind` is a JSON list of what many events share: category, process or
-- device, thread or stream, name_id, site_id, grid_id, block_id, bytes, and whether it never ended; 0 is unknown.
-- The categories are those of tracks.js. A launch and its work have the same `link`.
-- Times count from ?1, and what never ended is cut off at ?2.
SELECT printf('[%d,%d,%d,%d,%d,%d,%d,%d,%d]', category, owner, queue, name_id, site_id, grid_id, block_id, bytes,
              is_open OR end_ns IS NULL) AS kind,
       CAST(start_ns - ?1 AS INTEGER) AS start_ns, CAST(max(0, coalesce(end_ns, ?2) - start_ns) AS INTEGER) AS length_ns,
       CAST(coalesce(link, 0) AS INTEGER) AS link, name_id, site_id, grid_id, block_id
FROM (
  SELECT sites.kind = 2 AS category, process AS owner, thread AS queue, name_id, site_id, 0 AS grid_id, 0 AS block_id,
         0 AS bytes, is_open, start_ns, end_ns, 0 AS link
  FROM range_events AS e LEFT JOIN sites ON sites.id = e.site_id
  UNION ALL
  SELECT 2, process, thread, name_id, site_id, 0, 0, 0, is_open, start_ns, end_ns, 0
  FROM op_events AS e LEFT JOIN sites ON sites.id = e.site_id
  UNION ALL
  SELECT 3, process, thread, name_id, site_id, 0, 0, 0, 0, start_ns, end_ns, id FROM api_call_events
  UNION ALL
  SELECT 4, process, thread, name_id, 0, 0, 0, 0, 0, time_ns, time_ns, 0 FROM mark_events
  UNION ALL
  SELECT 5, device, stream, name_id, site_id, grid_id, block_id, 0, 0, start_ns, end_ns, api_call_id FROM kernel_events
  UNION ALL
  SELECT 6, device, stream, name_id, site_id, 0, 0, bytes, 0, start_ns, end_ns, api_call_id FROM transfer_events
  UNION ALL
  -- Nsight Systems' own work goes on long before and after the trace.
  SELECT 7, 0, 0, name_id, 0, 0, 0, 0, 0, start_ns, end_ns, 0 FROM overhead_events WHERE start_ns >= ?1 AND end_ns <= ?2
)
WHERE start_ns IS NOT NULL
