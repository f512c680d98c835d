-- Who releases a tensor's handle: its scope, or else the collector.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local names = require("gpuhost.base.names")

local scope = {}

local MIN_GROWTH_BYTES = 64 * 2 ^ 20
local RELEASED = { scope_depth = 0 }

-- The handles of all open scopes, oldest first. A tensor's scope_depth is 0 once it belongs to none.
local owned, owned_count, depth = {}, 0, 0
local collect_above_bytes = MIN_GROWTH_BYTES
-- A loop that is left early cannot close its scope. If no other encloses that, the collector takes over.
local outermost_loop = setmetatable({}, { __mode = "v" })
local has_outermost_loop = false

---@return number
local function allocated_bytes()
  local total = 0
  for _, device in pairs(devices.opened) do
    total = total + tonumber(device.memory.allocated_bytes)
  end
  return total
end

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
  local live_bytes = allocated_bytes()
  collect_above_bytes = live_bytes + math.max(live_bytes / 2, MIN_GROWTH_BYTES)
end

---Takes a tensor out of every scope. Dead handles look tiny to the collector, so it is run whenever device
---memory has grown by half.
---@param tensor gpuhost.Tensor
function scope.persist(tensor)
  if tensor.scope_depth ~= 0 and tensor.handle then
    tensor.scope_depth = 0
    ffi.gc(tensor.handle, C.gh_tensor_release)
    if allocated_bytes() > collect_above_bytes then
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

---Releases the handle, and with it the tensor's hold on its gradient graph. A second call does nothing.
---@param tensor gpuhost.Tensor
---@param cause string completes "this tensor was ..."
function scope.release(tensor, cause)
  local handle, node = tensor.handle, tensor.node
  if not handle then
    return
  end
  tensor.handle, tensor.released_by = false, cause
  C.gh_tensor_release(tensor.scope_depth == 0 and ffi.gc(handle, nil) or handle)
  if node then
    tensor.node = nil
    node:release()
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

---@param value table
---@param visited table?
local function keep_tensors_in(value, visited)
  local its_depth = rawget(value, "scope_depth")
  if its_depth and rawget(value, "handle") ~= nil then
    value.kept = value.kept or its_depth >= depth
    return
  end
  visited = visited or {}
  visited[value] = true
  for key, item in pairs(value) do
    if type(item) == "table" and not visited[item] then
      keep_tensors_in(item, visited)
    end
    if type(key) == "table" and not visited[key] then
      keep_tensors_in(key, visited)
    end
  end
end

---@param first integer
---@param own_depth integer
---@param ok boolean
---@param ... any
---@return any ...
local function close(first, own_depth, ok, ...)
  depth = own_depth -- A loop inside may have left a scope open.
  for i = 1, ok and select("#", ...) or 0 do
    local result = select(i, ...)
    if type(result) == "table" then
      keep_tensors_in(result)
    end
  end

  local last, survivors = owned_count, first - 1
  for i = first, last do
    local tensor = owned[i]
    owned[i] = false
    if tensor.scope_depth ~= 0 and tensor.handle then
      if tensor.kept then
        survivors = survivors + 1
        owned[survivors] = tensor
      else
        scope.release(tensor, "released at the end of its scope; return it from there, :keep() it or :persist() it")
      end
    end
  end

  depth, owned_count = depth - 1, first - 1
  for i = first, survivors do
    local tensor = owned[i]
    owned[i], tensor.kept = false, false
    scope.adopt(tensor)
  end
  return errors.rethrow(ok, ...)
end

---Calls `fn` and releases the tensors made inside it, except those kept or returned (also inside tables),
---which pass to the enclosing scope.
---@param fn function
---@param ... any
---@return any ...
function scope.run(fn, ...)
  depth = depth + 1
  return close(owned_count + 1, depth, xpcall(fn, errors.locate, ...))
end

---Opens a scope for one turn of a loop.
---@param owner any lives for as long as the loop does
---@return function close
function scope.open(owner)
  depth = depth + 1
  local first, own_depth = owned_count + 1, depth
  if depth == 1 then
    has_outermost_loop, outermost_loop.owner = true, owner
  end
  return function()
    has_outermost_loop = has_outermost_loop and own_depth > 1
    close(first, own_depth, true)
  end
end

---How many are open.
---@return integer
function scope.depth()
  return depth
end

---The place in the innermost scope from which scope.release_since releases.
---@return integer
function scope.mark()
  return owned_count
end

---Releases, as the end of a scope would, the tensors made since a mark. It costs nothing if there are none.
---@param mark integer
---@return integer mark the next one, past the tensors that were kept
function scope.release_since(mark)
  if owned_count == mark then
    return mark
  end
  local last = owned_count
  owned_count = mark
  for i = mark + 1, last do
    local tensor = owned[i]
    owned[i] = false
    if tensor.kept then
      owned_count = owned_count + 1
      owned[owned_count] = tensor
    elseif tensor.scope_depth ~= 0 then
      scope.release(tensor, "released at the end of a benchmark's call; :keep() it or :persist() it")
    end
  end
  return owned_count
end

return scope
