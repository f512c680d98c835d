-- A trace's time by the clock, which also has what no kernel's time shows: idle gaps, copies and lost overlap.
local readings = require("gpuhost.diff.readings")

local elapsed = {}

-- The system may set a thread aside for this long, on a quiet machine too.
local MOST_HICCUP_NS = 10e6
-- A share of the time that is too small to decide a gate.
local SLIGHT_SHARE = 0.05

---@class gpuhost.Elapsed
---@field busy_ns number some kernel or transfer ran
---@field idle_ns number nothing ran; all the time, in a trace that does not show a device's work
---@field hiccup_ns number how much of that one chance delay can explain

---That of the device which took longest. A whole trace of another tool may begin with the program's start, so the time
---before its first work and after its last is left out, and its longest gap may be loading, however long it is.
---@param built gpuhost.Report
---@param is_chosen boolean whether the user said where it begins and ends
---@return gpuhost.Elapsed? nil if the trace has no timeline
function elapsed.of(built, is_chosen)
  local longest, longest_ns = nil, 0
  for _, device in ipairs(built.devices) do
    local busy_ns = device.name == "cpu" and device.kernel_ns or device.busy_ns or built.totals.kernel_ns
    local idle_ns = device.idle_ns and device.idle_ns - (is_chosen and 0 or device.edge_idle_ns)
    if idle_ns and busy_ns + idle_ns > longest_ns then
      local hiccup_ns = math.min(device.longest_gap_ns, idle_ns, is_chosen and MOST_HICCUP_NS or math.huge)
      longest, longest_ns = { busy_ns = busy_ns, idle_ns = idle_ns, hiccup_ns = hiccup_ns }, busy_ns + idle_ns
    end
  end
  local wall_ns = built.totals.wall_ns or 0
  return longest or wall_ns > 0 and { busy_ns = 0, idle_ns = wall_ns, hiccup_ns = 0 } or nil
end

---Idle time may grow with a loop, or be set-up that a capture of any length has once. So where the capture holds
---another amount of work than the base, the interval takes in both.
---@param time gpuhost.Elapsed
---@param facts table<string, any> of its file
---@param count number of steps, or of the base's calls
---@param amount gpuhost.Amount? how much of the base's work the capture holds
---@return gpuhost.Reading
function elapsed.reading(time, facts, count, amount)
  local factor, busy_ns = amount and amount.factor or 1, time.busy_ns / (amount and amount.time_factor or 1)
  local estimate = {
    value = (busy_ns + time.idle_ns / factor) / count,
    low = math.max(busy_ns + (time.idle_ns - time.hiccup_ns) / math.max(factor, 1), 1) / count,
    high = (busy_ns + time.idle_ns / math.min(factor, 1)) / count,
  }
  -- Waiting for cores cannot have slowed a GPU that was hardly ever idle.
  if facts.device == "cpu" or time.idle_ns > SLIGHT_SHARE * time.busy_ns then
    readings.with_waiting(estimate, facts)
  end
  local is_weighty = estimate.value - estimate.low <= SLIGHT_SHARE * estimate.value
  return { key = "\0elapsed", name = "(elapsed)", is_elapsed = true, is_weighty = is_weighty, host = estimate }
end

return elapsed
