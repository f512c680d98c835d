-- Results, which go to standard output, and the exit code.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local log = require("gpuhost.base.log")

local output = {}

local stdout = io.stdout

---Raises if the text cannot be written, unless that is because the reader has gone.
---@param text string
function output.write(text)
  local ok, problem = stdout:write(text)
  if ok then
    ok, problem = stdout:flush()
  end
  if not ok and C.gh_interrupt_signal() == 0 then
    errors.raise("cannot write to standard output: %s", problem)
  end
end

---The code for the process to exit with: 128 + N after signal N, and never 0 if anything printed has been lost.
---@param exit_code integer the command's
---@return integer
function output.exit_code(exit_code)
  local is_lost = exit_code == 0 and C.gh_streams_check() ~= C.GH_OK
  if C.gh_interrupt_signal() ~= 0 then
    return 128 + C.gh_interrupt_signal()
  elseif is_lost then
    log.error("%s", errors.from_host())
    return 1
  end
  return exit_code
end

return output
