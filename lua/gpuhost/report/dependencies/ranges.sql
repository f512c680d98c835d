-- Pushed ranges, and the two ends of each step. A start/end range, which a step is, owns no time.
WITH steps AS (
  SELECT start_ns, end_ns, process, thread FROM nearby_range_events WHERE site_id IN (
    SELECT sites.id FROM main.sites JOIN names ON names.id = name_id
    WHERE kind = 2 AND (text GLOB 'step [0-9]*' OR text GLOB 'ProfilerStep#*'))
)
SELECT start_ns, end_ns, site_id, process, thread, 0 FROM nearby_range_events
WHERE start_ns >= :from_ns AND end_ns > start_ns AND site_id NOT IN (SELECT id FROM main.sites WHERE kind = 2)
  AND (:worker_sites IS NULL OR site_id NOT IN (SELECT value FROM json_each(:worker_sites)))
UNION ALL SELECT start_ns, start_ns, 0, process, thread, 0 FROM steps WHERE start_ns >= :from_ns
UNION ALL SELECT end_ns, end_ns, 0, process, thread, 0 FROM steps WHERE end_ns >= :from_ns
