-- Operators that join a list of tensors, or put a border around one.
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local positions = require("gpuhost.tensor.ops.positions")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

---@param parts any
---@return gpuhost.Tensor[]
local function check_parts(parts)
  check.that(check.is_plain_table(parts) and #parts > 0, parts, "the first argument", "a list of tensors")
  local checked = {}
  for i = 1, #parts do
    checked[i] = tensor.check(parts[i], "each item of the list")
  end
  positions.refuse_at_end(checked)
  return checked
end

---@param parts gpuhost.Tensor[]
---@return gpuhost.Dtype
local function common_dtype(parts)
  local dtype = parts[1].dtype
  for _, part in ipairs(parts) do
    if dtype ~= part.dtype and tensor.is_float(dtype) and tensor.is_float(part.dtype) then
      dtype = "f32"
    elseif tensor.DTYPE_CODES[part.dtype] > tensor.DTYPE_CODES[dtype] then
      dtype = part.dtype
    end
  end
  return dtype
end

---Checks that the parts have one shape, apart from `free_axis`.
---@param parts gpuhost.Tensor[]
---@param free_axis integer?
local function check_shapes(parts, free_axis)
  local expected = parts[1]:shape()
  for _, part in ipairs(parts) do
    local shape = part:shape()
    local matches = #shape == #expected
    for i, size in ipairs(shape) do
      matches = matches and (size == expected[i] or i - 1 == free_axis)
    end
    if not matches then
      local apart = free_axis and " apart from axis " .. free_axis or ""
      check.fail("shapes %s and %s must be equal%s", tensor.shape_text(expected), tensor.shape_text(shape), apart)
    end
  end
end

---Views of `whole`, one for each part, along the axis that joins them.
---@param whole gpuhost.Tensor
---@param parts gpuhost.Tensor[]
---@param axis integer
---@return gpuhost.Tensor[]
local function places(whole, parts, axis)
  local stop = 0
  return tables.map(parts, function(part)
    local is_stacked, start = part:dim() < whole:dim(), stop
    stop = stop + (is_stacked and 1 or part:size(axis))
    return is_stacked and whole:select(axis, start) or whole:slice(axis, start, stop)
  end)
end

---@param name string
---@param adds_axis boolean
local function joining(name, adds_axis)
  operator.define(name, {
    has_temporaries = true,
    prepare = function(parts, axis)
      parts = check_parts(parts)
      axis = tensor.axis(parts[1], axis or 0, parts[1]:dim() + (adds_axis and 1 or 0))
      check_shapes(parts, not adds_axis and axis or nil)
      return parts, axis
    end,
    forward = function(parts, axis)
      local shape, length = parts[1]:shape(), 0
      for _, part in ipairs(parts) do
        length = length + (adds_axis and 1 or part:size(axis))
      end
      if adds_axis then
        table.insert(shape, axis + 1, length)
      end
      shape[axis + 1] = length
      local whole = dispatch.allocate(shape, common_dtype(parts), parts[1].device)
      for i, place in ipairs(places(whole, parts, axis)) do
        place:copy_(parts[i])
      end
      return whole
    end,
    backward = function(grad, parts, axis)
      return places(grad, parts, axis)
    end,
  })
end

joining("cat", false)
joining("stack", true)

---@param x gpuhost.Tensor
---@param amounts integer[]
---@param value number
---@return gpuhost.Tensor
local function pad(x, amounts, value)
  local shape, kept, given_shape = x:shape(), x, tensor.shape_text(x:shape())
  for pair = 1, #amounts / 2 do
    local axis, before, after = #shape - pair, amounts[2 * pair - 1], amounts[2 * pair]
    local start, stop = math.max(-before, 0), shape[axis + 1] - math.max(-after, 0)
    if start > stop then
      check.fail("cannot cut %d elements off axis %d of shape %s", start + x:size(axis) - stop, axis, given_shape)
    end
    shape[axis + 1], kept = shape[axis + 1] + before + after, kept:slice(axis, start, stop)
  end
  local whole = dispatch.allocate(shape, x.dtype, x.device)
  local inside = whole
  for pair = #amounts / 2, 1, -1 do -- The outer borders first, since they are the longest runs of memory.
    local axis, start = #shape - pair, math.max(amounts[2 * pair - 1], 0)
    local stop = start + kept:size(axis)
    inside:slice(axis, 0, start):fill_(value)
    inside:slice(axis, stop):fill_(value)
    inside = inside:slice(axis, start, stop)
  end
  inside:copy_(kept)
  return whole
end

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

---A copy with `value` (0) around it. The amounts are pairs, before and after, from the last axis back, as in PyTorch.
---A negative amount cuts elements off.
---@type fun(x: gpuhost.Tensor, amounts: integer[], value?: number|boolean): gpuhost.Tensor
Tensor.pad = operator.define("pad", {
  has_temporaries = true,
  prepare = function(x, amounts, value)
    amounts = arguments.integers("the amounts", check.table(amounts, "the amounts"))
    if #amounts % 2 == 1 or #amounts > 2 * tensor.check(x):dim() then
      local shape = tensor.shape_text(x:shape())
      check.fail("the amounts must be pairs, at most one for each axis of shape %s, got %d numbers", shape, #amounts)
    end
    return x, amounts, check.number(type(value) == "boolean" and arguments.operand(value) or value or 0, "the value")
  end,
  forward = pad,
  backward = function(grad, _, amounts)
    local undone = tables.map(amounts, function(amount)
      return 0 - amount
    end)
    return pad(grad, undone, 0)
  end,
})
