-- Operators that work element by element, with broadcasting and PyTorch's type promotion.
local C = require("gpuhost.base.capi")
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local positions = require("gpuhost.tensor.ops.positions")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor
local launch, operand, wants = dispatch.launch, arguments.operand, arguments.wants_grad

---@alias gpuhost.Unary fun(x: gpuhost.Tensor): gpuhost.Tensor
---@alias gpuhost.Binary fun(a: gpuhost.Operand, b: gpuhost.Operand): gpuhost.Tensor

---@param x any
---@return gpuhost.Tensor
local function one_tensor(x)
  return tensor.check(x)
end

---@param a any
---@param b any
---@return gpuhost.Operand, gpuhost.Operand
local function two_operands(a, b)
  positions.refuse_after_values(a, b)
  return operand(a), operand(b)
end

---A source that is safe to read while `target` is written.
---@param target gpuhost.Tensor
---@param source any
---@return any
local function apart_from(target, source)
  local clobbers = tensor.is_tensor(source) and C.gh_tensor_write_may_clobber(target.handle, tensor.handle(source))
  return clobbers and source:clone() or source
end

---Defines NAME, and NAME_, which writes the result into its first operand.
---@param name string
---@param spec table an operator's spec without its forward; `choose_kernel` may name another kernel and operands
---@return function out_of_place
---@return function in_place
local function define_pair(name, spec)
  local choose_kernel = spec.choose_kernel or function(a, b, c)
    return name, a, b, c
  end
  spec.forward = function(x, y, z)
    local kernel, a, b, c = choose_kernel(x, y, z)
    return (launch(kernel, nil, a, b, c))
  end
  return operator.define(name, spec),
    operator.define(name .. "_", {
      is_fixed = true,
      has_temporaries = true,
      arity = operator.arity(spec.prepare),
      prepare = function(target, y, z)
        operator.check_writable(target, y, z)
        return spec.prepare(target, y, z)
      end,
      forward = function(target, y, z)
        local kernel, a, b, c = choose_kernel(target, y, z)
        return dispatch.update(kernel, nil, { target }, a, apart_from(target, b), apart_from(target, c))
      end,
    })
end

local NEEDS_INPUT, NEEDS_RESULT = { { 1 } }, { { 2 } }

---@param name string
---@param needs? integer[][]
---@param backward? fun(grad: gpuhost.Tensor, x: gpuhost.Tensor, result: gpuhost.Tensor): gpuhost.Tensor
---@return gpuhost.Unary, gpuhost.Unary
local function unary(name, needs, backward)
  return define_pair(name, { prepare = one_tensor, needs = needs, backward = backward })
end

---A unary operator whose gradient is the formula NAME_backward, of the input or of the result.
---@param name string
---@param needs integer[][]
---@return gpuhost.Unary, gpuhost.Unary
local function activation(name, needs)
  return unary(name, needs, function(grad, x, result)
    return (launch(name .. "_backward", nil, grad, needs == NEEDS_INPUT and x or result))
  end)
end

---@param name string
---@param needs? integer[][]
---@param backward? function
---@return gpuhost.Binary, gpuhost.Binary
local function binary(name, needs, backward)
  return define_pair(name, { prepare = two_operands, needs = needs, backward = backward })
end

local ops = operator.functions

---@param x gpuhost.Tensor
---@return gpuhost.Tensor
local function zeros_like(x)
  return dispatch.allocate(x:shape(), x.dtype, x.device):zero_()
end

---a + b. Like every elementwise operator, it has a form that ends in _ and writes into its first operand.
Tensor.add, Tensor.add_ = binary("add", nil, function(grad)
  return grad, grad
end)

---a - b.
Tensor.sub, Tensor.sub_ = binary("sub", nil, function(grad, _, b)
  return grad, wants(b) and -grad
end)

---a * b, element by element.
Tensor.mul, Tensor.mul_ = binary("mul", { { 2 }, { 1 } }, function(grad, a, b)
  return wants(a) and grad * b, wants(b) and grad * a
end)

---a / b, which is a float.
Tensor.div, Tensor.div_ = binary("div", { { 2 }, { 1, 2 } }, function(grad, a, b)
  local quotient = grad / b
  return quotient, wants(b) and -quotient * (a / b)
end)

---a / b rounded down, in the operands' type. Its gradient is zero.
---@type gpuhost.Binary, gpuhost.Binary
Tensor.floor_divide, Tensor.floor_divide_ = define_pair("floor_divide", {
  may_fault = true,
  prepare = two_operands,
  backward = function(grad, a, b)
    return wants(a) and zeros_like(grad), wants(b) and zeros_like(grad)
  end,
})

---The largest whole number that is not above it. Its gradient is zero.
Tensor.floor, Tensor.floor_ = unary("floor", nil, zeros_like)

