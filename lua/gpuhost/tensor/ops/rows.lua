-- Operators that work row by row: softmax, norms, rotary embedding and cross-entropy.
local C = require("gpuhost.base.capi")
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local sums = require("gpuhost.tensor.autograd.sums")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor
local launch, wants = dispatch.launch, arguments.wants_grad

---@param name string
---@param backward function
---@return fun(x: gpuhost.Tensor, axis?: integer): gpuhost.Tensor
local function along_axis(name, backward)
  return operator.define(name, {
    prepare = function(x, axis)
      return x, tensor.axis(x, axis or -1)
    end,
    forward = function(x, axis)
      return (launch(name, { axis = axis }, x))
    end,
    needs = { { 3 } },
    backward = backward,
  })
end

---Softmax along an axis; by default, the last.
Tensor.softmax = along_axis("softmax", function(grad, _, axis, result)
  return (launch("softmax_backward", { axis = axis }, grad, result))
end)

---The logarithm of softmax, without its underflow.
Tensor.log_softmax = along_axis("log_softmax", function(grad, _, axis, result)
  return grad - result:to("f32"):exp() * grad:sum(axis, { keepdim = true, dtype = "f32" })
end)

local NORM_OPTIONS = { eps = check.not_negative }

---Defines a norm over the last axis that takes `gain_count` optional tensors and then options, which may come
---in the place of any of them.
---@param name string
---@param gain_count integer
---@param default_eps number
---@return function
local function norm(name, gain_count, default_eps)
  local by_eps = dispatch.prepared_by(name, "eps")
  return operator.define(name, {
    arity = gain_count + 2,
    prepare = function(x, ...)
      local gains, options = {}, select(gain_count + 1, ...)
      for i = 1, gain_count do
        local given = select(i, ...)
        if check.is_plain_table(given) and options == nil then
          options = given
        elseif given ~= nil then
          gains[i] = tensor.check(given, i == 1 and "the weight" or "the bias")
        end
      end
      gains[gain_count + 1] = check.options(options, NORM_OPTIONS, { eps = default_eps })
      return tensor.check(x), unpack(gains, 1, gain_count + 1)
    end,
    forward = function(x, weight, bias_or_options, options)
      return (launch(name, by_eps[(options or bias_or_options).eps], x, weight, options and bias_or_options))
    end,
    needs = { { 1, 2 }, { 1 } },
    backward = function(grad, x, weight, ...)
      local options = select(gain_count, ...)
      local sum, is_writable = sums.take(1, x.dtype)
      return is_writable and dispatch.update(name .. "_backward", options, { sum }, grad, x, weight, sum)
        or x.requires_grad and launch(name .. "_backward", options, grad, x, weight, sum),
        wants(weight) and launch(name, { eps = options.eps, dtype = "f32" }, x):mul_(grad),
        gain_count == 2 and grad
    end,
  })
end

---Centres and scales the last axis, then applies a weight and a bias if given. eps is 1e-5 by default.
---@type fun(x: gpuhost.Tensor, weight?: gpuhost.Tensor|table, bias?: gpuhost.Tensor|table, options?: { eps?: number }): gpuhost.Tensor
Tensor.layer_norm = norm("layer_norm", 2, 1e-5)

---Divides the last axis by its root mean square, then applies a weight if given. eps is 2^-23 by default.
---@type fun(x: gpuhost.Tensor, weight?: gpuhost.Tensor|table, options?: { eps?: number }): gpuhost.Tensor
Tensor.rms_norm = norm("rms_norm", 1, 2 ^ -23)

local ROTARY_OPTIONS, FORWARDS = { inverse = check.boolean }, { inverse = false }
local BY_INVERSE = dispatch.prepared_by("rotary", "inverse")

