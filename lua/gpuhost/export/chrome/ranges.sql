-- Ranges, outer ones first. The JSON list :misfits has those that do not nest on their thread; they go to lanes above
-- all thread ids. extent.sql explains the common parameters, and bindings/export.h the names of the columns.
WITH spans AS NOT MATERIALIZED (
  SELECT id, site_id, process, thread, start_ns, coalesce(end_ns, :last_ns) AS end_ns, is_open FROM range_events
), in_lanes AS (
  SELECT *, NULL AS lane FROM spans WHERE id NOT IN (SELECT value FROM json_each(:misfits))
  UNION ALL
  SELECT *, lane(start_ns, end_ns) OVER (PARTITION BY process ORDER BY start_ns, id ROWS UNBOUNDED PRECEDING)
  FROM spans WHERE id IN (SELECT value FROM json_each(:misfits))
)
SELECT iif(lane & 1, 'M', NULL) AS ph, 'thread_name' AS name, process AS pid, (1 << 24) + (lane >> 1) AS tid,
       'overlapping ranges' AS "args.name",

       'X' AS ph, 'user_annotation' AS cat,
       iif(site_id IN (SELECT value FROM json_each(:step_sites)), replace(name.text, 'step ', 'ProfilerStep#'),
           coalesce(name.text, '')) AS name,
       process AS pid, coalesce((1 << 24) + (lane >> 1), thread) AS tid,
       start_ns + :shift_ns AS "ts:us", end_ns - start_ns AS "dur:us",
       :last_op_id + e.id AS "args.External id", iif(lane IS NULL, NULL, thread) AS "args.thread",
       nullif(is_open, 0) AS "args.unfinished"
FROM in_lanes AS e
LEFT JOIN sites ON sites.id = e.site_id
LEFT JOIN names AS name ON name.id = sites.name_id
ORDER BY start_ns, end_ns DESC, e.id
