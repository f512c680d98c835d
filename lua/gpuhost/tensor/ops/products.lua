-- Matrix products.
local C = require("gpuhost.base.capi")
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local scope = require("gpuhost.tensor.scope")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

local PLAIN = dispatch.prepared("matmul", { alpha = 1, beta = 1 })
local LINEAR = dispatch.prepared("matmul", { alpha = 1, beta = 1, transposes_b = true })

---@param a gpuhost.Tensor
---@param b gpuhost.Tensor
---@param bias? gpuhost.Tensor
---@return gpuhost.Tensor
local function multiply(a, b, bias)
  return (dispatch.launch("matmul", PLAIN, a, b, bias))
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
    if a.requires_grad then
      a_grad = multiply(grad, b:dim() == 1 and b:unsqueeze(0) or b:transpose(-1, -2))
    end
    if b.requires_grad and b:dim() <= 2 then -- One product adds up the whole batch.
      b_grad = multiply(as_rows(a):t(), as_rows(grad)):view(b:shape())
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

---x times the transpose of a weight of shape [out, in], plus a bias.
---@type fun(x: gpuhost.Tensor, weight: gpuhost.Tensor, bias?: gpuhost.Tensor): gpuhost.Tensor
Tensor.linear = operator.define("linear", {
  prepare = function(x, weight, bias)
    if tensor.check(weight, "the weight"):dim() ~= 2 or tensor.check(x):dim() == 0 or x:size(-1) ~= weight:size(1) then
      local message = "an input of shape %s does not fit a weight of shape %s, which is [out, in]"
      check.fail(message, tensor.shape_text(tensor.check(x):shape()), tensor.shape_text(weight:shape()))
    end
    return x, weight, bias ~= nil and tensor.check(bias, "the bias") or nil
  end,
  forward = function(x, weight, bias)
    if x:dim() == 1 then
      return scope.run(linear_of_vector, x, weight, bias)
    end
    return (dispatch.launch("matmul", LINEAR, x, weight, bias))
  end,
  needs = { { 2 }, { 1 } },
  backward = function(grad, x, weight, bias)
    local rows = as_rows(grad)
    -- A weight that is stored as [in, out] gets its gradient in that order too, which saves a transposing copy.
    local is_flipped = tensor.is_tensor(weight) and weight:stride(0) == 1 and weight:stride(1) > 1
    return x.requires_grad and multiply(rows, weight):view(x:shape()),
      weight.requires_grad and (is_flipped and multiply(as_rows(x):t(), rows):t() or multiply(rows:t(), as_rows(x))),
      arguments.wants_grad(bias) and grad
  end,
})
