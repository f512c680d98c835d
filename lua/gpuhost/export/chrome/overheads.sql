-- The profiler's and the driver's own work, in the process -1 as in PyTorch.
SELECT 'X' AS ph, 'overhead' AS cat, coalesce(name.text, '') AS name, -1 AS pid,
       lane(start_ns, end_ns) OVER (ORDER BY start_ns ROWS UNBOUNDED PRECEDING) >> 1 AS tid,
       start_ns + :shift_ns AS "ts:us", coalesce(end_ns, :last_ns) - start_ns AS "dur:us"
FROM overhead_events AS e LEFT JOIN names AS name ON name.id = e.name_id
