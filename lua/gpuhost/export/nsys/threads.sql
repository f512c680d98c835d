-- Every process and thread that an event names.
SELECT DISTINCT process, thread FROM (
  SELECT process, thread FROM range_events
  UNION ALL SELECT process, thread FROM mark_events
  UNION ALL SELECT process, thread FROM api_call_events
  UNION ALL SELECT process, thread FROM overhead_events
  UNION ALL SELECT process, NULL FROM kernel_events
  UNION ALL SELECT process, NULL FROM transfer_events
)
