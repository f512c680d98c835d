-- Hardware counters, added up by the kernel's site and name, in order of first appearance.
-- ?1 is NULL, or a JSON list of the counters to take.
SELECT kernel.site_id, coalesce((SELECT text FROM names WHERE id = kernel.name_id), '') AS kernel,
       coalesce((SELECT text FROM names WHERE id = counter.name_id), '') AS name,
       (SELECT text FROM names WHERE id = unit_id) AS unit,
       count(*) AS calls, total(value) AS total, min(value) AS min, max(value) AS max,
       total(value * coalesce(end_ns - start_ns, 1)) AS weighted, total(coalesce(end_ns - start_ns, 1)) AS weight
FROM counter_values AS counter JOIN kernel_events AS kernel ON kernel.id = counter.kernel_id
WHERE ?1 IS NULL OR counter.name_id IN (SELECT id FROM names WHERE text IN (SELECT value FROM json_each(?1)))
GROUP BY kernel.site_id, kernel.name_id, counter.name_id, unit_id
ORDER BY min(counter.rowid)
