-- Operators that do the work of several others in one pass over memory.
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local sums = require("gpuhost.tensor.autograd.sums")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor
local launch, wants, is_tensor, is_builtin =
  dispatch.launch, arguments.wants_grad, tensor.is_tensor, operator.is_builtin

local RMS_EPS = 2 ^ -23
local ROTARY_OPTIONS = { inverse = check.boolean, eps = check.not_negative, gain = check.number }
local ROTARY_DEFAULTS = { inverse = false, eps = RMS_EPS, gain = 1 }

---@return gpuhost.Tensor, gpuhost.Tensor, gpuhost.Tensor, table
local function prepare_rotary(x, cos, sin, options)
  options = check.options(options, ROTARY_OPTIONS, ROTARY_DEFAULTS)
  return tensor.check(x), tensor.check(cos, "cos"), tensor.check(sin, "sin"), options
end

---@return gpuhost.Tensor
local function rotary_then_norm(x, cos, sin, options)
  x, cos, sin, options = prepare_rotary(x, cos, sin, options)
  local norm = x:rotary(cos, sin, { inverse = options.inverse }):rms_norm(nil, { eps = options.eps })
  return options.gain == 1 and norm or options.gain * norm
end

---@alias gpuhost.RotaryNormOptions { inverse?: boolean, eps?: number, gain?: number }

---gain * x:rotary(cos, sin, { inverse }):rms_norm({ eps }), as one kernel. The gain is 1 by default.
---@type fun(x: gpuhost.Tensor, cos: gpuhost.Tensor, sin: gpuhost.Tensor, options?: gpuhost.RotaryNormOptions): gpuhost.Tensor
Tensor.rotary_rms_norm = operator.define_fused("rotary_rms_norm", {
  needs_parts = function(_, cos, sin)
    return wants(cos) or wants(sin) or not (is_builtin("rotary") and is_builtin("rms_norm") and is_builtin("mul"))
  end,
  by_parts = rotary_then_norm,
  prepare = prepare_rotary,
  forward = function(x, cos, sin, options)
    return (launch("rotary_rms_norm", options, x, cos, sin))
  end,
  needs = { { 1, 2, 3 } },
  backward = function(grad, x, cos, sin, options)
    return (launch("rotary_rms_norm_backward", options, x, cos, sin, grad))
  end,
})

---Whether weight * x has x's shape and type, with one factor for each row.
---@param weight any
---@param x gpuhost.Tensor
---@return boolean
local function scales_rows(weight, x)
  if not is_tensor(weight) then
    return type(weight) == "number"
  end
  local rank = weight:dim()
  if rank == 0 then
    return tensor.is_float(weight.dtype)
  elseif weight.dtype ~= x.dtype or rank > x:dim() or weight:size(-1) ~= 1 then
    return false
  end
  for axis = -rank, -2 do
    if weight:size(axis) ~= 1 and weight:size(axis) ~= x:size(axis) then
      return false
    end
  end
  return true
end

---@return boolean
local function sum_needs_parts(a, x, b, y)
  local is_one_kernel = arguments.are_alike(x, y)
    and tensor.is_float(x.dtype)
    and x:dim() > 0
    and x:numel() > 0
    and scales_rows(a, x)
    and scales_rows(b, y)
  return not (is_one_kernel and is_builtin("mul") and is_builtin("add"))
end

---@return gpuhost.Operand, gpuhost.Tensor, gpuhost.Operand, gpuhost.Tensor
local function prepare_sum(a, x, b, y)
  return arguments.operand(a, "the first weight"),
    tensor.check(x, "the first term"),
    arguments.operand(b, "the second weight"),
    tensor.check(y, "the second term")
end

---A saved argument, or nil if no gradient needs its elements.
---@param value any
---@return gpuhost.Operand?
local function if_saved(value)
  return (type(value) == "number" or is_tensor(value)) and value or nil
end

