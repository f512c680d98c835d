-- sort, topk, max and min return values and positions. At the end of a list or a call Lua passes both on, so the
-- positions would silently become one more operand. This module recognises such a pair.
local check = require("gpuhost.base.check")
local operator = require("gpuhost.tensor.operator")

local positions = {}

local values_of = setmetatable({}, { __mode = "kv" }) ---@type table<gpuhost.Tensor, gpuhost.Tensor>

---Remembers the results of such an operator, and passes them on.
---@param ... gpuhost.Tensor
---@return gpuhost.Tensor ...
local function note(...)
  local values, chosen = ...
  if chosen then
    values_of[chosen] = values
  end
  return ...
end

---As operator.define, for an operator that may return values and positions.
---@param name string
---@param spec gpuhost.OperatorSpec
---@return function
function positions.define(name, spec)
  local call = operator.define(name, spec)
  operator.functions[name] = function(...)
    return note(call(...))
  end
  return operator.functions[name]
end

---Fails if the two are the results of one such call.
---@param first any
---@param second any
function positions.refuse_after_values(first, second)
  if first ~= nil and values_of[second] == first then
    check.fail(
      "got the positions that max or min returns after its values, as sort and topk do; write "
        .. "(x:max(axis)) in parentheses to pass the values alone, or :clone() the positions if they are meant"
    )
  end
end

---Fails if the list ends in the two results of one such call.
---@param list any[]
function positions.refuse_at_end(list)
  positions.refuse_after_values(list[#list - 1], list[#list])
end

return positions
