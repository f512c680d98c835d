-- For each site of start/end ranges, the kernel time of the operators that began inside them.
WITH op_kernels AS MATERIALIZED (
  SELECT op_id, sum(end_ns - start_ns) AS device_ns FROM kernel_events GROUP BY op_id
)
SELECT interval.site_id, sum(op_kernels.device_ns) AS device_ns
FROM range_events AS interval
CROSS JOIN op_events AS op ON op.id BETWEEN interval.first_op_id AND interval.last_op_id
CROSS JOIN op_kernels ON op_kernels.op_id = op.id
WHERE op.process = interval.process AND op.thread = interval.thread
GROUP BY interval.site_id
