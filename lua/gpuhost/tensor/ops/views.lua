-- Operators that change how elements are arranged. Most give views, which share the input's memory.
local C = require("gpuhost.base.capi")
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local errors = require("gpuhost.base.errors")
local operator = require("gpuhost.tensor.operator")
local sums = require("gpuhost.tensor.autograd.sums")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

---@alias gpuhost.Reshaping fun(x: gpuhost.Tensor, ...: integer|integer[]): gpuhost.Tensor

---@param x gpuhost.Tensor
---@param shape integer[]
---@return gpuhost.Tensor
local function view(x, shape)
  return tensor.view(x, C.gh_tensor_view, dispatch.sizes(shape))
end

---@param x gpuhost.Tensor
---@param shape integer[]
---@return gpuhost.Tensor
local function reshape(x, shape)
  local result, status = tensor.try_view(x, C.gh_tensor_view, dispatch.sizes(shape))
  if result then
    return result
  elseif status ~= C.GH_ERR_STATE then
    check.fail("%s", errors.from_host())
  end
  local copy = x:clone()
  result = view(copy, shape)
  copy:free()
  return result
end

---Defines an operator that keeps the elements in order and gives them the shape that `shape_of` returns.
---@param name string
---@param forward function
---@param shape_of fun(x: gpuhost.Tensor, ...: any): integer[]
---@return function
local function reshaping(name, forward, shape_of)
  return operator.define(name, {
    is_fixed = true,
    passes_gradient = true,
    arity = operator.arity(shape_of),
    prepare = function(x, ...)
      return tensor.check(x), shape_of(x, ...)
    end,
    forward = forward,
    backward = function(grad, x)
      return grad:reshape(x:shape())
    end,
  })
end

---@param _ gpuhost.Tensor
---@param ... any
---@return integer[]
local function given_shape(_, ...)
  return arguments.integers("the shape", ...)
end

---A view with another shape; one size may be -1.
---@type gpuhost.Reshaping
Tensor.view = reshaping("view", view, given_shape)

---As view, but copies if the strides allow no view.
---@type gpuhost.Reshaping
Tensor.reshape = reshaping("reshape", reshape, given_shape)

---Merges the axes from `first` (0) to `last` (-1), both included.
---@type fun(x: gpuhost.Tensor, first?: integer, last?: integer): gpuhost.Tensor
Tensor.flatten = reshaping("flatten", reshape, function(x, first, last)
  local shape, rank = x:shape(), math.max(x:dim(), 1)
  first, last = tensor.axis(x, first or 0, rank), tensor.axis(x, last or -1, rank)
  if first > last then
    check.fail("the first axis, %d, comes after the last, %d", first, last)
  end
  local merged = 1
  for _ = first, last do
    merged = merged * (table.remove(shape, first + 1) or 1)
  end
  table.insert(shape, first + 1, merged)
  return shape
end)

