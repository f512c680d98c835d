-- API calls, transfers and overheads, added up by the site that owns them (NULL for none) and by name.
SELECT kind, site_id, coalesce((SELECT text FROM names WHERE id = name_id), '') AS name,
       count(*) AS calls, sum(duration_ns) AS total_ns, max(duration_ns) AS max_ns, sum(bytes) AS bytes,
       printf('%s %d %d', kind, site_id, name_id) AS bucket
FROM (
  SELECT 'api' AS kind, site_id, name_id, end_ns - start_ns AS duration_ns, NULL AS bytes FROM api_call_events
  UNION ALL
  SELECT 'transfer', site_id, name_id, end_ns - start_ns, bytes FROM transfer_events
  UNION ALL
  SELECT 'overhead', site_id, name_id, end_ns - start_ns, NULL FROM overhead_events
)
GROUP BY kind, site_id, name_id
