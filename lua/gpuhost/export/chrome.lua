-- Chrome's trace format, as PyTorch's profiler writes it. The events are the rows of host/store/sql/chrome_*.sql.
local C = require("gpuhost.base.capi")
local cut = require("gpuhost.runfile.cut")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local json = require("gpuhost.base.json")
local output = require("gpuhost.export.output")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local chrome = {}

local SHARED_FACTS = "script source device device_model device_details untimed_reason gpuhost_version"

-- Innermost first, as PyTorch lists them.
local STACK_PARTS = {
  stack = "stack.text",
  join_stacks = [[LEFT JOIN (
    SELECT stack_id,
           group_concat(coalesce(file || coalesce('(' || line || ')', '') || ': ', '') || function, ';') AS text
    FROM (SELECT * FROM stacks ORDER BY stack_id, depth) GROUP BY stack_id
  ) AS stack ON stack.stack_id = e.stack_id]],
}

---@param name string
---@return string
local function query(name)
  return assert(files.embedded("sql/chrome_" .. name .. ".sql"))
end

---@param file gpuhost.RunFile
---@return string
local function operators_query(file)
  local has_stacks = #file:sql("SELECT 1 FROM sqlite_master WHERE name = 'stacks'") > 0 -- Older files lack the view.
  return (query("ops"):gsub("{([%a_]+)}", has_stacks and STACK_PARTS or { stack = "NULL", join_stacks = "" }))
end

---The start/end ranges that would break the nesting of their thread.
---@param file gpuhost.RunFile
---@param last_ns integer
---@return integer[] ids
local function misfits(file, last_ns)
  local ids, open = {}, {}
  if #file:sql("SELECT 1 FROM sites WHERE kind = 2 LIMIT 1") == 0 then
    return ids
  end
  run_file.each(file, "range_spans", function(range)
    if open[1] and (open[1].process ~= range.process or open[1].thread ~= range.thread) then
      open = {}
    end
    while open[1] and open[#open].end_ns <= range.start_ns do
      open[#open] = nil
    end
    while range.is_interval == 0 and open[1] and open[#open].is_interval == 1 and open[#open].end_ns < range.end_ns do
      ids[#ids + 1] = table.remove(open).id
    end
    if range.is_interval == 1 and open[1] and open[#open].end_ns < range.end_ns then
      ids[#ids + 1] = range.id
    else
      open[#open + 1] = range
    end
  end, last_ns)
  return ids
end

---What the totals of memory changed by before each capture, for chrome_memory.sql.
---@param file gpuhost.RunFile
---@return string|false list false if that cannot be known: for several captures on several devices
local function unseen_memory(file)
  local captures, changes = file:sql("SELECT start_ns FROM captures"), {}
  local devices = file:sql([[SELECT device_name_id AS id, sum(iif(start_ns IS NULL, bytes, 0)) AS bytes
                             FROM allocation_events GROUP BY 1]])
  if #captures > 1 and #devices > 1 then
    return false
  end
  for _, device in ipairs(captures[1] and devices or {}) do
    local offsets = #captures > 1 and run_file.query(file.whole or file, "memory_offsets")
      or { { start_ns = captures[1].start_ns, bytes = device.bytes } }
    for i, offset in ipairs(offsets) do
      changes[#changes + 1] = { offset.start_ns, device.id, offset.bytes - (i > 1 and offsets[i - 1].bytes or 0) }
    end
    for _, window in ipairs(file.windows or {}) do -- So that the counter starts with the part.
      changes[#changes + 1] = { window[1], device.id, 0 }
    end
  end
  return json.encode(changes)
end

---The last three parameters of chrome_memory.sql, where false is NULL.
---@param file gpuhost.RunFile
---@return string|false, integer|false, integer|false
local function memory_parameters(file)
  local windows = file.windows or {}
  if not file.windows then
    cut.part(file, {}) -- The query names next_window() even where it does not call it.
  end
  return unseen_memory(file), windows[1] and windows[1][1] or false, windows[1] and windows[#windows][2] or false
end

---Visits the values of the counters of memory, each device's in order of time.
---@param file gpuhost.RunFile
---@param visit fun(device: string, time_ns: integer, bytes: integer)
function chrome.each_memory_total(file, visit)
  local unseen, from_ns, to_ns = memory_parameters(file)
  if unseen then
    run_file.each(file, "chrome_memory", function(row)
      visit(tostring(row["name:2"]):gsub("^memory ", ""), row["ts:us"], row["args.bytes"])
    end, 0, nil, nil, nil, nil, nil, unseen, from_ns or nil, to_ns or nil)
  end
end

---@param facts table<string, any>
---@return table[]
local function device_properties(facts)
  local details, list = facts.device_details or "", {}
  local major, minor = details:match("sm_(%d+)(%d)")
  for id in (facts.device or ""):gmatch("cuda:(%d+)") do
    list[#list + 1] = json.object({
      id = tonumber(id),
      name = facts.device_model,
      computeMajor = tonumber(major or ""),
      computeMinor = tonumber(minor or ""),
      numSms = tonumber(details:match("(%d+) SMs") or ""),
      warpSize = 32,
    })
  end
  return list
end

---@param job gpuhost.ExportJob
---@param facts table<string, any>
---@param shift_ns integer
---@return string
local function heading(job, facts, shift_ns)
  local about = {}
  for key in SHARED_FACTS:gmatch("%S+") do
    about[key] = facts[key]
  end
  local sql = "SELECT CAST(value AS INTEGER) - ? AS ns FROM run WHERE key = 'start_epoch_ns'"
  local members = json.object({
    schemaVersion = 1,
    deviceProperties = device_properties(facts),
    displayTimeUnit = "ms",
    baseTimeNanoseconds = (job.file:sql(sql, shift_ns)[1] or {}).ns or 0,
    traceName = files.name_of(job.destination),
    gpuhost = json.object(about),
  }, { "schemaVersion", "deviceProperties", "displayTimeUnit", "baseTimeNanoseconds", "traceName", "gpuhost" })
  return json.encode(members, 1):gsub("\n}$", "") .. ',\n  "traceEvents": ['
end

---@param job gpuhost.ExportJob
function chrome.write(job)
  local file, facts = job.file, job.file:facts()
  local extent = run_file.query(file.whole or file, "chrome_extent")[1]
  output.warn_of_timeline(job, facts)
  errors.check(C.gh_reader_add_lanes(file.handle))
  local common = { extent.shift_ns, extent.last_ns, extent.last_op_id, extent.last_call_id, extent.device_pid }
  local step_ids = tables.map(cut.step_sites(file), function(site)
    return site.id
  end)

  output.with(job, function(opened)
    local function events(sql, ...)
      opened:json_rows(sql, tables.join(common, { ... }))
    end
    opened:write(heading(job, facts, extent.shift_ns))
    -- Of events that begin together, viewers take the first for the outer one, and bind a flow to what came before.
    events(query("ranges"), json.encode(misfits(file, extent.last_ns)), json.encode(step_ids))
    events(operators_query(file))
    events(query("calls"))
    events(query("device"), facts.source and 0 or 1)
    for _, name in ipairs({ "overheads", "marks", "captures" }) do
      events(query(name))
    end
    events(query("memory"), extent.process, memory_parameters(file))
    events(query("metrics"), extent.process)
    events(query("tracks"), files.name_of(facts.script or facts.source_file or "gpuhost"), facts.device or "")
    opened:write("\n]}\n")
  end)
end

return chrome
