-- Operators that compute from a tensor and a random draw. Each takes its draw with its arguments, so that its gradient
-- and a replacement can have the same one.
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local errors = require("gpuhost.base.errors")
local operator = require("gpuhost.tensor.operator")
local random = require("gpuhost.tensor.random")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

---@param x gpuhost.Tensor
---@param given any a replacement may pass on the draw that it got
---@return gpuhost.Draw
local function draw_for(x, given)
  if given ~= nil and not random.is_draw(given) then
    check.fail("the last argument, %s, is one too many", errors.describe(given))
  end
  return given or random.take_draw(tensor.check(x))
end

local OPTIONS, DEFAULTS = { replacement = check.boolean }, { replacement = false }

---Draws `count` positions from a vector of weights, or from each row of a matrix, each as likely as its weight.
---@type fun(weights: gpuhost.Tensor, count: integer, options?: { replacement?: boolean }): gpuhost.Tensor
Tensor.multinomial = operator.define("multinomial", {
  may_fault = true,
  prepare = function(weights, count, options, draw)
    tensor.check(weights, "the weights")
    check.integer(count, "the number of samples", 1)
    options = check.options(type(options) == "boolean" and { replacement = options } or options, OPTIONS, DEFAULTS)
    return weights, count, options, draw_for(weights, draw)
  end,
  forward = function(weights, count, options, draw)
    local attributes = { count = count, replacement = options.replacement, seed = draw.seed, draw = draw.number }
    return (dispatch.launch("multinomial", attributes, weights, draw.start))
  end,
})

---@param x gpuhost.Tensor
---@param p number
---@param draw gpuhost.Draw
---@return gpuhost.Tensor
local function drop(x, p, draw)
  return (dispatch.launch("dropout", { p = p, seed = draw.seed, draw = draw.number }, x:contiguous(), draw.start))
end

---Sets each element to zero with the chance p (0.5), and divides the others by 1 - p. With p = 0 it gives `x` itself.
---@type fun(x: gpuhost.Tensor, p?: number): gpuhost.Tensor
Tensor.dropout = operator.define_unless("dropout", function(_, p)
  return p == 0
end, {
  has_temporaries = true,
  prepare = function(x, p, draw)
    p = p == nil and 0.5 or p
    check.that(type(p) == "number" and p >= 0 and p <= 1, p, "the chance", "a number from 0 to 1")
    return x, p, draw_for(x, draw)
  end,
  forward = drop,
  backward = function(grad, _, p, draw)
    return drop(grad, p, draw)
  end,
})
