-- What a reader of another tool's format hands over. It fills these tables, or hides one behind a temporary view
-- of the same name and columns. Rows may come in any order. Times are integer nanoseconds; NULL is unknown.
PRAGMA journal_mode = OFF;
PRAGMA temp_store = FILE;
PRAGMA cache_size = -16384;

-- The `run` view. With the key 'timeline', times give durations only, and the capture has no length.
CREATE TABLE facts (key TEXT PRIMARY KEY ON CONFLICT REPLACE, value TEXT);

-- Nesting is worked out from the times. A range that never ended has no end_ns. A pushed one with a name that
-- PyTorch's emit_nvtx wrote becomes an operator.
CREATE TABLE ranges (process, thread, start_ns, end_ns, is_pushed, name);
CREATE TABLE calls (process, thread, start_ns, end_ns, name, correlation);
CREATE TABLE marks (process, thread, time_ns, name);
CREATE TABLE overheads (process, thread, start_ns, end_ns, name);

-- Where and when each node of a graph was first made. Kernels name their node by graph_node.
CREATE TABLE graph_nodes (process, thread, time_ns, graph_node);

-- Device work belongs to the call of the same process and correlation. A format without calls may give
-- range_names instead: those of the ranges around the launch, outermost first, with char(31) between them.
CREATE TABLE kernels (
  process, correlation, name, device, stream, start_ns, end_ns, graph_node,
  grid, block, registers, shared_bytes, range_names
);
CREATE TABLE transfers (process, correlation, name, device, stream, start_ns, end_ns, graph_node, bytes, details);

-- As the run file's sync_events, with calls named by their correlation ids. The process may be NULL.
CREATE TABLE syncs (process, correlation, stream, awaited_stream, record_correlation);

-- `kernel` is a row's position in `kernels`, from 1.
CREATE TABLE counters (kernel, name, value, unit);
-- As the run file's line_counts and kernel_advice.
CREATE TABLE line_counts (
  kernel, position, file, line, text, instructions, sectors, ideal_sectors, wavefronts, ideal_wavefronts,
  divergent_branches
);
CREATE TABLE advice (kernel, rule, text, speedup_ppm, is_local);

-- What the trace calls things. `merged` is the label of the trace that a GPU or a process came from, if several
-- were merged; a GPU then has own_device as its number in that trace.
CREATE TABLE gpus (device, own_device, merged);
CREATE TABLE processes (process, name, merged);
CREATE TABLE threads (process, thread, name);

-- The events that were left out, by category.
CREATE TABLE skipped (name, count);

-- Filled while the run file is written.
CREATE TABLE device_peaks (name, bytes);
CREATE TABLE sync_calls (correlation, process, id, PRIMARY KEY (correlation, process, id)) WITHOUT ROWID;
