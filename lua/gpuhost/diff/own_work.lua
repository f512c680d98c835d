-- What gpuhost itself does at an operator's first use. It is no part of the work that two traces are compared by.
local cut = require("gpuhost.runfile.cut")

local own_work = {}

-- A graph's replay repeats the operators of its capture with no length.
local SPANS = [[SELECT start_ns, end_ns FROM op_events WHERE end_ns > start_ns AND site_id IN (
  SELECT sites.id FROM sites JOIN names ON names.id = name_id
  WHERE CAST(text AS TEXT) IN ('(override check)', '(attention check)', '(kernel compilation)'))]]

---@param file gpuhost.RunFile
---@return gpuhost.Window[]
---@return number length_ns
function own_work.find(file)
  local windows, length_ns = cut.windows_of((file:sql(SPANS))), 0
  for _, window in ipairs(windows) do
    length_ns = length_ns + window[2] - window[1]
  end
  return windows, length_ns
end

return own_work
