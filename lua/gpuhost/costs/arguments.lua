-- An imported operator's arguments, as its cost model sees them. What the trace does not give is NaN, so that a
-- formula needs no test for it: the result is NaN too, and becomes blank.
local details = require("gpuhost.costs.details")
local types = require("gpuhost.costs.types")

local UNKNOWN = 0 / 0

local arguments = { UNKNOWN = UNKNOWN }

---@class gpuhost.Argument
---@field is_tensor boolean one with at least one axis
---@field shape number[] of a list of tensors, empty
---@field count number of elements; of a list, in all its tensors
---@field type gpuhost.ElementType?
---@field size number of an element
---@field bytes number of its distinct elements, so less for an expanded tensor; 0 for a scalar
---@field value any a scalar's: a number, "True", "False" or a list of them

---By position, from 1. A position past the end gives an argument with no value.
---@alias gpuhost.Arguments gpuhost.Argument[]

local BEYOND = {
  __index = function()
    return UNKNOWN
  end,
}
local NONE = { is_tensor = false, shape = setmetatable({}, BEYOND), count = UNKNOWN, size = UNKNOWN, bytes = 0 }
local AFTER_THE_LAST = {
  __index = function()
    return NONE
  end,
}

---The product of a shape's sizes, from one axis on.
---@param shape any[]
---@param from integer?
---@return number
function arguments.count(shape, from)
  local count = 1
  for axis = from or 1, #shape do
    count = count * (type(shape[axis]) == "number" and shape[axis] >= 0 and shape[axis] or UNKNOWN)
  end
  return count
end

---@param list any
---@return any[]
local function as_list(list)
  return type(list) == "table" and list or {}
end

---@param shape any[]
---@param strides any[]
---@param element gpuhost.ElementType?
---@return table
local function tensor(shape, strides, element)
  local count, distinct, size = arguments.count(shape), nil, element and element.size or UNKNOWN
  if type(shape[1]) == "table" then
    count = 0
    for _, member in ipairs(shape) do
      count = count + arguments.count(as_list(member))
    end
    shape = {}
  elseif count ~= count then
    shape = {}
  end
  for axis, length in ipairs(shape) do
    distinct = strides[axis] == 0 and length > 0 and (distinct or count) / length or distinct
  end
  setmetatable(shape, BEYOND)
  return {
    is_tensor = true,
    shape = shape,
    count = count,
    type = element,
    size = size,
    bytes = (distinct or count) * size,
  }
end

---@param shapes string
---@param written string? the operator's details
---@param assumed gpuhost.ElementType? the type of the tensors whose type the trace does not give
---@return gpuhost.Arguments
function arguments.read(shapes, written, assumed)
  local known, list = details.read(written), {}
  local names, strides, values = as_list(known.types), as_list(known.strides), as_list(known.values)
  for i, shape in ipairs(as_list(details.value(shapes))) do
    if as_list(shape)[1] then
      local is_unnamed = not names[i] or names[i] == "TensorList"
      list[i] = tensor(shape, as_list(strides[i]), is_unnamed and assumed or types.named(names[i]))
    else
      list[i] = setmetatable({ value = values[i] ~= "" and values[i] or nil }, { __index = NONE })
    end
  end
  return setmetatable(list, AFTER_THE_LAST)
end

---A scalar, or an item of a list of them. A short list repeats its last item.
---@param argument gpuhost.Argument
---@param index integer?
---@return number
function arguments.number(argument, index)
  local value = argument.value
  value = type(value) == "table" and (value[index or 1] or value[#value]) or value
  return type(value) == "number" and value or value == "True" and 1 or value == "False" and 0 or UNKNOWN
end

---The bytes of the tensors among some of the arguments; by default, among all.
---@param list gpuhost.Arguments
---@param last integer?
---@return number
function arguments.bytes(list, last)
  local bytes = 0
  for i = 1, last or #list do
    bytes = bytes + list[i].bytes
  end
  return bytes
end

return arguments
