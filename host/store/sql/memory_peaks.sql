-- For each device and capture, the highest running sum of the allocations and releases that were seen. old_bytes is
-- the device's memory that was allocated before the first capture.
WITH devices AS MATERIALIZED (
  SELECT id, sum(bytes) AS old_bytes FROM ( -- DISTINCT spares GROUP BY a sort of all allocations.
    SELECT DISTINCT device_name_id AS id, iif(start_ns IS NULL, id, 0), iif(start_ns IS NULL, bytes, 0) AS bytes
    FROM main.allocation_events) GROUP BY id
), changes AS (
  SELECT devices.id AS device_name_id, old_bytes, json_extract(value, '$.time_ns') AS time_ns,
         json_extract(value, '$.bytes') AS bytes, 0 AS capture_id
  FROM devices, json_each((SELECT peak_changes(start_ns, end_ns, bytes) FROM (
    SELECT start_ns, end_ns, bytes FROM main.allocation_events WHERE device_name_id IS devices.id AND bytes
    UNION ALL SELECT start_ns - 1, NULL, 0 FROM main.capture_events
  )))
  UNION ALL SELECT devices.id, old_bytes, start_ns - 1, 0, c.id FROM devices, main.capture_events AS c
), running AS (
  SELECT device_name_id, old_bytes, sum(bytes) OVER so_far AS level, max(capture_id) OVER so_far AS capture_id
  FROM changes WINDOW so_far AS (PARTITION BY device_name_id ORDER BY time_ns)
)
SELECT device_name_id, capture_id, old_bytes, max(level) AS highest FROM running WHERE capture_id GROUP BY 1, 2
