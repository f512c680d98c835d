-- gh.sweep: a loop over cases that shows its progress and outlives a case that fails.
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local failure = require("gpuhost.runfile.failure")
local log = require("gpuhost.base.log")
local options = require("gpuhost.bench.options")
local results = require("gpuhost.bench.results")
local scope = require("gpuhost.tensor.scope")
local json = require("gpuhost.base.json")
local tables = require("gpuhost.base.tables")

local sweep = {}

local MOST_CASES = 1e6

local open_sweeps = 0

---Whether a failed benchmark may let the script go on.
---@return boolean
function sweep.is_running()
  return open_sweeps > 0
end

---@param axes any
---@return integer count
---@return fun(index: integer): table case counted from 1; the last axis by name changes fastest
local function cases_of(axes)
  if #check.table(axes, "the axes") > 0 then
    return #axes, function(index)
      return tables.merge(check.table(axes[index], "each case"))
    end
  end
  local names, count = tables.sorted_keys(axes), next(axes) and 1 or 0
  for _, name in ipairs(names) do
    local values = axes[name]
    check.that(check.is_plain_table(values) and #values > 0, values, ("the axis '%s'"):format(name), "a list of values")
    count = count * #values
  end
  if count > MOST_CASES then
    check.fail("a sweep has at most 1,000,000 cases, and this one %.0f", count)
  end
  return count,
    function(index)
      local case, rest = {}, index - 1
      for i = #names, 1, -1 do
        local values = axes[names[i]]
        case[names[i]], rest = values[rest % #values + 1], math.floor(rest / #values)
      end
      return case
    end
end

---What of a case can stand in a run file.
---@param case table
---@return table
local function params_of(case)
  local params = {}
  for key, value in pairs(case) do
    if pcall(options.check_params, { [key] = value }, "") then
      params[key] = value
    end
  end
  return params
end

---@param axes any
---@return fun(): table?
local function iterate(axes)
  local count, case_at = cases_of(axes)
  local index, close_turn, owner = 0, nil, {}
  return function()
    if close_turn then
      close_turn()
      close_turn, open_sweeps = nil, open_sweeps - 1
    end
    index = index + 1
    if index <= count then
      local case = case_at(index)
      log.info("[%d/%d] %s", index, count, json.as_settings(params_of(case)))
      close_turn, open_sweeps = scope.open(owner), open_sweeps + 1
      return case
    end
  end
end

---Goes through every combination of the axes' values, or through a list of cases, each turn in a scope. A benchmark
---that fails is recorded, the sweep goes on, and the run exits with 1. With `fn`, so it is with any error in a turn.
---@param axes table<string, any[]>|table[]
---@param fn? fun(case: table)
---@return (fun(): table?)? iterator without fn, for a for loop
function sweep.run(axes, fn)
  if fn == nil then
    return iterate(axes)
  end
  check.callable(fn, "what gh.sweep runs")
  for case in iterate(axes) do
    local ok, raised = xpcall(fn, errors.locate, case)
    if not ok and not results.is_survivable(raised) then
      error(raised, 0)
    elseif not ok then
      local message = failure.of(raised).message
      log.warning("this case failed: %s", message)
      results.store({ name = "(sweep)", params = params_of(case), error = message, warnings = {} })
    end
  end
end

return sweep
