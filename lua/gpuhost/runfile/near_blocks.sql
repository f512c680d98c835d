-- The blocks that matter to the time from ?1 to ?2. That time is widened to take in all work that was launched in it,
-- from its launch to its end. Each device's neighbouring blocks of work are added, since they bound its idle gaps.
CREATE TEMP TABLE near_blocks AS WITH reach AS MATERIALIZED (
  SELECT min(?1, coalesce(min(launch_ns), ?1)) AS from_ns, max(?2, coalesce(max(end_ns), ?2)) AS to_ns
  FROM all_blocks WHERE launch_ns <= ?2 AND end_ns >= ?1
)
SELECT events, first_id FROM all_blocks, reach WHERE coalesce(launch_ns, start_ns) <= to_ns AND end_ns >= from_ns
UNION SELECT events, first_id FROM (
  SELECT events, first_id, max(end_ns) FROM all_blocks, reach
  WHERE launch_ns IS NOT NULL AND end_ns < from_ns GROUP BY events, key
  UNION ALL SELECT events, first_id, min(start_ns) FROM all_blocks, reach WHERE launch_ns > to_ns GROUP BY events, key
)