---Turns each pair (low, high) of channels i and i + D/2 into (low cos - high sin, high cos + low sin), as Llama
---does; `inverse` turns the other way. cos and sin broadcast to the shape of half of x.
---@type fun(x: gpuhost.Tensor, cos: gpuhost.Tensor, sin: gpuhost.Tensor, options?: { inverse?: boolean }): gpuhost.Tensor
Tensor.rotary = operator.define("rotary", {
  prepare = function(x, cos, sin, options)
    options = options == nil and { inverse = false } or check.options(options, ROTARY_OPTIONS, FORWARDS)
    return tensor.check(x), tensor.check(cos, "cos"), tensor.check(sin, "sin"), options
  end,
  forward = function(x, cos, sin, options)
    return (launch("rotary", BY_INVERSE[options.inverse], x, cos, sin))
  end,
  needs = { { 2, 3 }, { 1 }, { 1 } },
  backward = function(grad, x, cos, sin, options)
    local x_grad = x.requires_grad and launch("rotary", { inverse = not options.inverse }, grad, cos, sin)
    if not (cos.requires_grad or sin.requires_grad) then
      return x_grad
    end
    local half, wide = x:size(-1) / 2, grad:to("f32")
    local low, high = x:slice(-1, 0, half), x:slice(-1, half)
    local low_grad, high_grad = wide:slice(-1, 0, half), wide:slice(-1, half)
    return x_grad,
      low_grad * low + high_grad * high,
      (high_grad * low - low_grad * high) * (options.inverse and -1 or 1)
  end,
})

local REDUCTIONS = { mean = C.GH_REDUCE_MEAN, sum = C.GH_REDUCE_SUM, none = C.GH_REDUCE_NONE }
local LOSS_DEFAULTS = { ignore_index = -100, reduction = "mean" }
local LOSS_OPTIONS = {
  ignore_index = check.integer,
  vocab_size = check.count,
  reduction = check.one_of({ "mean", "sum", "none" }),
  softcap = function(value, role)
    return check.that(type(value) == "number" and value > 0 and value < 1e30, value, role, "a positive number")
  end,
}

---@param options table
---@return table
local function loss_attributes(options)
  return { ignore_index = options.ignore_index, softcap = options.softcap, reduction = REDUCTIONS[options.reduction] }
end

---@param logits gpuhost.Tensor
---@param options table
---@return gpuhost.Tensor
local function unpadded(logits, options)
  return options.vocab_size and logits:slice(-1, 0, options.vocab_size) or logits
end

---@alias gpuhost.LossOptions { ignore_index?: integer, vocab_size?: integer, softcap?: number, reduction?: "mean"|"sum"|"none" }

---The f32 cross-entropy of logits, with the classes on the last axis, against integer targets. With softcap,
---the logits first become softcap * tanh(logits / softcap). Targets equal to ignore_index (-100) count in
---neither the sum nor the divisor. Classes from vocab_size on are padding, and take no part.
---@type fun(logits: gpuhost.Tensor, targets: gpuhost.Tensor, options?: gpuhost.LossOptions): gpuhost.Tensor
Tensor.cross_entropy = operator.define("cross_entropy", {
  has_temporaries = true,
  result_count = 1,
  prepare = function(logits, targets, options)
    options = check.options(options, LOSS_OPTIONS, LOSS_DEFAULTS)
    return tensor.check(logits, "the logits"), tensor.check(targets, "the targets"), options
  end,
  forward = function(logits, targets, options)
    return launch("cross_entropy", loss_attributes(options), unpadded(logits, options), targets:contiguous())
  end,
  needs = { { 1, 2, 5, 6 } },
  backward = function(grad, logits, targets, options, _, log_sums, divisor)
    local attributes = loss_attributes(options)
    -- The logits are often the largest tensor of a step.
    local is_spare = context.may_consume_saved and C.gh_tensor_is_exclusive(logits.handle)
    local result = is_spare and logits or dispatch.allocate(logits:shape(), logits.dtype, logits.device)
    logits, targets = unpadded(logits, options), targets:contiguous()
    if not log_sums then -- A replaced forward has none.
      log_sums, divisor = select(2, launch("cross_entropy", attributes, logits, targets))
    end
    local outputs = { unpadded(result, options) }
    grad = grad:contiguous()
    dispatch.update("cross_entropy_backward", attributes, outputs, grad, logits, targets, log_sums, divisor)
    if logits:size(-1) < result:size(-1) then
      result:slice(-1, logits:size(-1)):zero_()
    end
    return result
  end,
})
