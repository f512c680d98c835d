-- The temporary tables that cut.sql reads. `part` describes one part of a run. nearby_NAME has at least the rows of the
-- table NAME that overlap the part in time: copying them out once lets each query cost what the part does.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local part_tables = {}

local OVERLAPS = "(start_ns < ?1 AND end_ns < ?1 OR start_ns > ?2 AND end_ns > ?2) IS NOT TRUE"
local IS_INSIDE = "time_ns BETWEEN ?1 AND ?2"
local IS_NEARBY_WORK = OVERLAPS .. " OR iif(end_ns < ?1, end_ns, start_ns) IN (SELECT value FROM json_each(?3))"

-- Each table's test for a row that is near the time from ?1 to ?2.
local ON_HOST = {
  range_events = OVERLAPS,
  op_events = OVERLAPS,
  api_call_events = OVERLAPS,
  overhead_events = OVERLAPS,
  mark_events = IS_INSIDE,
  metric_events = IS_INSIDE,
}
local ON_DEVICE = { kernel_events = IS_NEARBY_WORK, transfer_events = IS_NEARBY_WORK }

-- The call that replays a graph may be over before the graph's operators begin.
local ADD_GRAPH_LAUNCHES =
  [[INSERT OR IGNORE INTO nearby_api_call_events SELECT * FROM main.api_call_events WHERE id IN (
  SELECT api_call_id FROM nearby_kernel_events WHERE graph_node
  UNION SELECT api_call_id FROM nearby_transfer_events WHERE graph_node)]]

local DESCRIBE = [[CREATE TEMP TABLE part AS
  SELECT ? AS site_ids, ? AS process, ? AS backlog_end_ns, ? AS to_ns, ? AS spans]]

local IS_SMALL = "SELECT 2 * (?2 - ?1) < max(end_ns) - min(start_ns) AS is_small FROM capture_events"

---What one connection's tables hold. All parts of a file share them, and take turns.
---@type table<ffi.cdata*, { of_windows: gpuhost.Window[]?, from_ns: integer?, to_ns: integer? }>
local contents = setmetatable({}, { __mode = "k" })

---Runs a statement that may write to temporary tables, which a query may not.
---@param file gpuhost.RunFile
---@param sql string
---@param ... number|string|nil
local function execute(file, sql, ...)
  local out = ffi.new("gh_query *[1]")
  local status = C.gh_stage_prepare(file.handle, sql, out)
  for i = 1, select("#", ...) do
    status = status == C.GH_OK and run_file.bind(out[0], i - 1, (select(i, ...))) or status
  end
  status = status == C.GH_OK and C.gh_stage_step(out[0]) or status
  C.gh_query_close(out[0])
  if status ~= C.GH_OK then
    errors.raise("cannot query '%s': %s", file.path, errors.from_host())
  end
end

---@param whole gpuhost.RunFile
---@param tests table<string, string> by table
---@param ... number|string the parameters of the tests
local function copy_rows(whole, tests, ...)
  for name, test in pairs(tests) do
    execute(whole, "DROP TABLE IF EXISTS temp.nearby_" .. name)
    execute(whole, ("CREATE TEMP TABLE nearby_%s AS SELECT * FROM main.%s WHERE %s"):format(name, name, test), ...)
    execute(whole, ("CREATE UNIQUE INDEX temp.nearby_%s_by_id ON nearby_%s (id)"):format(name, name))
  end
end

---Replaces the windows that the file's SQL functions know, until the next query on a part.
---@param file gpuhost.RunFile
---@param windows gpuhost.Window[]
function part_tables.set_windows(file, windows)
  local bounds = ffi.new("int64_t[?]", 2 * #windows)
  for i, window in ipairs(windows) do
    bounds[2 * i - 2], bounds[2 * i - 1] = window[1], window[2]
  end
  errors.check(C.gh_reader_set_windows(file.handle, bounds, #windows))
  contents[file.handle] = contents[file.handle] or {}
  contents[file.handle].of_windows = nil
end

---Gives a part its `head`, which makes the tables describe that part and returns the WITH clause for its queries.
---@param part gpuhost.RunFile
---@param site_ids integer[]?
function part_tables.attach(part, site_ids)
  local whole, windows = assert(part.whole), tables.join(part.windows) -- A copy, which identifies the part.
  local from_ns, to_ns = windows[1] and windows[1][1], windows[1] and windows[#windows][2]
  local is_small = whole:sql(IS_SMALL, from_ns, to_ns)[1].is_small == 1
  local uncopied = is_small and "" or run_file.nearby({}) .. ",\n" -- A large part is not worth copying.
  local head = "WITH " .. uncopied .. assert(files.embedded("lua/gpuhost/runfile/cut.sql"))
  local spans = json.encode(site_ids and { { from_ns or 0, to_ns or 0 } } or windows)

  local function load()
    part_tables.set_windows(whole, windows)
    local held = contents[whole.handle]
    execute(whole, "PRAGMA query_only = OFF")
    execute(whole, "DROP TABLE IF EXISTS temp.part")
    execute(whole, DESCRIBE, site_ids and json.encode(site_ids), part.process, part.backlog_end_ns, to_ns, spans)
    if is_small and not (held.from_ns and held.from_ns <= from_ns and held.to_ns >= to_ns) then
      held.from_ns = nil -- In case a copy fails.
      copy_rows(whole, ON_HOST, from_ns, to_ns)
      local work = whole:sql(assert(files.embedded("lua/gpuhost/runfile/nearby_work.sql")), from_ns, to_ns)[1]
      copy_rows(whole, ON_DEVICE, work.from_ns, work.to_ns, work.edges)
      execute(whole, ADD_GRAPH_LAUNCHES)
      held.from_ns, held.to_ns = from_ns, to_ns
    end
    execute(whole, "PRAGMA query_only = ON")
    held.of_windows = windows
  end

  function part.head()
    if (contents[whole.handle] or {}).of_windows ~= windows then
      load()
    end
    return head
  end
end

return part_tables
