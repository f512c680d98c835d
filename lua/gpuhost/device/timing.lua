-- Times single calls, and tells whether the machine was too busy for a time to be trusted.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")

local timing = { CONTENDED_SHARE = 0.1 }

---Calls `fn` once, and gives the milliseconds from an idle device until it has finished fn's work. In a dry run,
---that is NaN.
---@param fn function
---@param ... any passed to fn
---@return number
function timing.time_ms(fn, ...)
  check.callable(fn, "what gh.time_ms runs")
  local out, elapsed_ns = ffi.new("gh_timer *[1]"), ffi.new("int64_t[1]")
  errors.check(C.gh_timer_start(devices.get().handle, out))
  local timer = ffi.gc(out[0], C.gh_timer_destroy)
  fn(...)
  errors.check(C.gh_timer_read(timer, elapsed_ns))
  return devices.get().is_dry and 0 / 0 or tonumber(elapsed_ns[0]) / 1e6
end

---For how long this process's threads have run, and have waited for a core; zeros where Linux does not say.
---@return number running_ns
---@return number waiting_ns
function timing.thread_times()
  local running_ns, waiting_ns = 0, 0
  for _, thread in ipairs(files.list("/proc/self/task")) do
    local figures = thread:match("^%d") and files.read("/proc/self/task/" .. thread .. "/schedstat") or ""
    local ran, waited = figures:match("(%d+) (%d+)")
    running_ns, waiting_ns = running_ns + (tonumber(ran) or 0), waiting_ns + (tonumber(waited) or 0)
  end
  return running_ns, waiting_ns
end

---Gives a function that tells, of the time since now that the threads were ready to run, the share for which they
---had no core; nil if that is too short to tell.
---@return fun(): number?
function timing.contention()
  local ran_ns, waited_ns = timing.thread_times()
  return function()
    local running_ns, waiting_ns = timing.thread_times()
    running_ns, waiting_ns = running_ns - ran_ns, waiting_ns - waited_ns
    return running_ns > 2e7 and waiting_ns / (running_ns + waiting_ns) or nil
  end
end

return timing
