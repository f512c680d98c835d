-- --stacks: keeps the call stack of each operator and launch.
local log = require("gpuhost.base.log")
local native = require("gpuhost.base.native")
local recording = require("gpuhost.session.recording")

---@class gpuhost.Stacks
---@field are_noted boolean Lua must call native.note_stack before an operator begins
local stacks = { are_noted = false }

---Takes effect for the rest of the process.
---@param mode "none"|"lua"|"native"
function stacks.keep(mode)
  if mode == "none" then
    return
  end
  recording.set("stacks", mode)
  if mode == "native" then
    -- Compiled code cannot be unwound, and leaves Lua's own stack out of date while it runs.
    jit.off()
    jit.flush()
    rawset(jit, "on", function() end)
    recording.set("jit", "off")
    log.info("--stacks native turns Lua's JIT compiler off, so host times are longer")
  end
  stacks.are_noted = mode == "lua"
  native.keep_stacks(mode == "native")
end

return stacks
