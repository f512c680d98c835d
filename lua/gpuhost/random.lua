-- The random generator. Its state is a device tensor: the seed, and the number of draws so far.
local check = require("gpuhost.check")
local dispatch = require("gpuhost.dispatch")
local host = require("gpuhost.host")
local operator = require("gpuhost.operator")
local tensor = require("gpuhost.tensor")
local transfer = require("gpuhost.ops.transfer")

local random = {}

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

local seed ---@type integer?
local states = {} ---@type table<string, gpuhost.Tensor>

---Starts the random numbers again from a seed. They depend on neither the device nor the number of threads.
---@param value integer
function random.manual_seed(value)
  seed = check.integer(value, "the seed", 0)
  for _, state in pairs(states) do
    state:free()
  end
  states = {}
end

---Fills a tensor with scale * draw + shift.
---@param kernel "uniform"|"normal"|"randint"
---@param target gpuhost.Tensor
---@param scale number
---@param shift number
---@return gpuhost.Tensor target
function random.fill(kernel, target, scale, shift)
  local device = target.device
  states[device] = states[device] or transfer.from_lua({ seed or host.settings().seed, 0 }, "i64", device):persist()
  local dense = target:is_contiguous() and target or dispatch.allocate(target:shape(), target.dtype, device)
  dispatch.update(kernel, { alpha = scale, beta = shift }, { dense }, states[device])
  return dense == target and target or target:copy_(dense)
end

---@param name string
---@param forward function
---@return fun(x: gpuhost.Tensor, a?: number, b?: number): gpuhost.Tensor
local function refilling(name, forward)
  return operator.define(name, {
    is_fixed = true,
    has_temporaries = true,
    prepare = function(x, a, b)
      operator.check_writable(x)
      return x, check.number(a or 0, "the first parameter"), check.number(b or 1, "the second parameter")
    end,
    forward = forward,
  })
end

---Fills with values uniform between low (0) and high (1).
Tensor.uniform_ = refilling("uniform_", function(x, low, high)
  return random.fill("uniform", x, check.not_negative(high - low, "high - low"), low)
end)

---Fills with normal values of a mean (0) and a standard deviation (1).
Tensor.normal_ = refilling("normal_", function(x, mean, deviation)
  return random.fill("normal", x, check.not_negative(deviation, "the standard deviation"), mean)
end)

return random
