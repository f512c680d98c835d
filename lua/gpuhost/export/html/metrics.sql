-- The finite values of metrics, in the order in which they were recorded.
SELECT coalesce(CAST(names.text AS TEXT), '') AS name, value, CAST(step AS INTEGER) AS step
FROM metric_events AS e LEFT JOIN names ON names.id = e.name_id
WHERE abs(value) < 9e999 ORDER BY e.id
