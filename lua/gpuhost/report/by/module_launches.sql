-- The kernels that Python launched with no operator around it, by their site, their name and the path of the modules in
-- their call stack.
SELECT site_id, name_id, calls, device_ns, (
  SELECT group_concat(substr(text, length('nn.Module: ') + 1), '/') FROM (
    SELECT text FROM stack_frames AS s JOIN frames ON frames.id = frame_id JOIN names ON names.id = function_id
    WHERE s.stack_id = launches.stack_id AND text GLOB 'nn.Module: *' ORDER BY depth DESC)
) AS path
FROM (
  SELECT site_id, name_id, stack_id, count(*) AS calls, coalesce(sum(end_ns - start_ns), 0) AS device_ns
  FROM kernel_events WHERE op_id IS NULL AND stack_id IS NOT NULL GROUP BY 1, 2, 3
) AS launches
