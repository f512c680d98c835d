-- The forms of argument that several operators share.
local check = require("gpuhost.base.check")
local tensor = require("gpuhost.tensor")

local arguments = {}

---A tensor or a number; true and false count as 1 and 0.
---@param value any
---@param role? string
---@return gpuhost.Operand
function arguments.operand(value, role)
  if type(value) == "boolean" then
    return value and 1 or 0
  end
  local is_operand = type(value) == "number" or tensor.is_tensor(value)
  return check.that(is_operand, value, role or "an operand", "a tensor or a number")
end

---A new list from a list of integers, or from integers given one by one.
---@param role string
---@param ... any
---@return integer[]
function arguments.integers(role, ...)
  local given, count = ..., select("#", ...)
  if count == 1 and check.is_plain_table(given) then
    count = 0
    for _ in pairs(given) do
      count = count + 1
    end
  else
    given = { ... }
  end
  local list = {}
  for i = 1, count do
    list[i] = check.is_integer(given[i]) and given[i] or check.integer(given[i], "each item of " .. role)
  end
  return list
end

---Whether a gradient is wanted for an argument, which may be a number or absent.
---@param value any
---@return boolean
function arguments.wants_grad(value)
  return type(value) == "table" and value.requires_grad
end

---Whether both are tensors, of one type and shape.
---@param x any
---@param y any
---@return boolean
function arguments.are_alike(x, y)
  if not (tensor.is_tensor(x) and tensor.is_tensor(y)) or x.dtype ~= y.dtype or x:dim() ~= y:dim() then
    return false
  end
  for axis = 0, x:dim() - 1 do
    if x:size(axis) ~= y:size(axis) then
      return false
    end
  end
  return true
end

return arguments
