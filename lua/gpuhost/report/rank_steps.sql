-- For each step, the time that ranks are compared on. Everything goes to the step that began last before it; what
-- comes before the first has no step. :numbers is a JSON object of step numbers by site. The other parameters are JSON
-- lists: of the sites to time, of the host's collectives, of communication kernels' names, and of the selected
-- sites (or NULL). Collectives may overlap, and each counts only the time that no earlier one covers.
WITH steps AS MATERIALIZED (SELECT CAST(key AS INTEGER) AS site_id, value AS number FROM json_each(:numbers)),
spans AS NOT MATERIALIZED (
  SELECT site_id, start_ns, end_ns FROM range_events
  UNION ALL SELECT site_id, start_ns, end_ns FROM op_events
), events AS (
  SELECT start_ns AS time_ns, number, NULL AS span_ns, NULL AS host_ns, NULL AS nccl_ns
  FROM spans CROSS JOIN steps USING (site_id)
  UNION ALL
  SELECT start_ns, NULL, end_ns - start_ns, NULL, NULL FROM spans
  WHERE site_id IN (SELECT value FROM json_each(:step_sites))
  UNION ALL
  SELECT start_ns, NULL, NULL, max(0, end_ns - max(start_ns, coalesce(max(end_ns) OVER earlier, start_ns))), NULL
  FROM spans
  WHERE site_id IN (SELECT value FROM json_each(:collectives))
  WINDOW earlier AS (ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
  UNION ALL
  SELECT coalesce((SELECT start_ns FROM main.api_call_events WHERE id = api_call_id), start_ns), NULL, NULL, NULL,
         max(0, end_ns - max(start_ns, coalesce(max(end_ns) OVER earlier, start_ns)))
  FROM kernel_events
  WHERE :communication_names IS NOT NULL AND name_id IN (SELECT value FROM json_each(:communication_names))
    AND (:selected_sites IS NULL OR site_id IN (SELECT value FROM json_each(:selected_sites)))
  WINDOW earlier AS (PARTITION BY device ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), placed AS (
  SELECT *, max(number) OVER (ORDER BY time_ns) AS step FROM events
)
SELECT step, sum(span_ns) AS span_ns, count(span_ns) AS span_count, total(host_ns) AS host_ns,
       count(host_ns) AS host_count, total(nccl_ns) AS nccl_ns, count(nccl_ns) AS nccl_count
FROM placed GROUP BY step ORDER BY step
