-- The highest running sum of the allocations and releases seen on the device named ?1, in each capture, within the
-- JSON list ?2 of {start_ns, end_ns} unless that is NULL. Each comes with the first time at which it was reached.
WITH boundaries AS (
  SELECT start_ns - 1 AS time_ns, id AS capture_id, 0 AS opens FROM main.capture_events
  UNION ALL SELECT json_extract(value, '$.start_ns') - 1, 0, 1 FROM json_each(?2)
  UNION ALL SELECT json_extract(value, '$.end_ns') + 1, 0, -1 FROM json_each(?2)
), changes AS (
  SELECT json_extract(value, '$.time_ns') AS time_ns, json_extract(value, '$.bytes') AS bytes,
         0 AS capture_id, 0 AS opens
  FROM json_each((SELECT peak_changes(start_ns, end_ns, bytes) FROM (
    SELECT start_ns, end_ns, bytes FROM nearby_allocation_events WHERE device_name_id IS ?1 AND bytes
    UNION ALL SELECT time_ns, NULL, 0 FROM boundaries
  )))
  UNION ALL SELECT time_ns, 0, capture_id, opens FROM boundaries
), running AS (
  SELECT time_ns, sum(bytes) OVER so_far AS level, max(capture_id) OVER so_far AS capture_id,
         ?2 IS NULL OR sum(opens) OVER so_far > 0 AS is_inside
  FROM changes WINDOW so_far AS (ORDER BY time_ns)
)
SELECT c.id AS capture_id, c.start_ns, c.peak_bytes, max(level) AS level, time_ns
FROM running JOIN main.capture_events AS c ON c.id = capture_id WHERE is_inside GROUP BY c.id ORDER BY c.id
