-- gh.from_pointer: a tensor over memory that another library owns.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local dispatch = require("gpuhost.tensor.dispatch")
local errors = require("gpuhost.base.errors")
local tensor = require("gpuhost.tensor")

local pointer = {}

---@param value any
---@param role string
---@return integer[]
local function counts(value, role)
  for _, size in ipairs(check.table(value, role)) do
    check.count(size, "each of " .. role)
  end
  return value
end

local OPTIONS = { dtype = tensor.check_dtype, device = check.text, strides = counts }

---@param data ffi.cdata*
---@param shape integer[]
---@param options { dtype: gpuhost.Dtype, device?: string, strides?: integer[] }
---@return gpuhost.Tensor
function pointer.borrow(data, shape, options)
  local device, out = devices.get(options.device), ffi.new("gh_tensor *[1]")
  local rank, sizes = dispatch.sizes(shape)
  if options.strides and #options.strides ~= rank then
    check.fail("shape %s needs %d strides, got %d", tensor.shape_text(shape), rank, #options.strides)
  end
  local strides = options.strides and ffi.new("int64_t[?]", rank + 1, options.strides)
  errors.check(C.gh_tensor_borrow(device.handle, data, tensor.DTYPE_CODES[options.dtype], rank, sizes, strides, out))
  return tensor.wrap(out[0], device.name)
end

---A tensor over device memory that gpuhost neither frees nor keeps alive.
---@param address ffi.cdata*|integer an FFI pointer or array, or a CUdeviceptr
---@param shape integer[]
---@param options? { dtype?: gpuhost.Dtype, device?: string, strides?: integer[] } f32 and row-major by default
---@return gpuhost.Tensor
function pointer.to_tensor(address, shape, options)
  local checked = check.options(options, OPTIONS, { dtype = "f32" })
  local is_address, data = pcall(ffi.cast, "void *", address)
  is_address = is_address and (type(address) == "cdata" or check.is_integer(address) and address >= 0)
  check.that(is_address, address, "the address", "an FFI pointer or an integer")
  context.has_lent_pointers = true
  return pointer.borrow(data, counts(shape, "the sizes"), checked)
end

return pointer
