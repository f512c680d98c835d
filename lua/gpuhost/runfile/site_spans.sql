-- The ranges of the sites in the JSON list ?1, in order of time.
SELECT start_ns, end_ns FROM range_events WHERE site_id IN (SELECT value FROM json_each(?1)) ORDER BY start_ns
