-- The ratio of two sides, its interval and its verdict. docs/guides/comparing.md gives the reasons.
local tables = require("gpuhost.base.tables")

local statistics = {}

-- What changes from one process to the next cannot be seen in a single one, so it is assumed: 10% for a pair.
local SINGLE_RUN_NOISE = math.log(1.1) / math.sqrt(2)
-- A few runs can agree by luck, so each side keeps this much doubt, divided by their number.
local LEAST_NOISE = 0.04
local NOTABLE_CHANGE = 0.05
-- Waiting for cores is taken to explain at most this share of a time.
local MOST_STALLED = 0.95

---One run's figure. All three are positive.
---@class gpuhost.Estimate
---@field value number
---@field low number?
---@field high number?
---@field delay number? of a traced row on the host: how much of the value can be chance
---@field wait_share number? if its threads lacked cores: for what share of their time
---@field threads integer? like the next, only with wait_share
---@field is_of_rank boolean?

---@class gpuhost.Ratio
---@field a number
---@field b number
---@field ratio number b / a
---@field low number
---@field high number
---@field is_repeated boolean whether the noise between processes is known, not assumed
---@field a_inflation number? if every run of A lacked cores: how many times too slow that can have made it
---@field a_wait_share number? the least of those runs'
---@field b_wait_share number? likewise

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

---The least that any run waited for cores, and the share of its time that this can explain: a thread that waits holds
---up all the others.
---@param runs gpuhost.Estimate[]
---@return number wait_share
---@return number stalled_share
local function waiting(runs)
  local wait_share, stalled_share = MOST_STALLED, MOST_STALLED
  for _, run in ipairs(runs) do
    wait_share = math.min(wait_share, run.wait_share or 0)
    stalled_share = math.min(stalled_share, (run.wait_share or 0) * math.max(run.threads or 1, 1))
  end
  return wait_share, stalled_share
end

---@param a_runs gpuhost.Estimate[]
---@param b_runs gpuhost.Estimate[]
---@param higher_is_better boolean?
---@return gpuhost.Ratio
function statistics.ratio(a_runs, b_runs, higher_is_better)
  local a, a_below, a_above = side(a_runs, higher_is_better)
  local b, b_below, b_above = side(b_runs, higher_is_better)
  local a_wait_share, a_stalled_share = waiting(a_runs)
  local b_wait_share, b_stalled_share = waiting(b_runs)
  -- B can be worse than it looks by all that slowed A, and better by all that slowed B itself.
  local worse, better = 1 / (1 - a_stalled_share), 1 / (1 - b_stalled_share)
  if b_runs[1].is_of_rank then -- Ranks that share cores make each other wait, which is part of the job's time.
    better = math.max(1, (1 - a_wait_share) / (1 - b_wait_share))
  end
  return {
    a = a,
    b = b,
    ratio = b / a,
    low = b / a / math.exp(math.sqrt(b_below + a_above)) / (higher_is_better and worse or better),
    high = b / a * math.exp(math.sqrt(b_above + a_below)) * (higher_is_better and better or worse),
    is_repeated = #a_runs > 1 and #b_runs > 1,
    a_inflation = a_wait_share > 0 and worse or nil,
    a_wait_share = a_wait_share > 0 and a_wait_share or nil,
    b_wait_share = b_wait_share > 0 and b_wait_share or nil,
  }
end

---The share of a side's time that is left without a chance delay. The best of several runs has met less of one.
---@param runs gpuhost.Estimate[]
---@return number
local function undelayed_share(runs)
  local best = statistics.best(runs)
  return math.max(0, 1 - (best.delay or 0) / math.sqrt(#runs) / best.value)
end

---Widens an interval towards 1, and no further, by what a delay of the slower side can explain.
---@param compared gpuhost.Ratio of times
---@param a_runs gpuhost.Estimate[]
---@param b_runs gpuhost.Estimate[]
function statistics.allow_for_delay(compared, a_runs, b_runs)
  compared.low = math.min(compared.low, math.max(1, compared.low * undelayed_share(b_runs)))
  compared.high = math.max(compared.high, math.min(1, compared.high / undelayed_share(a_runs)))
end

---@param compared gpuhost.Ratio
---@param higher_is_better boolean?
---@param limit number? the slowdown that a gate allows, such as 0.1
---@param is_detail boolean? one of a trace's many rows, which fails only if its whole interval is over the limit
---@return "faster"|"slower"|"same"|"inconclusive" verdict
---@return "regression"|"inconclusive"|"unproven"|"pass"? gate only with a limit
function statistics.judge(compared, higher_is_better, limit, is_detail)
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
  if not limit then
    return verdict
  elseif low > tolerated or not is_detail and cost > tolerated and verdict == "slower" then
    return verdict, "regression"
  elseif not is_detail and cost * (compared.a_inflation or 1) > tolerated then
    return verdict, "inconclusive"
  end
  return verdict, (high > tolerated or verdict == "inconclusive") and "unproven" or "pass"
end

return statistics
