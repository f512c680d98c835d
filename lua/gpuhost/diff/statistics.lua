-- The ratio of two sides, its interval and its verdict. docs/comparing.md gives the reasons.
local tables = require("gpuhost.tables")

local statistics = {}

-- What changes from one process to the next cannot be seen in a single one, so it is assumed: 10% for a pair.
local SINGLE_RUN_NOISE = math.log(1.1) / math.sqrt(2)
-- A few runs can agree by luck, so each side keeps this much doubt, divided by their number.
local LEAST_NOISE = 0.04
local NOTABLE_CHANGE = 0.05

---One run's figure. All three are positive.
---@class gpuhost.Estimate
---@field value number
---@field low number?
---@field high number?

---@class gpuhost.Ratio
---@field a number
---@field b number
---@field ratio number b / a
---@field low number
---@field high number
---@field is_repeated boolean whether the noise between processes is known, not assumed

---The median, and the order statistics that enclose it with about 95% confidence.
---@param values number[] at least one
---@return gpuhost.Estimate
function statistics.median(values)
  local sorted, count = tables.join(values), #values
  table.sort(sorted)
  local rank = math.max(1, math.floor((count + 1) / 2 - 0.98 * math.sqrt(count)))
  return {
    value = (sorted[math.floor((count + 1) / 2)] + sorted[math.ceil((count + 1) / 2)]) / 2,
    low = sorted[rank],
    high = sorted[count + 1 - rank],
  }
end

---Other work on a machine only ever slows a run, so a side is its best run.
---@param runs gpuhost.Estimate[]
---@param higher_is_better boolean?
---@return gpuhost.Estimate best
---@return gpuhost.Estimate? runner_up
function statistics.best(runs, higher_is_better)
  local sorted, sign = tables.join(runs), higher_is_better and -1 or 1
  table.sort(sorted, function(x, y)
    return sign * x.value < sign * y.value
  end)
  return sorted[1], sorted[2]
end

---A side's value and how far below and above it the truth may lie, as squared logarithms.
---@param runs gpuhost.Estimate[]
---@param higher_is_better boolean?
---@return number value
---@return number below
---@return number above
local function side(runs, higher_is_better)
  local best, runner_up = statistics.best(runs, higher_is_better)
  local noise = runner_up and math.max(math.abs(math.log(runner_up.value / best.value)) / 2, LEAST_NOISE / #runs)
    or SINGLE_RUN_NOISE
  local function doubt(bound)
    return noise ^ 2 + math.log((bound or best.value) / best.value) ^ 2
  end
  return best.value, doubt(best.low), doubt(best.high)
end

---@param a_runs gpuhost.Estimate[]
---@param b_runs gpuhost.Estimate[]
---@param higher_is_better boolean?
---@return gpuhost.Ratio
function statistics.ratio(a_runs, b_runs, higher_is_better)
  local a, a_below, a_above = side(a_runs, higher_is_better)
  local b, b_below, b_above = side(b_runs, higher_is_better)
  return {
    a = a,
    b = b,
    ratio = b / a,
    low = b / a / math.exp(math.sqrt(b_below + a_above)),
    high = b / a * math.exp(math.sqrt(b_above + a_below)),
    is_repeated = #a_runs > 1 and #b_runs > 1,
  }
end

---@param compared gpuhost.Ratio
---@param higher_is_better boolean?
---@param limit number? the slowdown that a gate allows, such as 0.1
---@return "faster"|"slower"|"same"|"inconclusive" verdict
---@return "regression"|"unproven"|"pass"? gate only with a limit
function statistics.judge(compared, higher_is_better, limit)
  local cost, low, high = compared.ratio, compared.low, compared.high
  if higher_is_better then
    cost, low, high = 1 / cost, 1 / high, 1 / low
  end
  local notable = 1 + math.min(limit or NOTABLE_CHANGE, NOTABLE_CHANGE)
  local tolerated = 1 + (limit or NOTABLE_CHANGE)
  local verdict = low > 1 and cost > notable and "slower"
    or high < 1 and cost < 1 / notable and "faster"
    or compared.is_repeated and low >= 1 / tolerated and high <= tolerated and "same"
    or "inconclusive"
  return verdict,
    limit
      and (low > tolerated and "regression" or (high > tolerated or verdict == "inconclusive") and "unproven" or "pass")
end

return statistics
