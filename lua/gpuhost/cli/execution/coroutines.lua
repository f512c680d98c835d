-- Refuses a yield from inside a range, a scope or a mode. All coroutines share those, so the code that went on to run
-- would be charged to the range, lose its tensors with the scope, or compute without gradients or on another stream.
local context = require("gpuhost.base.context")
local errors = require("gpuhost.base.errors")
local ranges = require("gpuhost.session.ranges")
local scope = require("gpuhost.tensor.scope")

local coroutines = {}

---@class gpuhost.Nesting
---@field ranges integer
---@field scopes integer
---@field modes integer
---@field graph gpuhost.Capture?

local when_resumed = setmetatable({}, { __mode = "k" }) ---@type table<thread, gpuhost.Nesting>

---@param ... any
---@return any ...
local function note_resumed(...)
  when_resumed[coroutine.running()] =
    { ranges = ranges.depth(), scopes = scope.depth(), modes = context.open_modes, graph = context.graph }
  return ...
end

---What the running coroutine has opened since it was resumed, and not closed.
---@param before gpuhost.Nesting
---@return string?
local function left_open(before)
  if context.graph ~= before.graph then
    return "gh.graph"
  elseif ranges.depth() > before.ranges then
    return "a range or a module's call"
  elseif scope.depth() > before.scopes then
    return "a scope, a sweep, a benchmark or an operator"
  elseif context.open_modes > before.modes then
    return "gh.no_grad, gh.enable_grad or stream:run"
  end
end

---Wraps coroutine.create or coroutine.wrap.
---@param create function
---@return function
local function noting_start(create)
  return function(body)
    if type(body) ~= "function" then
      errors.raise("a coroutine's body must be a function, got %s", errors.describe(body))
    end
    return create(function(...)
      return body(note_resumed(...))
    end)
  end
end

function coroutines.install()
  local yield = coroutine.yield
  rawset(coroutine, "create", noting_start(coroutine.create))
  rawset(coroutine, "wrap", noting_start(coroutine.wrap))
  rawset(coroutine, "yield", function(...)
    local running = coroutine.running()
    if not running then
      errors.raise("coroutine.yield was called outside a coroutine")
    end
    local before = when_resumed[running]
    local open = before and left_open(before)
    if open then
      errors.raise("a coroutine cannot yield from inside %s; return from that first, and then yield", open)
    end
    return note_resumed(yield(...))
  end)
end

return coroutines
