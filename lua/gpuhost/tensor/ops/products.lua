-- Matrix products.
local C = require("gpuhost.base.capi")
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local scope = require("gpuhost.tensor.scope")
local sums = require("gpuhost.tensor.autograd.sums")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

local PLAIN = dispatch.prepared("matmul", { alpha = 1, beta = 1 })
local WIDE = dispatch.prepared("matmul", { alpha = 1, beta = 1, is_wide = true })
local LINEAR = dispatch.prepared("matmul", { alpha = 1, beta = 1, transposes_b = true })

---@param a gpuhost.Tensor
---@param b gpuhost.Tensor
---@return gpuhost.Tensor
local function multiply(a, b)
  return (dispatch.launch("matmul", PLAIN, a, b))
end

---The product of two matrices as an argument's gradient, with that argument's gradient so far added.
---@param position integer the argument's
---@param dtype gpuhost.Dtype the factors' type, or f32
---@param a gpuhost.Tensor
---@param b gpuhost.Tensor
---@return gpuhost.Tensor matrix
local function total_gradient(position, dtype, a, b)
  local attributes = dtype == a.dtype and PLAIN or WIDE
  local sum, is_writable = sums.take(position, dtype)
  sum = sum and sum:view(a:size(0), b:size(1))
  return is_writable and dispatch.update("matmul", attributes, { sum }, a, b, sum)
    or dispatch.launch("matmul", attributes, a, b, sum)
end

---All leading axes as the rows of one matrix.
---@param x gpuhost.Tensor
---@return gpuhost.Tensor
local function as_rows(x)
  return x:dim() == 1 and x:unsqueeze(0) or x:flatten(0, -2)
end

---The matrix product. Leading axes are a batch and broadcast; a vector acts as a row on the left and as a
---column on the right.
---@type fun(a: gpuhost.Tensor, b: gpuhost.Tensor): gpuhost.Tensor
Tensor.matmul = operator.define("matmul", {
  has_temporaries = true,
  prepare = function(a, b)
    local left, right = tensor.check(a):shape(), tensor.check(b, "the second operand"):shape()
    if #left == 0 or left[#left] ~= right[math.max(#right - 1, 1)] then
      check.fail("shapes %s and %s cannot be multiplied", tensor.shape_text(left), tensor.shape_text(right))
    end
    return a, b
  end,
  forward = function(a, b)
    local result = multiply(a:dim() == 1 and a:unsqueeze(0) or a, b:dim() == 1 and b:unsqueeze(1) or b)
    result = a:dim() == 1 and result:squeeze(-2) or result
    return b:dim() == 1 and result:squeeze(-1) or result
  end,
  needs = { { 2 }, { 1 } },
  backward = function(grad, a, b)
    grad = b:dim() == 1 and grad:unsqueeze(-1) or grad
    grad = a:dim() == 1 and grad:unsqueeze(-2) or grad
    local a_grad, b_grad
    if a.requires_grad and b:dim() == 2 then
      a_grad = total_gradient(1, a.dtype, as_rows(grad), b:t()):view(a:shape())
    elseif a.requires_grad then
      a_grad = multiply(grad, b:dim() == 1 and b:unsqueeze(0) or b:transpose(-1, -2))
    end
    if b.requires_grad and b:dim() <= 2 then -- One product adds up the whole batch.
      b_grad = total_gradient(2, sums.dtype_for(2, b.dtype), as_rows(a):t(), as_rows(grad)):view(b:shape())
    elseif b.requires_grad then
      b_grad = multiply(a:dim() == 1 and a:unsqueeze(1) or a:transpose(-1, -2), grad)
    end
    return a_grad, b_grad
  end,
})

---@param x gpuhost.Tensor
---@param weight gpuhost.Tensor
---@param bias? gpuhost.Tensor
---@return gpuhost.Tensor
local function linear_of_vector(x, weight, bias)
  local row = tensor.view(x, C.gh_tensor_view, dispatch.sizes({ 1, x:size(0) }))
  return tensor.view(
    dispatch.launch("matmul", LINEAR, row, weight, bias),
    C.gh_tensor_view,
    dispatch.sizes({ weight:size(0) })
  )
