-- Reductions.
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local positions = require("gpuhost.tensor.ops.positions")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

---@alias gpuhost.ReduceOptions { keepdim?: boolean, dtype?: gpuhost.Dtype }
---@alias gpuhost.Reduce fun(x: gpuhost.Tensor, axes?: integer|integer[], options?: gpuhost.ReduceOptions): gpuhost.Tensor
---@alias gpuhost.Choose fun(x: gpuhost.Tensor, axis?: integer, options?: { keepdim?: boolean }): gpuhost.Tensor, gpuhost.Tensor

---Brings the arguments to the form (x, list of axes or nil for all, options). The axes may be left out, and
---`true` in place of the options means keepdim, as in PyTorch.
---@param checkers table
---@param takes_list boolean
---@param defaults? table
---@return function
local function preparing(checkers, takes_list, defaults)
  return function(x, axes, options)
    if options == nil and check.is_plain_table(axes) and #axes == 0 then
      axes, options = nil, axes
    end
    tensor.check(x)
    options = check.options(type(options) == "boolean" and { keepdim = options } or options, checkers, defaults)
    if axes == nil then
      return x, nil, options
    end
    local list, is_list = {}, takes_list or check.is_plain_table(axes) and #axes == 1 -- A replacement gets a list.
    for i, given in ipairs(is_list and arguments.integers("the axes", axes) or { axes }) do
      local axis = tensor.line_axis(x, given)
      if tables.contains(list, axis) then
        check.fail("axis %d is given twice", axis)
      end
      list[i] = axis
    end
    return x, list, options
  end
end

---@param kernel string
---@param x gpuhost.Tensor
---@param axes integer[]?
---@param options table
---@return gpuhost.Tensor
local function reduce(kernel, x, axes, options)
  local mask = axes and 0 or 255
  for _, axis in ipairs(axes or {}) do
    mask = mask + 2 ^ axis
  end
  local attributes = { axes = mask, keepdim = options.keepdim, dtype = options.dtype, correction = options.correction }
  return (dispatch.launch(kernel, attributes, x))
end

---The input's shape with 1 for each reduced axis, and how many elements go into one result.
---@param x gpuhost.Tensor
---@param axes integer[]?
---@return integer[] shape
---@return integer count
local function kept_shape(x, axes)
  local shape, count = x:shape(), 1
  for i, size in ipairs(shape) do
    if not axes or tables.contains(axes, i - 1) then
      shape[i], count = 1, count * size
    end
  end
  return shape, count
end

---@param name "sum"|"mean"
---@return gpuhost.Reduce
local function adding(name)
  return operator.define(name, {
    prepare = preparing({ keepdim = check.boolean, dtype = tensor.check_dtype }, true),
    forward = function(x, axes, options)
      local needs_float = options.dtype and (name == "mean" or tensor.is_float(x.dtype))
      if needs_float and not tensor.is_float(options.dtype) then
        check.fail("the %s of %s values needs a floating dtype, got %s", name, x.dtype, options.dtype)
      end
      return reduce(name, x, axes, options)
    end,
    backward = function(grad, x, axes)
      local shape, count = kept_shape(x, axes)
      return (name == "mean" and grad / count or grad):to(x.dtype):reshape(shape):expand(x:shape())
    end,
  })
end

---The sum over some axes, or all. Integers and bools give i64.
Tensor.sum = adding("sum")
---The mean over some axes, or all. Integers and bools give f32.
Tensor.mean = adding("mean")

local prepare_variance = preparing({ keepdim = check.boolean, correction = check.number }, true, { correction = 1 })

---The variance over some axes, or all: the squared distances from the mean, over their count less `correction` (1).
---@type fun(x: gpuhost.Tensor, axes?: integer|integer[], options?: { correction?: number, keepdim?: boolean }): gpuhost.Tensor
Tensor.var = operator.define("var", {
  prepare = function(x, axes, options)
    if type(options) == "boolean" then -- In PyTorch it would mean `unbiased` here, and keepdim elsewhere.
      check.fail("give the options by name, as in { correction = 0, keepdim = true }")
    end
    return prepare_variance(x, axes, options)
  end,
  forward = function(x, axes, options)
    return reduce("var", x, axes, options)
  end,
  needs = { { 1 } },
  backward = function(grad, x, axes, options)
    local shape, count = kept_shape(x, axes)
    local distances = x:to("f32") - reduce("mean", x, axes, { keepdim = true, dtype = "f32" })
    return distances:mul_(grad:reshape(shape):to("f32") * (2 / math.max(count - options.correction, 0)))
  end,
})

local prepare_choice = preparing({ keepdim = check.boolean }, false)

---@param name "max"|"min"
---@return gpuhost.Choose value
---@return gpuhost.Choose position
local function choosing(name)
  local choose = positions.define(name, {
    prepare = prepare_choice,
    forward = function(x, axes, options)
      if axes then
        return reduce(name, x, axes, options), reduce("arg" .. name, x, axes, options)
      end
      return reduce(name, x, axes, options)
    end,
    needs = { { 1, 4, 5 } },
    -- Along an axis the gradient goes to the position chosen; over everything, ties share it.
    backward = function(grad, x, axes, _, result, chosen)
      local shape = kept_shape(x, axes)
      if not axes or #shape == 0 then
        local is_chosen = x:eq(result):logical_or(x:ne(x))
        return is_chosen:where(grad:to("f32") / is_chosen:sum(), 0)
      end
      local along = kept_shape(x, nil)
      along[axes[1] + 1] = x:size(axes[1])
      local all = dispatch.update("arange", { alpha = 1 }, { dispatch.allocate(along, "i64", x.device) })
      return all:eq(chosen:view(shape)):where(grad:reshape(shape), 0)
    end,
  })
  return choose,
    operator.define("arg" .. name, {
      prepare = prepare_choice,
      forward = function(x, axes, options)
        return reduce("arg" .. name, x, axes, options)
      end,
    })
end

---max gives the largest value, and along an axis also its first position; argmax gives only the position.
Tensor.max, Tensor.argmax = choosing("max")
---min gives the smallest value, and along an axis also its first position; argmin gives only the position.
Tensor.min, Tensor.argmin = choosing("min")
