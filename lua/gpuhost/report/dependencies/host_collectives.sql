-- The spans whose sites are in the JSON list :collective_sites, from :from_ns on. Keys are negative, unlike a kernel's.
SELECT * FROM (
  SELECT start_ns, end_ns, site_id, process, thread, -2 * id AS id FROM nearby_range_events
  UNION ALL SELECT start_ns, end_ns, site_id, process, thread, -2 * id - 1 FROM nearby_op_events
)
WHERE site_id IN (SELECT value FROM json_each(:collective_sites)) AND start_ns >= :from_ns AND end_ns >= start_ns
ORDER BY start_ns, id DESC
