-- Compares two sides row by row, and decides a gate.
local conditions = require("gpuhost.diff.conditions")
local metrics = require("gpuhost.diff.metrics")
local readings = require("gpuhost.diff.readings")
local statistics = require("gpuhost.diff.statistics")
local tables = require("gpuhost.tables")
local text = require("gpuhost.text")

local diff = { GROUPINGS = { "bench", "op", "shape", "kernel", "range", "metric" } }

---@class gpuhost.DiffOptions
---@field by string? one of diff.GROUPINGS; by default, what the runs hold
---@field metrics string[]? only these
---@field better "lower"|"higher"? for metrics; by default, what the name suggests
---@field in string?
---@field attribute "thread"|"process"?
---@field match string?
---@field limit number? the slowdown that the gate allows, such as 0.1
---@field strict boolean?

---@class gpuhost.Diff
---@field a gpuhost.Side
---@field b gpuhost.Side
---@field options gpuhost.DiffOptions with `by` settled
---@field rows table[]
---@field total table? the row for all kernels of a trace
---@field differences gpuhost.Difference[]
---@field problems string[] why the sides cannot be compared
---@field warnings string[]
---@field failing table[] the rows that fail the gate
---@field outcome "pass"|"regression"|"incomparable"? only with a limit

---The readings of one thing, from each run that has it.
---@class gpuhost.Match
---@field first gpuhost.Reading
---@field copy integer which of several in one run with the same key
---@field A gpuhost.Reading[]
---@field B gpuhost.Reading[]