---@param base gpuhost.Operand
---@param exponent gpuhost.Operand
---@return string kernel
---@return gpuhost.Operand ...
local function power_kernel(base, exponent)
  if exponent == 2 and type(base) == "table" and base.dtype ~= "bool" then -- The square of a bool is an i64.
    return "square", base
  end
  return "pow", base, exponent
end

---a ^ b.
---@type gpuhost.Binary, gpuhost.Binary
Tensor.pow, Tensor.pow_ = define_pair("pow", {
  prepare = function(base, exponent)
    base, exponent = two_operands(base, exponent)
    local is_integer_base = type(base) == "table" and not tensor.is_float(base.dtype)
    if is_integer_base and type(exponent) == "number" and exponent < 0 and tensor.holds(base.dtype, exponent) then
      check.fail("an %s tensor cannot be raised to the power %d; convert it with :to()", base.dtype, exponent)
    elseif type(base) == "number" and type(exponent) == "table" and not tensor.is_float(exponent.dtype) then
      return base, exponent:to("f32") -- Lua has no way to write the 2.0 of 2.0 ^ -i.
    end
    return base, exponent
  end,
  choose_kernel = power_kernel,
  needs = { { 1, 2 }, { 1, 2, 3 } },
  -- Where the formulas give 0 times infinity, the gradient is 0.
  backward = function(grad, base, exponent, result)
    local base_grad, exponent_grad
    if wants(base) and type(exponent) == "number" then
      base_grad = exponent == 0 and grad * 0 or grad * exponent * (exponent == 2 and base or base ^ (exponent - 1))
    elseif wants(base) then
      base_grad = ops.where(exponent:eq(0), 0, grad * exponent * base ^ (exponent:to("f32") - 1))
    end
    if wants(exponent) then
      local log_base = type(base) == "number" and math.log(base) or base:log()
      exponent_grad = ops.where(
        exponent:ge(0):logical_and(base == 0 or type(base) == "table" and base:eq(0)),
        0,
        grad * result * log_base
      )
    end
    return base_grad, exponent_grad
  end,
})

---The gradient goes to the operand that won, and half to each on a tie.
---@param loses string the comparison under which an operand gets nothing
---@return function
local function winner_takes_gradient(loses)
  return function(grad, a, b)
    local share = ops.where(ops.eq(a, b), grad * 0.5, grad)
    return wants(a) and ops.where(ops[loses](a, b), 0, share), wants(b) and ops.where(ops[loses](b, a), 0, share)
  end
end

---The larger of each pair.
Tensor.maximum, Tensor.maximum_ = binary("maximum", { { 1, 2 }, { 1, 2 } }, winner_takes_gradient("lt"))
---The smaller of each pair.
Tensor.minimum, Tensor.minimum_ = binary("minimum", { { 1, 2 }, { 1, 2 } }, winner_takes_gradient("gt"))

local SIXTEEN_BITS = { bf16 = true, f16 = true }

---An operand as it is compared with another: rounded to the other's 16-bit type, if that is their promoted type.
---Kernels would widen both to f32, where a 0-d tensor of 0.1 differs from a bf16 0.1.
---@param x gpuhost.Operand
---@param other gpuhost.Operand
---@return gpuhost.Operand
local function as_compared(x, other)
  if type(x) == "number" or type(other) == "number" or not SIXTEEN_BITS[other.dtype] then
    return x
  end
  local is_outranked = not tensor.is_float(x.dtype) or x:dim() == 0 and other:dim() > 0
  return is_outranked and x.dtype ~= other.dtype and launch("copy", { dtype = other.dtype }, x) or x
end

---What is left of a after floor division by b: a % b, with the sign of b as in Lua and Python.
---@type gpuhost.Binary, gpuhost.Binary
Tensor.remainder, Tensor.remainder_ = define_pair("remainder", {
  may_fault = true,
  prepare = two_operands,
  choose_kernel = function(a, b)
    return "remainder", as_compared(a, b), as_compared(b, a)
  end,
  needs = { [2] = { 1, 2 } },
  backward = function(grad, a, b)
    if not wants(b) then
      return grad
    end
    a = type(a) == "number" and dispatch.allocate({}, grad.dtype, grad.device):fill_(a) or a -- Rounded as it was.
    return grad, -grad * ops.floor_divide(as_compared(a, b), as_compared(b, a))
  end,
})

---@param name string
---@return gpuhost.Binary, gpuhost.Binary
local function comparison(name)
  return define_pair(name, {
    prepare = two_operands,
    choose_kernel = function(a, b)
      return name, as_compared(a, b), as_compared(b, a)
    end,
  })
end

