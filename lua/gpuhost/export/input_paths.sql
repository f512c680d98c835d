-- The files that a run was made from: its sources, its data, and the trace that it was imported from.
SELECT path FROM sources
UNION SELECT value FROM run WHERE key = 'source_file'
UNION SELECT part.atom FROM run, json_tree(iif(run.key = 'data_files' AND json_valid(run.value), run.value, '[]')) AS part
WHERE part.key = 'path'
