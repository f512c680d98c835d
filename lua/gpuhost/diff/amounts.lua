-- Tells two captures of different length from a change that makes more or fewer calls. It is for traces without steps.
local tables = require("gpuhost.base.tables")

local amounts = {}

-- A capture may begin or end in the middle of a loop's turn, so counts agree to within this share.
local COUNT_SLACK = 0.05
-- Inputs are taken to be made ahead of a loop if that takes at most this share of the busiest operator's calls.
local SETUP_SHARE = 0.25

---@param calls number
---@param expected number
---@return boolean
function amounts.is_about(calls, expected)
  return math.abs(calls - expected) <= COUNT_SLACK * expected
end

---@param traces gpuhost.Trace[] the ranks of one run
---@param field "work"|"range_calls"
---@return table<string, any>
local function of_all_ranks(traces, field)
  local all = {}
  for rank, trace in ipairs(traces) do
    for key, value in pairs(trace[field]) do
      all[rank .. "\0" .. key] = value
    end
  end
  return all
end

---Whether a range ran several times, and as often in both: the runs then took as many turns of their loop.
---@param base gpuhost.Trace[]
---@param run gpuhost.Trace[]
---@return boolean
local function has_as_many_turns(base, run)
  local range_calls = of_all_ranks(run, "range_calls")
  for path, calls in pairs(of_all_ranks(base, "range_calls")) do
    if calls > 1 and range_calls[path] == calls then
      return true
    end
  end
  return false
end

---@class gpuhost.Amount
---@field factor number how many times the base's calls the run has
---@field time_factor number its time, over the time that it would take for the base's calls

---How much of the base's work a run holds, if both call the same things on the same shapes in the same proportions.
---Inputs may be made once in each.
---@param base gpuhost.Trace[]
---@param run gpuhost.Trace[]
---@return gpuhost.Amount?
function amounts.of(base, run)
  local base_work, work = of_all_ranks(base, "work"), of_all_ranks(run, "work")
  local counts, base_calls, calls, ns, ns_as_base = {}, 0, 0, 0, 0
  local most_calls = 0
  for _, kind in pairs(base_work) do
    most_calls = math.max(most_calls, kind.calls)
  end
  for key in pairs(tables.merge(base_work, work)) do
    local before, now = base_work[key], work[key]
    if not (before and now) then
      return nil
    end
    if not (now.makes_input and now.calls == before.calls and now.calls <= SETUP_SHARE * most_calls) then
      counts[#counts + 1] = { before.calls, now.calls }
      base_calls, calls = base_calls + before.calls, calls + now.calls
    end
    ns, ns_as_base = ns + now.ns, ns_as_base + now.ns * (now.calls > 0 and before.calls / now.calls or 1)
  end
  local factor = base_calls > 0 and calls / base_calls or 1
  for _, count in ipairs(counts) do
    local is_left_behind = factor ~= 1 and count[1] > 0 and count[2] == count[1]
    if is_left_behind or not amounts.is_about(count[2], factor * count[1]) then
      return nil
    end
  end
  if factor ~= 1 and has_as_many_turns(base, run) then
    return nil
  end
  return { factor = factor, time_factor = ns_as_base > 0 and ns / ns_as_base or factor }
end

---The time that a run took for the work it shares with the base, and the time it would have taken with no fewer calls
---than the base made.
---@param base gpuhost.Trace[]
---@param run gpuhost.Trace[]
---@return number ns
---@return number ns_with_all_calls
function amounts.shared_time(base, run)
  local work, ns, ns_with_all_calls = of_all_ranks(run, "work"), 0, 0
  for key, before in pairs(of_all_ranks(base, "work")) do
    local now = work[key]
    if now and now.calls > 0 then
      ns, ns_with_all_calls = ns + now.ns, ns_with_all_calls + now.ns * math.max(1, before.calls / now.calls)
    end
  end
  return ns, ns_with_all_calls
end

return amounts