---Adds an axis of size 1.
---@type fun(x: gpuhost.Tensor, axis: integer): gpuhost.Tensor
Tensor.unsqueeze = reshaping("unsqueeze", view, function(x, axis)
  local shape = x:shape()
  table.insert(shape, tensor.axis(x, axis, #shape + 1) + 1, 1)
  return shape
end)

---Drops one axis if it has size 1; by default, all such axes.
---@type fun(x: gpuhost.Tensor, axis?: integer): gpuhost.Tensor
Tensor.squeeze = reshaping("squeeze", view, function(x, axis)
  local shape, chosen = {}, axis ~= nil and tensor.axis(x, axis) + 1
  for i, size in ipairs(x:shape()) do
    shape[#shape + 1] = (size ~= 1 or chosen and chosen ~= i) and size or nil
  end
  return shape
end)

---A view that repeats axes of size 1 and may add leading ones; -1 keeps a size.
---@type gpuhost.Reshaping
Tensor.expand = operator.define("expand", {
  is_fixed = true,
  prepare = function(x, ...)
    local own, shape = tensor.check(x):shape(), given_shape(x, ...)
    for i, size in ipairs(shape) do
      shape[i] = size == -1 and own[i - #shape + #own] or size
    end
    return x, shape
  end,
  forward = function(x, shape)
    return tensor.view(x, C.gh_tensor_expand, dispatch.sizes(shape))
  end,
  backward = function(grad)
    return grad
  end,
})

---@param name string
---@param axes_of fun(x: gpuhost.Tensor, ...: any): integer[]
---@return function
local function permuting(name, axes_of)
  return operator.define(name, {
    is_fixed = true,
    passes_gradient = true,
    arity = operator.arity(axes_of),
    prepare = function(x, ...)
      return tensor.check(x), axes_of(x, ...)
    end,
    forward = function(x, axes)
      return tensor.view(x, C.gh_tensor_permute, dispatch.sizes(axes))
    end,
    backward = function(grad, _, axes)
      local inverse = {}
      for i, axis in ipairs(axes) do
        inverse[axis + 1] = i - 1
      end
      return grad:permute(inverse)
    end,
  })
end

---A view with the axes in the given order.
---@type gpuhost.Reshaping
Tensor.permute = permuting("permute", function(x, ...)
  return tables.map(arguments.integers("the axes", ...), function(axis)
    return tensor.axis(x, axis)
  end)
end)

---A view with two axes swapped.
---@type fun(x: gpuhost.Tensor, a: integer, b: integer): gpuhost.Tensor
Tensor.transpose = operator.define("transpose", {
  is_fixed = true,
  passes_gradient = true,
  prepare = function(x, a, b)
    return x, tensor.axis(x, a), tensor.axis(x, b)
  end,
  forward = function(x, a, b)
    return tensor.view(x, C.gh_tensor_transpose, a, b)
  end,
  backward = function(grad, _, a, b)
    return grad:transpose(a, b)
  end,
})

---A matrix's transpose.
---@type gpuhost.Unary
Tensor.t = permuting("t", function(x)
  if x:dim() > 2 then
    check.fail("the tensor must be a matrix, got shape %s; use transpose", tensor.shape_text(x:shape()))
  end
  return x:dim() == 2 and { 1, 0 } or { x:dim() == 1 and 0 or nil }
end)

---Defines an operator that views part of its input. Its gradient is zero outside that part.
---@param name string
---@param prepare function
---@param forward fun(x: gpuhost.Tensor, axis: integer, a: integer, b: integer, c: integer): gpuhost.Tensor
---@return function
local function partial_view(name, prepare, forward)
  return operator.define(name, {
    is_fixed = true,
    prepare = prepare,
    forward = forward,
    backward = function(grad, x, ...)
      local count = 1
      for _, size in ipairs(x:shape()) do
        count = count * size
      end
      if grad:numel() == count then
        return grad:reshape(x:shape())
      end
      local sum = sums.take_to_write(1, grad.dtype)
      if sum then
        forward(sum, ...):add_(grad)
        return sum
      end
      local whole = dispatch.allocate(x:shape(), grad.dtype, grad.device):zero_()
      forward(whole, ...):copy_(grad)
      return whole
    end,
  })
end

---@param position any
---@param role string
---@param size integer
---@return integer
local function clipped(position, role, size)
  check.integer(position, role)
  return math.min(math.max(position < 0 and position + size or position, 0), size)
end

---A view of the positions from `start` (0) up to, but not including, `stop` (the end), as Python slices.
---@type fun(x: gpuhost.Tensor, axis: integer, start?: integer, stop?: integer, step?: integer): gpuhost.Tensor
Tensor.slice = partial_view("slice", function(x, axis, start, stop, step)
  axis = tensor.axis(x, axis)
  local size = x:size(axis)
  start, stop = clipped(start or 0, "the start", size), clipped(stop or size, "the stop", size)
  return x, axis, start, math.max(start, stop), check.integer(step or 1, "the step", 1)
end, function(x, axis, start, stop, step)
  return tensor.view(x, C.gh_tensor_slice, axis, start, stop, step)
end)

---A view of one position, without that axis.
---@type fun(x: gpuhost.Tensor, axis: integer, index: integer): gpuhost.Tensor
Tensor.select = partial_view("select", function(x, axis, index)
  axis = tensor.axis(x, axis)
  local size = x:size(axis)
  if check.integer(index, "the index") < -size or index >= size then
    check.fail("index %d is out of range for axis %d of shape %s", index, axis, tensor.shape_text(x:shape()))
  end
  return x, axis, index < 0 and index + size or index
end, function(x, axis, index)
  local part = tensor.view(x, C.gh_tensor_slice, axis, index, index + 1, 1)
  local result = part:squeeze(axis)
  part:free()
  return result
end)

---Views of `size` positions each; the last may be shorter.
---@param size integer
---@param axis? integer 0 by default
---@return gpuhost.Tensor ...
function Tensor:split(size, axis)
  local parts = {}
  for start = 0, math.max(tensor.check(self):size(axis or 0) - 1, 0), check.integer(size, "the size", 1) do
    parts[#parts + 1] = self:slice(axis or 0, start, start + size)
  end
  return unpack(parts)
end
operator.functions.split = Tensor.split
