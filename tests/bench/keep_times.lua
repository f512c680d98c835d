-- For --with: stores each result of gh.time_ms as the metric time_ms. profile_step.lua's warm-up steps are then
-- timed by the same code and clock with and without --trace.
local gh = require("gpuhost")

local time_ms = gh.time_ms

rawset(gh, "time_ms", function(...)
  local elapsed_ms = time_ms(...)
  gh.metric("time_ms", elapsed_ms)
  return elapsed_ms
end)
