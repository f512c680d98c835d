-- What each device did with its time: busy, idle, overlap and launch latency. The pass itself is store/query/usage.c.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local json = require("gpuhost.base.json")
local kernel_names = require("gpuhost.report.kernel_names")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local usage = {}

local SUMS = { "compute_ns", "copy_ns", "copy_overlap_ns", "communication_ns", "communication_overlap_ns" }
local COUNTS = { "prompt_launch_count", "queued_launch_count" }
local MEDIANS = { "median_kernel_ns", "launch_latency_ns", "queue_ns" }

-- The keys that this adds to a report's totals, beside busy_ns, and those of each of its devices.
usage.KEYS = tables.join({ "idle_ns" }, SUMS, MEDIANS, COUNTS)
usage.DEVICE_KEYS = tables.join({ "name", "kernel_count", "kernel_ns", "busy_ns" }, usage.KEYS)

local CPU, UNKNOWN_GPU = -1, -2

---@class gpuhost.Gap
---@field device string
---@field start_ns integer
---@field idle_ns integer
---@field previous_key integer
---@field next_key integer
---@field was_queued boolean

---@class gpuhost.Usage
---@field totals table<string, number>
---@field devices table[] the GPUs that ran anything, or else the CPU; with the keys of gh_device_usage too
---@field window_ns integer
---@field gaps gpuhost.Gap[] the longest first
---@field gap_count integer

local HINTED_NAMES = ("SELECT id, CAST(text AS TEXT) AS text FROM names WHERE text LIKE '%%%s%%'"):format(
  table.concat(kernel_names.COMMUNICATION_HINTS, "%' OR text LIKE '%")
)

