-- The self-test's child process. It runs checks in order, and tells its parent of each in lines of
-- "WORD NUMBER TEXT". It leaves once the device is dead, since only a new process can use it again.
local ffi = require("ffi")
local checks = require("gpuhost.selftest.checks")
local devices = require("gpuhost.device")
local gh = require("gpuhost")
local text = require("gpuhost.base.text")

ffi.cdef("unsigned alarm(unsigned seconds);")

local PART_LIMIT_S = 120

---@param word "begin"|"fail"|"skip"|"end"
---@param number integer
---@param detail string
local function tell(word, number, detail)
  io.stdout:write(("selftest %s %d %s\n"):format(word, number, text.printable(detail)))
  io.stdout:flush()
end

---@param number integer
---@param check gpuhost.SelfCheck
---@return boolean is_alive
local function run_parts(number, check)
  for _, part in ipairs(check.parts) do
    ffi.C.alarm(PART_LIMIT_S) -- A kernel that hangs must not hide the other checks.
    local ok, problem = pcall(gh.scope, function()
      part()
      gh.sync()
    end)
    if not ok then
      tell("fail", number, (tostring(problem):gsub("^%S-:%d+: ", "")))
      pcall(gh.sync) -- Takes a bad index off the device.
      if not pcall(gh.sync) then
        return false
      end
    end
  end
  return true
end

---@param numbers integer[] of the checks to run
return function(numbers)
  local device = devices.get()
  for _, number in ipairs(numbers) do
    local check, is_alive = checks[number], true
    tell("begin", number, "")
    devices.set_modes(device, { attention = check.attention or "auto", tf32 = check.tf32 or false })
    local skip_reason = check.skip_reason and check.skip_reason()
    if skip_reason then
      tell("skip", number, skip_reason)
    elseif gh.memory().capacity_bytes < (check.least_bytes or 0) then
      tell("skip", number, ("it needs %s of device memory"):format(text.bytes(check.least_bytes)))
    else
      is_alive = run_parts(number, check)
    end
    tell("end", number, "")
    if not is_alive then
      break
    end
    collectgarbage()
  end
end
