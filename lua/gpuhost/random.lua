-- The random generator. Its state is a device tensor: the seed, and the number of draws so far.
local ffi = require("ffi")
local C = require("gpuhost.capi")
local check = require("gpuhost.check")
local context = require("gpuhost.context")
local devices = require("gpuhost.devices")
local dispatch = require("gpuhost.dispatch")
local errors = require("gpuhost.errors")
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
  if context.graph then
    check.fail("cannot set the seed while a graph is being captured; do that before a replay")
  end
  seed = check.integer(value, "the seed", 0)
  for device, state in pairs(states) do -- In place, since graphs draw from it too.
    devices.synchronize()
    errors.check(C.gh_tensor_upload(state.handle, 0, ffi.new("int64_t[2]", seed, 0), 2 * state:element_size()))
    errors.check(C.gh_device_synchronize(devices.get(device).handle))
  end
end

---A device's state, which every stream may use once this returns.
---@param device string
---@return gpuhost.Tensor
function random.state(device)
  if not states[device] then
    states[device] = transfer.from_lua({ seed or host.settings().seed, 0 }, "i64", device):persist()
    errors.check(C.gh_stream_synchronize(C.gh_stream_current(devices.get(device).handle)))
  end
  return states[device]
end

---Fills a tensor with scale * draw + shift.
---@param kernel "uniform"|"normal"|"randint"
---@param target gpuhost.Tensor
---@param scale number
---@param shift number
---@return gpuhost.Tensor target
function random.fill(kernel, target, scale, shift)
  local device = target.device
  local state = random.state(device)
  local dense = target:is_contiguous() and target or dispatch.allocate(target:shape(), target.dtype, device)
  dispatch.update(kernel, { alpha = scale, beta = shift }, { dense }, state)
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
