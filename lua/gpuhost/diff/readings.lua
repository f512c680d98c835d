-- What one run measured, as a list of figures that can be matched with another run's.
local metrics = require("gpuhost.diff.metrics")
local statistics = require("gpuhost.diff.statistics")
local tables = require("gpuhost.tables")

local readings = {}

-- A trace has one sum for each row and no samples. On the host, one interrupt or page fault can double a small row,
-- so each is in doubt by a share of the whole and a fixed time. A GPU's kernels are spared those.
local HOST_DOUBT_SHARE, HOST_DOUBT_NS, GPU_DOUBT_NS = 0.002, 20000, 250

---@class gpuhost.Reading
---@field key string equal for the same thing in two runs
---@field name string
---@field case string? parameters or shapes, as text
---@field params table?
---@field variant string?
---@field calls number?
---@field timer string?
---@field cache string?
---@field error string?
---@field estimate gpuhost.Estimate? missing if nothing was measured
---@field host gpuhost.Estimate? in a trace: the host's time, for rows that have none on the device
---@field is_total boolean?

---@param value any
---@return number?
local function positive(value)
  return type(value) == "number" and value > 0 and value < math.huge and value or nil
end

---@param run gpuhost.SideRun
---@return gpuhost.Reading[]
local function of_benchmarks(run)
  return tables.map(run.file:report({ by = "bench" }).rows, function(row)
    return {
      key = table.concat({ row.name, row.case, row.variant or "" }, "\0"),
      name = row.name,
      case = row.case,
      params = row.params,
      variant = row.variant,
      timer = row.timer,
      cache = row.cache,
      error = row.error,
      estimate = not row.error and type(row.median_ns) == "number" and {
        value = row.median_ns,
        low = positive(row.ci_low_ns),
        high = positive(row.ci_high_ns),
      } or nil,
    }
  end)
end

---@param run gpuhost.SideRun
---@return gpuhost.Reading[]
local function of_metrics(run)
  local list, values_of = {}, {}
  for _, row in ipairs((run.file:sql("SELECT CAST(name AS TEXT) AS name, value FROM metrics ORDER BY id"))) do
    local name = row.name or ""
    list[#list + 1] = not values_of[name] and { key = name, name = name } or nil
    values_of[name] = values_of[name] or {}
    table.insert(values_of[name], tonumber(row.value) or math.huge) -- SQLite stores NaN as NULL.
  end
  for _, reading in ipairs(list) do
    local values, _, is_speed = values_of[reading.name], metrics.classify(reading.name)
    local middle = statistics.median(is_speed and values or { values[#values] })
    reading.calls = #values
    if math.abs(middle.value) < math.huge then
      reading.estimate = { value = middle.value, low = positive(middle.low), high = positive(middle.high) }
    else
      reading.error = "its value is not a finite number"
    end
  end
  return list
end

---@param ns number?
---@param doubt_ns number
---@return gpuhost.Estimate?
local function traced_time(ns, doubt_ns)
  return ns and ns > 0 and { value = ns, low = ns / (1 + doubt_ns / ns), high = ns + doubt_ns } or nil
end

---@param run gpuhost.SideRun
---@param options gpuhost.DiffOptions
---@return gpuhost.Reading[]
local function of_trace(run, options)
  local built = run.file:report({ by = options.by, ["in"] = options["in"], attribute = options.attribute })
  local totals, part = built.totals, options.by == "range" and "total" or "self"
  local host_doubt_ns = HOST_DOUBT_SHARE * (totals.wall_ns or 0) + HOST_DOUBT_NS
  local device_doubt_ns = run.facts.device == "cpu" and HOST_DOUBT_SHARE * (totals.kernel_ns or 0) + HOST_DOUBT_NS
    or GPU_DOUBT_NS
  run.facts.missing_events = (totals.dropped or 0) + (totals.lost or 0) + (totals.untimed or 0)
  local rows = {}
  for _, row in ipairs(built.rows) do
    rows[#rows + 1] = not row.step and row or nil -- Two runs need not have captured the same steps.
  end
  local list = tables.map(rows, function(row)
    local name, case = row.path or row.name, options.by == "shape" and row.shapes or nil
    return {
      key = name .. "\0" .. (case or ""),
      name = name,
      case = case,
      calls = row.calls,
      estimate = traced_time(row[part .. "_device_ns"], device_doubt_ns),
      host = traced_time(row[part .. "_host_ns"], host_doubt_ns),
    }
  end)
  -- Without it, time that moved into a new row would pass unseen.
  local total = traced_time(totals.kernel_ns, device_doubt_ns)
  list[#list + 1] = total
    and { key = "", name = "(all kernels)", calls = totals.kernel_count, estimate = total, is_total = true }
  return list
end

---@param run gpuhost.SideRun
---@param options gpuhost.DiffOptions
---@return gpuhost.Reading[]
function readings.of(run, options)
  return (options.by == "bench" and of_benchmarks or options.by == "metric" and of_metrics or of_trace)(run, options)
end

local VIEWS = { bench = "benchmarks", op = "ops", kernel = "kernels", range = "ranges", metric = "metrics" }

---Benchmarks if any run has them, and otherwise the first thing that all have.
---@param runs gpuhost.SideRun[]
---@param is_within_range boolean leaves only what a trace has
---@return string by
function readings.choose(runs, is_within_range)
  local fallback
  for by in (is_within_range and "op kernel range" or "bench op kernel range metric"):gmatch("%S+") do
    local count = 0
    for _, run in ipairs(runs) do
      count = count + #run.file:sql(("SELECT 1 FROM %s LIMIT 1"):format(VIEWS[by]))
    end
    if count == #runs or count > 0 and by == "bench" then
      return by
    end
    fallback = fallback or count > 0 and by
  end
  return fallback or "op"
end

return readings
