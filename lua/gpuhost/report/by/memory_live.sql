-- The allocations on the device named ?1 that were made from ?2 on and were live at ?3, by the site that made them.
SELECT coalesce(op.site_id, around.site_id) AS site_id, count(*) AS count, sum(e.bytes) AS bytes
FROM nearby_allocation_events AS e
LEFT JOIN main.op_events AS op ON op.id = e.op_id
LEFT JOIN main.range_events AS around ON around.id = e.range_id
WHERE e.device_name_id IS ?1 AND e.start_ns BETWEEN ?2 AND ?3 AND coalesce(e.end_ns > ?3, true)
GROUP BY 1