end

local LINEAR_OPTIONS = { add = tensor.check }

---The options of `linear` may come in the place of its bias.
---@param bias any
---@param options any
---@return gpuhost.Tensor? bias
---@return gpuhost.Tensor? addend
local function bias_and_addend(bias, options)
  if options == nil and check.is_plain_table(bias) then
    bias, options = nil, bias
  end
  return bias ~= nil and tensor.check(bias, "the bias") or nil,
    options ~= nil and check.options(options, LINEAR_OPTIONS).add or nil
end

---Whether the product's kernel can add this tensor: it is as the result, and any bias is a plain row.
---@param x gpuhost.Tensor
---@param weight gpuhost.Tensor
---@param bias gpuhost.Tensor?
---@param addend gpuhost.Tensor
---@return boolean
local function can_add(x, weight, bias, addend)
  local rank = x:dim()
  if rank < 2 or weight:dim() ~= 2 or addend.dtype ~= x.dtype or addend:dim() ~= rank then
    return false
  end
  for axis = 0, rank - 2 do
    if addend:size(axis) ~= x:size(axis) then
      return false
    end
  end
  return addend:size(-1) == weight:size(0) and (not bias or bias:dim() == 1 and bias:size(0) == weight:size(0))
end

---x times the transpose of a weight of shape [out, in], plus a bias. A tensor in the option `add`, such as a residual,
---is added by the product's own kernel.
---@type fun(x: gpuhost.Tensor, weight: gpuhost.Tensor, bias?: gpuhost.Tensor|table, options?: { add?: gpuhost.Tensor }): gpuhost.Tensor
Tensor.linear = operator.define_fused("linear", {
  needs_parts = function(x, weight, given_bias, options)
    local bias, addend = bias_and_addend(given_bias, options)
    local is_builtin = addend and operator.is_builtin("linear") and operator.is_builtin("add")
    return addend and not (is_builtin and can_add(tensor.check(x), tensor.check(weight, "the weight"), bias, addend))
  end,
  by_parts = function(x, weight, given_bias, options)
    local bias, addend = bias_and_addend(given_bias, options)
    return addend + Tensor.linear(x, weight, bias)
  end,
  prepare = function(x, weight, given_bias, options)
    if tensor.check(weight, "the weight"):dim() ~= 2 or tensor.check(x):dim() == 0 or x:size(-1) ~= weight:size(1) then
      local message = "an input of shape %s does not fit a weight of shape %s, which is [out, in]"
      check.fail(message, tensor.shape_text(tensor.check(x):shape()), tensor.shape_text(weight:shape()))
    end
    local bias, addend = bias_and_addend(given_bias, options)
    if addend then
      return x, weight, bias, addend
    end
    return x, weight, bias -- A replacement's backward finds the result after these three.
  end,
  forward = function(x, weight, bias, addend)
    if x:dim() == 1 then
      return scope.run(linear_of_vector, x, weight, bias)
    end
    return (dispatch.launch("matmul", LINEAR, x, weight, addend or bias, addend and bias))
  end,
  needs = { { 2 }, { 1 } },
  backward = function(grad, x, weight, bias)
    local rows, x_grad, weight_grad = as_rows(grad), nil, nil
    if x.requires_grad then
      x_grad = total_gradient(1, x.dtype, rows, weight):view(x:shape())
    end
    local dtype = sums.dtype_for(2, weight.dtype)
    -- A weight that is stored as [in, out] gets its gradient in that order too, which saves a transposing copy.
    if weight.requires_grad and tensor.is_tensor(weight) and weight:stride(0) == 1 and weight:stride(1) > 1 then
      weight_grad = dispatch.launch("matmul", dtype == weight.dtype and PLAIN or WIDE, as_rows(x):t(), rows):t()
    elseif weight.requires_grad then
      weight_grad = total_gradient(2, dtype, rows:t(), as_rows(x))
    end
    return x_grad, weight_grad, arguments.wants_grad(bias) and grad, grad
  end,
})
