-- Chrome's trace format, as PyTorch's profiler writes it. The events are the rows of the queries in this folder.
local cut = require("gpuhost.runfile.cut")
local files = require("gpuhost.files")
local json = require("gpuhost.base.json")
local output = require("gpuhost.export.output")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local chrome = {}

local SHARED_FACTS = "script source device device_model device_details untimed_reason gpuhost_version"

-- Of events that begin together, viewers take the first for the outer one, and bind a flow to what came before it.
local QUERIES = { "ranges", "ops", "calls", "device", "overheads", "marks", "captures", "memory", "metrics", "tracks" }

-- DISTINCT spares GROUP BY a sort of all allocations.
local DEVICES = [[SELECT id, sum(bytes) AS old_bytes FROM (
  SELECT DISTINCT device_name_id AS id, iif(start_ns IS NULL, id, 0), iif(start_ns IS NULL, bytes, 0) AS bytes
  FROM allocation_events) GROUP BY id]]

---The start/end ranges that would break the nesting of their thread.
---@param file gpuhost.RunFile
---@param last_ns integer
---@return integer[] ids
local function misfits(file, last_ns)
  local ids, open = {}, {}
  if not run_file.has(file, "sites WHERE kind = 2") then
    return ids
  end
  run_file.each(file, "export/chrome/range_spans", function(range)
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

---Readies a query of memory.sql, which is to run on the whole file, since totals depend on what came before a part.
---@param file gpuhost.RunFile
---@return table parameters
local function prepare_memory(file)
  local whole, windows = file.whole or file, file.windows and file.windows[1] and file.windows or cut.ALWAYS
  local captures, devices, unseen = file:sql("SELECT start_ns FROM captures"), file:sql(DEVICES), {}
  local is_known = #captures < 2 or #devices < 2 -- A capture's peak does not say which device had it.
  for _, device in ipairs(is_known and captures[1] and devices or {}) do
    local offsets = #captures > 1 and run_file.query(whole, "export/chrome/memory_offsets")
      or { { start_ns = captures[1].start_ns, bytes = device.old_bytes } }
    for i, offset in ipairs(offsets) do
      local bytes = offset.bytes - (i > 1 and offsets[i - 1].bytes or 0)
      unseen[#unseen + 1] = { time_ns = offset.start_ns, device = device.id, bytes = bytes }
    end
    for _, window in ipairs(file.windows or {}) do -- So that the counter starts with the part.
      unseen[#unseen + 1] = { time_ns = window[1], device = device.id, bytes = 0 }
    end
  end
  cut.set_windows(whole, windows)
  return { unseen = is_known and json.encode(unseen) or nil, from_ns = windows[1][1], to_ns = windows[#windows][2] }
end

---Visits the values of the counters of memory, each device's in order of time.
---@param file gpuhost.RunFile
---@param visit fun(device: string, time_ns: integer, bytes: integer)
function chrome.each_memory_total(file, visit)
  local parameters = tables.merge(prepare_memory(file), { shift_ns = 0 })
  if parameters.unseen then
    run_file.each(file.whole or file, "export/chrome/memory", function(row)
      visit(tostring(row["name:counter"]):gsub("^memory ", ""), row["ts:us"], row["args.bytes:counter"])
    end, parameters)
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
  local parameters = run_file.query(file.whole or file, "export/chrome/extent")[1]
  output.warn_of_timeline(job, facts)
  parameters.misfits = json.encode(misfits(file, parameters.last_ns))
  parameters.step_sites = json.encode(tables.map(cut.step_sites(file), function(site)
    return site.id
  end))
  parameters.has_cpu_kernels = facts.tool.unrecorded.cpu_kernels and 0 or 1
  parameters.program, parameters.device = files.name_of(facts.script or facts.source_file or "gpuhost"), facts.device

  output.with(job, function(opened)
    opened:write(heading(job, facts, parameters.shift_ns))
    for _, name in ipairs(QUERIES) do
      if name == "memory" then
        opened:json_rows(file.whole or file, "export/chrome/memory", tables.merge(parameters, prepare_memory(file)))
      else
        opened:json_rows(file, "export/chrome/" .. name, parameters)
      end
    end
    opened:write("\n]}\n")
  end)
end

return chrome
