-- Whether a kernel or transfer `e` is in the part. It belongs to the time of its launch, which may be before the capture.
((SELECT site_ids IS NULL FROM part) OR site_id IN part_sites)
AND process IS coalesce((SELECT process FROM part), process)
AND ((SELECT to_ns IS NULL FROM part) OR in_window(coalesce(
  (SELECT start_ns FROM main.op_events WHERE id = e.op_id),
  (SELECT start_ns FROM main.api_call_events WHERE id = e.api_call_id),
  iif(site_id IN before_capture, -(1 << 52), e.start_ns))))
AND ((SELECT own_spans IS NULL FROM part) OR EXISTS (
  SELECT 1 FROM own_spans WHERE of_process = e.process AND coalesce(
    (SELECT start_ns FROM main.op_events WHERE id = e.op_id),
    (SELECT start_ns FROM main.api_call_events WHERE id = e.api_call_id), e.start_ns
  ) BETWEEN own_from_ns AND own_to_ns - 1))
AND (start_ns < (SELECT backlog_end_ns FROM part) AND coalesce(op_id, api_call_id) IS NULL
     AND (site_id IS NULL OR site_id IN before_capture)) IS NOT TRUE
