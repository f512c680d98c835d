-- The call tree, parents first.
SELECT sites.id, parent_id AS parent,
       CASE kind WHEN 0 THEN 'range' WHEN 1 THEN 'op' WHEN 3 THEN 'wait' WHEN 4 THEN 'before' ELSE 'interval' END AS kind,
       coalesce(name.text, '') AS name, shapes.text AS shapes, source.text AS source, details.text AS details,
       module.text AS module, nullif(is_backward, 0) AS is_backward
FROM sites
LEFT JOIN names AS name ON name.id = name_id
LEFT JOIN names AS shapes ON shapes.id = shapes_id
LEFT JOIN names AS source ON source.id = source_id
LEFT JOIN site_details ON site_id = sites.id
LEFT JOIN names AS details ON details.id = details_id
LEFT JOIN names AS module ON module.id = module_id
ORDER BY sites.id
