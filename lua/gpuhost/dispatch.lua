-- Allocation and kernel launches: the library's way into the C dispatcher.
local ffi = require("ffi")
local C = require("gpuhost.capi")
local check = require("gpuhost.check")
local context = require("gpuhost.context")
local devices = require("gpuhost.devices")
local errors = require("gpuhost.errors")
local scope = require("gpuhost.scope")
local tensor = require("gpuhost.tensor")

local dispatch = {}

local inputs = ffi.new("gh_tensor *[?]", C.GH_MAX_INPUTS)
local outputs = ffi.new("gh_tensor *[?]", C.GH_MAX_OUTPUTS)
local attrs = ffi.new("gh_attrs") --[[@as any]]
local sizes = ffi.new("int64_t[?]", C.GH_MAX_RANK)
local INPUTS_BYTES, OUTPUTS_BYTES = ffi.sizeof(inputs) or 0, ffi.sizeof(outputs) or 0
local ATTRS_BYTES = ffi.sizeof(attrs) or 0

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

---Fills in the attributes and inputs, and gives the device of the first tensor.
---@param attributes table?
---@param ... any
---@return string
local function stage(attributes, ...)
  ffi.fill(attrs, ATTRS_BYTES)
  ffi.fill(inputs, INPUTS_BYTES)
  ffi.fill(outputs, OUTPUTS_BYTES)
  if attributes then
    for key, value in pairs(attributes) do
      if key == "dtype" then
        attrs.has_dtype, attrs.dtype = true, tensor.DTYPE_CODES[value]
      else
        attrs[key] = value
      end
    end
  end
  local device
  for i = 1, select("#", ...) do
    local operand = select(i, ...)
    if type(operand) == "number" then
      attrs.scalars[i - 1] = operand
    elseif operand ~= nil then
      inputs[i - 1] = tensor.handle(operand, "an operand")
      device = device or operand.device
    end
  end
  return device
end

---Runs a kernel and returns the tensors that it makes.
---@param kernel string a name from host/device/launch.h
---@param attributes table? fields of gh_attrs
---@param ... gpuhost.Operand? the inputs
---@return gpuhost.Tensor
---@return gpuhost.Tensor
---@return gpuhost.Tensor
function dispatch.launch(kernel, attributes, ...)
  local device = stage(attributes, ...)
  with_memory(C.gh_dispatch, kernel_ids[kernel], inputs, attrs, context.source, outputs)
  local first = tensor.wrap(outputs[0], device)
  if outputs[1] == nil then
    return first ---@diagnostic disable-line: missing-return-value
  end
  return first, tensor.wrap(outputs[1], device), outputs[2] ~= nil and tensor.wrap(outputs[2], device) or nil --[[@as any]]
end

---Runs a kernel that writes into the given tensors, and returns the first of them.
---@param kernel string
---@param attributes table?
---@param targets gpuhost.Tensor[]
---@param ... gpuhost.Operand?
---@return gpuhost.Tensor
function dispatch.update(kernel, attributes, targets, ...)
  stage(attributes, ...)
  for i, target in ipairs(targets) do
    outputs[i - 1] = tensor.handle(target)
  end
  with_memory(C.gh_dispatch, kernel_ids[kernel], inputs, attrs, context.source, outputs)
  return targets[1]
end

return dispatch
