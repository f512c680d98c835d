-- Gives a run file of format 1 or 2 the views of format 3. They are temporary, so the file stays as it is.
-- gh_stored_text_cover may have made temporary views of these names already.

-- The fact `tool` (gpuhost.ToolDeclaration), as the readers of format 3 declare it.
DROP VIEW IF EXISTS temp.run;
CREATE TEMP VIEW run AS
WITH tools (name, title, also_unrecorded, caveat) AS (VALUES
  ('record', 'record', '', NULL),
  ('kineto', 'PyTorch profiler', ' losses', NULL),
  ('nsys', 'Nsight Systems', ' losses', NULL),
  ('ncu', 'Nsight Compute', ' losses timeline range_times threads transfers api_calls',
   'ncu times each kernel alone, by default with cold caches and locked clocks'))
SELECT key, value FROM facts
UNION ALL
SELECT 'tool', json_object('title', title, 'caveat', caveat, 'unrecorded',
  'script operators shapes allocations device_peaks cpu_kernels capture_bounds' || also_unrecorded)
FROM facts JOIN tools ON key = 'source' AND value = name;

-- Formats 1 and 2 stored a source with its byte-order mark.
DROP VIEW IF EXISTS temp.sources;
CREATE TEMP VIEW sources AS
SELECT path, role, iif(substr(text, 1, 1) = char(0xFEFF), substr(text, 2), text) AS text FROM source_files;
