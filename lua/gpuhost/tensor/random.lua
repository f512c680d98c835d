-- The random generator. The host counts each device's draws and gives every kernel its number, so the values do not
-- depend on when a stream runs it. A graph's kernels count from a start that is set before each replay.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local dispatch = require("gpuhost.tensor.dispatch")
local errors = require("gpuhost.base.errors")
local host = require("gpuhost.base.host")
local operator = require("gpuhost.tensor.operator")
local streams = require("gpuhost.tensor.streams")
local tensor = require("gpuhost.tensor")
local transfer = require("gpuhost.tensor.ops.transfer")

local random = {}

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

---@class gpuhost.Generator
---@field seed integer
---@field draws integer

---The draws of a graph.
---@class gpuhost.CapturedDraws
---@field start gpuhost.Tensor the seed, and the number of the replay's first draw
---@field count integer
---@field stream gpuhost.Stream? of the latest replay

local seed ---@type integer?
local generators = {} ---@type table<string, gpuhost.Generator> by device

---@param device string
---@return gpuhost.Generator
local function generator_of(device)
  generators[device] = generators[device] or { seed = seed or host.settings().seed, draws = 0 }
  return generators[device]
end

---Starts the random numbers again from a seed. They depend on neither the device nor the number of threads.
---@param value integer
function random.manual_seed(value)
  if context.graph then
    check.fail("cannot set the seed while a graph is being captured; do that before a replay")
  end
  seed, generators = check.integer(value, "the seed", 0), {}
end

---A device's seed and its number of draws so far, for a checkpoint.
---@param device string
---@return gpuhost.Tensor
function random.state(device)
  local generator = generator_of(device)
  return transfer.from_lua({ generator.seed, generator.draws }, "i64", device)
end

---Goes on from what random.state gave.
---@param state gpuhost.Tensor
function random.restore(state)
  local numbers = state:tolist()
  generators[state.device] = { seed = numbers[1], draws = numbers[2] }
end

---For a graph, before its capture begins.
---@param device string
---@return gpuhost.CapturedDraws
function random.prepare_capture(device)
  return { start = dispatch.allocate({ 2 }, "i64", device):persist(), count = 0 }
end

---Gives a graph's next replay the draws that eager calls would have had.
---@type fun(captured: gpuhost.CapturedDraws)
random.prepare_replay = operator.create("set_first_draw", {
  forward = function(captured)
    local start = captured.start
    local generator, stream = generator_of(start.device), streams.current(start.device)
    if captured.stream and captured.stream ~= stream then
      stream:wait(captured.stream) -- The last replay may not have read its start yet.
    end
    local numbers = ffi.new("int64_t[2]", generator.seed, generator.draws)
    errors.check(C.gh_tensor_upload(start.handle, 0, numbers, 2 * start:element_size()))
    generator.draws, captured.stream = generator.draws + captured.count, stream
  end,
})

---What a kernel needs to make its random numbers.
---@class gpuhost.Draw
---@field device string
---@field seed integer
---@field number integer
---@field start gpuhost.Tensor? in a graph, what is added to those two
local Draw = {
  __name = "a random draw",
  __tostring = function()
    return "a random draw"
  end,
}

---The next draw on a tensor's device. An empty tensor uses none up.
---@param x gpuhost.Tensor
---@return gpuhost.Draw
function random.take_draw(x)
  local draw, taken = setmetatable({ device = x.device, seed = 0, number = 0 }, Draw), math.min(x:numel(), 1)
  if context.graph then
    local captured = context.graph.draws
    draw.start = captured.start.device == x.device and captured.start or nil -- Another device is refused.
    draw.number, captured.count = captured.count, captured.count + taken
  else
    local generator = generator_of(x.device)
    draw.seed, draw.number, generator.draws = generator.seed, generator.draws, generator.draws + taken
  end
  return draw
end

---@param value any
---@return boolean
function random.is_draw(value)
  return getmetatable(value) == Draw
end

---Calls a function whose first random numbers on the draw's device are that draw's again. It uses up no draws.
---@param draw gpuhost.Draw
---@param fn function
---@param ... any
---@return any
function random.redo(draw, fn, ...)
  local counter = context.graph and context.graph.draws or generator_of(draw.device)
  local key = context.graph and "count" or "draws"
  local next_number = counter[key]
  counter[key] = draw.number
  local ok, result = xpcall(fn, errors.locate, ...)
  counter[key] = next_number
  return errors.rethrow(ok, result)
end

---Fills a tensor with scale * draw + shift.
---@param kernel "uniform"|"normal"|"randint"
---@param target gpuhost.Tensor
---@param scale number
---@param shift number
---@return gpuhost.Tensor target
function random.fill(kernel, target, scale, shift)
  local dense = target:is_contiguous() and target or dispatch.allocate(target:shape(), target.dtype, target.device)
  local draw = random.take_draw(target)
  dispatch.update(kernel, { alpha = scale, beta = shift, seed = draw.seed, draw = draw.number }, { dense }, draw.start)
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
