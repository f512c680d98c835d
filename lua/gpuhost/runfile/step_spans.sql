-- As site_spans.sql, for start/end ranges, without a pass over all ranges. If ?2 is not NULL, only that process's.
SELECT e.process, e.start_ns, e.end_ns FROM all_blocks
CROSS JOIN main.range_events AS e ON e.id BETWEEN first_id AND first_id + 1023
WHERE events = 'range_events' AND key IN (SELECT value FROM json_each(?1)) AND +site_id = key
  AND process IS coalesce(?2, process) ORDER BY e.start_ns
