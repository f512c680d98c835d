-- All captures added up.
SELECT count(*) AS count, sum(end_ns - start_ns) AS wall_ns, max(peak_bytes) AS peak_bytes,
       coalesce(sum(dropped), 0) AS dropped, coalesce(sum(stall_ns), 0) AS overhead_ns,
       coalesce(sum(launches), 0) AS launches, coalesce(sum(lost), 0) AS lost,
       coalesce(sum(untimed), 0) AS untimed, coalesce(sum(clock_step_ns), 0) AS clock_step_ns
FROM capture_events
