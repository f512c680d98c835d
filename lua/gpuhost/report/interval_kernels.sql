-- For each site of start/end ranges, the kernel time of the operators that began inside them: the difference
-- of their thread's running total between a range's two ends.
WITH points AS (
  SELECT op.process, op.thread, op.id AS position, 0 AS side, NULL AS site_id,
         kernel.end_ns - kernel.start_ns AS device_ns
  FROM kernel_events AS kernel JOIN op_events AS op ON op.id = kernel.op_id
  UNION ALL
  SELECT process, thread, first_op_id - 1, -1, site_id, 0 FROM range_events WHERE first_op_id IS NOT NULL
  UNION ALL
  SELECT process, thread, last_op_id, 1, site_id, 0 FROM range_events WHERE last_op_id IS NOT NULL
), running AS (
  SELECT site_id, side, sum(device_ns) OVER (
    PARTITION BY process, thread ORDER BY position, side <> 0 ROWS UNBOUNDED PRECEDING
  ) AS total_ns
  FROM points
)
SELECT site_id, sum(side * total_ns) AS device_ns FROM running WHERE side <> 0 GROUP BY site_id
