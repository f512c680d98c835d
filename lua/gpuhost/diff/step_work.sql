-- The events that began in each of the reader's windows, by name; window_ns is its start, or NULL for those in none.
-- ?1 is a JSON list of the steps' own sites, and ?2 the one process to look at, or NULL. Work is kernels, at their
-- launch and under their operator's name; in a trace without kernels, operators; and if no step has any, ranges.
WITH steps AS (SELECT value FROM json_each(?1)),
operators AS NOT MATERIALIZED (SELECT * FROM op_events WHERE site_id NOT IN steps),
events AS (
  SELECT coalesce(o.start_ns, (SELECT start_ns FROM api_call_events WHERE id = e.api_call_id), e.start_ns) AS time_ns,
         e.process, o.site_id, e.name_id, e.end_ns - e.start_ns AS ns, true AS is_work
  FROM kernel_events AS e LEFT JOIN op_events AS o ON o.id = e.op_id
  UNION ALL
  SELECT start_ns, process, site_id, NULL, coalesce(self_ns, end_ns - start_ns),
         NOT EXISTS (SELECT 1 FROM kernel_events)
  FROM operators
  UNION ALL
  SELECT start_ns, process, site_id, NULL, coalesce(self_ns, end_ns - start_ns),
         NOT EXISTS (SELECT 1 FROM kernel_events)
           AND NOT EXISTS (SELECT 1 FROM operators WHERE next_window(start_ns) <= start_ns)
  FROM range_events WHERE site_id NOT IN steps
)
SELECT iif(next_window(time_ns) <= time_ns, next_window(time_ns), NULL) AS window_ns,
       coalesce(sites.name_id, events.name_id, 0) AS name, is_work, count(*) AS calls, total(ns) AS ns
FROM events LEFT JOIN sites ON sites.id = events.site_id
WHERE ?2 IS NULL OR process = ?2
GROUP BY 1, 2, 3
