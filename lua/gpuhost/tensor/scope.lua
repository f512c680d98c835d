-- Who releases a tensor's handle: its scope, or else the collector.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local names = require("gpuhost.base.names")

local scope = {}
local rawget, type = rawget, type -- Every operator calls these.

local MIN_GROWTH_BYTES = 64 * 2 ^ 20
local END_OF_SCOPE = "released at the end of its scope; return it from there, :keep() it or :persist() it"
local RELEASED = { scope_depth = 0 }

-- The handles of all open scopes, oldest first. A tensor's scope_depth is 0 once it belongs to none.
-- The list starts large, since code that is compiled just as it grows expects it to grow every time.
local owned, owned_count, depth = require("table.new")(4096, 0), 0, 0
local collect_above_bytes = {} ---@type table<string, number> by device
-- A loop that is left early cannot close its scope. If no other encloses that, the collector takes over.
local outermost_loop = setmetatable({}, { __mode = "v" })
local has_outermost_loop = false

---Runs the collector, as an operator of its own so that no other is charged for it.
function scope.collect()
  local is_traced = context.tracing and not context.graph
  if is_traced then
    C.gh_op_begin(names.intern("(garbage collection)"), 0, 0, 0)
  end
  collectgarbage()
  if has_outermost_loop and not outermost_loop.owner then
    for i = 1, owned_count do
      local tensor = owned[i]
      if tensor.scope_depth == 1 and tensor.handle then
        owned[i], tensor.scope_depth = RELEASED, 0
        ffi.gc(tensor.handle, C.gh_tensor_release)
      end
    end
    collectgarbage()
  end
  if is_traced then
    C.gh_op_end(0, 0, false)
  end
  for name, device in pairs(devices.opened) do
    local live_bytes = tonumber(device.memory.allocated_bytes) or 0
    collect_above_bytes[name] = live_bytes + math.max(live_bytes / 2, MIN_GROWTH_BYTES)
  end
end

---Takes a tensor out of every scope. Dead handles look tiny to the collector, so the collector is run whenever
---a device's memory has grown by half.
---@param tensor gpuhost.Tensor
function scope.persist(tensor)
  if tensor.scope_depth ~= 0 and tensor.handle then
    tensor.scope_depth = 0
    ffi.gc(tensor.handle, C.gh_tensor_release)
    local allocated_bytes = tonumber(devices.opened[tensor.device].memory.allocated_bytes)
    if allocated_bytes > (collect_above_bytes[tensor.device] or MIN_GROWTH_BYTES) then
      scope.collect()
    end
  end
end

---Gives a new tensor to the innermost scope.
---@param tensor gpuhost.Tensor
function scope.adopt(tensor)
  if depth == 0 then
    return scope.persist(tensor)
  end
  owned_count = owned_count + 1
  owned[owned_count], tensor.scope_depth = tensor, depth
end

---@param tensor gpuhost.Tensor live
---@param cause string
local function release_handle(tensor, cause)
  local handle = tensor.handle
  tensor.handle, tensor.released_by = false, cause
  C.gh_tensor_release(tensor.scope_depth == 0 and ffi.gc(handle, nil) or handle)
end

---Releases the handle, and with it the tensor's hold on its gradient graph. A second call does nothing.
---@param tensor gpuhost.Tensor
---@param cause string completes "this tensor was ..."
function scope.release(tensor, cause)
  if tensor.handle then
    release_handle(tensor, cause)
    local node = rawget(tensor, "node")
    if node then
      tensor.node = nil
      node:release()
    end
  end
end

-- A loop that was left early may still own tensors when Lua is closed.
scope.at_exit = newproxy(true)
getmetatable(scope.at_exit).__gc = function()
  for i = 1, owned_count do
    if owned[i].scope_depth ~= 0 then
      scope.release(owned[i], "released at the exit")
    end
  end
end

---Lets a value, if it is a tensor, outlive the innermost scope; if it is a table, the tensors in it.
---@param value any
---@param visited table?
local function keep(value, visited)
  if type(value) ~= "table" or visited and visited[value] then
    return
  end
  local its_depth = rawget(value, "scope_depth")
  if its_depth and rawget(value, "handle") ~= nil then
    value.kept = value.kept or its_depth >= depth
    return
  end
  visited = visited or {}
  visited[value] = true
  for key, item in pairs(value) do
    keep(item, visited)
    keep(key, visited)
  end
end

---The position in the innermost scope from which scope.release_since releases.
---@return integer
function scope.mark()
  return owned_count
end

---Releases the tensors made since a mark, except those that are kept. It costs nothing if there are none.
---@param mark integer
---@param cause? string
---@return integer mark the next one, past the tensors that were kept
function scope.release_since(mark, cause)
  local last = owned_count
  owned_count = mark
  for i = mark + 1, last do
    local tensor = owned[i]
    owned[i] = false
    if tensor.kept then
      owned_count = owned_count + 1
      owned[owned_count] = tensor
    elseif tensor.scope_depth ~= 0 then
      scope.release(tensor, cause or "released at the end of a benchmark's call; :keep() it or :persist() it")
    end
  end
  return owned_count
end

---Opens a scope, which scope.leave must close.
---@return integer mark
---@return integer own_depth
function scope.enter()
  depth = depth + 1
  return owned_count, depth
end

---Gives the kept tensor at an index of `owned` to the scope that is now innermost.
---@param index integer
local function hand_over(index)
  local tensor = owned[index]
  owned[index], tensor.kept = false, false
  if tensor.scope_depth ~= 0 and tensor.handle then
    scope.adopt(tensor)
  end
end

---Closes a scope. Its kept tensors, and those in up to three results, pass to the enclosing scope.
---@param mark integer
---@param own_depth integer
function scope.leave(mark, own_depth, x, y, z)
  depth = own_depth -- A loop inside may have left a scope open.
  keep(x)
  keep(y)
  keep(z)
  -- Most operators make only their result, and so run neither loop.
  local last = owned_count
  if last ~= mark + 1 or not owned[last].kept then
    C.gh_tensors_release_together(last > mark + 1)
    last = scope.release_since(mark, END_OF_SCOPE)
    C.gh_tensors_release_together(false)
  end
  depth, owned_count = depth - 1, mark
  if last > mark then
    hand_over(mark + 1)
  end
  for index = mark + 2, last do
    hand_over(index)
  end
end

---@param mark integer
---@param own_depth integer
---@param ok boolean
---@param ... any
---@return any ...
local function close(mark, own_depth, ok, ...)
  depth = own_depth
  if ok and select("#", ...) > 1 then
    keep({ ... })
  end
  scope.leave(mark, own_depth, ok and (...))
  return errors.rethrow(ok, ...)
end

---Calls `fn` and releases the tensors made inside it, except those kept or returned (also inside tables),
---which pass to the enclosing scope.
---@param fn function
---@param ... any
---@return any ...
function scope.run(fn, ...)
  local mark, own_depth = scope.enter()
  return close(mark, own_depth, xpcall(fn, errors.locate, ...))
end

---Opens a scope for one turn of a loop.
---@param owner any lives for as long as the loop does
---@return function close
function scope.open(owner)
  local mark, own_depth = scope.enter()
  if depth == 1 then
    has_outermost_loop, outermost_loop.owner = true, owner
  end
  return function()
    has_outermost_loop = has_outermost_loop and own_depth > 1
    scope.leave(mark, own_depth)
  end
end

---How many are open.
---@return integer
function scope.depth()
  return depth
end

return scope
