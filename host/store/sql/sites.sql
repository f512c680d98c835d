-- The call tree, parents first, with each site's events added up. Nsight Compute's ranges have no events.
-- store/query/add_up.h gives the places in each group's list.
WITH spans AS MATERIALIZED (
  SELECT json_extract(value, '$[0]') AS site_id, json_extract(value, '$[1]') AS calls,
         json_extract(value, '$[4]') AS first_ns, json_extract(value, '$[7]') AS total_host_ns,
         json_extract(value, '$[11]') AS self_host_ns, json_extract(value, '$[17]') AS peak_bytes,
         json_extract(value, '$[19]') AS allocated_bytes,
         iif(json_extract(value, '$[22]') = json_extract(value, '$[1]'),
             1.0 * json_extract(value, '$[23]'), NULL) AS flops,
         iif(json_extract(value, '$[26]') = json_extract(value, '$[1]'),
             1.0 * json_extract(value, '$[27]'), NULL) AS bytes
  FROM json_each((
    SELECT add_up(1, site_id, start_ns, end_ns - start_ns, self_ns, peak_bytes, allocated_bytes, flops, bytes)
    FROM op_events
  ))
  UNION ALL
  SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[4]'),
         json_extract(value, '$[7]'), json_extract(value, '$[11]'), json_extract(value, '$[17]'), 0, NULL, NULL
  FROM json_each((SELECT add_up(1, site_id, start_ns, end_ns - start_ns, self_ns, peak_bytes) FROM range_events))
)
SELECT sites.id, sites.parent_id,
       CASE sites.kind WHEN 0 THEN 'range' WHEN 1 THEN 'op' ELSE 'interval' END AS kind,
       coalesce(name.text, '') AS name, shapes.text AS shapes, source.text AS source,
       calls, first_ns, total_host_ns, self_host_ns, peak_bytes, allocated_bytes, flops, bytes
FROM sites
LEFT JOIN spans ON spans.site_id = +sites.id -- Without the column's affinity, SQLite can index `spans`.
LEFT JOIN names AS name ON name.id = sites.name_id
LEFT JOIN names AS shapes ON shapes.id = sites.shapes_id
LEFT JOIN names AS source ON source.id = sites.source_id
ORDER BY sites.id
