-- Another tool's advice, a row for each piece and launch.
SELECT kernel.id AS kernel_id, kernel.site_id, end_ns - start_ns AS device_ns,
       coalesce((SELECT CAST(text AS TEXT) FROM names WHERE id = kernel.name_id), '') AS kernel,
       (SELECT CAST(text AS TEXT) FROM names WHERE id = advice.name_id) AS rule,
       coalesce((SELECT CAST(text AS TEXT) FROM names WHERE id = text_id), '') AS text,
       speedup_ppm / 1e6 AS speedup_share, is_local
FROM kernel_advice AS advice JOIN kernel_events AS kernel ON kernel.id = advice.kernel_id
ORDER BY advice.rowid
