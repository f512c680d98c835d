-- Time during which some kernel or transfer ran, added over devices.
-- ?1 is NULL, or a JSON list of the sites to count.
WITH chosen AS MATERIALIZED (
  SELECT device, start_ns, end_ns FROM (
    SELECT site_id, device, start_ns, end_ns FROM kernel_events
    UNION ALL
    SELECT site_id, device, start_ns, end_ns FROM transfer_events
  )
  WHERE ?1 IS NULL OR site_id IN (SELECT value FROM json_each(?1))
)
SELECT coalesce(sum(busy_ns), 0) AS busy_ns
FROM (SELECT union_length(start_ns, end_ns) AS busy_ns FROM chosen GROUP BY device)
