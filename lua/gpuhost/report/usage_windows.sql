-- The stretches of time that a report is about, in order: the captures, or the ranges of the sites in the JSON list ?1.
SELECT start_ns, end_ns FROM capture_events WHERE ?1 IS NULL AND end_ns IS NOT NULL
UNION ALL
SELECT start_ns, coalesce(end_ns, (SELECT max(end_ns) FROM capture_events)) FROM range_events
WHERE ?1 IS NOT NULL AND site_id IN (SELECT value FROM json_each(?1))
ORDER BY 1
