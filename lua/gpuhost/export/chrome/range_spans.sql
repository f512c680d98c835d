-- Ranges in order of time within each thread, outer ones first. One that never ended lasts until :last_ns.
SELECT e.id, process, thread, start_ns, coalesce(end_ns, :last_ns) AS end_ns, kind = 2 AS is_interval
FROM range_events AS e JOIN sites ON sites.id = e.site_id
ORDER BY process, thread, start_ns, coalesce(end_ns, :last_ns) DESC, e.id