---The names of the kernels that move data between GPUs.
---@param file gpuhost.RunFile
---@return string? ids a JSON list; nil if there is none
function usage.communication_names(file)
  local ids = {}
  run_file.stream(file, HINTED_NAMES, false, function(name)
    ids[#ids + 1] = kernel_names.is_communication(name.text) and name.id or nil
  end)
  return ids[1] and json.encode(ids)
end

---@param tree gpuhost.CallTree
---@param flag "is_selected"|"is_named"
---@return string? ids a JSON list; nil for the whole run
function usage.sites(tree, flag)
  local ids = {}
  for _, site in ipairs(tree.sites) do
    ids[#ids + 1] = site[flag] and site.id or nil
    ids[#ids + 1] = site[flag] and site.wait_id or nil
  end
  return not tree.is_whole and json.encode(ids) or nil
end

---@param id integer
---@param names table<string, string> those that are not "cuda:N", by number
---@return string
local function device_name(id, names)
  local number = tostring(tonumber(id))
  return id == CPU and "cpu" or id == UNKNOWN_GPU and "cuda" or tostring(names[number] or ("cuda:" .. number))
end

---@param into table
---@param from any a gh_device_usage
---@param kernel_count number
local function take_medians(into, from, kernel_count)
  into.median_kernel_ns = kernel_count > 0 and tonumber(from.median_kernel_ns) or nil
  into.launch_latency_ns = (into.prompt_launch_count or 0) > 0 and tonumber(from.launch_latency_ns) or nil
  into.queue_ns = (into.queued_launch_count or 0) > 0 and tonumber(from.queue_ns) or nil
end

local FIELDS = tables.join(
  { "kernel_count", "kernel_ns", "busy_ns", "idle_ns", "gap_count" },
  { "edge_idle_ns", "long_idle_ns", "starved_idle_ns", "starved_count" },
  SUMS
)

---@param measured any a gh_device_usage
---@param has_calls boolean
---@param names table<string, string>
---@return table
local function device_of(measured, has_calls, names)
  local device = { name = device_name(measured.device, names), longest_gap_ns = 0 } ---@type table<string, any>
  for _, key in ipairs(FIELDS) do
    device[key] = tonumber(measured[key])
  end
  if has_calls and device.name ~= "cpu" then
    device.prompt_launch_count = tonumber(measured.prompt_count)
    device.queued_launch_count = tonumber(measured.queued_count)
  end
  take_medians(device, measured, device.kernel_count)
  return device
end

---@param result any a gh_usage_result
---@param has_calls boolean
---@param is_of_process boolean leave out the devices that only other processes used
---@param names table<string, string>
---@return gpuhost.Usage
local function convert(result, has_calls, is_of_process, names)
  local totals, devices, gaps = { busy_ns = 0, kernel_count = 0, kernel_ns = 0 }, {}, {}
  local listed, gap_count = {}, 0
  for i = 0, result.device_count - 1 do
    local device = device_of(result.devices[i], has_calls, names)
    local is_idle_counted = (device.name ~= "cpu" or result.device_count == 1)
      and not (is_of_process and device.busy_ns + device.kernel_count == 0)
    local keys =
      tables.join({ "busy_ns", "kernel_count", "kernel_ns", is_idle_counted and "idle_ns" or nil }, SUMS, COUNTS)
    for _, key in ipairs(keys) do
      totals[key] = device[key] and (totals[key] or 0) + device[key] or totals[key]
    end
    if is_idle_counted then
      devices[#devices + 1], listed[device.name], gap_count = device, device, gap_count + device.gap_count
    end
  end
  take_medians(totals, result.all, totals.kernel_count)
  for i = 0, result.gap_count - 1 do
    local gap = result.gaps[i]
    local device, idle_ns = listed[device_name(gap.device, names)], tonumber(gap.end_ns - gap.start_ns)
    if device then
      device.longest_gap_ns = math.max(device.longest_gap_ns, idle_ns)
      gaps[#gaps + 1] = {
        device = device.name,
        start_ns = tonumber(gap.start_ns),
        idle_ns = idle_ns,
        previous_key = tonumber(gap.previous_key),
        next_key = tonumber(gap.next_key),
        was_queued = gap.was_queued,
      }
    end
  end
  table.sort(gaps, function(a, b)
    if a.idle_ns ~= b.idle_ns then
      return a.idle_ns > b.idle_ns
    end
    return a.start_ns < b.start_ns or a.start_ns == b.start_ns and a.device < b.device
  end)
  return {
    totals = totals,
    devices = devices,
    gaps = gaps,
    gap_count = gap_count,
    window_ns = tonumber(result.window_ns),
  }
end

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@param facts table<string, any>
---@param max_gaps integer
---@return gpuhost.Usage
function usage.measure(file, tree, facts, max_gaps)
  local has_calls = run_file.has(file, "api_call_events")
  local parameters = { sites = usage.sites(tree, "is_selected"), is_part = file.head ~= nil }
  parameters.has_cpu_kernels = not facts.tool.unrecorded.cpu_kernels or facts.device == "cpu"
  parameters.communication_names = usage.communication_names(file)
  local function pass(order)
    local out, windows_sql = ffi.new("gh_usage *[1]"), run_file.text_of(file, "report/usage_windows")
    local windows = run_file.prepare(file, windows_sql, usage.sites(tree, "is_named"))
    local work = run_file.prepare(file, run_file.text_of(file, "report/usage_work") .. order, parameters)
    local status = C.gh_usage_measure(windows, work, max_gaps, not tree.is_whole and tree.has_adopted == true, out)
    C.gh_query_close(ffi.gc(windows, nil))
    C.gh_query_close(ffi.gc(work, nil))
    if status ~= C.GH_OK then
      errors.raise("cannot query '%s': %s", file.path, errors.from_host())
    end
    local result = C.gh_usage_result_of(out[0])
    local converted = result.is_ordered and convert(result, has_calls, file.process ~= nil, facts.device_names or {})
    C.gh_usage_destroy(out[0])
    return converted
  end
  -- Sorting is most of the cost, and kernels alone are often stored in order.
  local may_be_ordered = not run_file.has(file, "transfer_events")
  return may_be_ordered and pass("") or assert(pass(" ORDER BY 1, 2"))
end

---Why the run's times do not tell when a device was idle, if they do not.
---@param run table<string, any>
---@return string?
function usage.obstacle(run)
  return run.untimed_reason and "this run has no GPU times"
    or run.tool.unrecorded.timeline and run.tool.title .. " times each kernel alone"
    or run.graph_launch_count and "the kernels of this run's graphs were not traced"
    or nil
end

---Adds what is known to a report's totals, and gives it its devices.
---@param built gpuhost.Report
---@param measured gpuhost.Usage
function usage.add_to(built, measured)
  local totals, found = built.totals, measured.totals
  -- Work that a range is given by time was chosen here by time alone, which other threads and processes can upset.
  local is_same_work = not built.options["in"] or found.kernel_ns == totals.kernel_ns
  local is_obstructed = usage.obstacle(built.run) ~= nil
  totals.busy_ns = (is_same_work and found.busy_ns or nil) --[[@as number]]
  for _, key in ipairs(usage.KEYS) do
    totals[key] = found[key]
  end
  for _, holder in ipairs(tables.join({ totals }, measured.devices)) do
    for _, key in ipairs(holder == totals and usage.KEYS or usage.DEVICE_KEYS) do
      local is_of_durations = key:find("kernel") or key == "busy_ns" and built.run.graph_launch_count
      local is_known = key == "name" or (is_same_work or key == "idle_ns") and (not is_obstructed or is_of_durations)
      holder[key] = is_known and holder[key] or nil
    end
  end
  built.devices, built.window_ns = measured.devices, measured.window_ns
end

return usage
