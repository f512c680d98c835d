-- One row of a comparison: its figures, its verdict and what the gate makes of it.
local conditions = require("gpuhost.diff.conditions")
local metrics = require("gpuhost.diff.metrics")
local statistics = require("gpuhost.diff.statistics")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

-- How far a loss may drift where a kernel does not repeat bit for bit: about the last bit of a bf16.
local rows = { DRIFT = 0.01 }

local NOTABLE_CLOCK_CHANGE = 0.05

local pluck = tables.pluck

---A gate holds a decisive row to its best estimate, and the others, which are a trace's, to their intervals.
---@alias gpuhost.RowRole "decisive"|"large"|"small"

---A row's name with all that tells it from the others.
---@param row table
---@return string
function rows.title(row)
  local parts = { row.name }
  parts[#parts + 1] = row.case ~= "" and row.case or nil
  parts[#parts + 1] = row.variant
  parts[#parts + 1] = row.line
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

---@param built gpuhost.Diff
---@param row table
---@return boolean?
local function can_drift(built, row)
  return built.is_nondeterministic and built.grouping.shows_metrics and metrics.is_computed(row.name)
end

---@param built gpuhost.Diff
---@param row table
---@param a gpuhost.Estimate[]
---@param b gpuhost.Estimate[]
---@return gpuhost.Ratio? compared nil if there is no ratio
---@return boolean is_unchanged
local function compare(built, row, a, b)
  local is_metric, drifts = built.grouping.shows_metrics, can_drift(built, row)
  local is_constant, is_positive = survey(a, b)
  local compared = { a = row.a, b = row.b, ratio = 1, low = 1, high = 1, is_repeated = true }
  if drifts and math.abs(row.b - row.a) <= rows.DRIFT * math.abs(row.a) then
    compared.ratio = row.a ~= 0 and row.b / row.a or 1
    compared.low, compared.high = compared.ratio - rows.DRIFT, compared.ratio + rows.DRIFT
    return compared, true
  elseif is_constant and (is_metric or not is_positive) then
    return compared, true
  elseif not is_positive then
    return nil, false
  end
  compared = statistics.ratio(a, b, row.better == "higher")
  local is_exact = is_metric and not drifts and not compared.a_inflation and compared.is_repeated
  if is_exact and survey(a, {}) and survey(b, {}) then -- A count or a size: no noise.
    compared.low, compared.high = compared.ratio, compared.ratio
  end
  return compared, false
end

---A metric of unknown direction gets no verdict. It passes a gate only if it would pass in both directions.
---@param built gpuhost.Diff
---@param row table
local function judge_undirected(built, row)
  local limit = built.options.limit
  local advice = ("--metric %s --better lower|higher says which is better"):format(text.shell_word(row.name))
  if metrics.is_description(row.name) and not built.options.metrics then
    return
  elseif limit and (not row.ratio or math.max(row.ratio, 1 / row.ratio) > 1 + limit) then
    row.gate, row.doubt = "inconclusive", "changed by more than the limit, and " .. advice
  else
    row.gate = limit and "unproven"
    table.insert(built.warnings, ("%s has no verdict; %s"):format(row.name, advice))
  end
end

---Why a gate can neither pass nor fail a row, to follow the row's name.
---@param compared gpuhost.Ratio
---@param higher_is_better boolean
---@param limit number
---@return string
local function doubt_about(compared, higher_is_better, limit)
  local function waited(label, share)
    return ("%s's threads waited for a core %s of the time"):format(label, text.percent(share))
  end
  if (higher_is_better and 1 / compared.ratio or compared.ratio) <= 1 + limit then
    return "may be worse than it looks, as " .. waited("A", compared.a_wait_share)
  end
  return ("looks more than %g%% worse, but %s"):format(
    100 * limit,
    compared.b_wait_share and waited("B", compared.b_wait_share) or "within the noise; more runs a side can settle it"
  )
end

---Fills in the ratio and the verdict of a row that both sides measured.
---@param built gpuhost.Diff
---@param row table
---@param a gpuhost.Estimate[]
---@param b gpuhost.Estimate[]
---@param role gpuhost.RowRole
local function judge(built, row, a, b, role)
  local limit, higher_is_better = built.options.limit, row.better == "higher"
  local compared, is_unchanged = compare(built, row, a, b)
  if compared and role ~= "decisive" and not built.options.strict then
    statistics.allow_for_delay(compared, a, b)
  end
  if compared and role == "small" then -- One wait for a core can be many times such a row.
    compared.low = compared.b_wait_share and math.min(compared.low, 1) or compared.low
    compared.high = compared.a_inflation and math.max(compared.high, 1) or compared.high
  end
  if compared then
    row.ratio, row.ratio_low, row.ratio_high = compared.ratio, compared.low, compared.high
  end
  if is_unchanged then
    row.verdict, row.gate = "same", limit and "pass"
  elseif not row.better then
    judge_undirected(built, row)
  elseif not compared then
    row.verdict = "inconclusive"
    table.insert(built.problems, rows.title(row) .. " has no ratio, as it is not always above 0")
  else
    row.verdict, row.gate = statistics.judge(compared, higher_is_better, limit, role ~= "decisive")
    row.doubt = row.gate == "inconclusive" and doubt_about(compared, higher_is_better, limit or 0) or nil
  end
end

---Notes whatever makes a benchmark or a metric unfit for a gate.
---@param built gpuhost.Diff
---@param match gpuhost.Match
---@param row table
local function check_case(built, match, row)
  local function complain(format, ...)
    table.insert(built.problems, rows.title(row) .. format:format(...))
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
---@param row table
local function check_clocks(built, match, row)
  local a, b = pluck(match.A, "clock_mhz"), pluck(match.B, "clock_mhz")
  local a_mhz, b_mhz = a[1] and statistics.median(a).value, b[1] and statistics.median(b).value
  if a_mhz and b_mhz and math.abs(b_mhz / a_mhz - 1) > NOTABLE_CLOCK_CHANGE then
    local clocks = (": the GPU's clock was %.0f MHz in A and %.0f MHz in B"):format(a_mhz, b_mhz)
    table.insert(built.warnings, rows.title(row) .. clocks)
  end
end

---Sizes have no noise. Only the peak decides a gate, since memory may just have moved between rows.
---@param built gpuhost.Diff
---@param match gpuhost.Match
---@param row table
---@return table row
local function of_sizes(built, match, row)
  local a, b, limit = pluck(match.A, "estimate"), pluck(match.B, "estimate"), built.options.limit
  row.unit, row.a_runs, row.b_runs = "bytes", #a, #b
  row.a, row.b = a[1] and statistics.best(a, false).value, b[1] and statistics.best(b, false).value
  row.verdict = not row.a and "new"
    or not row.b and "gone"
    or row.b > row.a and "larger"
    or row.b < row.a and "smaller"
    or "same"
  row.ratio = row.a and row.b and row.a > 0 and row.b / row.a or nil
  row.ratio_low, row.ratio_high = row.ratio, row.ratio
  if built.grouping.diff.is_of_counts then -- gpuhost.diff.counts decides their gate.
    local newest = match.B[1] or match.first
    row.unit, row.per, row.line, row.text = "count", "launch", newest.line, newest.text
  elseif limit and row.ratio and (match.first.is_total or built.options.match) then
    row.gate = row.ratio > 1 + limit and "regression" or "pass"
  end
  return row
end

---@param built gpuhost.Diff
---@param match gpuhost.Match
---@param role gpuhost.RowRole
---@return table
function rows.make(built, match, role)
  local first, both = match.first, tables.join(match.A, match.B)
  local row = { case = first.case, params = first.params, variant = first.variant, better = "lower", unit = "ns" }
  row.name = first.name .. (match.copy > 1 and " #" .. match.copy or "")
  row.a_calls, row.b_calls = pluck(match.A, "calls")[1], pluck(match.B, "calls")[1]
  if built.grouping.diff.is_of_sizes then
    return of_sizes(built, match, row)
  end
  local figure = "estimate"
  if built.grouping.is_untraced then
    check_case(built, match, row)
    check_clocks(built, match, row)
  else
    figure = #pluck(both, "estimate") < #both and #pluck(both, "host") > 0 and "host" or "estimate"
    row.timer = figure == "host" and "host" or "device"
    if first.is_outside then
      row.per = built.basis.is_outside_per_call and "call" or nil
    else
      row.per = built.basis.per
    end
  end
  if built.grouping.shows_metrics then
    row.better, row.unit = built.options.better or metrics.classify(first.name), nil
  end

  local a, b = pluck(match.A, figure), pluck(match.B, figure)
  row.a_runs, row.b_runs = #a, #b
  row.a = a[1] and statistics.best(a, row.better == "higher").value
  row.b = b[1] and statistics.best(b, row.better == "higher").value
  row.verdict = row.verdict or #match.A == 0 and "new" or #match.B == 0 and "gone" or nil
  if not row.verdict and (row.name:find(" %(emulated%)$") or (row.timer or ""):find("emulated", 1, true)) then
    row.gate, row.doubt = built.options.limit and "inconclusive", "is emulated, so its time says nothing about a GPU"
  elseif not row.verdict and a[1] and b[1] then
    judge(built, row, a, b, role)
    row.verdict = built.lacks_events and "inconclusive" or row.verdict
  else
    row.verdict = row.verdict or "inconclusive"
  end
  return row
end

return rows
