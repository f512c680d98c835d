-- The run file. Tables are private; the views at the end are public (docs/reference/run-file.md).
-- Times are nanoseconds from the start of the run.

CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
CREATE TABLE source_files (path TEXT PRIMARY KEY, role TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE names (id INTEGER PRIMARY KEY, text TEXT NOT NULL);

-- The call tree: one site for each distinct chain of ranges and operators. Reports add events up by site
-- and do the rest on this small tree. A parent's id is lower than its children's.
-- kind: 0 pushed range, 1 operator, 2 start/end range.
CREATE TABLE sites (
  id INTEGER PRIMARY KEY, parent_id INTEGER, kind INTEGER NOT NULL,
  name_id INTEGER, shapes_id INTEGER, source_id INTEGER
);

-- Call stacks. kind: 0 native, 1 Lua, 2 gap, 3 Python.
-- Until a run ends, a native frame has only its module and address.
-- module_name_id is the last part of the module's path.
CREATE TABLE frames (
  id INTEGER PRIMARY KEY, kind INTEGER NOT NULL, function_id INTEGER, file_id INTEGER, line INTEGER,
  is_inlined INTEGER, module_id INTEGER, module_name_id INTEGER, address INTEGER
);
CREATE TABLE stack_frames (
  stack_id INTEGER, depth INTEGER, frame_id INTEGER NOT NULL, PRIMARY KEY (stack_id, depth)
) WITHOUT ROWID;

-- A capture or span that was still running at the last commit has is_open set, and ends at that commit.
-- Of a GPU's launches, `lost` have no record and `untimed` one without times; neither kind has a row.
CREATE TABLE capture_events (
  id INTEGER PRIMARY KEY, start_ns INTEGER, end_ns INTEGER, is_open INTEGER,
  peak_bytes INTEGER, dropped INTEGER, stall_ns INTEGER,
  launches INTEGER, lost INTEGER, untimed INTEGER, clock_step_ns INTEGER
);

-- self_ns leaves out the spans directly inside. A start/end range owns nothing, so it has no self_ns; the
-- operators that began on its thread while it ran have ids from first_op_id to last_op_id.
CREATE TABLE range_events (
  id INTEGER PRIMARY KEY, parent_id INTEGER, site_id INTEGER, process INTEGER, thread INTEGER,
  start_ns INTEGER, end_ns INTEGER, is_open INTEGER, self_ns INTEGER, peak_bytes INTEGER,
  first_op_id INTEGER, last_op_id INTEGER
);

-- flops, bytes and peak_bytes include the operators inside; allocated_bytes does not.
CREATE TABLE op_events (
  id INTEGER PRIMARY KEY, parent_id INTEGER, site_id INTEGER, process INTEGER, thread INTEGER,
  start_ns INTEGER, end_ns INTEGER, is_open INTEGER, self_ns INTEGER, peak_bytes INTEGER,
  range_id INTEGER, forward_id INTEGER, flops INTEGER, bytes INTEGER, allocated_bytes INTEGER, stack_id INTEGER
);

CREATE TABLE kernel_events (
  id INTEGER PRIMARY KEY, op_id INTEGER, range_id INTEGER, site_id INTEGER, api_call_id INTEGER,
  name_id INTEGER, process INTEGER, device INTEGER, stream INTEGER,
  grid_id INTEGER, block_id INTEGER, registers INTEGER, shared_bytes INTEGER, graph_node INTEGER,
  flops INTEGER, bytes INTEGER, start_ns INTEGER, end_ns INTEGER, stack_id INTEGER
);

CREATE TABLE transfer_events (
  id INTEGER PRIMARY KEY, op_id INTEGER, range_id INTEGER, site_id INTEGER, api_call_id INTEGER, name_id INTEGER,
  process INTEGER, device INTEGER, stream INTEGER, graph_node INTEGER, bytes INTEGER, start_ns INTEGER, end_ns INTEGER,
  stack_id INTEGER
);

CREATE TABLE api_call_events (
  id INTEGER PRIMARY KEY, op_id INTEGER, range_id INTEGER, site_id INTEGER, name_id INTEGER,
  process INTEGER, thread INTEGER, start_ns INTEGER, end_ns INTEGER, stack_id INTEGER
);

CREATE TABLE overhead_events (
  id INTEGER PRIMARY KEY, op_id INTEGER, range_id INTEGER, site_id INTEGER, name_id INTEGER,
  process INTEGER, thread INTEGER, start_ns INTEGER, end_ns INTEGER
);

CREATE TABLE allocation_events (
  id INTEGER PRIMARY KEY, op_id INTEGER, range_id INTEGER, device_name_id INTEGER,
  address INTEGER, bytes INTEGER, start_ns INTEGER, end_ns INTEGER
);

CREATE TABLE mark_events (
  id INTEGER PRIMARY KEY, range_id INTEGER, name_id INTEGER, process INTEGER, thread INTEGER, time_ns INTEGER
);

CREATE TABLE thread_names (process INTEGER, thread INTEGER, name_id INTEGER, PRIMARY KEY (process, thread));

CREATE TABLE metric_events (id INTEGER PRIMARY KEY, name_id INTEGER, value REAL, step INTEGER, time_ns INTEGER);

-- One row for each variant of each benchmark case. A sample is the mean of `batch` calls.
CREATE TABLE benchmark_cases (
  id INTEGER PRIMARY KEY, name TEXT, variant TEXT, params TEXT, timer TEXT, cache TEXT, baseline TEXT,
  warnings TEXT, error TEXT, batch INTEGER, median_ns REAL, min_ns REAL, mean_ns REAL, ci_low_ns REAL,
  ci_high_ns REAL, ratio REAL, ratio_low REAL, ratio_high REAL, flops INTEGER, bytes INTEGER, peak_bytes INTEGER,
  roofline_share REAL, samples INTEGER, working_set_bytes INTEGER, cache_bytes INTEGER, clock_mhz REAL,
  throttle TEXT, cpu_wait_share REAL
);

CREATE TABLE sample_values (id INTEGER PRIMARY KEY, benchmark_id INTEGER, duration_ns REAL);

CREATE TABLE counter_values (kernel_id INTEGER, name_id INTEGER, value REAL, unit_id INTEGER);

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
       baseline, ratio, ratio_low, ratio_high, flops, bytes, peak_bytes, roofline_share, warnings, error,
       working_set_bytes, cache_bytes, clock_mhz, throttle, cpu_wait_share
FROM benchmark_cases;

CREATE VIEW samples AS
SELECT e.id, e.benchmark_id, b.name, b.variant, b.params, e.duration_ns
FROM sample_values AS e LEFT JOIN benchmark_cases AS b ON b.id = e.benchmark_id;

CREATE VIEW counters AS
SELECT e.kernel_id, name.text AS name, e.value, unit.text AS unit
FROM counter_values AS e
LEFT JOIN names AS name ON name.id = e.name_id
LEFT JOIN names AS unit ON unit.id = e.unit_id;
