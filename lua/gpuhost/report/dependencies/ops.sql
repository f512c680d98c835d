SELECT start_ns, end_ns, site_id, process, thread, 1 FROM nearby_op_events
WHERE start_ns >= :from_ns AND end_ns > start_ns
