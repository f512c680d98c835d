-- A run file opened for reading, and queries on it.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local json_reader = require("gpuhost.base.json_reader")
local new_table = require("table.new")
local tables = require("gpuhost.base.tables")

local run_file = { opened_paths = {} } -- A set, for gpuhost.runfile.failure.

---@class gpuhost.RunFile
---@field path string
---@field handle ffi.cdata*? the library's own; nil once closed
---@field whole gpuhost.RunFile? the library's own, like the next six: set in a part that gpuhost.runfile.cut made
---@field head (fun(): string)?
---@field process integer?
---@field backlog_end_ns integer?
---@field own_spans table[]?
---@field holes gpuhost.Window[]?
---@field windows gpuhost.Window[]?
---@field statements table<string, ffi.cdata*>? the library's own: what run_file.execute has prepared
---@field step_parts table<integer, gpuhost.RunFile>? the library's own: the steps that cut.named_step has found
local RunFile = {}
RunFile.__index = RunFile

---Takes over an open gh_reader.
---@param handle ffi.cdata*
---@param path string what messages call it
---@return gpuhost.RunFile
function run_file.wrap(handle, path)
  return setmetatable({ path = path, handle = ffi.gc(handle, C.gh_reader_close), statements = {} }, RunFile)
end

---Opens a run file, and refuses any other.
---@param path string
---@return gpuhost.RunFile
function run_file.open_own(path)
  local out = ffi.new("gh_reader *[1]")
  errors.check(C.gh_reader_open(path, out))
  run_file.opened_paths[path] = true
  return run_file.wrap(out[0], path)
end

---A second call does nothing.
function RunFile:close()
  if self.handle then
    for _, statement in pairs(self.statements or {}) do
      C.gh_query_close(ffi.gc(statement, nil))
    end
    C.gh_reader_close(ffi.gc(self.handle, nil))
    self.handle = nil
  end
end

local cell = ffi.new("gh_cell") --[[@as any]]

---@param query ffi.cdata*
---@param parameter integer from 0
---@param value any
---@return integer status
local function bind(query, parameter, value)
  cell.type = C.GH_CELL_NULL
  if type(value) == "string" then
    cell.type, cell.text, cell.text_bytes = C.GH_CELL_TEXT, value, #value
  elseif check.is_integer(value) or type(value) == "boolean" or ffi.istype("int64_t", value) then
    cell.type, cell.integer = C.GH_CELL_INTEGER, value
  elseif value ~= nil then
    cell.type, cell.real =
      C.GH_CELL_REAL, check.that(type(value) == "number", value, "a parameter", "a number or a string")
  end
  return C.gh_query_bind(query, parameter, cell)
end

---@param query ffi.cdata*
---@param column integer from 0
---@param is_exact boolean whether an integer beyond 2^53 stays one
---@return any
local function value_at(query, column, is_exact)
  C.gh_query_cell(query, column, cell)
  if cell.type == C.GH_CELL_INTEGER then
    local integer = cell.integer
    return is_exact and (integer < -2 ^ 53 or integer > 2 ^ 53) and integer or tonumber(integer)
  elseif cell.type == C.GH_CELL_TEXT then
    return ffi.string(cell.text, cell.text_bytes)
  end
  return cell.type == C.GH_CELL_REAL and cell.real or nil
end

---@param query ffi.cdata*
---@return string[]
local function column_names(query)
  local columns, is_taken = {}, {}
  for i = 1, C.gh_query_column_count(query) do
    local name = ffi.string(C.gh_query_column_name(query, i - 1))
    local unique, copy = name, 1
    while is_taken[unique] do
      copy = copy + 1
      unique = name .. ":" .. copy
    end
    columns[i], is_taken[unique] = unique, true
  end
  return columns
end

---@param file gpuhost.RunFile
---@param status integer
function run_file.must(file, status)
  if status ~= C.GH_OK then
    errors.raise("cannot query '%s': %s", file.path, errors.from_host())
  end
end

