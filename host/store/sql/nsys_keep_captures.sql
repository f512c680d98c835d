-- Cuts a fresh export of Nsight Systems down to a script's captures, which are the NVTX ranges named ?1. The
-- device is idle at both ends of a capture, so an event is inside if it starts inside. Without a capture, all stays.
BEGIN;

CREATE TABLE gpuhost_captures (start INTEGER PRIMARY KEY, end INTEGER);
INSERT OR IGNORE INTO gpuhost_captures
SELECT start, coalesce(end, 1 << 62) FROM NVTX_EVENTS WHERE eventType = 60 AND text = ?1;
DELETE FROM NVTX_EVENTS WHERE eventType = 60 AND text = ?1;

CREATE TEMP VIEW gaps AS
SELECT coalesce(lag(end) OVER (ORDER BY start), -(1 << 62)) AS start, start AS end FROM gpuhost_captures
UNION ALL SELECT max(end), 1 << 62 FROM gpuhost_captures HAVING count(*) > 0;
CREATE TEMP TABLE outside (start INTEGER PRIMARY KEY, end INTEGER);
INSERT OR IGNORE INTO outside SELECT start, end FROM gaps;

DELETE FROM CUPTI_ACTIVITY_KIND_RUNTIME AS e
WHERE e.start < (SELECT end FROM outside WHERE start < e.start ORDER BY start DESC LIMIT 1);
DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL AS e
WHERE e.start < (SELECT end FROM outside WHERE start < e.start ORDER BY start DESC LIMIT 1);
DELETE FROM CUPTI_ACTIVITY_KIND_MEMCPY AS e
WHERE e.start < (SELECT end FROM outside WHERE start < e.start ORDER BY start DESC LIMIT 1);
DELETE FROM CUPTI_ACTIVITY_KIND_MEMSET AS e
WHERE e.start < (SELECT end FROM outside WHERE start < e.start ORDER BY start DESC LIMIT 1);
DELETE FROM PROFILER_OVERHEAD AS e
WHERE e.start < (SELECT end FROM outside WHERE start < e.start ORDER BY start DESC LIMIT 1);

-- As in a run of our own, a pushed range (type 59) has a piece in each capture that it overlaps, and any other
-- event counts only if it began in one.
CREATE TEMP TABLE pieces AS
SELECT max(e.start, c.start) AS start,
       iif(e.eventType = 34, NULL, nullif(min(coalesce(e.end, c.end), c.end), 1 << 62)) AS end,
       e.eventType, e.rangeId, e.text, e.globalTid, e.endGlobalTid, e.textId, e.domainId
FROM NVTX_EVENTS AS e JOIN gpuhost_captures AS c
  ON c.start >= coalesce((SELECT max(start) FROM gpuhost_captures WHERE start <= e.start), -(1 << 62))
  AND c.start <= iif(e.eventType = 59, coalesce(e.end, 1 << 62), e.start) AND c.end >= e.start
WHERE e.eventType IN (34, 59, 60)
ORDER BY c.start, e.start;
DELETE FROM NVTX_EVENTS WHERE eventType IN (34, 59, 60) AND EXISTS (SELECT 1 FROM gpuhost_captures);
INSERT INTO NVTX_EVENTS (start, end, eventType, rangeId, text, globalTid, endGlobalTid, textId, domainId)
SELECT * FROM pieces ORDER BY rowid;

COMMIT;
