-- The benchmarks and metrics of one file, as lists of figures that can be matched with another run's.
local metrics = require("gpuhost.diff.metrics")
local report = require("gpuhost.report")
local statistics = require("gpuhost.diff.statistics")
local tables = require("gpuhost.base.tables")
local timing = require("gpuhost.device.timing")

local readings = {}

---@class gpuhost.Reading
---@field key string equal for the same thing in two runs
---@field name string
---@field case string? parameters or shapes, as text
---@field params table?
---@field variant string?
---@field line string? by source: "file:line"; a kernel's totals have none
---@field text string? of that line
---@field calls number?
---@field timer string?
---@field cache string?
---@field error string?
---@field estimate gpuhost.Estimate? missing if nothing was measured
---@field host gpuhost.Estimate? in a trace: the host's time, for rows that have none on the device
---@field is_total boolean?
---@field is_elapsed boolean? a trace's time by the clock
---@field is_outside boolean? of a trace's steps
---@field is_weighty boolean? decides a gate as a total does
---@field clock_mhz number?
---@field by_step table<integer, number>? the values of a metric that is no time or rate

---@param value any
---@return number?
local function positive(value)
  return type(value) == "number" and value > 0 and value < math.huge and value or nil
end

---Notes in a time or rate from the host's clock that its threads lacked cores, if they did.
---@param estimate gpuhost.Estimate
---@param facts table<string, any>
---@param wait_share number? during this measurement; by default, during the whole run
---@return gpuhost.Estimate
function readings.with_waiting(estimate, facts, wait_share)
  wait_share = wait_share or facts.cpu_wait_share or 0
  if wait_share > timing.CONTENDED_SHARE then
    estimate.wait_share, estimate.threads = wait_share, facts.device == "cpu" and facts.threads or 1
    estimate.is_of_rank = (facts.world_size or 1) > 1
  end
  return estimate
end

---@param file gpuhost.RunFile
---@param facts table<string, any>
---@return gpuhost.Reading[]
function readings.of_benchmarks(file, facts)
  return tables.map(report.build(file, { by = "bench" }).rows, function(row)
    local reading = {
      key = table.concat({ row.name, row.case, row.variant or "" }, "\0"),
      name = row.name,
      case = row.case,
      params = row.params,
      variant = row.variant,
      timer = row.timer,
      cache = row.cache,
      error = row.error,
      clock_mhz = facts.device ~= "cpu" and positive(row.clock_mhz) or nil,
    }
    if not row.error and type(row.median_ns) == "number" then
      reading.estimate = { value = row.median_ns, low = positive(row.ci_low_ns), high = positive(row.ci_high_ns) }
      if facts.device == "cpu" or tostring(row.timer):find("^host") then
        readings.with_waiting(reading.estimate, facts, tonumber(row.cpu_wait_share))
      end
    end
    return reading
  end)
end

---@param file gpuhost.RunFile
---@param facts table<string, any>
---@return gpuhost.Reading[]
function readings.of_metrics(file, facts)
  local list, rows_of = {}, {}
  for _, row in ipairs((file:sql("SELECT CAST(name AS TEXT) AS name, value, step FROM metrics ORDER BY id"))) do
    local name = row.name or ""
    if not rows_of[name] then
      list[#list + 1], rows_of[name] = { key = name, name = name }, {}
    end
    table.insert(rows_of[name], row)
  end
  for _, reading in ipairs(list) do
    local values, by_step, _, is_speed = {}, {}, metrics.classify(reading.name)
    for i, row in ipairs(rows_of[reading.name]) do
      values[i] = tonumber(row.value) or math.huge -- SQLite stores NaN as NULL.
      if type(row.step) == "number" and math.abs(values[i]) < math.huge then
        by_step[row.step] = values[i]
      end
    end
    local middle = statistics.median(is_speed and values or { values[#values] })
    reading.calls = #values
    if math.abs(middle.value) == math.huge then
      reading.error = "its value is not a finite number"
    elseif is_speed then
      local estimate = { value = middle.value, low = positive(middle.low), high = positive(middle.high) }
      reading.estimate = readings.with_waiting(estimate, facts)
    else
      reading.estimate, reading.by_step = { value = middle.value }, by_step
    end
  end
  return list
end

---What was live at the peak, by the operator and range that made it, and then the peak.
---@param file gpuhost.RunFile
---@param _ table<string, any>
---@param options gpuhost.DiffOptions
---@return gpuhost.Reading[]
function readings.of_memory(file, _, options)
  local list, by_key, peak_bytes = {}, {}, 0
  for _, row in ipairs(report.build_parts(file, { by = "memory", ["in"] = options["in"] }, {}).rows) do
    local case = row.range and row.range:gsub("%d+", "*")
    local key = row.name .. "\0" .. (case or "")
    if not by_key[key] then
      by_key[key] = { key = key, name = row.name, case = case, calls = 0, estimate = { value = 0 } }
      list[#list + 1] = by_key[key]
    end
    local reading = by_key[key]
    reading.estimate.value, reading.calls =
      reading.estimate.value + row.live_bytes, reading.calls + (row.allocation_count or 0)
    peak_bytes = peak_bytes + row.live_bytes
  end
  list[#list + 1] = list[1] and { key = "", name = "(peak)", is_total = true, estimate = { value = peak_bytes } }
  return list
end

---A loss after 8 steps says nothing of one after 4. Where the runs' values of a metric end at different steps, each
---takes its value at the last step that all have; if there is none, the row says so.
---@param all gpuhost.Reading[] of one metric
local function align_metric(all)
  local common, last = nil, nil
  for _, reading in ipairs(all) do
    for step in pairs(reading.by_step) do
      last = math.max(last or step, step)
    end
  end
  for step in pairs(all[1].by_step) do
    local having = 0
    while all[having + 1] and all[having + 1].by_step[step] do
      having = having + 1
    end
    if having == #all then
      common = math.max(common or step, step)
    end
  end
  for _, reading in ipairs(common ~= last and all or {}) do
    if common then
      reading.estimate, reading.case = { value = reading.by_step[common] }, ("at step %d"):format(common)
    else
      reading.case = "at different steps"
    end
  end
end

---@param files gpuhost.SideFile[] with the readings of their metrics
function readings.align_metrics(files)
  local by_name = {}
  for _, file in ipairs(files) do
    for _, reading in ipairs(file.readings) do
      if reading.by_step then
        by_name[reading.name] = by_name[reading.name] or {}
        table.insert(by_name[reading.name], reading)
      end
    end
  end
  for _, all in pairs(by_name) do
    align_metric(all)
  end
end

return readings