---One statement with its parameters bound, for C to step through.
---@param file gpuhost.RunFile
---@param sql string
---@param ... number|string|table|nil the values of ?1, ?2 and so on; or one table, with the value of each :NAME
---@return ffi.cdata* query a gh_query, with a finalizer
function run_file.prepare(file, sql, ...)
  if not file.handle then
    errors.raise("'%s' has been closed", file.path)
  end
  local out = ffi.new("gh_query *[1]")
  run_file.must(file, C.gh_query_open(file.handle, check.text(sql, "the query"), out))
  local query = ffi.gc(out[0], C.gh_query_close)
  local values, count = { ... }, select("#", ...)
  if type(values[1]) == "table" and C.gh_query_parameter_name(query, 0) ~= nil then
    local named = values[1] --[[@as table]]
    count = 0
    while C.gh_query_parameter_name(query, count) ~= nil do
      values[count + 1], count = named[ffi.string(C.gh_query_parameter_name(query, count) + 1)], count + 1
    end
  end
  for i = 1, count do
    run_file.must(file, bind(query, i - 1, values[i]))
  end
  return query
end

---Runs a statement that may write, such as to a temporary table. It is kept prepared until the file is closed.
---@param file gpuhost.RunFile
---@param sql string
---@param ... number|string|nil the values of its parameters
---@return integer status
function run_file.execute(file, sql, ...)
  local status = C.GH_OK
  if not file.statements[sql] then
    local out = ffi.new("gh_query *[1]")
    status = C.gh_stage_prepare(file.handle, sql, out)
    file.statements[sql] = status == C.GH_OK and ffi.gc(out[0], C.gh_query_close) or nil
  end
  for i = 1, select("#", ...) do
    status = status == C.GH_OK and bind(file.statements[sql], i - 1, (select(i, ...))) or status
  end
  return status == C.GH_OK and C.gh_stage_step(file.statements[sql]) or status
end

