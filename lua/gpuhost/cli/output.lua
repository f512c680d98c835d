-- Results, which go to standard output.
local C = require("gpuhost.capi")
local errors = require("gpuhost.errors")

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

return output