---Where a == b, as bool.
Tensor.eq, Tensor.eq_ = comparison("eq")
---Where a ~= b, as bool.
Tensor.ne, Tensor.ne_ = comparison("ne")
---Where a < b, as bool.
Tensor.lt, Tensor.lt_ = comparison("lt")
---Where a <= b, as bool.
Tensor.le, Tensor.le_ = comparison("le")
---Where a > b, as bool.
Tensor.gt, Tensor.gt_ = comparison("gt")
---Where a >= b, as bool.
Tensor.ge, Tensor.ge_ = comparison("ge")
---Where neither is zero.
Tensor.logical_and, Tensor.logical_and_ = binary("logical_and")
---Where either is not zero.
Tensor.logical_or, Tensor.logical_or_ = binary("logical_or")
---Where it is zero.
Tensor.logical_not, Tensor.logical_not_ = unary("logical_not")

----x.
Tensor.neg, Tensor.neg_ = unary("neg", nil, function(grad)
  return -grad
end)

---x * x.
---@type gpuhost.Unary, gpuhost.Unary
Tensor.square, Tensor.square_ = define_pair("square", {
  prepare = one_tensor,
  choose_kernel = function(x)
    return power_kernel(x, 2)
  end,
  needs = NEEDS_INPUT,
  backward = function(grad, x)
    return (grad * x):mul_(2)
  end,
})

---e ^ x.
Tensor.exp, Tensor.exp_ = unary("exp", NEEDS_RESULT, function(grad, _, result)
  return grad * result
end)

---The natural logarithm.
Tensor.log, Tensor.log_ = unary("log", NEEDS_INPUT, function(grad, x)
  return grad / x
end)

---The square root.
Tensor.sqrt, Tensor.sqrt_ = unary("sqrt", NEEDS_RESULT, function(grad, _, result)
  return (grad / result):mul_(0.5)
end)

---1 / sqrt(x).
Tensor.rsqrt, Tensor.rsqrt_ = unary("rsqrt", NEEDS_RESULT, function(grad, _, result)
  return (grad * result ^ 3):mul_(-0.5)
end)

---The sine of radians.
Tensor.sin, Tensor.sin_ = unary("sin", NEEDS_INPUT, function(grad, x)
  return grad * x:cos()
end)

---The cosine of radians.
Tensor.cos, Tensor.cos_ = unary("cos", NEEDS_INPUT, function(grad, x)
  return (grad * x:sin()):neg_()
end)

---The magnitude.
Tensor.abs, Tensor.abs_ = activation("abs", NEEDS_INPUT)
---The hyperbolic tangent.
Tensor.tanh, Tensor.tanh_ = activation("tanh", NEEDS_RESULT)
---1 / (1 + e ^ -x).
Tensor.sigmoid, Tensor.sigmoid_ = activation("sigmoid", NEEDS_RESULT)
---max(0, x).
Tensor.relu, Tensor.relu_ = activation("relu", NEEDS_RESULT)
---max(0, x)^2 in one pass.
Tensor.relu_squared, Tensor.relu_squared_ = activation("relu_squared", NEEDS_INPUT)
---x * sigmoid(x).
Tensor.silu, Tensor.silu_ = activation("silu", NEEDS_INPUT)

local GELU_KERNELS, GELU_OPTIONS =
  { none = "gelu", tanh = "gelu_tanh" }, { approximate = check.one_of({ "none", "tanh" }) }

---@alias gpuhost.Gelu fun(x: gpuhost.Tensor, options?: { approximate?: "none"|"tanh" }): gpuhost.Tensor
---x times the normal distribution function of x, or GPT-2's approximation with tanh.
---@type gpuhost.Gelu, gpuhost.Gelu
Tensor.gelu, Tensor.gelu_ = define_pair("gelu", {
  prepare = function(x, options)
    return tensor.check(x), check.options(options, GELU_OPTIONS, { approximate = "none" })
  end,
  choose_kernel = function(x, options)
    return GELU_KERNELS[options.approximate], x
  end,
  needs = NEEDS_INPUT,
  backward = function(grad, x, options)
    return (launch(GELU_KERNELS[options.approximate] .. "_backward", nil, grad, x))
  end,
})

