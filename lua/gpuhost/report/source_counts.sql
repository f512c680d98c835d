-- Counts by line, added up by the kernel's site and name. `launches` counts each launch on one of its lines only.
SELECT kernel.site_id, coalesce((SELECT CAST(text AS TEXT) FROM names WHERE id = kernel.name_id), '') AS kernel,
       (SELECT CAST(text AS TEXT) FROM names WHERE id = file_id) AS file, line,
       (SELECT CAST(text AS TEXT) FROM names WHERE id = max_text_id) AS text,
       calls, launches, instructions, sectors, ideal_sectors, wavefronts, ideal_wavefronts, divergent_branches
FROM (
  SELECT site_id, name_id, file_id, CAST(line AS INTEGER) AS line, max(text_id) AS max_text_id,
         count(DISTINCT kernel_id) AS calls, total(position = 0) AS launches, sum(1.0 * instructions) AS instructions,
         sum(1.0 * sectors) AS sectors, sum(1.0 * ideal_sectors) AS ideal_sectors, sum(1.0 * wavefronts) AS wavefronts,
         sum(1.0 * ideal_wavefronts) AS ideal_wavefronts, sum(1.0 * divergent_branches) AS divergent_branches
  FROM kernel_events CROSS JOIN line_counts ON kernel_id = kernel_events.id
  GROUP BY site_id, name_id, file_id, line
) AS kernel
ORDER BY 2, 3, 4
