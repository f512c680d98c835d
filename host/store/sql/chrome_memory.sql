-- Each allocation and release as PyTorch's "[memory]" instant, and each device's total as a counter of the process ?6,
-- whose main thread runs the script.
-- ?7 is a JSON list of [time_ns, device_name_id, bytes]: what a total changed by unseen, before a capture. If it is
-- NULL, the totals are unknown. For a part of a run, ?8 and ?9 are where the reader's windows begin and end.
WITH changes AS (
  SELECT start_ns AS time_ns, device_name_id, bytes, id FROM allocation_events
  WHERE start_ns BETWEEN coalesce(?8, start_ns) AND coalesce(?9, start_ns)
  UNION ALL
  SELECT end_ns, device_name_id, -bytes, id FROM allocation_events
  WHERE end_ns BETWEEN coalesce(?8, end_ns) AND coalesce(?9, end_ns)
  UNION ALL
  SELECT ?8 - 1, device_name_id, sum(iif(start_ns < ?8, bytes, 0) - iif(end_ns < ?8, bytes, 0)), NULL
  FROM allocation_events WHERE ?8 IS NOT NULL GROUP BY device_name_id
  UNION ALL
  SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'), NULL FROM json_each(?7)
), running AS (
  SELECT *, sum(bytes) OVER (PARTITION BY device_name_id ORDER BY time_ns ROWS UNBOUNDED PRECEDING) AS total
  FROM changes
)
SELECT iif(e.id, 'i', NULL) AS ph, 'cpu_instant_event' AS cat, 't' AS s, '[memory]' AS name, ?6 AS pid,
       ?6 AS tid, time_ns + ?1 AS "ts:us",
       iif(?7 IS NULL, NULL, total) AS "args.Total Allocated", e.bytes AS "args.Bytes",
       iif(device.text = 'cpu', -1, CAST(substr(device.text, 6) AS INTEGER)) AS "args.Device Id",
       device.text <> 'cpu' AS "args.Device Type", made.address AS "args.Addr",

       iif(?7 IS NULL, NULL, 'C') AS ph, 'memory' AS cat, 'memory ' || device.text AS name, ?6 AS pid,
       time_ns + ?1 AS "ts:us", total AS "args.bytes"
FROM running AS e
LEFT JOIN allocation_events AS made ON made.id = e.id
LEFT JOIN names AS device ON device.id = e.device_name_id
WHERE ?8 IS NULL OR next_window(time_ns) <= time_ns
