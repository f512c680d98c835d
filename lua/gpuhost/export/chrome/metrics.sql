-- The finite values of metrics that fall between the first capture's start and the last one's end, as counters of
-- :process.
SELECT 'C' AS ph, 'metric' AS cat, coalesce(name.text, '') AS name, :process AS pid, time_ns + :shift_ns AS "ts:us",
       value AS "args.value"
FROM metric_events AS e LEFT JOIN names AS name ON name.id = e.name_id
WHERE abs(value) < 9e999
  AND time_ns BETWEEN (SELECT min(start_ns) FROM capture_events) AND (SELECT max(end_ns) FROM capture_events)
