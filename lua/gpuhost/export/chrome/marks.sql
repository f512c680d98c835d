SELECT 'i' AS ph, 'cpu_instant_event' AS cat, 't' AS s, coalesce(name.text, '') AS name, process AS pid, thread AS tid,
       time_ns + :shift_ns AS "ts:us"
FROM mark_events AS e LEFT JOIN names AS name ON name.id = e.name_id
