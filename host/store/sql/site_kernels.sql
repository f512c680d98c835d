-- Kernels added up by the site that owns them (NULL for none), by name and by the shape of their launch.
-- store/query/add_up.h gives the places in each group's list.
WITH sums AS MATERIALIZED (
  SELECT json_extract(value, '$[0]') AS site_id, json_extract(value, '$[1]') AS name_id,
         json_extract(value, '$[2]') AS grid_id, json_extract(value, '$[3]') AS block_id,
         json_extract(value, '$[4]') AS registers, json_extract(value, '$[5]') AS shared_bytes,
         json_extract(value, '$[6]') AS calls, json_extract(value, '$[8]') AS device_ns,
         iif(json_extract(value, '$[11]') = json_extract(value, '$[6]'),
             1.0 * json_extract(value, '$[12]'), NULL) AS flops,
         iif(json_extract(value, '$[15]') = json_extract(value, '$[6]'),
             1.0 * json_extract(value, '$[16]'), NULL) AS bytes
  FROM json_each((
    SELECT add_up(6, site_id, name_id, grid_id, block_id, registers, shared_bytes, end_ns - start_ns, flops, bytes)
    FROM kernel_events
  ))
)
SELECT site_id, coalesce((SELECT text FROM names WHERE id = name_id), '') AS name,
       (SELECT text FROM names WHERE id = grid_id) AS grid, (SELECT text FROM names WHERE id = block_id) AS block,
       registers, shared_bytes, calls, device_ns, flops, bytes,
       printf('%d %d %d %d %d %d', site_id, name_id, grid_id, block_id, registers, shared_bytes) AS bucket
FROM sums
ORDER BY site_id, name_id, grid_id, block_id, registers, shared_bytes
