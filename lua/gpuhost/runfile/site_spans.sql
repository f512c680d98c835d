-- The ranges of the sites in the JSON list ?1, in order of time; if ?2 is not NULL, only those of that process.
SELECT start_ns, end_ns FROM range_events
WHERE site_id IN (SELECT value FROM json_each(?1)) AND process IS coalesce(?2, process) ORDER BY start_ns