---Calls `visit` with each row of one statement, and keeps none.
---@param file gpuhost.RunFile
---@param sql string
---@param is_exact boolean
---@param visit fun(row: table<string, any>)
---@param ... number|string|nil
---@return string[] columns
function run_file.stream(file, sql, is_exact, visit, ...)
  local query, has_row = run_file.prepare(file, sql, ...), ffi.new("bool[1]")
  local columns = column_names(query)
  run_file.must(file, C.gh_query_step(query, has_row))
  while has_row[0] do
    local row = new_table(0, #columns)
    for i = 1, #columns do
      row[columns[i]] = value_at(query, i - 1, is_exact)
    end
    visit(row)
    run_file.must(file, C.gh_query_step(query, has_row))
  end
  C.gh_query_close(ffi.gc(query, nil))
  return columns
end

---Runs one read-only statement. NULL is nil, and an integer beyond 2^53 is an int64_t. A second column of one
---name is "name:2".
---@param sql string
---@param ... number|string|nil the values of its parameters
---@return table<string, any>[] rows
---@return string[] columns
function RunFile:sql(sql, ...)
  local rows = {}
  local columns = run_file.stream(self, sql, true, function(row)
    rows[#rows + 1] = row
  end, ...)
  return rows, columns
end

run_file.EVENT_TABLES = tables.words(
  "range_events op_events api_call_events overhead_events mark_events metric_events kernel_events transfer_events "
    .. "allocation_events"
)

---Common table expressions that give each table of events a second name, nearby_NAME. In a part of a run that name
---has the rows in or near the part, while NAME has exactly the part's.
---@param last_ids table<string, integer> by table: leave out the rows up to this one
---@return string
function run_file.nearby(last_ids)
  return table.concat(
    tables.map(run_file.EVENT_TABLES, function(name)
      local test = last_ids[name] and (" WHERE id > %d"):format(last_ids[name]) or ""
      return ("nearby_%s AS NOT MATERIALIZED (SELECT * FROM main.%s%s)"):format(name, name, test)
    end),
    ",\n"
  )
end

---A query on the private tables, made to see no more of them than the file has, if it is a part.
---@param file gpuhost.RunFile
---@param sql string
---@return string
function run_file.in_part(file, sql)
  local head = file.head and file.head() or sql:find("nearby_", 1, true) and "WITH " .. run_file.nearby({})
  return head and head .. " SELECT * FROM (\n" .. sql .. "\n)" or sql
end

---The text of a stored query, fitted to the file if the file is a part.
---@param file gpuhost.RunFile
---@param name string a path under lua/gpuhost without ".sql", such as "report/sites"
---@return string
function run_file.text_of(file, name)
  return run_file.in_part(file, assert(files.embedded("lua/gpuhost/" .. name .. ".sql"), name))
end

---The rows of a stored query, named as for run_file.text_of. Reports do arithmetic on them, so all numbers are doubles.
---@param file gpuhost.RunFile
---@param name string
---@param ... any
---@return table<string, any>[]
function run_file.query(file, name, ...)
  local rows = {}
  run_file.each(file, name, function(row)
    rows[#rows + 1] = row
  end, ...)
  return rows
end

---As run_file.query, for more rows than should be in memory at once.
---@param file gpuhost.RunFile
---@param name string
---@param visit fun(row: table<string, any>)
---@param ... any
function run_file.each(file, name, visit, ...)
  run_file.stream(file, run_file.text_of(file, name), false, visit, ...)
end

-- A trace shows older memory only where it is released, but may give each device's peak, which tells of the rest.
local WITH_KNOWN_PEAKS = [[SELECT device_name_id, capture_id, highest, coalesce((
  SELECT known.value FROM facts, json_each(facts.value) AS known
  WHERE facts.key = 'device_peaks' AND known.key = (SELECT text FROM names WHERE id = device_name_id)
) - max(highest) OVER (PARTITION BY device_name_id), old_bytes) AS old_bytes FROM (%s)]]

---A query for the rows of memory_peaks.sql. If the file has not stored them, that takes a pass over its events.
---@param file gpuhost.RunFile
---@return string
function run_file.memory_peaks(file)
  return WITH_KNOWN_PEAKS:format(
    run_file.has(file, "memory_peaks") and "SELECT * FROM memory_peaks"
      or assert(files.embedded("sql/memory_peaks.sql"))
  )
end

---Whether a view or a table of the whole run has a row.
---@param file gpuhost.RunFile
---@param from string what follows FROM
---@return boolean
function run_file.has(file, from)
  return file:sql(("SELECT 1 FROM %s LIMIT 1"):format(from))[1] ~= nil
end

---The list or object in one of a run file's JSON values; an empty table for anything else.
---@param file gpuhost.RunFile
---@param encoded string?
---@return table
---@return boolean is_sound it was a list or an object, or missing
function run_file.json_table(file, encoded)
  local ok, value = pcall(json_reader.read, encoded or "[]", "line")
  if not ok then
    errors.raise("cannot read the JSON in '%s': %s", file.path, tostring(value):gsub("^line:%d+: ", ""))
  end
  return type(value) == "table" and value or {}, type(value) == "table"
end

local LIST_FACTS = { "arguments", "emulated", "environment", "options", "overrides", "tool" }
local OBJECT_FACTS = { "device_names", "device_peaks", "limits", "process_names", "skipped" }
local NUMBER_FACTS = tables.words(
  "cpu_wait_share device_memory_bytes device_sms exit_code graph_launch_count graph_launch_ns local_rank "
    .. "rank seed threads unfinished_launches world_size dry_run dry_peak_bytes dry_capacity_bytes dry_ran_out"
)

---The `run` view as a table, with numbers and JSON values decoded. `tool` is always a table: it has the `title` and
---`caveat` of a gpuhost.ToolDeclaration unless gpuhost ran the script itself, and `unrecorded` as a set of words.
---@return table<string, any>
function RunFile:facts()
  local facts = {}
  for _, row in ipairs((self:sql("SELECT key, CAST(value AS TEXT) AS value FROM run"))) do
    facts[tostring(row.key)] = row.value
  end
  for _, key in ipairs(LIST_FACTS) do
    facts[key] = run_file.json_table(self, facts[key])
  end
  for _, key in ipairs(OBJECT_FACTS) do
    facts[key] = facts[key] and run_file.json_table(self, facts[key])
  end
  for _, key in ipairs(NUMBER_FACTS) do
    facts[key] = tonumber(facts[key] or "")
  end
  local unrecorded = {}
  for word in tostring(facts.tool.unrecorded or ""):gmatch("%S+") do
    unrecorded[word] = true
  end
  facts.file, facts.tool.unrecorded = self.path, unrecorded
  return facts
end

return run_file
