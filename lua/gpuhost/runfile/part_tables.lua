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

local COPY = [[CREATE TEMP TABLE nearby_%s AS SELECT e.* FROM near_blocks
  CROSS JOIN main.%s AS e ON e.id BETWEEN first_id AND first_id + 1023 WHERE events = ? ORDER BY e.id]]

local DESCRIBE = [[CREATE TEMP TABLE part AS
  SELECT ? AS site_ids, ? AS process, ? AS backlog_end_ns, ? AS to_ns, ? AS spans, ? AS own_spans]]

local IS_SMALL = "SELECT 2 * (?2 - ?1) < max(end_ns) - min(start_ns) AS is_small FROM capture_events"

---What one connection's tables hold. All parts of a file share them, and take turns.
---@type table<ffi.cdata*, { of_windows: gpuhost.Window[]?, from_ns: integer?, to_ns: integer? }>
local contents = setmetatable({}, { __mode = "k" })

---Replaces a temporary table. The connection is read-only at all other times.
---@param whole gpuhost.RunFile
---@param name string
---@param create string
---@param ... number|string|nil the values of its parameters
local function replace(whole, name, create, ...)
  run_file.must(whole, C.gh_stage_execute(whole.handle, "PRAGMA query_only = OFF; DROP TABLE IF EXISTS temp." .. name))
  local status = run_file.execute(whole, create, ...)
  run_file.must(whole, status == C.GH_OK and C.gh_stage_execute(whole.handle, "PRAGMA query_only = ON") or status)
end

---Makes sure of the table all_blocks, which has the rows of host/store/sql/time_blocks.sql.
---@param whole gpuhost.RunFile
function part_tables.load_blocks(whole)
  if not run_file.has(whole, "temp.sqlite_master WHERE name = 'all_blocks'") then
    local sql = run_file.has(whole, "time_blocks") and "CREATE TEMP VIEW all_blocks AS SELECT * FROM time_blocks;"
      or files.embedded("sql/time_blocks.sql")
    run_file.must(
      whole,
      C.gh_stage_execute(whole.handle, "PRAGMA query_only = OFF;" .. sql .. "PRAGMA query_only = ON")
    )
  end
end

---@param whole gpuhost.RunFile
---@param from_ns integer
---@param to_ns integer
local function copy_nearby(whole, from_ns, to_ns)
  part_tables.load_blocks(whole)
  replace(whole, "near_blocks", assert(files.embedded("lua/gpuhost/runfile/near_blocks.sql")), from_ns, to_ns)
  for _, name in ipairs(run_file.EVENT_TABLES) do
    replace(whole, "nearby_" .. name, COPY:format(name, name), name)
    replace(whole, name .. "_by_id", ("CREATE UNIQUE INDEX temp.%s_by_id ON nearby_%s (id)"):format(name, name))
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
  local filters = assert(files.embedded("lua/gpuhost/runfile/cut.sql")):gsub("{is_work_in_part}", function()
    return (assert(files.embedded("lua/gpuhost/runfile/cut_work.sql")))
  end)
  local head = "WITH " .. uncopied .. filters
  local sites, spans =
    site_ids and json.encode(site_ids), json.encode(site_ids and { { from_ns or 0, to_ns or 0 } } or windows)
  local own_spans = part.own_spans and json.encode(part.own_spans)

  local function load()
    part_tables.set_windows(whole, windows)
    local held = contents[whole.handle]
    replace(whole, "part", DESCRIBE, sites, part.process, part.backlog_end_ns, to_ns, spans, own_spans)
    if is_small and not (held.from_ns and held.from_ns <= from_ns and held.to_ns >= to_ns) then
      held.from_ns = nil -- In case a copy fails.
      copy_nearby(whole, from_ns, to_ns)
      held.from_ns, held.to_ns = from_ns, to_ns
    end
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
