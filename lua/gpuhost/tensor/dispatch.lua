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
local ATTRS_BYTES = ffi.sizeof(attrs) or 0
local sizes = ffi.new("int64_t[?]", C.GH_MAX_RANK)

---By name: a kernel's number, and its own member of the pending attributes.
---@type table<string, { id: integer, member: string, attrs: any }>
local kernels = setmetatable({}, {
  __index = function(known, name)
    local id = C.gh_kernel_find(name)
    assert(id >= 0, name)
    local member = ffi.string(C.gh_kernel_attrs_member(id))
    known[name] = { id = id, member = member, attrs = attrs[member] }
    return known[name]
  end,
})

---Calls a C function that allocates; if the device is full, collects dead tensors and tries once more.
---@param allocate function takes the arguments that follow
local function with_memory(allocate, a, b, c, d, e, f)
  local status = allocate(a, b, c, d, e, f)
  if status == C.GH_ERR_DEVICE_MEMORY then
    scope.collect()
    status = allocate(a, b, c, d, e, f)
  end
  if status ~= C.GH_OK then
    check.fail("%s", errors.from_host())
  end
end

---An FFI function refuses a surplus argument, even nil.
---@return integer status
local function create(device, dtype, rank, shape, out)
  return C.gh_tensor_create(device, dtype, rank, shape, out)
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
  with_memory(create, device.handle, tensor.DTYPE_CODES[dtype], rank, array, outputs)
  return tensor.wrap(outputs[0], device.name)
end

-- The functions below run for every kernel. They take a fixed number of operands and have no loop on their
-- usual path, since the JIT compiler gives up on variadic calls and on loops that run once.

---Puts an operand in its slot, and gives its device if it is a tensor. Only formulas take numbers.
---@param own any the kernel's attributes
---@param slot integer
---@param operand gpuhost.Operand?
---@return string?
local function set_operand(own, slot, operand)
  if type(operand) == "number" and slot < C.GH_FORMULA_INPUTS then
    own.scalars[slot] = operand
  elseif operand ~= nil then
    inputs[slot] = tensor.handle(operand, "an operand")
    return operand.device
  end
end

---@param own any a kernel's member of gh_attrs
---@param attributes table
local function set_attributes(own, attributes)
  for key, value in pairs(attributes) do
    if key == "dtype" then
      own.has_dtype, own.dtype = true, tensor.DTYPE_CODES[value]
    else
      own[key] = value
    end
  end
end

---Attributes in the form that C takes, for a kernel that is launched with the same ones again and again.
---@param name string the kernel
---@param attributes table
---@return ffi.cdata*
function dispatch.prepared(name, attributes)
  local prepared = ffi.new("gh_attrs") --[[@as any]]
  set_attributes(prepared[kernels[name].member], attributes)
  return prepared
end

---The same for a kernel with one attribute, by that attribute's value.
---@param name string
---@param key string
---@return table<any, ffi.cdata*>
function dispatch.prepared_by(name, key)
  return setmetatable({}, {
    __mode = "v",
    __index = function(known, value)
      local prepared = dispatch.prepared(name, { [key] = value })
      known[value] = prepared
      return prepared
    end,
  })
end

---Fills in the attributes and inputs, and gives the device of the first tensor.
---@return string
local function set_arguments(own, attributes, a, b, c, d, e, f, rest)
  ffi.fill(pending, CALL_BYTES)
  if type(attributes) == "cdata" then
    ffi.copy(attrs, attributes, ATTRS_BYTES)
  elseif attributes then
    set_attributes(own, attributes)
  end
  local first, second, third = set_operand(own, 0, a), set_operand(own, 1, b), set_operand(own, 2, c)
  set_operand(own, 3, d)
  set_operand(own, 4, e)
  set_operand(own, 5, f)
  if rest then
    set_operand(own, 6, rest[1])
    set_operand(own, 7, rest[2])
    set_operand(own, 8, rest[3])
  end
  return first or second or third or ""
end

---Runs a kernel, and returns the tensors that it makes.
---@param name string a kernel of host/device/launch.h
---@param attributes table|ffi.cdata*|nil fields of the kernel's member of gh_attrs
---@param rest? table up to three operands after the sixth
---@return gpuhost.Tensor
---@return gpuhost.Tensor?
---@return gpuhost.Tensor?
---@return gpuhost.Tensor?
function dispatch.launch(name, attributes, a, b, c, d, e, f, rest)
  local kernel = kernels[name]
  local device = set_arguments(kernel.attrs, attributes, a, b, c, d, e, f, rest)
  with_memory(C.gh_dispatch, kernel.id, inputs, attrs, context.source, outputs)
  local first, second, third, fourth = tensor.wrap(outputs[0], device), outputs[1], outputs[2], outputs[3]
  if second == nil then
    return first
  end
  return first,
    tensor.wrap(second, device),
    third ~= nil and tensor.wrap(third, device) or nil,
    fourth ~= nil and tensor.wrap(fourth, device) or nil
end

---Runs a kernel that writes into the given tensors, and returns the first of them.
---@param name string
---@param attributes table|ffi.cdata*|nil
---@param targets (gpuhost.Tensor?)[]
---@param rest? table up to three operands after the sixth
---@return gpuhost.Tensor
function dispatch.update(name, attributes, targets, a, b, c, d, e, f, rest)
  local kernel = kernels[name]
  set_arguments(kernel.attrs, attributes, a, b, c, d, e, f, rest)
  outputs[0] = targets[1] and tensor.handle(targets[1])
  outputs[1] = targets[2] and tensor.handle(targets[2])
  outputs[2] = targets[3] and tensor.handle(targets[3])
  outputs[3] = targets[4] and tensor.handle(targets[4])
  with_memory(C.gh_dispatch, kernel.id, inputs, attrs, context.source, outputs)
  return targets[1] --[[@as gpuhost.Tensor]]
end

local lists = ffi.new("gh_tensor_lists") --[[@as any]]

---Fills in one of the lists, and gives the tensor that stands for the operand.
---@param list integer
---@param operand any a tensor, or a list of them
---@return gpuhost.Tensor
local function set_list(list, operand)
  lists.members[list][0] = nil
  if not tensor.is_list(operand) then
    return operand
  end
  assert(#operand <= C.GH_MAX_LISTED)
  lists.count = #operand
  for i, member in ipairs(operand) do
    lists.members[list][i - 1] = tensor.handle(member)
  end
  return operand[1]
end

---As dispatch.update, for a kernel whose two targets and first operand may be lists (see gh_tensor_lists).
---@param name string
---@param attributes table
---@param targets any[]
---@param a any
---@param b? gpuhost.Tensor
function dispatch.update_lists(name, attributes, targets, a, b)
  local kernel = kernels[name]
  set_arguments(kernel.attrs, attributes, set_list(C.GH_LIST_INPUT_0, a), b)
  outputs[0] = tensor.handle(set_list(C.GH_LIST_OUTPUT_0, targets[1]))
  outputs[1] = tensor.handle(set_list(C.GH_LIST_OUTPUT_1, targets[2]))
  with_memory(C.gh_dispatch, kernel.id, inputs, attrs, context.source, outputs, lists)
end

return dispatch
