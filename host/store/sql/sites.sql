-- The call tree, parents first, with each site's events added up. Nsight Compute's ranges have no events.
WITH spans AS (
  SELECT site_id, count(*) AS calls, min(start_ns) AS first_ns, sum(end_ns - start_ns) AS total_host_ns,
         sum(self_ns) AS self_host_ns, max(peak_bytes) AS peak_bytes, sum(allocated_bytes) AS allocated_bytes,
         iif(count(flops) = count(*), total(flops), NULL) AS flops,
         iif(count(bytes) = count(*), total(bytes), NULL) AS bytes
  FROM op_events GROUP BY site_id
  UNION ALL
  SELECT site_id, count(*), min(start_ns), sum(end_ns - start_ns), sum(self_ns), max(peak_bytes), 0, NULL, NULL
  FROM range_events GROUP BY site_id
)
SELECT sites.id, sites.parent_id,
       CASE sites.kind WHEN 0 THEN 'range' WHEN 1 THEN 'op' ELSE 'interval' END AS kind,
       coalesce(name.text, '') AS name, shapes.text AS shapes, source.text AS source,
       calls, first_ns, total_host_ns, self_host_ns, peak_bytes, allocated_bytes, flops, bytes
FROM sites
LEFT JOIN spans ON spans.site_id = sites.id
LEFT JOIN names AS name ON name.id = sites.name_id
LEFT JOIN names AS shapes ON shapes.id = sites.shapes_id
LEFT JOIN names AS source ON source.id = sites.source_id
ORDER BY sites.id
