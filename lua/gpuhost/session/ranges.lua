-- The stack of named ranges, kept balanced across errors.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local log = require("gpuhost.base.log")
local names = require("gpuhost.base.names")

local ranges = {}

local MAX_DEPTH = 1000

-- A pop may not go below the floor: ranges under it belong to an enclosing call that will pop them itself.
local depth, floor = 0, 0
local has_warned = false

---@param name integer interned
function ranges.push(name)
  if depth == MAX_DEPTH then
    errors.raise("range '%s' would be nested more than %d deep; is a push missing its pop?", names.label(name), depth)
  end
  errors.check(C.gh_range_push(name))
  depth = depth + 1
end

function ranges.pop()
  if depth == floor then
    errors.raise("gh.trace.pop() has no matching push%s", floor > 0 and " inside the enclosing range" or "")
  end
  C.gh_range_pop()
  depth = depth - 1
end

---How many are open.
---@return integer
function ranges.depth()
  return depth
end

---Shields the open ranges from the code that follows, until ranges.leave gets the result.
---@return integer outer_floor
function ranges.enter()
  local outer_floor = floor
  floor = depth
  return outer_floor
end

---Pops whatever was pushed since ranges.enter.
---@param outer_floor integer
---@param expects_balance boolean whether a range left open is a mistake worth a warning
function ranges.leave(outer_floor, expects_balance)
  if depth > floor and expects_balance and not has_warned then
    has_warned = true
    log.warning("%sa range pushed inside this call was not popped; it ends with the call", errors.location())
  end
  while depth > floor do
    ranges.pop()
  end
  floor = outer_floor
end

---@param outer_floor integer
---@param ok boolean
---@param ... any
---@return any ...
local function finish(outer_floor, ok, ...)
  ranges.leave(outer_floor, ok)
  ranges.pop()
  return errors.rethrow(ok, ...)
end

---Calls `fn` inside a range, which ends even if `fn` fails.
---@param name integer interned
---@param fn function
---@param ... any
---@return any ...
function ranges.run(name, fn, ...)
  ranges.push(name)
  return finish(ranges.enter(), xpcall(fn, errors.locate, ...))
end

return ranges
