-- The run file. Tables are private; the views at the end are public (docs/reference/run-file.md).
-- Times are nanoseconds from the start of the run.
--
-- SQLite checks types, NOT NULL and CHECK as each row is written. A row may be written before the row that it
-- refers to, so references are checked only by gh_run_file_verify. Another tool's trace may leave an event
-- without a name or an end, so most columns may be NULL.

CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT) STRICT, WITHOUT ROWID;
CREATE TABLE source_files (path TEXT NOT NULL PRIMARY KEY, role TEXT NOT NULL, text TEXT NOT NULL) STRICT;
CREATE TABLE names (id INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;

-- The call tree: one site for each distinct chain of ranges and operators. Reports add events up by site
-- and do the rest on this small tree.
-- kind: 0 pushed range, 1 operator, 2 start/end range. Two more kinds have no name and no spans:
--   3 a wait. What is below it ran on another thread, for which the range above it waited.
--   4 the owner of the GPU's work that was launched before the capture.
CREATE TABLE sites (
  id INTEGER PRIMARY KEY, parent_id INTEGER REFERENCES sites CHECK (parent_id < id),
  kind INTEGER NOT NULL CHECK (kind BETWEEN 0 AND 4),
  name_id INTEGER REFERENCES names, shapes_id INTEGER REFERENCES names, source_id INTEGER REFERENCES names
) STRICT;

-- What else a trace says of a site. `details` is lines of "KEY VALUE" (docs/reference/run-file.md). `module` is the
-- path of the PyTorch modules around an operator or, if is_backward, around its forward operator.
CREATE TABLE site_details (
  site_id INTEGER PRIMARY KEY REFERENCES sites, details_id INTEGER REFERENCES names,
  module_id INTEGER REFERENCES names, is_backward INTEGER
) STRICT;

-- The FLOPs of a site's own matrix products, by the type that they were computed in.
CREATE TABLE product_sums (
  site_id INTEGER NOT NULL REFERENCES sites, name_id INTEGER NOT NULL REFERENCES names, flops INTEGER NOT NULL,
  PRIMARY KEY (site_id, name_id)
) STRICT, WITHOUT ROWID;

-- Call stacks. kind: 0 native, 1 Lua, 2 gap, 3 Python.
-- Until a run ends, a native frame has only its module and address.
-- module_name_id is the last part of the module's path.
CREATE TABLE frames (
  id INTEGER PRIMARY KEY, kind INTEGER NOT NULL, function_id INTEGER REFERENCES names,
  file_id INTEGER REFERENCES names, line INTEGER, is_inlined INTEGER, module_id INTEGER REFERENCES names,
  module_name_id INTEGER REFERENCES names, address INTEGER
) STRICT;
CREATE TABLE stack_frames (
  stack_id INTEGER, depth INTEGER, frame_id INTEGER NOT NULL REFERENCES frames, PRIMARY KEY (stack_id, depth)
) STRICT, WITHOUT ROWID;

-- A capture or span that was still running at the last commit has is_open set, and ends at that commit. A span
-- that is open in an imported trace may have no end_ns, and the capture of a trace without times has neither time.
-- Of a GPU's launches, `lost` have no record and `untimed` a record without times; neither kind has a row.
CREATE TABLE capture_events (
  id INTEGER PRIMARY KEY, start_ns INTEGER, end_ns INTEGER, is_open INTEGER,
  peak_bytes INTEGER, dropped INTEGER, stall_ns INTEGER,
  launches INTEGER, lost INTEGER, untimed INTEGER, clock_step_ns INTEGER,
  CHECK (start_ns IS NOT NULL OR end_ns IS NULL)
) STRICT;

-- self_ns leaves out the spans directly inside. A start/end range owns nothing, so it has no self_ns; the
-- operators that began on its thread while it ran have ids from first_op_id to last_op_id.
CREATE TABLE range_events (
  id INTEGER PRIMARY KEY, parent_id INTEGER REFERENCES range_events, site_id INTEGER NOT NULL REFERENCES sites,
  process INTEGER, thread INTEGER, start_ns INTEGER NOT NULL, end_ns INTEGER CHECK (end_ns IS NOT NULL OR is_open),
  is_open INTEGER, self_ns INTEGER, peak_bytes INTEGER, first_op_id INTEGER, last_op_id INTEGER
) STRICT;

-- flops, bytes and peak_bytes include the operators inside; allocated_bytes does not.
-- The forward operator that forward_id names may have run outside every capture, and then has no row.
CREATE TABLE op_events (
  id INTEGER PRIMARY KEY, parent_id INTEGER REFERENCES op_events, site_id INTEGER NOT NULL REFERENCES sites,
  process INTEGER, thread INTEGER, start_ns INTEGER NOT NULL, end_ns INTEGER CHECK (end_ns IS NOT NULL OR is_open),
  is_open INTEGER, self_ns INTEGER CHECK (self_ns IS NOT NULL OR is_open), peak_bytes INTEGER,
  range_id INTEGER REFERENCES range_events, forward_id INTEGER, flops INTEGER, bytes INTEGER,
  allocated_bytes INTEGER, stack_id INTEGER
) STRICT;

-- The API call that launched a kernel or a transfer has no row if CUPTI lost the call's record.
CREATE TABLE kernel_events (
  id INTEGER PRIMARY KEY, op_id INTEGER REFERENCES op_events, range_id INTEGER REFERENCES range_events,
  site_id INTEGER REFERENCES sites, api_call_id INTEGER, name_id INTEGER REFERENCES names,
  process INTEGER, device INTEGER, stream INTEGER, grid_id INTEGER REFERENCES names,
  block_id INTEGER REFERENCES names, registers INTEGER, shared_bytes INTEGER, graph_node INTEGER,
  flops INTEGER, bytes INTEGER, start_ns INTEGER, end_ns INTEGER, stack_id INTEGER,
  CHECK ((start_ns IS NULL) = (end_ns IS NULL))
) STRICT;

CREATE TABLE transfer_events (
  id INTEGER PRIMARY KEY, op_id INTEGER REFERENCES op_events, range_id INTEGER REFERENCES range_events,
  site_id INTEGER REFERENCES sites, api_call_id INTEGER, name_id INTEGER REFERENCES names, process INTEGER,
  device INTEGER, stream INTEGER, graph_node INTEGER, bytes INTEGER, start_ns INTEGER, end_ns INTEGER, stack_id INTEGER,
  CHECK ((start_ns IS NULL) = (end_ns IS NULL))
) STRICT;

CREATE TABLE api_call_events (
  id INTEGER PRIMARY KEY, op_id INTEGER REFERENCES op_events, range_id INTEGER REFERENCES range_events,
  site_id INTEGER REFERENCES sites, name_id INTEGER REFERENCES names,
  process INTEGER, thread INTEGER, start_ns INTEGER NOT NULL, end_ns INTEGER, stack_id INTEGER
) STRICT;

-- As site_details, for a kernel by its id, or for a transfer by its id negated.
CREATE TABLE work_details (work_key INTEGER PRIMARY KEY, details_id INTEGER NOT NULL REFERENCES names) STRICT;

-- What a synchronising call waited for, or made `stream` wait for: the event that the call record_call_id recorded on
-- awaited_stream. A call that waits for a whole stream has only `stream`.
CREATE TABLE sync_events (
  api_call_id INTEGER PRIMARY KEY, stream INTEGER, awaited_stream INTEGER, record_call_id INTEGER
) STRICT;

CREATE TABLE overhead_events (
  id INTEGER PRIMARY KEY, op_id INTEGER REFERENCES op_events, range_id INTEGER REFERENCES range_events,
  site_id INTEGER REFERENCES sites, name_id INTEGER REFERENCES names,
  process INTEGER, thread INTEGER, start_ns INTEGER NOT NULL, end_ns INTEGER
) STRICT;

CREATE TABLE allocation_events (
  id INTEGER PRIMARY KEY, op_id INTEGER REFERENCES op_events, range_id INTEGER REFERENCES range_events,
  device_name_id INTEGER REFERENCES names, address INTEGER, bytes INTEGER NOT NULL, start_ns INTEGER, end_ns INTEGER
) STRICT;

CREATE TABLE mark_events (
  id INTEGER PRIMARY KEY, range_id INTEGER REFERENCES range_events, name_id INTEGER REFERENCES names,
  process INTEGER, thread INTEGER, time_ns INTEGER NOT NULL
) STRICT;

CREATE TABLE thread_names (
  process INTEGER, thread INTEGER, name_id INTEGER REFERENCES names, PRIMARY KEY (process, thread)
) STRICT;

CREATE TABLE metric_events (
  id INTEGER PRIMARY KEY, name_id INTEGER NOT NULL REFERENCES names, value REAL, step INTEGER, time_ns INTEGER
) STRICT;

-- One row for each variant of each benchmark case. A sample is the mean of `batch` calls.
-- A script may state a cost that is no whole number; the view gives whole costs as integers.
CREATE TABLE benchmark_cases (
  id INTEGER PRIMARY KEY, name TEXT NOT NULL, variant TEXT, params TEXT NOT NULL, timer TEXT, cache TEXT, baseline TEXT,
  warnings TEXT, error TEXT, batch INTEGER, median_ns REAL, min_ns REAL, mean_ns REAL, ci_low_ns REAL,
  ci_high_ns REAL, ratio REAL, ratio_low REAL, ratio_high REAL, flops REAL, bytes REAL, peak_bytes INTEGER,
  roofline_share REAL, samples INTEGER, working_set_bytes REAL, cache_bytes INTEGER, clock_mhz REAL,
  throttle TEXT, cpu_wait_share REAL
) STRICT;

CREATE TABLE sample_values (
  id INTEGER PRIMARY KEY, benchmark_id INTEGER NOT NULL REFERENCES benchmark_cases, duration_ns REAL NOT NULL
) STRICT;

CREATE TABLE counter_values (
  kernel_id INTEGER NOT NULL REFERENCES kernel_events, name_id INTEGER NOT NULL REFERENCES names,
  value REAL NOT NULL, unit_id INTEGER REFERENCES names
) STRICT;

-- What a launch did on each source line. `position` numbers a launch's rows from 0. Code without line information has
-- no file and no line. text_id is the line's text, if another tool's report had it.
CREATE TABLE line_counts (
  kernel_id INTEGER NOT NULL REFERENCES kernel_events, position INTEGER NOT NULL, file_id INTEGER REFERENCES names,
  line INTEGER, text_id INTEGER REFERENCES names, instructions INTEGER CHECK (instructions >= 0),
  sectors INTEGER CHECK (sectors >= 0), ideal_sectors INTEGER CHECK (ideal_sectors >= 0),
  wavefronts INTEGER CHECK (wavefronts >= 0), ideal_wavefronts INTEGER CHECK (ideal_wavefronts >= 0),
  divergent_branches INTEGER CHECK (divergent_branches >= 0), PRIMARY KEY (kernel_id, position)
) STRICT, WITHOUT ROWID;

-- What another tool advises about a launch. name_id is its rule. speedup_ppm is its estimate of the saving, in
-- millionths of the launch's time or, if is_local, of the work of one unit of the GPU.
CREATE TABLE kernel_advice (
  kernel_id INTEGER NOT NULL REFERENCES kernel_events, name_id INTEGER REFERENCES names,
  text_id INTEGER NOT NULL REFERENCES names, speedup_ppm INTEGER, is_local INTEGER
) STRICT;

-- Two summaries that let a reader find one step without a pass over all events. Each holds what the SQL file of
-- its name gives, or nothing: they are filled when a file with start/end ranges, such as steps, is closed.
CREATE TABLE time_blocks (
  events TEXT NOT NULL, first_id INTEGER NOT NULL, key INTEGER, launch_ns INTEGER, start_ns INTEGER, end_ns INTEGER
) STRICT;
CREATE TABLE memory_peaks (device_name_id INTEGER, capture_id INTEGER, old_bytes INTEGER, highest INTEGER) STRICT;

-- The ranges that ended, added up by site. A reader trusts these rows only if their calls are all the ranges.
CREATE TABLE range_sums (
  site_id INTEGER PRIMARY KEY, calls INTEGER, total_host_ns INTEGER, self_host_ns INTEGER, peak_bytes INTEGER
) STRICT;

CREATE VIEW run AS SELECT key, value FROM facts;

CREATE VIEW sources AS SELECT path, role, text FROM source_files;

CREATE VIEW captures AS
SELECT id, start_ns, iif(is_open, NULL, end_ns) AS end_ns, peak_bytes, dropped, launches, lost, untimed,
       clock_step_ns
FROM capture_events;

CREATE VIEW ranges AS
SELECT e.id, e.parent_id, name.text AS name, e.process, e.thread,
       e.start_ns, iif(e.is_open, NULL, e.end_ns) AS end_ns, e.peak_bytes
FROM range_events AS e
LEFT JOIN sites ON sites.id = e.site_id
LEFT JOIN names AS name ON name.id = sites.name_id;

CREATE VIEW ops AS
SELECT e.id, e.parent_id, e.range_id, name.text AS name, shapes.text AS shapes, source.text AS source,
       e.forward_id, e.flops, e.bytes, e.process, e.thread, e.start_ns, iif(e.is_open, NULL, e.end_ns) AS end_ns,
       e.stack_id
FROM op_events AS e
LEFT JOIN sites ON sites.id = e.site_id
LEFT JOIN names AS name ON name.id = sites.name_id
LEFT JOIN names AS shapes ON shapes.id = sites.shapes_id
LEFT JOIN names AS source ON source.id = sites.source_id;

CREATE VIEW kernels AS
SELECT e.id, e.op_id, e.range_id, e.api_call_id, name.text AS name, e.process, e.device, e.stream,
       grid.text AS grid, block.text AS block, e.registers, e.shared_bytes, e.graph_node, e.flops, e.bytes,
       e.start_ns, e.end_ns, e.stack_id
FROM kernel_events AS e
LEFT JOIN names AS name ON name.id = e.name_id
LEFT JOIN names AS grid ON grid.id = e.grid_id
LEFT JOIN names AS block ON block.id = e.block_id;

CREATE VIEW transfers AS
SELECT e.id, e.op_id, e.range_id, e.api_call_id, name.text AS name, e.process, e.device, e.stream,
       e.graph_node, e.bytes, e.start_ns, e.end_ns, e.stack_id
FROM transfer_events AS e LEFT JOIN names AS name ON name.id = e.name_id;

CREATE VIEW api_calls AS
SELECT e.id, e.op_id, e.range_id, name.text AS name, e.process, e.thread, e.start_ns, e.end_ns, e.stack_id
FROM api_call_events AS e LEFT JOIN names AS name ON name.id = e.name_id;

CREATE VIEW syncs AS SELECT api_call_id, stream, awaited_stream, record_call_id FROM sync_events;

CREATE VIEW overheads AS
SELECT e.id, e.op_id, e.range_id, name.text AS name, e.process, e.thread, e.start_ns, e.end_ns
FROM overhead_events AS e LEFT JOIN names AS name ON name.id = e.name_id;

CREATE VIEW stacks AS
SELECT s.stack_id, s.depth, CASE f.kind WHEN 0 THEN 'native' WHEN 1 THEN 'lua' WHEN 3 THEN 'python' ELSE 'gap' END AS kind,
       coalesce(function.text, CASE f.kind WHEN 0 THEN printf('%s+0x%x', module_name.text, f.address)
                                           WHEN 1 THEN '(anonymous)' ELSE '(gap)' END) AS function,
       file.text AS file, f.line, f.is_inlined, module.text AS module, f.address
FROM stack_frames AS s
JOIN frames AS f ON f.id = s.frame_id
LEFT JOIN names AS function ON function.id = f.function_id
LEFT JOIN names AS file ON file.id = f.file_id
LEFT JOIN names AS module ON module.id = f.module_id
LEFT JOIN names AS module_name ON module_name.id = f.module_name_id;

CREATE VIEW allocations AS
SELECT e.id, e.op_id, e.range_id, device.text AS device, e.address, e.bytes, e.start_ns, e.end_ns
FROM allocation_events AS e LEFT JOIN names AS device ON device.id = e.device_name_id;

CREATE VIEW marks AS
SELECT e.id, e.range_id, name.text AS name, e.process, e.thread, e.time_ns
FROM mark_events AS e LEFT JOIN names AS name ON name.id = e.name_id;

CREATE VIEW threads AS
SELECT e.process, e.thread, name.text AS name FROM thread_names AS e LEFT JOIN names AS name ON name.id = e.name_id;

CREATE VIEW metrics AS
SELECT e.id, name.text AS name, e.value, e.step, e.time_ns
FROM metric_events AS e LEFT JOIN names AS name ON name.id = e.name_id;

CREATE VIEW benchmarks AS
SELECT id, name, variant, params, timer, cache, samples, batch, median_ns, min_ns, mean_ns, ci_low_ns, ci_high_ns,
       baseline, ratio, ratio_low, ratio_high, iif(flops = CAST(flops AS INT), CAST(flops AS INT), flops) AS flops,
       iif(bytes = CAST(bytes AS INT), CAST(bytes AS INT), bytes) AS bytes, peak_bytes, roofline_share, warnings, error,
       iif(working_set_bytes = CAST(working_set_bytes AS INT), CAST(working_set_bytes AS INT), working_set_bytes)
         AS working_set_bytes, cache_bytes, clock_mhz, throttle, cpu_wait_share
FROM benchmark_cases;

CREATE VIEW samples AS
SELECT e.id, e.benchmark_id, b.name, b.variant, b.params, e.duration_ns
FROM sample_values AS e LEFT JOIN benchmark_cases AS b ON b.id = e.benchmark_id;

CREATE VIEW counters AS
SELECT e.kernel_id, name.text AS name, e.value, unit.text AS unit
FROM counter_values AS e
LEFT JOIN names AS name ON name.id = e.name_id
LEFT JOIN names AS unit ON unit.id = e.unit_id;

CREATE VIEW source_counts AS
SELECT e.kernel_id, file.text AS file, e.line, code.text AS text, e.instructions, e.sectors, e.ideal_sectors,
       e.wavefronts, e.ideal_wavefronts, e.divergent_branches
FROM line_counts AS e
LEFT JOIN names AS file ON file.id = e.file_id
LEFT JOIN names AS code ON code.id = e.text_id;

CREATE VIEW advice AS
SELECT e.kernel_id, rule.text AS rule, said.text AS text, e.speedup_ppm / 1e6 AS speedup_share, e.is_local
FROM kernel_advice AS e
LEFT JOIN names AS rule ON rule.id = e.name_id
LEFT JOIN names AS said ON said.id = e.text_id;