---Where a run measured one case several times, they are told apart by timer and cache, and then by their order.
---@param sides gpuhost.Side[]
---@param options gpuhost.DiffOptions
---@return gpuhost.Match[]
local function match_readings(sides, options)
  local lists, is_repeated = {}, {}
  for _, side in ipairs(sides) do
    for _, run in ipairs(side.runs) do
      local seen = {}
      lists[#lists + 1] = { label = side.label, readings = readings.of(run, options) }
      for _, reading in ipairs(lists[#lists].readings) do
        is_repeated[reading.key], seen[reading.key] = is_repeated[reading.key] or seen[reading.key], true
      end
    end
  end
  local matches, by_key = {}, {}
  for _, list in ipairs(lists) do
    local copies = {}
    for _, reading in ipairs(list.readings) do
      local key = is_repeated[reading.key] and ("%s\0%s\0%s"):format(reading.key, reading.timer, reading.cache)
        or reading.key
      local copy = (copies[key] or 0) + 1
      copies[key], key = copy, key .. "\0" .. copy
      if not by_key[key] then
        by_key[key] = { first = reading, copy = copy, A = {}, B = {} }
        matches[#matches + 1] = by_key[key]
      end
      table.insert(by_key[key][list.label], reading)
    end
  end
  return matches
end

---@param list gpuhost.Reading[]
---@param key string
---@return any[] values those that are there
local function pluck(list, key)
  local values = {}
  for _, reading in ipairs(list) do
    values[#values + 1] = reading[key]
  end
  return values
end

---A row's name with all that tells it from the others.
---@param row table
---@return string
function diff.title(row)
  local parts = { row.name }
  parts[#parts + 1] = row.case ~= "" and row.case or nil
  parts[#parts + 1] = row.variant
  return table.concat(parts, " ")
end

---@param a gpuhost.Estimate[]
---@param b gpuhost.Estimate[]
---@return boolean is_constant whether all have one value
---@return boolean is_positive
local function survey(a, b)
  local is_constant, is_positive = true, true
  for _, estimate in ipairs(tables.join(a, b)) do
    is_constant, is_positive = is_constant and estimate.value == a[1].value, is_positive and estimate.value > 0
  end
  return is_constant, is_positive
end

---Fills in the ratio and the verdict of a row that both sides measured.
---@param built gpuhost.Diff
---@param row table
---@param a gpuhost.Estimate[]
---@param b gpuhost.Estimate[]
local function judge(built, row, a, b)
  local is_metric, higher_is_better = built.options.by == "metric", row.better == "higher"
  local is_constant, is_positive = survey(a, b)
  if not is_positive and not is_constant then
    row.verdict = "inconclusive"
    table.insert(built.problems, diff.title(row) .. " has no ratio, as it is not always above 0")
    return
  end
  local compared = { a = row.a, b = row.b, ratio = 1, low = 1, high = 1, is_repeated = true }
  if is_positive and not (is_metric and is_constant) then
    compared = statistics.ratio(a, b, higher_is_better)
    if is_metric and compared.is_repeated and survey(a, {}) and survey(b, {}) then -- A count or a size: no noise.
      compared.low, compared.high = compared.ratio, compared.ratio
    end
  end
  row.ratio, row.ratio_low, row.ratio_high = compared.ratio, compared.low, compared.high
  row.verdict, row.gate = statistics.judge(compared, higher_is_better, built.options.limit)
end

---Notes whatever makes a benchmark or a metric unfit for a gate.
---@param built gpuhost.Diff
---@param match gpuhost.Match
---@param row table
local function check_case(built, match, row)
  local function complain(format, ...)
    table.insert(built.problems, diff.title(row) .. format:format(...))
  end
  for _, side in ipairs({ built.a, built.b }) do
    local list = match[side.label]
    local problem = pluck(list, "error")[1]
    if problem then
      row.verdict = "failed"
      complain(" failed in %s: %s", side.label, problem)
    elseif #list < #side.runs and (#list > 0 or side.label == "B") then
      complain(#list == 0 and " is gone from %s" or " is missing from some runs of %s", side.label)
    end
  end
  for _, key in ipairs({ "timer", "cache" }) do
    local a, b = conditions.distinct(pluck(match.A, key), tostring), conditions.distinct(pluck(match.B, key), tostring)
    local all = conditions.distinct(tables.join(a, b), tostring)
    row[key] = all[1] and table.concat(all, " or ")
    if #all > 1 and #a > 0 and #b > 0 then
      complain(": the %s is %s in A and %s in B", key, table.concat(a, " or "), table.concat(b, " or "))
    end
  end
end

---@param built gpuhost.Diff
---@param match gpuhost.Match
---@return table
local function make_row(built, match)
  local first, by, both = match.first, built.options.by, tables.join(match.A, match.B)
  local row = { case = first.case, params = first.params, variant = first.variant, better = "lower", unit = "ns" }
  row.name = first.name .. (match.copy > 1 and " #" .. match.copy or "")
  row.a_calls, row.b_calls = pluck(match.A, "calls")[1], pluck(match.B, "calls")[1]
  local figure = "estimate"
  if by == "bench" or by == "metric" then
    check_case(built, match, row)
  else
    figure = #pluck(both, "estimate") < #both and #pluck(both, "host") > 0 and "host" or "estimate"
    row.timer = figure == "host" and "host" or "device"
  end
  if by == "metric" then
    local better = built.options.better or metrics.classify(first.name)
    row.better, row.unit = better or "lower", nil
    if not better then
      table.insert(built.warnings, ("for %s, lower is taken as better; --better can change that"):format(row.name))
    end
  end

  local a, b = pluck(match.A, figure), pluck(match.B, figure)
  row.a_runs, row.b_runs = #a, #b
  row.a = a[1] and statistics.best(a, row.better == "higher").value
  row.b = b[1] and statistics.best(b, row.better == "higher").value
  row.verdict = row.verdict or #match.A == 0 and "new" or #match.B == 0 and "gone" or nil
  if not row.verdict and a[1] and b[1] then
    judge(built, row, a, b)
  end
  row.verdict = row.verdict or "inconclusive"
  return row
end

---@param reading gpuhost.Reading
---@param options gpuhost.DiffOptions
---@return boolean
local function is_wanted(reading, options)
  if options.match then
    return not reading.is_total
      and diff.title(reading):lower():find(options.match:lower(), 1, true) ~= nil
      and is_wanted(reading, { metrics = options.metrics })
  end
  return not options.metrics or tables.contains(options.metrics, reading.name)
end

---Puts the rows whose time changed most first.
---@param rows table[]
local function sort_by_change(rows)
  table.sort(rows, function(x, y)
    local x_change, y_change = math.abs((x.b or 0) - (x.a or 0)), math.abs((y.b or 0) - (y.a or 0))
    return x_change > y_change or x_change == y_change and diff.title(x) < diff.title(y)
  end)
end

---@param built gpuhost.Diff
---@param matches gpuhost.Match[]
local function check_coverage(built, matches)
  local names, has_shared_row = {}, false
  for i, match in ipairs(matches) do
    names[i] = match.first.name
  end
  for _, name in ipairs(built.options.metrics or {}) do
    if not tables.contains(names, name) then
      table.insert(built.problems, ("no run has the metric '%s'%s"):format(name, text.suggestion(name, names)))
    end
  end
  for _, row in ipairs(built.rows) do
    has_shared_row = has_shared_row or row.ratio ~= nil
  end
  if not has_shared_row then
    table.insert(built.problems, "no row was measured on both sides")
  end
end

---@param a gpuhost.Side
---@param b gpuhost.Side
---@param options gpuhost.DiffOptions
---@return gpuhost.Diff
function diff.build(a, b, options)
  local by = options.by or readings.choose(tables.join(a.runs, b.runs), options["in"] ~= nil)
  options = tables.merge(options, { by = by })
  local matches, is_traced = match_readings({ a, b }, options), options.by ~= "bench" and options.by ~= "metric"
  local built = { a = a, b = b, options = options, rows = {}, failing = {} }
  built.differences, built.warnings = conditions.differences(a, b), conditions.warnings(a, b)
  built.problems = conditions.problems(a, b, is_traced)
  for _, match in ipairs(matches) do
    if is_wanted(match.first, options) then
      local row = make_row(built, match)
      built.total = match.first.is_total and row or built.total
      built.rows[#built.rows + 1] = not match.first.is_total and row or nil
      local fails = row.gate == "regression" or options.strict and row.gate == "unproven"
      built.failing[#built.failing + 1] = fails and row or nil
    end
  end
  sort_by_change(is_traced and built.rows or {})
  check_coverage(built, matches)
  if options.limit then
    built.outcome = #built.problems > 0 and "incomparable" or #built.failing > 0 and "regression" or "pass"
  end
  return built
end

return diff
