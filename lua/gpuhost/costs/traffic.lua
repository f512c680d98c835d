-- The costs of operators that mostly move memory. Each input is read once, and each output written once.
local arguments = require("gpuhost.costs.arguments")

local UNKNOWN, number = arguments.UNKNOWN, arguments.number

local traffic = {}

local INDEX_SIZE = 8

---The elements of the broadcast result of some arguments, and the size of their promoted type.
---@param given gpuhost.Arguments
---@param operands integer
---@return number count
---@return number size
local function broadcast(given, operands)
  local from_end, widest = {}, nil
  for i = 1, operands do
    local operand = given[i]
    for axis, length in ipairs(operand.shape) do
      local place = #operand.shape - axis + 1
      from_end[place] = length ~= 1 and length or from_end[place] or 1
    end
    if operand.is_tensor then
      local is_float, was_float = (operand.type or {}).is_float, widest and (widest.type or {}).is_float
      local is_wider = not widest or is_float == was_float and operand.size > widest.size or is_float and not was_float
      widest = is_wider and operand or widest
    end
  end
  return widest and arguments.count(from_end) or 1, widest and widest.size or 0
end

---@param operands integer the arguments after these are options, or the `out` tensor
---@param out_size number? by default, that of the promoted type
---@param extra_size number? of a second result
---@return gpuhost.Formula
function traffic.elementwise(operands, out_size, extra_size)
  return function(given, context)
    local count, size = broadcast(given, operands)
    size = context.name:find("[^_]_$") and given[1].is_tensor and given[1].size or out_size or size
    return count, arguments.bytes(given, operands) + count * (size + (extra_size or 0))
  end
end

---Writes its first argument, and reads only the others.
---@type gpuhost.Formula
function traffic.overwrite(given, context)
  if context.name == "aten::copy_" and context.are_types_assumed then
    return 0, UNKNOWN -- Most copies convert, so one type says nothing of the other.
  end
  return 0, arguments.bytes(given, 2)
end

---Reads all its tensors, and writes some of them or results of their sizes.
---@param written integer[] their positions
---@param flops_each number? for each element of the first argument; by default, unknown
---@param last integer? the last argument that is read
---@return gpuhost.Formula
function traffic.reads_all(written, flops_each, last)
  return function(given)
    local bytes = given[1].is_tensor and arguments.bytes(given, last) or UNKNOWN
    for _, position in ipairs(written) do
      bytes = bytes + given[position].count * given[position].size
    end
    return given[1].count * (flops_each or UNKNOWN), bytes
  end
end

---Reads and writes some of its tensors once. The others are tables or pools, of which it touches little.
---@param moved integer[] their positions
---@return gpuhost.Formula
function traffic.moves(moved)
  return function(given)
    local bytes = 0
    for _, position in ipairs(moved) do
      bytes = bytes + 2 * given[position].bytes
    end
    return UNKNOWN, given[moved[1]].is_tensor and bytes or UNKNOWN
  end
end

---@param argument gpuhost.Argument
---@param axis number as PyTorch counts them
---@return number
local function length_of(argument, axis)
  return axis == axis and argument.shape[axis < 0 and #argument.shape + axis + 1 or axis + 1] or UNKNOWN
end

---Over the axes of its second argument. Where the trace does not give those, the result counts as one element.
---@param out_size number? by default, the input's
---@param operands integer? by default, 1
---@return gpuhost.Formula
function traffic.reduction(out_size, operands)
  return function(given)
    local input, axes, results = given[1], given[2].value, 1
    axes = type(axes) == "number" and { axes } or type(axes) == "table" and axes or {}
    for i = 1, #axes do
      results = (i == 1 and input.count or results) / length_of(input, number({ value = axes } --[[@as any]], i))
    end
    results = results == results and not operands and results or 1
    return input.count, arguments.bytes(given, operands or 1) + results * (out_size or input.size)
  end
end

---@param source gpuhost.Argument
---@param index gpuhost.Argument
---@param results number
---@return number, number
local function picked(source, index, results)
  local bytes = results * source.size
  return 0, index.bytes + bytes + (bytes < source.bytes and bytes or source.bytes)
end

---@type gpuhost.Formula
function traffic.index_select(given)
  return picked(given[1], given[3], given[1].count / length_of(given[1], number(given[2])) * given[3].count)
end

---@type gpuhost.Formula
function traffic.embedding(given)
  return picked(given[1], given[2], given[1].shape[2] * given[2].count)
end

---@type gpuhost.Formula
function traffic.gather(given)
  return picked(given[1], given[3], given[3].count)
end

---Puts its fourth argument where its third says.
---@type gpuhost.Formula
function traffic.scatter(given)
  local written = given[4].is_tensor and given[4].count or given[3].count
  return 0, given[3].bytes + given[4].bytes + math.min(written, given[1].count) * given[1].size
end

---@type gpuhost.Formula
function traffic.embedding_backward(given)
  local gradient = given[1]
  return gradient.count, arguments.bytes(given, 2) + number(given[3]) * length_of(gradient, -1) * gradient.size
end

---Reads one score for each target.
---@type gpuhost.Formula
function traffic.picked_loss(given)
  return given[2].count, given[2].bytes + given[2].count * given[1].size
end

---Writes a gradient of its second argument's size, and does not read that.
---@type gpuhost.Formula
function traffic.spread_gradient(given)
  return given[2].count, given[1].bytes + given[2].bytes
end

---@type gpuhost.Formula
function traffic.arange(given)
  return 0, math.ceil((number(given[2]) - number(given[1])) / number(given[3])) * given[4].size
end

---@param has_indices boolean
---@return gpuhost.Formula
function traffic.pooling(has_indices)
  return function(given)
    local input = given[1]
    local results = input.count
    for i = 1, 2 do
      local length, window = input.shape[#input.shape - 2 + i], number(given[2], i)
      local stride = type(given[3].value) == "table" and given[3].value[1] == nil and window or number(given[3], i)
      results = results / length * (math.floor((length + 2 * number(given[4], i) - window) / stride) + 1)
    end
    return input.count, input.bytes + results * (input.size + (has_indices and INDEX_SIZE or 0))
  end
end

---A kernel of Inductor touches each of its tensors once. One that looks rows up touches no more of a tensor than it
---has elements to make, which its last one or two arguments count.
---@type gpuhost.Formula
function traffic.triton(given, context)
  local most, bytes = math.huge, 0
  local name = context.name
  if name:find("embedding") or name:find("index") or name:find("gather") or name:find("scatter") then
    most = number(given[#given]) * (name:find("^triton_poi") and 1 or number(given[#given - 1]))
  end
  for _, argument in ipairs(given) do
    bytes = bytes
      + (
        argument.is_tensor and argument.count <= most and argument.bytes
        or argument.is_tensor and most * argument.size
        or 0
      )
  end
  return UNKNOWN, bytes > 0 and bytes or UNKNOWN
end

return traffic
