-- For a run on one device: by how much each capture's true totals of memory exceed the running sum of the changes
-- that were seen. Between captures none are seen, but each capture knows its peak.
WITH changes AS (
  SELECT start_ns AS time_ns, bytes, 0 AS capture_id FROM allocation_events WHERE start_ns IS NOT NULL
  UNION ALL SELECT end_ns, -bytes, 0 FROM allocation_events WHERE end_ns IS NOT NULL
  UNION ALL SELECT start_ns, 0, id FROM capture_events
), running AS (
  SELECT sum(bytes) OVER so_far AS total, max(capture_id) OVER so_far AS capture_id
  FROM changes WINDOW so_far AS (ORDER BY time_ns, capture_id DESC ROWS UNBOUNDED PRECEDING)
)
SELECT c.start_ns, c.peak_bytes - max(total) AS bytes
FROM running JOIN capture_events AS c ON c.id = capture_id GROUP BY c.id ORDER BY c.id
