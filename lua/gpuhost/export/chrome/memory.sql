-- Each allocation and release as PyTorch's "[memory]" instant, and each device's total as a counter of :process, whose
-- main thread runs the script. Only the reader's windows count, which end at :to_ns.
-- :unseen is a JSON list of what a total changed by between captures. If it is NULL, the totals are unknown.
WITH changes AS (
  SELECT start_ns AS time_ns, device_name_id, bytes, id FROM nearby_allocation_events WHERE start_ns <= :to_ns
  UNION ALL
  SELECT end_ns, device_name_id, -bytes, id FROM nearby_allocation_events WHERE end_ns <= :to_ns
  UNION ALL
  SELECT json_extract(value, '$.time_ns'), json_extract(value, '$.device'), json_extract(value, '$.bytes'), NULL
  FROM json_each(:unseen)
), running AS (
  SELECT *, sum(bytes) OVER (PARTITION BY device_name_id ORDER BY time_ns ROWS UNBOUNDED PRECEDING) AS total
  FROM changes
)
SELECT iif(e.id, 'i', NULL) AS ph, 'cpu_instant_event' AS cat, 't' AS s, '[memory]' AS name, :process AS pid,
       :process AS tid, time_ns + :shift_ns AS "ts:us",
       iif(:unseen IS NULL, NULL, total) AS "args.Total Allocated", e.bytes AS "args.Bytes",
       iif(device.text = 'cpu', -1, CAST(substr(device.text, instr(device.text, ':') + 1) AS INTEGER)) AS "args.Device Id",
       device.text <> 'cpu' AS "args.Device Type", made.address AS "args.Addr",

       iif(:unseen IS NULL, NULL, 'C') AS ph, 'memory' AS cat, 'memory ' || device.text AS "name:counter",
       :process AS pid,
       time_ns + :shift_ns AS "ts:us", total AS "args.bytes:counter"
FROM running AS e
LEFT JOIN main.allocation_events AS made ON made.id = e.id
LEFT JOIN names AS device ON device.id = e.device_name_id
WHERE in_window(time_ns)
