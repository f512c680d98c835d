-- API calls, transfers and overheads, added up by the site that owns them (NULL for none) and by name.
-- store/query/add_up.h gives the places in each group's list.
WITH sums AS (
  SELECT 'api' AS kind, value
  FROM json_each((SELECT add_up(2, site_id, name_id, end_ns - start_ns) FROM api_call_events))
  UNION ALL
  SELECT 'transfer', value
  FROM json_each((SELECT add_up(2, site_id, name_id, end_ns - start_ns, bytes) FROM transfer_events))
  UNION ALL
  SELECT 'overhead', value
  FROM json_each((SELECT add_up(2, site_id, name_id, end_ns - start_ns) FROM overhead_events))
)
SELECT kind, json_extract(value, '$[0]') AS site_id,
       coalesce((SELECT text FROM names WHERE id = json_extract(sums.value, '$[1]')), '') AS name,
       json_extract(value, '$[2]') AS calls, json_extract(value, '$[4]') AS total_ns,
       json_extract(value, '$[6]') AS max_ns, json_extract(value, '$[8]') AS bytes,
       printf('%s %d %d', kind, json_extract(value, '$[0]'), json_extract(value, '$[1]')) AS bucket
FROM sums
ORDER BY 1, 2, json_extract(value, '$[1]')
