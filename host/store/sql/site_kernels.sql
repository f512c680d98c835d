-- Kernels added up by the site that owns them (NULL for none), by name and by the shape of their launch.
SELECT site_id, coalesce((SELECT text FROM names WHERE id = name_id), '') AS name,
       (SELECT text FROM names WHERE id = grid_id) AS grid, (SELECT text FROM names WHERE id = block_id) AS block,
       registers, shared_bytes, count(*) AS calls, sum(end_ns - start_ns) AS device_ns,
       iif(count(flops) = count(*), total(flops), NULL) AS flops,
       iif(count(bytes) = count(*), total(bytes), NULL) AS bytes,
       printf('%d %d %d %d %d %d', site_id, name_id, grid_id, block_id, registers, shared_bytes) AS bucket
FROM kernel_events
GROUP BY site_id, name_id, grid_id, block_id, registers, shared_bytes
