-- A run file opened for reading: gh.open.
local ffi = require("ffi")
local C = require("gpuhost.capi")
local check = require("gpuhost.check")
local errors = require("gpuhost.errors")
local files = require("gpuhost.files")

local run_file = {}

---@class gpuhost.RunFile
---@field path string
---@field handle ffi.cdata*? the library's own; nil once closed
local RunFile = {}
RunFile.__index = RunFile

---@param path string
---@return gpuhost.RunFile
function run_file.open(path)
  local out = ffi.new("gh_reader *[1]")
  errors.check(C.gh_reader_open(check.text(path, "the path"), out))
  return setmetatable({ path = path, handle = ffi.gc(out[0], C.gh_reader_close) }, RunFile)
end

---A second call does nothing.
function RunFile:close()
  if self.handle then
    C.gh_reader_close(ffi.gc(self.handle, nil))
    self.handle = nil
  end
end

---@param value any
---@return ffi.cdata*
local function to_cell(value)
  local cell = ffi.new("gh_cell") --[[@as any]]
  if type(value) == "string" then
    cell.type, cell.text, cell.text_bytes = C.GH_CELL_TEXT, value, #value
  elseif check.is_integer(value) or ffi.istype("int64_t", value) then
    cell.type, cell.integer = C.GH_CELL_INTEGER, value
  elseif value ~= nil then
    cell.type, cell.real =
      C.GH_CELL_REAL, check.that(type(value) == "number", value, "a parameter", "a number or a string")
  end
  return cell
end

---@param cell any
---@return any
local function from_cell(cell)
  if cell.type == C.GH_CELL_INTEGER then
    local integer = cell.integer
    return integer >= -2 ^ 53 and integer <= 2 ^ 53 and tonumber(integer) or integer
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

---Runs one read-only statement. NULL is nil, and an integer beyond 2^53 is an int64_t. A second column of one
---name is "name:2".
---@param sql string
---@param ... number|string|nil the values of its parameters
---@return table<string, any>[] rows
---@return string[] columns
function RunFile:sql(sql, ...)
  if not self.handle then
    errors.raise("'%s' has been closed", self.path)
  end
  local function must(status)
    if status ~= C.GH_OK then
      errors.raise("cannot query '%s': %s", self.path, errors.from_host())
    end
  end
  local out, has_row, cell = ffi.new("gh_query *[1]"), ffi.new("bool[1]"), ffi.new("gh_cell")
  must(C.gh_query_open(self.handle, check.text(sql, "the query"), out))
  local query = ffi.gc(out[0], C.gh_query_close)
  for i = 1, select("#", ...) do
    must(C.gh_query_bind(query, i - 1, to_cell((select(i, ...)))))
  end

  local rows, columns = {}, column_names(query)
  must(C.gh_query_step(query, has_row))
  while has_row[0] do
    local row = {}
    for i, name in ipairs(columns) do
      C.gh_query_cell(query, i - 1, cell)
      row[name] = from_cell(cell)
    end
    rows[#rows + 1] = row
    must(C.gh_query_step(query, has_row))
  end
  C.gh_query_close(ffi.gc(query, nil))
  return rows, columns
end

---The rows of one of the queries in host/store/sql.
---@param file gpuhost.RunFile
---@param name string
---@param ... any
---@return table<string, any>[]
function run_file.query(file, name, ...)
  return (file:sql(assert(files.embedded("sql/" .. name .. ".sql")), ...))
end

---@param file gpuhost.RunFile
---@param encoded string
---@return any
function run_file.decode_json(file, encoded)
  local root, by_id = nil, {}
  for _, part in ipairs((file:sql("SELECT id, parent, key, type, atom FROM json_tree(?)", encoded))) do
    local value = (part.type == "object" or part.type == "array") and {} or part.atom
    if part.type == "true" or part.type == "false" then
      value = part.type == "true"
    end
    by_id[part.id] = value
    if part.parent then
      local holder = by_id[part.parent]
      holder[type(part.key) == "number" and part.key + 1 or part.key] = value
    else
      root = value
    end
  end
  return root
end

local LIST_FACTS = { "arguments", "environment", "options", "overrides" }
local NUMBER_FACTS = { "cpu_wait_share", "exit_code", "seed", "threads" }

---The `run` view as a table, with numbers and JSON values decoded.
---@return table<string, any>
function RunFile:facts()
  local facts = {}
  for _, row in ipairs((self:sql("SELECT key, CAST(value AS TEXT) AS value FROM run"))) do
    facts[tostring(row.key)] = row.value
  end
  for _, key in ipairs(LIST_FACTS) do
    local value = facts[key] and run_file.decode_json(self, facts[key])
    facts[key] = type(value) == "table" and value or {}
  end
  for _, key in ipairs(NUMBER_FACTS) do
    facts[key] = tonumber(facts[key] or "")
  end
  facts.file = self.path
  return facts
end

---What `gpuhost report --format json` prints, as a table.
---@param options? gpuhost.ReportOptions
---@return gpuhost.Report
function RunFile:report(options)
  return require("gpuhost.report").build(self, options)
end

return run_file