---Where the kernel writes a weight's gradient. Unless each row has a weight of its own, the rows' shares are added
---up afterwards, and so are f32.
---@param weight any
---@param like gpuhost.Tensor
---@return gpuhost.Tensor?
local function weight_output(weight, like)
  if not wants(weight) then
    return nil
  end
  local shape = like:shape()
  shape[#shape] = 1
  local is_final = tensor.shape_text(weight:shape()) == tensor.shape_text(shape)
  return dispatch.allocate(shape, is_final and weight.dtype or "f32", like.device)
end

---@param position integer
---@param like gpuhost.Tensor
---@return gpuhost.Tensor output where the kernel writes a term's gradient
---@return gpuhost.Tensor? addend its gradient so far
local function term_output(position, like)
  local sum, is_writable = sums.take(position, like.dtype)
  return is_writable and sum or dispatch.allocate(like:shape(), like.dtype, like.device), sum
end

---@param kernel string
---@param options table?
---@param grad gpuhost.Tensor? of the sum
---@param norm_grad gpuhost.Tensor?
---@return gpuhost.Tensor? ... the gradients of a, x, b and y
local function sum_gradients(kernel, options, grad, norm_grad, a, x, b, y)
  local like = assert(grad or norm_grad)
  local outputs, addends = { nil, nil, weight_output(a, like), weight_output(b, like) }, {}
  if x.requires_grad and (norm_grad or a ~= 1) then
    outputs[1], addends[1] = term_output(2, like)
  end
  if y.requires_grad and (norm_grad or b ~= 1) then
    outputs[2], addends[2] = term_output(4, like)
  end
  if next(outputs) then
    local read_x, read_y = (norm_grad or outputs[3]) and x, (norm_grad or outputs[4]) and y
    dispatch.update(kernel, options, outputs, if_saved(a), if_saved(b), read_x, read_y, grad, norm_grad, addends)
  end
  return outputs[3], outputs[1] or grad, outputs[4], outputs[2] or grad
end

---a * x + b * y. It is one kernel if x and y have one shape and floating type, and each weight is a number, a tensor
---with no axes, or a tensor of that type with one element for each row.
---@type fun(a: gpuhost.Operand, x: gpuhost.Tensor, b: gpuhost.Operand, y: gpuhost.Tensor): gpuhost.Tensor
Tensor.weighted_sum = operator.define_fused("weighted_sum", {
  needs_parts = sum_needs_parts,
  by_parts = function(...)
    local a, x, b, y = prepare_sum(...)
    return (a == 1 and x or a * x) + (b == 1 and y or b * y)
  end,
  prepare = prepare_sum,
  forward = function(a, x, b, y)
    return (launch("weighted_sum", nil, a, b, x, y))
  end,
  needs = { { 2 }, { 1 }, { 4 }, { 3 } },
  backward = function(grad, a, x, b, y)
    return sum_gradients("weighted_sum_backward", nil, grad, nil, a, x, b, y)
  end,
})

local NORM_OPTIONS, NORM_DEFAULTS, EVERY_OPERAND = { eps = check.not_negative }, { eps = RMS_EPS }, { 1, 2, 3, 4 }

---The weighted sum a * x + b * y and, from the same kernel, its rms_norm. Gradients flow through both. The one
---option is eps.
---@type fun(a: gpuhost.Operand, x: gpuhost.Tensor, b: gpuhost.Operand, y: gpuhost.Tensor, options?: table): gpuhost.Tensor, gpuhost.Tensor
Tensor.weighted_sum_rms_norm = operator.define_fused("weighted_sum_rms_norm", {
  needs_parts = function(a, x, b, y)
    return sum_needs_parts(a, x, b, y) or not (is_builtin("weighted_sum") and is_builtin("rms_norm"))
  end,
  by_parts = function(a, x, b, y, options)
    local sum = Tensor.weighted_sum(a, x, b, y)
    return sum, sum:rms_norm(check.options(options, NORM_OPTIONS))
  end,
  prepare = function(a, x, b, y, options)
    return a, x, b, y, check.options(options, NORM_OPTIONS, NORM_DEFAULTS)
  end,
  forward = function(a, x, b, y, options)
    local sum, norm = launch("weighted_sum_rms_norm", options, a, b, x, y)
    return sum, norm
  end,
  has_second_gradient = true,
  needs = { EVERY_OPERAND, EVERY_OPERAND, EVERY_OPERAND, EVERY_OPERAND },
  backward = function(grads, a, x, b, y, options)
    local kernel = grads.second and "weighted_sum_rms_norm_backward" or "weighted_sum_backward"
    return sum_gradients(kernel, options, grads.first, grads.second, a, x, b, y)
  end,
})
