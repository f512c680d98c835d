-- Each capture, where PyTorch puts the span of its profiler.
SELECT 'X' AS ph, 'Trace' AS cat, 'PyTorch Profiler (' || (id - 1) || ')' AS name, 'Spans' AS pid,
       'PyTorch Profiler' AS tid, start_ns + :shift_ns AS "ts:us", end_ns - start_ns AS "dur:us"
FROM capture_events WHERE end_ns IS NOT NULL
