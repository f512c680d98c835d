-- Watches the device's clock and throttling, and the wait for cores, while a benchmark is sampled.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local statistics = require("gpuhost.diff.statistics")
local timing = require("gpuhost.device.timing")

local conditions = {}

local POLL_NS = 50e6
local THROTTLERS = {
  power = "its power limit",
  heat = "heat",
  hardware = "its hardware's protection",
  ["quota or heat"] = "its container's quota, or heat",
}

---@class gpuhost.BenchConditions
---@field private clocks_mhz number[]
---@field private throttle string?
---@field private next_poll_ns number|ffi.cdata*
---@field private contention fun(): number?
---@field private wait_share number?
local Conditions = {}
Conditions.__index = Conditions

---@return gpuhost.BenchConditions
function conditions.watch()
  return setmetatable({ clocks_mhz = {}, next_poll_ns = 0, contention = timing.contention() }, Conditions)
end

---Call it between turns. It asks the device only now and then, and after the last.
---@param meter ffi.cdata*
---@param is_last boolean
function Conditions:poll(meter, is_last)
  if not is_last and C.gh_clock_ns() < self.next_poll_ns then
    return
  end
  local pace = ffi.new("gh_pace") --[[@as any]]
  C.gh_meter_pace(meter, pace)
  self.next_poll_ns = C.gh_clock_ns() + POLL_NS
  if pace.clock_mhz > 0 then
    table.insert(self.clocks_mhz, pace.clock_mhz)
  end
  if pace.throttle ~= nil and not THROTTLERS[self.throttle] then
    self.throttle = ffi.string(pace.throttle)
  end
  if is_last then
    self.wait_share = self.contention()
  end
end

---@param result gpuhost.BenchResult
function Conditions:add_to(result)
  result.clock_mhz = self.clocks_mhz[1] and statistics.median(self.clocks_mhz).value
  result.throttle, result.cpu_wait_share = self.throttle, self.wait_share
  if THROTTLERS[self.throttle] then
    table.insert(result.warnings, "the device was throttled by " .. THROTTLERS[self.throttle])
  end
  if (self.wait_share or 0) > timing.CONTENDED_SHARE then
    table.insert(result.warnings, "other processes held the cores, which inflates times")
  end
end

return conditions
