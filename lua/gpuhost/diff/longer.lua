-- Whether more calls of the same work are plainly a longer capture. Twice the layers make the same calls as twice the
-- turns of a loop, so the counts alone cannot tell.
local amounts = require("gpuhost.diff.amounts")
local conditions = require("gpuhost.diff.conditions")
local tables = require("gpuhost.base.tables")
local words = require("gpuhost.diff.words")

local longer = {}

local TURN = "step iter iteration turn repeat rep repetition loop round epoch trial run call request"
local TURNS = words.set(TURN, (TURN:gsub("%S+", "%0s")), "batches times seconds duration")
local COUNTS = words.set("--n --num --count")
local MODEL_SIZES = words.set("depth layer layers nlayer nlayers block blocks stages heads experts")

---What the options that differ say.
---@param differences gpuhost.Difference[]
---@return number growth of those that set a loop's length
---@return string? size_option one that sets a model's size
---@return boolean has_other
local function read_options(differences)
  local growth, size_option, has_other = 1, nil, false
  for _, found in ipairs(differences) do
    if found.what:find("^%-%-") then
      local named, before, now = words.of(found.what), tonumber(found.a), tonumber(found.b)
      if words.has_any(named, MODEL_SIZES) then
        size_option = found.what
      elseif (COUNTS[found.what] or words.has_any(named, TURNS)) and before and now and before > 0 then
        growth = growth * now / before
      else
        has_other = true
      end
    end
  end
  return growth, size_option, has_other
end

---@param trace gpuhost.Trace
---@return table<string, number> calls of the ranges that are named as a loop's turns, by path without its numbers
local function turns_of(trace)
  local turns = {}
  for path, calls in pairs(trace.range_calls) do
    if words.has_any(words.of(path:match("[^/]*$")), TURNS) then
      local key = path:gsub("%d+", "")
      turns[key] = (turns[key] or 0) + calls
    end
  end
  return turns
end

---@param base gpuhost.Trace
---@param trace gpuhost.Trace
---@param factor number
---@return boolean
local function has_more_turns(base, trace, factor)
  local turns = turns_of(trace)
  for key, calls in pairs(turns_of(base)) do
    if amounts.is_about(turns[key] or 0, factor * calls) then
      return true
    end
  end
  return false
end

---@param base gpuhost.Trace
---@param trace gpuhost.Trace
---@return string? path of a range that holds work, and ran as often in both
local function steady_range(base, trace)
  for _, path in ipairs(tables.sorted_keys(base.range_calls)) do
    if base.working_ranges[path] and base.range_calls[path] == trace.range_calls[path] then
      return path
    end
  end
end

---@param differences gpuhost.Difference[] of the sides
---@param base gpuhost.Trace of A
---@param trace gpuhost.Trace of B
---@param factor number how many times A's calls B has
---@return string? doubt why B is not plainly a longer capture; nil if it is
function longer.doubt(differences, base, trace, factor)
  local growth, size_option, has_other = read_options(differences)
  if size_option then
    return size_option .. " changed"
  elseif growth > 1 and (growth > factor or amounts.is_about(growth, factor)) then
    return nil
  elseif conditions.has_code_changed(differences) then
    return "the code changed"
  end
  local is_only_length = growth > 1 and not has_other -- Its first turns need not be captured.
  local path = not is_only_length and not has_more_turns(base, trace, factor) and steady_range(base, trace)
  return path and ("the range '%s' ran as often as in A"):format(path) or nil
end

return longer
