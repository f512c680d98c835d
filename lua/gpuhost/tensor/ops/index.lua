-- Operators that pick slices by index. An index out of range is an error; none counts from the end.
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

---@param x gpuhost.Tensor
---@param axis integer
---@param index gpuhost.Tensor
---@return gpuhost.Tensor
local function select_slices(x, axis, index)
  return (dispatch.launch("index_select", { axis = axis }, x, index:contiguous()))
end

---Zeros shaped as `x`, with the slices of `source` added at `index`.
---@param x gpuhost.Tensor
---@param axis integer
---@param index gpuhost.Tensor
---@param source gpuhost.Tensor
---@return gpuhost.Tensor
local function spread_slices(x, axis, index, source)
  local result = dispatch.allocate(x:shape(), source.dtype, source.device)
  return dispatch.update("index_add", { axis = axis }, { result }, nil, index:contiguous(), source)
end

---The slices along an axis at the positions in a one-axis index.
---@type fun(x: gpuhost.Tensor, axis: integer, index: gpuhost.Tensor): gpuhost.Tensor
Tensor.index_select = operator.define("index_select", {
  has_temporaries = true,
  prepare = function(x, axis, index)
    return x, tensor.axis(x, axis), tensor.check(index, "the index")
  end,
  forward = select_slices,
  needs = { { 3 } },
  backward = function(grad, x, axis, index)
    return spread_slices(x, axis, index, grad)
  end,
})

---@alias gpuhost.IndexAdd fun(x: gpuhost.Tensor, axis: integer, index: gpuhost.Tensor, source: gpuhost.Tensor): gpuhost.Tensor

---@return gpuhost.Tensor, integer, gpuhost.Tensor, gpuhost.Tensor
local function prepare_add(x, axis, index, source)
  return x, tensor.axis(x, axis), tensor.check(index, "the index"), tensor.check(source, "the source")
end

---A copy with slice i of the source added at position index[i]; positions may repeat.
---@type gpuhost.IndexAdd
Tensor.index_add = operator.define("index_add", {
  has_temporaries = true,
  prepare = prepare_add,
  forward = function(x, axis, index, source)
    return (dispatch.launch("index_add", { axis = axis }, x, index:contiguous(), source))
  end,
  needs = { [4] = { 3 } },
  backward = function(grad, _, axis, index, source)
    return grad, nil, nil, source.requires_grad and select_slices(grad, axis, index)
  end,
})

---Adds slice i of the source at position index[i], in place.
---@type gpuhost.IndexAdd
Tensor.index_add_ = operator.define("index_add_", {
  is_fixed = true,
  has_temporaries = true,
  prepare = function(x, axis, index, source)
    operator.check_writable(x, axis, index, source)
    return prepare_add(x, axis, index, source)
  end,
  -- Through a copy, so that a bad index leaves the tensor as it was.
  forward = function(x, axis, index, source)
    return x:copy_(x:index_add(axis, index, source))
  end,
})

---Row ids[...] of the weight for each id: the result has the ids' axes, then the weight's width. Rows from
---vocab_size on are padding, which no id may name.
---@type fun(ids: gpuhost.Tensor, weight: gpuhost.Tensor, options?: { vocab_size?: integer }): gpuhost.Tensor
Tensor.embedding = operator.define("embedding", {
  has_temporaries = true,
  prepare = function(ids, weight, options)
    if tensor.check(weight, "the weight"):dim() ~= 2 then
      check.fail("the weight must be a matrix, got shape %s", tensor.shape_text(weight:shape()))
    end
    options = check.options(options, { vocab_size = check.count }, { vocab_size = weight:size(0) })
    return tensor.check(ids, "the ids"), weight, options
  end,
  forward = function(ids, weight, options)
    local rows = weight:slice(0, 0, options.vocab_size)
    return select_slices(rows, 0, ids:flatten()):view(tables.join(ids:shape(), { weight:size(1) }))
  end,
  needs = { [2] = { 1 } },
  backward = function(grad, ids, weight)
    return nil, spread_slices(weight, 0, ids:flatten(), grad:reshape(ids:numel(), weight:size(1)))
  end,
})
