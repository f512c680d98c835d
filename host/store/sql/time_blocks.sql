-- The time that each block of 1,024 ids covers, in each table of events. Kernels and transfers also have the time of
-- their first launch. A block has a row for each `key`: each device of its work, or each site of its start/end ranges.
-- Grouping by block_starts spares SQLite a sort of all events.
CREATE TEMP TABLE block_keys AS
SELECT DISTINCT 'kernel_events' AS events, id & -1024 AS first_id,
       iif(coalesce(grid_id, api_call_id), device, -1) AS key FROM main.kernel_events
UNION ALL SELECT DISTINCT 'transfer_events', id & -1024, device FROM main.transfer_events
UNION ALL SELECT DISTINCT 'range_events', id & -1024,
       iif(site_id IN (SELECT id FROM sites WHERE kind = 2), site_id, NULL) FROM main.range_events
UNION ALL SELECT DISTINCT 'op_events', id & -1024, NULL FROM main.op_events
UNION ALL SELECT DISTINCT 'api_call_events', id & -1024, NULL FROM main.api_call_events
UNION ALL SELECT DISTINCT 'overhead_events', id & -1024, NULL FROM main.overhead_events
UNION ALL SELECT DISTINCT 'allocation_events', id & -1024, NULL FROM main.allocation_events
UNION ALL SELECT DISTINCT 'mark_events', id & -1024, NULL FROM main.mark_events
UNION ALL SELECT DISTINCT 'metric_events', id & -1024, NULL FROM main.metric_events;

CREATE TEMP TABLE block_starts (first_id INTEGER PRIMARY KEY, last_id INTEGER);
INSERT INTO block_starts SELECT DISTINCT first_id, first_id + 1023 FROM block_keys;

CREATE TEMP TABLE all_blocks AS SELECT * FROM block_keys JOIN (
  SELECT 'kernel_events' AS events, first_id,
         min(coalesce(min(op.start_ns, call.start_ns), call.start_ns, op.start_ns, e.start_ns)) AS launch_ns,
         min(e.start_ns) AS start_ns, max(coalesce(e.end_ns, call.start_ns, op.start_ns)) AS end_ns
  FROM block_starts CROSS JOIN main.kernel_events AS e ON e.id BETWEEN first_id AND last_id
  LEFT JOIN main.op_events AS op ON op.id = e.op_id LEFT JOIN main.api_call_events AS call ON call.id = api_call_id
  GROUP BY 2
  UNION ALL SELECT 'transfer_events', first_id,
         min(coalesce(min(op.start_ns, call.start_ns), call.start_ns, op.start_ns, e.start_ns)),
         min(e.start_ns), max(coalesce(e.end_ns, call.start_ns, op.start_ns))
  FROM block_starts CROSS JOIN main.transfer_events AS e ON e.id BETWEEN first_id AND last_id
  LEFT JOIN main.op_events AS op ON op.id = e.op_id LEFT JOIN main.api_call_events AS call ON call.id = api_call_id
  GROUP BY 2
  UNION ALL SELECT 'range_events', first_id, NULL, min(start_ns), max(coalesce(end_ns, 1 << 62))
  FROM block_starts CROSS JOIN main.range_events ON id BETWEEN first_id AND last_id GROUP BY 2
  UNION ALL SELECT 'op_events', first_id, NULL, min(start_ns), max(coalesce(end_ns, 1 << 62))
  FROM block_starts CROSS JOIN main.op_events ON id BETWEEN first_id AND last_id GROUP BY 2
  UNION ALL SELECT 'api_call_events', first_id, NULL, min(start_ns), max(coalesce(end_ns, 1 << 62))
  FROM block_starts CROSS JOIN main.api_call_events ON id BETWEEN first_id AND last_id GROUP BY 2
  UNION ALL SELECT 'overhead_events', first_id, NULL, min(start_ns), max(coalesce(end_ns, 1 << 62))
  FROM block_starts CROSS JOIN main.overhead_events ON id BETWEEN first_id AND last_id GROUP BY 2
  UNION ALL SELECT 'allocation_events', first_id, NULL, min(coalesce(start_ns, -1 << 62)),
                   max(iif(start_ns IS NULL OR end_ns IS NULL, 1 << 62, end_ns))
  FROM block_starts CROSS JOIN main.allocation_events ON id BETWEEN first_id AND last_id GROUP BY 2
  UNION ALL SELECT 'mark_events', first_id, NULL, min(time_ns), max(time_ns)
  FROM block_starts CROSS JOIN main.mark_events ON id BETWEEN first_id AND last_id GROUP BY 2
  UNION ALL SELECT 'metric_events', first_id, NULL, min(time_ns), max(time_ns)
  FROM block_starts CROSS JOIN main.metric_events ON id BETWEEN first_id AND last_id GROUP BY 2
) USING (events, first_id);
