-- Times a training run's steps, stores their figures, and shows how it goes.
local C = require("gpuhost.base.capi")
local devices = require("gpuhost.device")
local log = require("gpuhost.base.log")
local models = require("gpuhost.models")
local roofline = require("gpuhost.bench.roofline")
local text = require("gpuhost.base.text")
local trace = require("gpuhost.session.trace")

---@class gpuhost.ProgressOptions
---@field last_step integer
---@field log_every integer
---@field tokens_per_step integer
---@field flops_per_token number
---@field dtype gpuhost.Dtype
---@field peak_tflops number?

---@class gpuhost.Progress: gpuhost.ProgressOptions
---@field peak_source string
---@field all { steps: integer, seconds: number }
---@field unshown { steps: integer, seconds: number } since the last line
---@field started_ns any
local Progress = {}
Progress.__index = Progress

---The peak for MFU: the user's, the maker's, or else the best rate of our own products.
---@param options gpuhost.ProgressOptions
---@return number? tflops
---@return string source
local function find_peak(options)
  local precision, known = models.precision(options.dtype)
  if options.peak_tflops or known then
    return options.peak_tflops or known, options.peak_tflops and "given" or "published " .. precision
  end
  -- Under Nsight, the products would be slowed down, and profiled.
  local gflops = not os.getenv("GPUHOST_PROFILER") and trace.paused(roofline.peak, devices.get(), options.dtype)
  return gflops and gflops / 1000 or nil, "measured " .. precision
end

---@param options gpuhost.ProgressOptions
---@return gpuhost.Progress
function Progress.new(options)
  local self = setmetatable(options, Progress) --[[@as gpuhost.Progress]]
  self.all, self.unshown = { steps = 0, seconds = 0 }, { steps = 0, seconds = 0 }
  self.peak_tflops, self.peak_source = find_peak(options)
  return self
end

---What MFU is reckoned from.
---@return string
function Progress:basis()
  local peak = self.peak_tflops and ("a %s peak of %.3g TFLOP/s"):format(self.peak_source, self.peak_tflops)
  return ("%s FLOPs a token, against %s"):format(text.number(self.flops_per_token), peak or "an unknown peak")
end

function Progress:begin_step()
  self.started_ns = C.gh_clock_ns()
end

---@param steps_per_s number
---@return number tokens_per_s
---@return number? mfu
function Progress:rates(steps_per_s)
  local tokens_per_s = steps_per_s * self.tokens_per_step
  return tokens_per_s, self.peak_tflops and tokens_per_s * self.flops_per_token / (self.peak_tflops * 1e12)
end

---Call it once the device has finished the step. The rates in a line are those since the line before.
---@param step integer
---@param figures { loss: number, grad_norm: number, lr: number }
function Progress:end_step(step, figures)
  local seconds = tonumber(C.gh_clock_ns() - self.started_ns) / 1e9
  local all, unshown = self.all, self.unshown
  all.steps, all.seconds = all.steps + 1, all.seconds + seconds
  unshown.steps, unshown.seconds = unshown.steps + 1, unshown.seconds + seconds

  local tokens_per_s, mfu = self:rates(1 / seconds)
  trace.metric("loss", figures.loss)
  trace.metric("grad_norm", figures.grad_norm)
  trace.metric("lr", figures.lr)
  trace.metric("step_ms", 1000 * seconds)
  trace.metric("steps_per_s", 1 / seconds)
  trace.metric("tokens_per_s", tokens_per_s)
  if mfu then
    trace.metric("mfu", mfu)
  end
  trace.metric("step_peak_bytes", tonumber(devices.get().memory.peak_bytes) --[[@as number]])

  local is_due = self.log_every > 0 and (all.steps == 1 or step % self.log_every == 0 or step == self.last_step)
  if is_due and log.shows("info") then
    local steps_per_s = unshown.steps / unshown.seconds
    tokens_per_s, mfu = self:rates(steps_per_s)
    io.stdout:flush()
    local number = ("%" .. #("%d"):format(self.last_step) .. "d"):format(step)
    local training = ("loss %.4f  norm %5s  lr %.2e"):format(figures.loss, text.rounded(figures.grad_norm), figures.lr)
    local speed = ("%5s steps/s  %7s tokens/s"):format(text.rounded(steps_per_s), text.number(math.floor(tokens_per_s)))
    io.stderr:write(
      ("step %s  %s  %s  MFU %s\n"):format(number, training, speed, mfu and text.percent(mfu) or "unknown")
    )
    unshown.steps, unshown.seconds = 0, 0
  end
end

---The closing line. Its time is that of the steps alone.
---@return string
function Progress:summary()
  local steps, seconds = self.all.steps, self.all.seconds
  return ("%d steps in %s seconds, %s steps/s"):format(
    steps,
    text.rounded(seconds),
    text.rounded(steps > 0 and steps / seconds or 0)
  )
end

return Progress
