-- Operators, but for those whose sites are in the JSON list :worker_sites.
SELECT start_ns, end_ns, site_id, process, thread, 1 FROM nearby_op_events
WHERE start_ns >= :from_ns AND end_ns > start_ns
  AND (:worker_sites IS NULL OR site_id NOT IN (SELECT value FROM json_each(:worker_sites)))
