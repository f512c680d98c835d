-- Which rank holds the others up. It goes by durations alone, so the ranks' clocks need not agree.
-- A collective ends at about the same time on every rank, so the rank that arrives last spends the least time in it.
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local straggler = {}

local MIN_STEPS, MIN_LAG_NS, STANDARD_ERRORS = 3, 1e6, 3
-- The least lag, as a share of the time: if it recurs in every step, and if it is only seen in the sum.
local STEADY_SHARE, LONE_SHARE = 0.05, 0.2

---A row of rank_steps.sql.
---@class gpuhost.RankStep
---@field step integer?
---@field [string] number

---@class gpuhost.RankTimes
---@field name string
---@field rank integer?
---@field process integer? if it is one of a file's processes, which all have the file's wall_ns
---@field wall_ns number?
---@field is_finished boolean
---@field is_lossy boolean? some of its launches have no record, or no times
---@field steps gpuhost.RankStep[]

---@param values number[]
---@return number
function straggler.median(values)
  local sorted = tables.join(values)
  table.sort(sorted)
  return (sorted[math.floor((#sorted + 1) / 2)] + sorted[math.floor(#sorted / 2) + 1]) / 2
end

---@param list any[]
---@param holds fun(item: any): any
---@return boolean
local function all(list, holds)
  return #tables.filter(list, holds) == #list
end

---The steps that every rank ran with as many of the things compared, each as a list of rows by rank.
---@param ranks gpuhost.RankTimes[]
---@param kind "nccl"|"host"|"span"
---@return gpuhost.RankStep[][]
local function common_steps(ranks, kind)
  local by_step, count_key = {}, kind .. "_count"
  for _, rank in ipairs(ranks) do
    for _, row in ipairs(rank.steps) do
      if row.step and row.span_ns and row[count_key] > 0 then
        by_step[row.step] = by_step[row.step] or {}
        table.insert(by_step[row.step], row)
      end
    end
  end
  local steps = tables.map(tables.sorted_keys(by_step), function(step)
    return by_step[step]
  end)
  return tables.filter(steps, function(rows)
    return #rows == #ranks and all(rows, function(row)
      return row[count_key] == rows[1][count_key]
    end)
  end)
end

---How far one value lies above the median of the others.
---@param values number[]
---@param index integer
---@return number
local function lag_of(values, index)
  local others = tables.join(values)
  table.remove(others, index)
  return values[index] - straggler.median(others)
end

---@param values number[]
---@return integer
local function index_of_greatest(values)
  local best = 1
  for i, value in ipairs(values) do
    best = value > values[best] and i or best
  end
  return best
end

---A rank that lags by about as much in step after step.
---@param ranks gpuhost.RankTimes[]
---@param kind "nccl"|"host"|"span"
---@param sign integer -1 where the slow rank has the least
---@return table? found
---@return boolean has_compared
local function steady_lag(ranks, kind, sign)
  local steps, sums = common_steps(ranks, kind), {}
  if #steps < MIN_STEPS then
    return nil, false
  end
  local values = tables.map(steps, function(rows)
    for i, row in ipairs(rows) do
      sums[i] = (sums[i] or 0) + sign * row[kind .. "_ns"]
    end
    return tables.map(rows, function(row)
      return sign * row[kind .. "_ns"]
    end)
  end)
  local index, lag_ns, squares, span_ns = index_of_greatest(sums), 0, 0, 0
  for step, of_step in ipairs(values) do
    local lag = lag_of(of_step, index)
    lag_ns, squares, span_ns = lag_ns + lag, squares + lag ^ 2, span_ns + steps[step][index].span_ns
  end
  local count = #steps
  local standard_error = math.sqrt(math.max(0, squares - lag_ns ^ 2 / count) / (count - 1) / count)
  local is_clear = lag_ns / count > STANDARD_ERRORS * standard_error
    and lag_ns >= math.max(STEADY_SHARE * span_ns, MIN_LAG_NS)
  return is_clear and { index = index, lag_ns = lag_ns, span_ns = span_ns, step_count = count } or nil, true
end

---A rank whose sum stands out by more than noise could explain.
---@param ranks gpuhost.RankTimes[]
---@param kind "nccl"|"host"|"span"
---@param sign integer
---@return table? found
---@return boolean has_compared
local function lone_lag(ranks, kind, sign)
  local count_key = kind .. "_count"
  local is_alike = all(ranks, function(rank)
    local has_as_many = kind == "span" and not rank.process
      or kind ~= "span" and tables.sum(rank.steps, count_key) == tables.sum(ranks[1].steps, count_key)
    return rank.is_finished and rank.wall_ns and has_as_many
  end)
  if not is_alike then
    return nil, false
  end
  local values = tables.map(ranks, function(rank)
    return kind == "span" and rank.wall_ns or sign * tables.sum(rank.steps, kind .. "_ns")
  end)
  local index = index_of_greatest(values)
  local lag_ns, span_ns = lag_of(values, index), ranks[index].wall_ns
  local is_clear = lag_ns >= math.max(LONE_SHARE * span_ns, MIN_LAG_NS)
  return is_clear and { index = index, lag_ns = lag_ns, span_ns = span_ns } or nil, true
end

local BASES = { nccl = "nccl", host = "host_collectives", span = "duration" }
local SAYINGS = {
  nccl = "%s is the straggler: it reaches collectives last, and the others spent %s longer in communication kernels "
    .. "(%s of %s)",
  host = "%s is the straggler: it reaches collectives last, and the others spent %s longer in them (%s of %s)",
  span = "%s is the straggler: it took %s longer than the others (%s of %s)",
}

---@param ranks gpuhost.RankTimes[]
---@return gpuhost.Finding? finding
---@return string? reason why there is none
function straggler.find(ranks)
  if #ranks < 2 then
    return nil, "there is no other rank to compare with"
  end
  local lossy = tables.pluck(
    tables.filter(ranks, function(rank)
      return rank.is_lossy
    end),
    "name"
  )
  if lossy[1] then
    return nil, "records are missing from " .. table.concat(lossy, ", ")
  end
  local kind = "span"
  for _, collective in ipairs({ "host", "nccl" }) do
    local function has_any(rank)
      return tables.sum(rank.steps, collective .. "_count") > 0
    end
    kind = tables.find(ranks, has_any) and collective or kind
  end
  local sign = kind == "span" and 1 or -1
  local steady, has_steps = steady_lag(ranks, kind, sign)
  local lone, has_sums = lone_lag(ranks, kind, sign)
  local found = steady or lone
  if not found then
    local is_compared = has_steps or has_sums
    return nil,
      is_compared and "the differences are within noise" or "too few steps or collectives are common to all ranks"
  end
  local rank = ranks[found.index]
  local share, whole = text.percent(found.lag_ns / found.span_ns), "its time"
  if found.step_count then
    whole = "its " .. text.counted(found.step_count, "step")
  end
  found.name, found.rank, found.basis, found.index = rank.name, rank.rank, BASES[kind], nil
  return {
    id = "straggler",
    text = SAYINGS[kind]:format(rank.name, text.duration(found.lag_ns), share, whole),
    evidence = found,
  }
end

return straggler
