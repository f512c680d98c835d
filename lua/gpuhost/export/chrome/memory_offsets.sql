-- For a run on one device: by how much each capture's true totals of memory exceed the running sum of the changes
-- that were seen. Between captures none are seen, but each capture knows its peak.
-- Times are doubled, so that a release comes after an allocation of the same time.
WITH changes AS (
  SELECT json_extract(value, '$.time_ns') AS time_ns, json_extract(value, '$.bytes') AS bytes, 0 AS capture_id
  FROM json_each((
    SELECT peak_changes(2 * start_ns, 2 * end_ns + 1, bytes) FROM (
      SELECT start_ns, end_ns, bytes FROM allocation_events UNION ALL SELECT NULL, start_ns - 1, 0 FROM capture_events
    )
  ))
  UNION ALL SELECT 2 * start_ns - 1, 0, id FROM capture_events
), running AS (
  SELECT sum(bytes) OVER so_far AS total, max(capture_id) OVER so_far AS capture_id
  FROM changes WINDOW so_far AS (ORDER BY time_ns)
)
SELECT c.start_ns, c.peak_bytes - max(total) AS bytes
FROM running JOIN capture_events AS c ON c.id = capture_id GROUP BY c.id ORDER BY c.id
