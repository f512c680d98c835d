-- Allocation and kernel launches: the library's way into the C dispatcher.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local scope = require("gpuhost.tensor.scope")
local tensor = require("gpuhost.tensor")

local dispatch = {}

local CALL = "struct { gh_attrs attrs; gh_tensor *inputs[GH_MAX_INPUTS], *outputs[GH_MAX_OUTPUTS]; }"
local pending = ffi.new(CALL) --[[@as any]]
local attrs, inputs, outputs, CALL_BYTES = pending.attrs, pending.inputs, pending.outputs, ffi.sizeof(pending) or 0
local sizes = ffi.new("int64_t[?]", C.GH_MAX_RANK)

local kernel_ids = setmetatable({}, {
  __index = function(ids, name)
    ids[name] = C.gh_kernel_find(name)
    return ids[name]
  end,
})

---Calls a C function that allocates; if the device is full, collects dead tensors and tries once more.
---@param allocate function
---@param a any
---@param b any
---@param c any
---@param d any
---@param e any
local function with_memory(allocate, a, b, c, d, e)
  local status = allocate(a, b, c, d, e)
  if status == C.GH_ERR_DEVICE_MEMORY then
    scope.collect()
    status = allocate(a, b, c, d, e)
  end
  if status ~= C.GH_OK then
    check.fail("%s", errors.from_host())
  end
end

---A list of integers as C takes it: a count, and an array that is valid until the next call.
---@param list integer[]
---@return integer count
---@return ffi.cdata* array
function dispatch.sizes(list)
  if #list > C.GH_MAX_RANK then
    check.fail("a tensor has at most %d axes, got %s", C.GH_MAX_RANK, tensor.shape_text(list))
  end
  for i, size in ipairs(list) do
    sizes[i - 1] = size
  end
  return #list, sizes
end

---An uninitialised tensor.
---@param shape integer[]
---@param dtype gpuhost.Dtype
---@param device_name? string
---@return gpuhost.Tensor
function dispatch.allocate(shape, dtype, device_name)
  local device = devices.get(device_name)
  local rank, array = dispatch.sizes(shape)
  with_memory(C.gh_tensor_create, device.handle, tensor.DTYPE_CODES[dtype], rank, array, outputs)
  return tensor.wrap(outputs[0], device.name)
end

-- The functions below run for every kernel. They take a fixed number of operands and have no loop on their
-- usual path, since the JIT compiler gives up on variadic calls and on loops that run once.

---Puts an operand in its slot, and gives its device if it is a tensor.
---@param slot integer
---@param operand gpuhost.Operand?
---@return string?
local function set_operand(slot, operand)
  if type(operand) == "number" then
    attrs.scalars[slot] = operand
  elseif operand ~= nil then
    inputs[slot] = tensor.handle(operand, "an operand")
    return operand.device
  end
end

---Fills in the attributes and inputs, and gives the device of the first tensor.
---@return string
local function set_arguments(attributes, a, b, c, d, e, f)
  ffi.fill(pending, CALL_BYTES)
  if attributes then
    for key, value in pairs(attributes) do
      if key == "dtype" then
        attrs.has_dtype, attrs.dtype = true, tensor.DTYPE_CODES[value]
      else
        attrs[key] = value
      end
    end
  end
  local first, second, third = set_operand(0, a), set_operand(1, b), set_operand(2, c)
  set_operand(3, d)
  set_operand(4, e)
  set_operand(5, f)
  return first or second or third or ""
end

---Runs a kernel on up to six operands, and returns the tensors that it makes.
---@param kernel string a name from host/device/launch.h
---@param attributes table? fields of gh_attrs
---@return gpuhost.Tensor
---@return gpuhost.Tensor?
---@return gpuhost.Tensor?
function dispatch.launch(kernel, attributes, a, b, c, d, e, f)
  local device = set_arguments(attributes, a, b, c, d, e, f)
  with_memory(C.gh_dispatch, kernel_ids[kernel], inputs, attrs, context.source, outputs)
  local first, second, third = tensor.wrap(outputs[0], device), outputs[1], outputs[2]
  if second == nil then
    return first
  end
  return first, tensor.wrap(second, device), third ~= nil and tensor.wrap(third, device) or nil
end

---Runs a kernel that writes into the given tensors, and returns the first of them.
---@param kernel string
---@param attributes table?
---@param targets gpuhost.Tensor[]
---@return gpuhost.Tensor
function dispatch.update(kernel, attributes, targets, a, b, c, d, e, f)
  set_arguments(attributes, a, b, c, d, e, f)
  outputs[0] = tensor.handle(targets[1])
  outputs[1] = targets[2] and tensor.handle(targets[2])
  outputs[2] = targets[3] and tensor.handle(targets[3])
  with_memory(C.gh_dispatch, kernel_ids[kernel], inputs, attrs, context.source, outputs)
  return targets[1]
end

return dispatch
