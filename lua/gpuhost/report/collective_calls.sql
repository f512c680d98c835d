-- The communication kernels, whose names are in the JSON list ?1, in order of time.
SELECT e.id, e.site_id, e.process, e.device, e.start_ns, e.end_ns, name.text AS kernel, details.text AS details
FROM kernel_events AS e
JOIN names AS name ON name.id = e.name_id
LEFT JOIN work_details ON work_key = e.id
LEFT JOIN names AS details ON details.id = details_id
WHERE e.name_id IN (SELECT value FROM json_each(?1)) AND e.end_ns >= e.start_ns
ORDER BY e.start_ns, e.id
