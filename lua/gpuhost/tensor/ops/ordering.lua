-- The operators that sort and scan along an axis. A tensor without axes counts as one element along axis 0.
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local positions = require("gpuhost.tensor.ops.positions")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

---The axis, by default the last, and the options, which may stand in its place.
---@param x any
---@param axis any
---@param options any
---@param checkers table
---@param defaults table
---@return integer axis
---@return table options
local function axis_and_options(x, axis, options, checkers, defaults)
  if options == nil and check.is_plain_table(axis) then
    axis, options = nil, axis
  end
  return tensor.line_axis(x, axis == nil and -1 or axis), check.options(options, checkers, defaults)
end

---Zeros shaped as `x`, with the gradient of each sorted value at the position that it came from.
---@param grad gpuhost.Tensor
---@param x gpuhost.Tensor
---@param axis integer
---@param chosen gpuhost.Tensor
---@return gpuhost.Tensor
local function unsort(grad, x, axis, chosen)
  local whole = dispatch.allocate(x:shape(), grad.dtype, grad.device)
  if whole:numel() > grad:numel() then
    whole:zero_()
  end
  return dispatch.update("scatter", { axis = axis, is_unique = true }, { whole }, chosen, grad)
end

-- Every sort is stable and every topk is sorted, so `stable` and `sorted` change nothing.
local SORT_OPTIONS, SORT_DEFAULTS = { descending = check.boolean, stable = check.boolean }, { descending = false }
local TOPK_OPTIONS, TOPK_DEFAULTS = { largest = check.boolean, sorted = check.boolean }, { largest = true }

---The values in order along an axis (the last), and their positions. Equal values keep their order, and NaN is the
---largest value.
---@type fun(x: gpuhost.Tensor, axis?: integer, options?: { descending?: boolean }): gpuhost.Tensor, gpuhost.Tensor
Tensor.sort = positions.define("sort", {
  prepare = function(x, axis, options)
    return x, axis_and_options(x, axis, options, SORT_OPTIONS, SORT_DEFAULTS)
  end,
  forward = function(x, axis, options)
    local count = x:dim() > 0 and x:size(axis) or 1
    return dispatch.launch("sort", { axis = axis, descending = options.descending, count = count }, x)
  end,
  needs = { { 5 } },
  backward = function(grad, x, axis, _, _, chosen)
    return unsort(grad, x, axis, chosen)
  end,
})

---The k largest values along an axis (the last), from the largest down, and their positions. Ties are as in sort.
---@type fun(x: gpuhost.Tensor, k: integer, axis?: integer, options?: { largest?: boolean }): gpuhost.Tensor, gpuhost.Tensor
Tensor.topk = positions.define("topk", {
  prepare = function(x, k, axis, options)
    return x, check.count(k, "k"), axis_and_options(x, axis, options, TOPK_OPTIONS, TOPK_DEFAULTS)
  end,
  forward = function(x, k, axis, options)
    return dispatch.launch("topk", { axis = axis, descending = options.largest, count = k }, x)
  end,
  needs = { { 6 } },
  backward = function(grad, x, _, axis, _, _, chosen)
    return unsort(grad, x, axis, chosen)
  end,
})

---The running sums along an axis. Integers and bools give i64.
---@type fun(x: gpuhost.Tensor, axis: integer): gpuhost.Tensor
Tensor.cumsum = operator.define("cumsum", {
  prepare = function(x, axis)
    return x, tensor.line_axis(x, axis)
  end,
  forward = function(x, axis)
    return (dispatch.launch("cumsum", { axis = axis }, x))
  end,
  backward = function(grad, _, axis)
    return (dispatch.launch("cumsum", { axis = axis, backwards = true }, grad))
  end,
})
