-- The names that an nsys export uses, and no others, since a run also has names of files. 0 stands for none.
SELECT used.id, coalesce(CAST(names.text AS TEXT), '') AS text, max(is_kernel) AS is_kernel
FROM (
  SELECT DISTINCT coalesce(name_id, 0) AS id, is_kernel FROM (
    SELECT name_id, true AS is_kernel FROM kernel_events
    UNION ALL SELECT name_id, false FROM range_events AS e LEFT JOIN sites ON sites.id = e.site_id
    UNION ALL SELECT name_id, false FROM mark_events
    UNION ALL SELECT name_id, false FROM api_call_events
    UNION ALL SELECT name_id, false FROM overhead_events
  )
) AS used LEFT JOIN names ON names.id = used.id
GROUP BY used.id
