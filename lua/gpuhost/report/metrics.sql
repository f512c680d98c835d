-- One row a metric, in order of first appearance. SQLite stores NaN as NULL, which leaves min, mean and max
-- unknown.
SELECT coalesce(names.text, '') AS name, summary.calls, last.value, summary.min, summary.mean, summary.max
FROM (
  SELECT name_id, count(*) AS calls, min(id) AS first_id, max(id) AS last_id,
         iif(count(value) = count(*), min(value), NULL) AS min,
         iif(count(value) = count(*), avg(value), NULL) AS mean,
         iif(count(value) = count(*), max(value), NULL) AS max
  FROM metric_events GROUP BY name_id
) AS summary
JOIN metric_events AS last ON last.id = summary.last_id
LEFT JOIN names ON names.id = summary.name_id
ORDER BY summary.first_id
