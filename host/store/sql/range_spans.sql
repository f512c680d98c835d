-- Ranges in order of time within each thread, outer ones first. One that never ended lasts until ?1.
SELECT e.id, process, thread, start_ns, coalesce(end_ns, ?1) AS end_ns, kind = 2 AS is_interval
FROM range_events AS e JOIN sites ON sites.id = e.site_id
ORDER BY process, thread, start_ns, 5 DESC, e.id