---@alias gpuhost.Clamp fun(x: gpuhost.Tensor, min?: gpuhost.Operand, max?: gpuhost.Operand): gpuhost.Tensor
---Limits the values; either bound may be nil.
---@type gpuhost.Clamp, gpuhost.Clamp
Tensor.clamp, Tensor.clamp_ = define_pair("clamp", {
  prepare = function(x, min, max)
    if min == nil and max == nil then
      check.fail("give a minimum, a maximum or both")
    end
    positions.refuse_after_values(min, max)
    return tensor.check(x), min and operand(min, "the minimum"), max and operand(max, "the maximum")
  end,
  choose_kernel = function(x, min, max)
    if min and max then
      return "clamp", x, min, max
    end
    return min and "maximum" or "minimum", x, min or max
  end,
  needs = { { 1, 2, 3 }, { 1, 2, 3 }, { 1, 2, 3 } },
  backward = function(grad, x, min, max)
    local function widened(value) -- As the forward compared it.
      return type(value) == "table" and value:to(grad.dtype) or value
    end
    local values, low, high = widened(x), widened(min) or -math.huge, widened(max) or math.huge
    return wants(x) and ops.where(values:ge(low):logical_and(values:le(high)), grad, 0),
      wants(min) and ops.where(values:lt(low):logical_and(low:lt(high)), grad, 0),
      wants(max) and ops.where(values:gt(high):logical_or(high:lt(low)), grad, 0)
  end,
})

---@param value any
---@return boolean
local function is_truth(value)
  return type(value) == "boolean" or tensor.is_tensor(value) and value.dtype == "bool"
end

---`a` where the condition holds and `b` elsewhere. As a method, it belongs to the condition.
---@type fun(condition: gpuhost.Tensor, a: gpuhost.Operand|boolean, b: gpuhost.Operand|boolean): gpuhost.Tensor
Tensor.where = operator.define("where", {
  prepare = function(condition, a, b)
    tensor.check(condition, "the condition")
    positions.refuse_after_values(a, b)
    if is_truth(a) and is_truth(b) then
      return condition, a, b
    end
    return condition, operand(a), operand(b)
  end,
  forward = function(condition, a, b)
    local attributes
    if is_truth(a) and is_truth(b) then
      attributes = { dtype = "bool" }
    elseif type(a) == "number" and type(b) == "number" then
      attributes = { dtype = "f32" } -- Lua cannot tell 1 from 1.0, and the float is what masks are made of.
    end
    return (launch("where", attributes, condition, operand(a), operand(b)))
  end,
  needs = { [2] = { 1 }, [3] = { 1 } },
  backward = function(grad, condition, a, b)
    return nil, wants(a) and ops.where(condition, grad, 0), wants(b) and ops.where(condition, 0, grad)
  end,
})

---A copy with `value` wherever the mask holds.
---@type fun(x: gpuhost.Tensor, mask: gpuhost.Tensor, value: number|boolean): gpuhost.Tensor
Tensor.masked_fill = operator.define("masked_fill", {
  prepare = function(x, mask, value)
    value = check.number(type(value) == "boolean" and operand(value) or value, "the value")
    return tensor.check(x), tensor.check(mask, "the mask"), value
  end,
  forward = function(x, mask, value)
    local result = dispatch.allocate(x:shape(), x.dtype, x.device)
    return dispatch.update("where", { dtype = x.dtype }, { result }, mask, value, x)
  end,
  needs = { { 2 } },
  backward = function(grad, _, mask)
    return ops.where(mask, 0, grad)
  end,
})

---@param name string
---@param prepare function
---@return function
local function overwriting(name, prepare)
  return operator.define(name, {
    is_fixed = true,
    has_temporaries = true,
    prepare = function(target, source)
      operator.check_writable(target, source)
      return target, prepare(source)
    end,
    forward = function(target, source)
      return dispatch.update("copy", nil, { target }, apart_from(target, source))
    end,
  })
end

---Copies a tensor in, broadcasting and converting it.
---@type fun(x: gpuhost.Tensor, source: gpuhost.Tensor): gpuhost.Tensor
Tensor.copy_ = overwriting("copy_", function(source)
  return tensor.check(source, "the source")
end)

---Sets every element.
---@type fun(x: gpuhost.Tensor, value: gpuhost.Operand|boolean): gpuhost.Tensor
Tensor.fill_ = overwriting("fill_", function(value)
  return operand(value, "the value")
end)

---Sets every element to zero.
---@type gpuhost.Unary
Tensor.zero_ = overwriting("zero_", function()
  return 0
end)

---@return gpuhost.OperatorSpec
local function copying()
  return {
    prepare = one_tensor,
    forward = function(x)
      return (launch("copy", nil, x))
    end,
    backward = function(grad)
      return grad
    end,
  }
end

---A contiguous copy.
---@type gpuhost.Unary
Tensor.clone = operator.define("clone", copying())

---The tensor itself if it is contiguous, or else a copy that is.
---@type gpuhost.Unary
Tensor.contiguous = operator.define_unless("contiguous", Tensor.is_contiguous, copying())

local metatable = tensor.metatable
metatable.__add, metatable.__sub, metatable.__mul = Tensor.add, Tensor.sub, Tensor.mul
metatable.__div, metatable.__mod, metatable.__pow = Tensor.div, Tensor.remainder, Tensor.pow
metatable.__unm = function(x)
  return x:neg()
end
