-- The running training step. Inside a capture it is a start/end range, "step N": that need not nest with the
-- script's own ranges, and adds one site to the call tree where a pushed range would copy all that is below it.
local C = require("gpuhost.base.capi")
local context = require("gpuhost.base.context")
local names = require("gpuhost.base.names")

---@class gpuhost.Steps
---@field number integer of the latest step; -1 before the first
---@field is_running boolean
local steps = { number = -1, is_running = false }

local range ---@type ffi.cdata*?

---The number in a step's name, ours or PyTorch's.
---@param name string
---@return integer?
function steps.number_in(name)
  return tonumber(name:match("^step (%d+)$") or name:match("^ProfilerStep#(%d+)$") or "") --[[@as integer?]]
end

---Opens the running step's range, if there is a capture to hold it.
function steps.open_range()
  if steps.is_running and context.tracing and not range then
    range = C.gh_range_start(names.intern(("step %d"):format(steps.number)))
  end
end

function steps.close_range()
  if range then
    C.gh_range_end(range)
    range = nil
  end
end

return steps
