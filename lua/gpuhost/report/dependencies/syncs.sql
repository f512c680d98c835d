SELECT api_call_id, coalesce(stream, -1), coalesce(awaited_stream, -1), coalesce(record_call_id, -1) FROM sync_events
