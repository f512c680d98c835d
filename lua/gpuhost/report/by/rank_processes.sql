-- The processes that ran kernels if several did, and otherwise those that have ranges.
-- ?1 is NULL, or a JSON list of the sites to look at.
WITH of_kernels AS MATERIALIZED (
  SELECT DISTINCT process FROM kernel_events
  WHERE process IS NOT NULL AND (?1 IS NULL OR site_id IN (SELECT value FROM json_each(?1)))
)
SELECT process FROM of_kernels WHERE (SELECT count(*) FROM of_kernels) >= 2
UNION
SELECT process FROM range_events
WHERE (SELECT count(*) FROM of_kernels) < 2 AND process IS NOT NULL
  AND (?1 IS NULL OR site_id IN (SELECT value FROM json_each(?1)))
ORDER BY process
