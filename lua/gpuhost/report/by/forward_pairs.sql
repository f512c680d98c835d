-- Backward operators, added up by the site of the forward operator behind them. A kernel counts for the innermost
-- backward operator around it, and for the operators in between.
WITH climb(op_id, device_ns) AS (
  SELECT op_id, sum(end_ns - start_ns) FROM kernel_events WHERE op_id IS NOT NULL GROUP BY op_id
  UNION ALL
  SELECT parent_id, device_ns FROM climb JOIN main.op_events AS op ON op.id = climb.op_id
  WHERE parent_id < op.id AND forward_id IS NULL
), totals AS MATERIALIZED (
  SELECT op_id, sum(device_ns) AS device_ns FROM climb GROUP BY op_id
), pairs AS (
  SELECT forward_id, count(*) AS calls, sum(end_ns - start_ns) AS host_ns, sum(device_ns) AS device_ns
  FROM op_events LEFT JOIN totals ON op_id = id WHERE forward_id IS NOT NULL GROUP BY forward_id
)
SELECT site_id, sum(calls) AS calls, total(end_ns - start_ns) AS forward_host_ns, total(host_ns) AS backward_host_ns,
       total(totals.device_ns) AS forward_device_ns, total(pairs.device_ns) AS backward_device_ns
FROM pairs JOIN main.op_events ON id = pairs.forward_id LEFT JOIN totals ON op_id = id
GROUP BY site_id
