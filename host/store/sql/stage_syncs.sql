-- The rows of sync_events. A record with no process goes with the only call that has its correlation id.
SELECT call.id, s.stream, s.awaited_stream,
       (SELECT min(id) FROM sync_calls WHERE correlation = s.record_correlation AND process = call.process)
FROM syncs AS s CROSS JOIN sync_calls AS call ON call.correlation = s.correlation
WHERE coalesce(call.process = s.process,
               NOT EXISTS (SELECT 1 FROM sync_calls WHERE correlation = s.correlation AND process != call.process))
