-- From the launches in Nsight Compute's output, as text or CSV, to the stage.
-- ncu times each launch alone and gives no start, so the launches are laid end to end.
local C = require("gpuhost.base.capi")
local log = require("gpuhost.base.log")
local ncu_advice = require("gpuhost.import.ncu_advice")
local ncu_numbers = require("gpuhost.import.ncu_numbers")
local tables = require("gpuhost.base.tables")

local ncu_launches = {}

ncu_launches.TOOL = {
  title = "Nsight Compute",
  unrecorded = "script operators shapes allocations device_peaks cpu_kernels capture_bounds losses "
    .. "timeline range_times threads transfers api_calls",
  caveat = "ncu times each kernel alone, by default with cold caches and locked clocks",
}

---@class gpuhost.NcuMetric
---@field section string?
---@field name string
---@field unit string
---@field value string as printed
---@field line integer

---@class gpuhost.NcuLaunch
---@field about table<string, string> what is no metric, by its title in the CSV
---@field metrics gpuhost.NcuMetric[]
---@field rules gpuhost.NcuRule[]
---@field ranges string[] the NVTX ranges around it, outermost first
---@field is_as_printed boolean false if something has rewritten the file, and perhaps its numbers

---@alias gpuhost.NcuReader fun(job: gpuhost.ImportJob, visit: fun(launch: gpuhost.NcuLaunch))

---@param domain string
---@param name string
---@return string
function ncu_launches.range_name(domain, name)
  return ((domain == "<default domain>" and name or domain .. ":" .. name):gsub("[\30\31]", " "))
end

-- What the metrics that fill a kernel's own columns are called, on either page.
local ROLES = {
  ["Duration"] = "duration",
  ["gpu__time_duration.sum"] = "duration",
  ["Registers Per Thread"] = "registers",
  ["launch__registers_per_thread"] = "registers",
  ["Static Shared Memory Per Block"] = "static_bytes",
  ["launch__shared_mem_per_block_static"] = "static_bytes",
  ["Dynamic Shared Memory Per Block"] = "dynamic_bytes",
  ["launch__shared_mem_per_block_dynamic"] = "dynamic_bytes",
}

---@param job gpuhost.ImportJob
local function check_interrupt(job)
  if C.gh_interrupt_signal() ~= 0 then
    job.stage:refuse("interrupted")
  end
end

---One cell cannot tell whether 84.480 is a fraction, so the whole file decides. Values without a unit may be text,
---such as a list of cores, and count only if nothing else does.
---@param job gpuhost.ImportJob
---@param each_launch gpuhost.NcuReader
---@return string
local function find_decimal_mark(job, each_launch)
  local certain, without_unit, doubtful, is_as_printed = {}, {}, {}, true
  each_launch(job, function(launch)
    check_interrupt(job)
    is_as_printed = is_as_printed and launch.is_as_printed
    for _, metric in ipairs(launch.metrics) do
      local mark, is_certain = ncu_numbers.decimal_mark(metric.value)
      if mark then
        local witnesses = not is_certain and doubtful or metric.unit == "" and without_unit or certain
        witnesses[mark] = witnesses[mark] or metric
      end
    end
  end)
  local witnesses = next(certain) and certain or next(without_unit) and without_unit or doubtful
  local mark, first = next(witnesses)
  if witnesses["."] and witnesses[","] then
    local a, b = witnesses["."], witnesses[","]
    local message = "'%s' on line %d and '%s' on line %d are numbers of different locales"
    job.stage:refuse(message, a.value, a.line, b.value, b.line)
  elseif first and witnesses == doubtful and not is_as_printed then -- ncu itself never prints three decimals.
    local message = "'%s' on line %d may be a fraction or thousands; use the file as ncu printed it"
    job.stage:refuse(message, first.value, first.line)
  end
  local stray = without_unit[mark == "." and "," or "."]
  if witnesses == certain and stray and stray.value:find("^%d+[.,]%d%d$") then
    local format = "'%s' has '%s' on line %d, unlike its other numbers, so such values are left out as text"
    log.warning(format, job.path, stray.value, stray.line)
  end
  return mark or "."
end

---@param cell string? such as "(256, 1, 1)"
---@return string? json
local function dimensions(cell)
  local x, y, z = (cell or ""):match("^%((%d+), *(%d+), *(%d+)%)$")
  return x and ("[%s,%s,%s]"):format(x, y, z)
end

---Stores a launch's numeric metrics as counters.
---@param job gpuhost.ImportJob
---@param launch gpuhost.NcuLaunch
---@param kernel integer
---@param mark string
---@return table<string, any> by_role with the GPU's `model`
local function add_counters(job, launch, kernel, mark)
  local by_role, section_of = {}, {}
  for _, metric in ipairs(launch.metrics) do
    local unit, power = ncu_numbers.base_unit(metric.unit)
    local value, role = ncu_numbers.parse(metric.value, mark, power), ROLES[metric.name]
    if role == "duration" and (value and (unit ~= "ns" or value < 0) or not value and metric.value:find("%d")) then
      job.stage:refuse("the duration on line %d, '%s %s', is no time", metric.line, metric.value, metric.unit)
    elseif metric.name == "device__attribute_display_name" then
      by_role.model = metric.value
    elseif value then
      local key, section = metric.name .. "\0" .. unit, metric.section or ""
      section_of[key] = section_of[key] or section
      local name = section_of[key] == section and metric.name or section .. ": " .. metric.name
      job.stage:add("counters", kernel, name, value, unit ~= "" and unit or nil)
      if role and not by_role[role] then
        by_role[role] = math.floor(value + 0.5)
      end
    end
  end
  return by_role
end

---@param job gpuhost.ImportJob
---@param each_launch gpuhost.NcuReader
---@return table<string, integer> kernel_of each launch's position in the stage, by ncu's ID
function ncu_launches.add(job, each_launch)
  local kernel_of = {}
  local mark, count, clock_ns, is_timed, models, capabilities = find_decimal_mark(job, each_launch), 0, 0, false, {}, {}
  each_launch(job, function(launch)
    count = count + 1
    check_interrupt(job)
    local about, found = launch.about, add_counters(job, launch, count, mark)
    kernel_of[about.ID or ""] = count
    ncu_advice.add(job.stage, count, launch.rules)
    local device, start_ns = tonumber(about.Device or ""), found.duration and clock_ns
    clock_ns, is_timed = clock_ns + (found.duration or 0), is_timed or found.duration ~= nil
    models[device or false] = found.model or models[device or false]
    capabilities[about.CC and "compute capability " .. about.CC:gsub(",", ".") or ""] = true
    job.stage:add(
      "kernels",
      tonumber(about["Process ID"]),
      nil,
      about["Kernel Name"],
      device,
      tonumber(about.Stream or ""),
      start_ns,
      start_ns and clock_ns,
      nil,
      dimensions(about["Grid Size"]),
      dimensions(about["Block Size"]),
      found.registers,
      found.static_bytes and found.dynamic_bytes and found.static_bytes + found.dynamic_bytes,
      launch.ranges[1] and table.concat(launch.ranges, "\31")
    )
  end)
  if count == 0 then
    job.stage:refuse("its table has no launch")
  end
  capabilities[""] = nil
  job.stage:set_facts({
    source = "ncu",
    timeline = "end to end",
    device_details = next(capabilities) and table.concat(tables.sorted_keys(capabilities), ", "),
    untimed_reason = not is_timed and "ncu was not asked for gpu__time_duration.sum" or nil,
  })
  job.stage:set_devices(function(device)
    return { model = models[device or false] }
  end)
  return kernel_of
end

return ncu_launches
