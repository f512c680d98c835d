-- Kernels added up by the site that owns them (NULL for none) and by name.
SELECT site_id, coalesce((SELECT text FROM names WHERE id = name_id), '') AS name,
       count(*) AS calls, sum(end_ns - start_ns) AS device_ns,
       iif(count(flops) = count(*), total(flops), NULL) AS flops,
       iif(count(bytes) = count(*), total(bytes), NULL) AS bytes
FROM kernel_events
GROUP BY site_id, name_id
