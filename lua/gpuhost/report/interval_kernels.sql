-- For each site of start/end ranges, the kernels of the operators that began inside them: the difference of their
-- thread's running totals between a range's two ends. ?1 is a JSON list of [a site, the floor of each of its kernels,
-- the part of that bound by compute], for the sites that have a cost model.
WITH floors AS MATERIALIZED (
  SELECT json_extract(value, '$[0]') AS of_site, json_extract(value, '$[1]') AS floor_ns,
         json_extract(value, '$[2]') AS compute_floor_ns
  FROM json_each(?1)
), points AS (
  SELECT op.process, op.thread, op.id AS position, 0 AS side, NULL AS site_id,
         kernel.end_ns - kernel.start_ns AS device_ns,
         iif(of_site, kernel.end_ns - kernel.start_ns, 0) AS modelled_ns, floor_ns, compute_floor_ns
  FROM kernel_events AS kernel JOIN op_events AS op ON op.id = kernel.op_id LEFT JOIN floors ON of_site = kernel.site_id
  UNION ALL
  SELECT process, thread, first_op_id - 1, -1, site_id, 0, 0, 0, 0 FROM range_events WHERE first_op_id IS NOT NULL
  UNION ALL
  SELECT process, thread, last_op_id, 1, site_id, 0, 0, 0, 0 FROM range_events WHERE last_op_id IS NOT NULL
), running AS (
  SELECT site_id, side, sum(device_ns) OVER so_far AS device_ns, sum(modelled_ns) OVER so_far AS modelled_ns,
         sum(floor_ns) OVER so_far AS floor_ns, sum(compute_floor_ns) OVER so_far AS compute_floor_ns
  FROM points WINDOW so_far AS (PARTITION BY process, thread ORDER BY position, side <> 0 ROWS UNBOUNDED PRECEDING)
)
SELECT site_id, sum(side * device_ns) AS device_ns, nullif(sum(side * modelled_ns), 0) AS modelled_ns,
       nullif(sum(side * floor_ns), 0) AS floor_ns, sum(side * compute_floor_ns) AS compute_floor_ns
FROM running WHERE side <> 0 GROUP BY site_id
