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

-- By how much each capture's true totals of memory exceed the running sum of the changes that were seen. Between
-- captures none are seen, but each capture knows its peak.
local OFFSETS = [[SELECT device_name_id AS device, c.start_ns, (SELECT count(*) FROM captures) AS capture_count,
  iif((SELECT count(*) FROM captures) > 1, c.peak_bytes - highest, old_bytes) AS bytes
  FROM (%s) JOIN captures AS c ON c.id = capture_id ORDER BY 1, c.id]]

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

---Readies a query of memory.sql.
---@param file gpuhost.RunFile
---@return table parameters
local function prepare_memory(file)
  local windows, unseen, is_known = file.windows and file.windows[1] and file.windows or cut.ALWAYS, {}, true
  local offsets = file:sql(OFFSETS:format(run_file.memory_peaks(file)))
  for i, offset in ipairs(offsets) do
    local earlier = i > 1 and offsets[i - 1].device == offset.device and offsets[i - 1]
    is_known = offset.capture_count < 2 or offset.device == offsets[1].device -- A peak does not say which device had it.
    unseen[#unseen + 1] = {
      time_ns = offset.start_ns,
      device = offset.device,
      bytes = (offset.bytes or 0) - (earlier and earlier.bytes or 0),
    }
    for _, window in ipairs(not earlier and file.windows or {}) do -- So that the counter starts with the part.
      unseen[#unseen + 1] = { time_ns = window[1], device = offset.device, bytes = 0 }
    end
  end
  if not file.head then
    cut.set_windows(file, windows)
  end
  return { unseen = is_known and json.encode(unseen) or nil, to_ns = windows[#windows][2] }
end

---Visits the values of the counters of memory, each device's in order of time.
---@param file gpuhost.RunFile
---@param visit fun(device: string, time_ns: integer, bytes: integer)
function chrome.each_memory_total(file, visit)
  local parameters = tables.merge(prepare_memory(file), { shift_ns = 0 })
  if parameters.unseen then
    run_file.each(file, "export/chrome/memory", function(row)
      visit(tostring(row["name:counter"]):gsub("^memory ", ""), row["ts:us"], row["args.bytes:counter"])
    end, parameters)
  end
end

---@param facts table<string, any>
---@return table[]
local function device_properties(facts)
  local details, list = facts.device_details or "", {}
  local major, minor = details:match("sm_(%d+)(%d)")
  for id in (facts.device or ""):gmatch("%a:(%d+)") do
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
  local parameters = run_file.query(file, "export/chrome/extent")[1]
  output.warn_of_timeline(job, facts)
  parameters.misfits = json.encode(misfits(file, parameters.last_ns))
  parameters.step_sites = json.encode(tables.pluck(cut.step_sites(file), "id"))
  parameters.has_cpu_kernels = facts.tool.unrecorded.cpu_kernels and 0 or 1
  parameters.program, parameters.device = files.name_of(facts.script or facts.source_file or "gpuhost"), facts.device

  output.with(job, function(opened)
    opened:write(heading(job, facts, parameters.shift_ns))
    for _, name in ipairs(QUERIES) do
      opened:json_rows(
        file,
        "export/chrome/" .. name,
        name == "memory" and tables.merge(parameters, prepare_memory(file)) or parameters
      )
    end
    opened:write("\n]}\n")
  end)
end

return chrome
