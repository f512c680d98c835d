-- Replaces an imported run's one capture by those that nsys_keep_captures.sql found in the export ?1, so that
-- the time between them is not counted. The first keeps the counts of launches.
ATTACH ?1 AS export;
BEGIN;
DELETE FROM main.memory_peaks;
INSERT OR REPLACE INTO main.capture_events (id, start_ns, end_ns, is_open, launches, lost, untimed)
SELECT row_number() OVER (ORDER BY c.start), c.start,
       iif(c.end < 1 << 62, c.end, max(c.start, coalesce(whole.end_ns, 0))), false,
       iif(row_number() OVER (ORDER BY c.start) = 1, whole.launches, 0),
       iif(row_number() OVER (ORDER BY c.start) = 1, whole.lost, 0),
       iif(row_number() OVER (ORDER BY c.start) = 1, whole.untimed, 0)
FROM export.gpuhost_captures AS c, main.capture_events AS whole;
COMMIT;
