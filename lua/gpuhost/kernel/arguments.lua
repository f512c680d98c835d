-- Checks a launch's arguments against the kernel's parameters, and lays them out for the host.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local signature = require("gpuhost.kernel.signature")
local tensor = require("gpuhost.tensor")

local arguments = {}

---@alias gpuhost.ArgumentWriter fun(value: any, call: any, allows_strides: boolean?)

---@class gpuhost.ArgumentLayout
---@field parameters gpuhost.Parameter[]
---@field offsets integer[]
---@field size_bytes integer
---@field memory ffi.cdata* holds `start`
---@field start ffi.cdata*
---@field writers gpuhost.ArgumentWriter[]

---The bits of the nearest 16-bit float, with ties to even.
---@param value number
---@param fraction_bits integer
---@return integer
local function float16_bits(value, fraction_bits)
  local unit, bias = 2 ^ fraction_bits, 2 ^ (14 - fraction_bits) - 1
  local infinity, size = (2 * bias + 1) * unit, math.abs(value)
  local sign = (value < 0 or 1 / value < 0) and 0x8000 or 0
  if size - size ~= 0 then
    return size ~= size and 0x7fff or sign + infinity
  end
  local exponent = size == 0 and 1 - bias or math.max(select(2, math.frexp(size)) - 1, 1 - bias)
  local steps = math.ldexp(size, fraction_bits - exponent) + 2 ^ 52 - 2 ^ 52
  return sign + math.min((exponent + bias - 1) * unit + steps, infinity)
end

---@param value any
---@return boolean
local function is_address(value)
  return type(value) == "cdata" and tostring(ffi.typeof(value)):find("%*") ~= nil
end

---@param parameter gpuhost.Parameter
---@param number integer its own, from 1
---@param address ffi.cdata*
---@param role string
---@param device string
---@return gpuhost.ArgumentWriter
local function pointer_writer(parameter, number, address, role, device)
  local slot, scalar = ffi.cast("const void **", address), parameter.type
  -- Bytes and 16-bit integers are how kernels look at the bits of other types, and an i64 can hold a double's.
  local takes_any = not scalar or scalar.least and scalar.size_bytes == 1
  local bits_bytes = scalar and not scalar.dtype and scalar.size_bytes
  local hint = bits_bytes == 8 and "; there is no f64, so give it an i64 to hold the bits" or ""
  return function(value, call, allows_strides)
    if not tensor.is_tensor(value) then
      slot[0] = check.that(value == nil or is_address(value), value, role, "a tensor, an FFI pointer or nil")
      call.has_addresses = call.has_addresses or value ~= nil
      return
    end
    local handle = tensor.handle(value)
    ---@cast scalar -nil
    if value.device ~= device then
      check.fail("%s is on %s, and the launch on %s", role, value.device, device)
    elseif not (takes_any or value.dtype == scalar.dtype or value:element_size() == bits_bytes) then
      check.fail("%s cannot take a tensor of %s%s", role, value.dtype, hint)
    elseif not allows_strides and not C.gh_tensor_is_contiguous(handle) then
      check.fail("%s is not contiguous; pass :contiguous(), or launch with strided = true if the kernel copes", role)
    elseif ffi.cast("uintptr_t", handle.array.data) % parameter.alignment ~= 0 then
      check.fail("%s must start at a multiple of %d bytes, and this view does not", role, parameter.alignment)
    end
    local count = call.tensor_count
    slot[0], call.tensors[count], call.is_written[count] = handle.array.data, handle, not parameter.is_const
    call.parameters[count], call.tensor_count = number - 1, count + 1
  end
end

---@param scalar gpuhost.ScalarType
---@param address ffi.cdata*
---@param role string
---@return gpuhost.ArgumentWriter
local function scalar_writer(scalar, address, role)
  local fraction_bits = scalar.dtype == "f16" and 10 or scalar.dtype == "bf16" and 7
  local slot = ffi.cast((fraction_bits and "uint16_t" or scalar.name) .. " *", address)
  if scalar.least then
    return function(value)
      local is_boxed = type(value) == "cdata" and (ffi.istype("int64_t", value) or ffi.istype("uint64_t", value))
      local number = is_boxed and tonumber(value) or check.integer(value, role)
      if not (is_boxed and scalar.size_bytes == 8) and (number < scalar.least or number >= scalar.limit) then
        check.fail("%s cannot hold %.0f", role, number)
      end
      slot[0] = value
    end
  end
  local checker = scalar.dtype == "bool" and check.boolean or check.number
  return function(value)
    checker(value, role)
    slot[0] = fraction_bits and float16_bits(value, fraction_bits) or value
  end
end

---@param size_bytes integer
---@param address ffi.cdata*
---@param role string
---@return gpuhost.ArgumentWriter
local function struct_writer(size_bytes, address, role)
  return function(value, call)
    local kind = type(value) == "cdata" and not is_address(value) and tostring(ffi.typeof(value)) or ""
    local is_aggregate = kind:find("struct ") or kind:find("union ") or kind:find("[", 1, true)
    check.that(is_aggregate, value, role, "an FFI struct or array of that size")
    if ffi.sizeof(value) ~= size_bytes then
      check.fail("%s cannot take an FFI value of %d bytes", role, ffi.sizeof(value))
    end
    ffi.copy(address, value, size_bytes)
    call.has_addresses = true
  end
end

---@param parameters gpuhost.Parameter[]
---@param device string
---@return gpuhost.ArgumentLayout
function arguments.lay_out(parameters, device)
  if #parameters > C.GH_MAX_PARAMETERS then
    check.fail("a kernel takes at most %d parameters, got %d", C.GH_MAX_PARAMETERS, #parameters)
  end
  local offsets, size_bytes, widest = {}, 0, C.GH_MAX_PARAMETER_ALIGNMENT
  for i, parameter in ipairs(parameters) do
    local alignment = parameter.is_pointer and 8 or math.min(math.max(parameter.alignment, 1), widest)
    offsets[i] = math.ceil(size_bytes / alignment) * alignment
    size_bytes = offsets[i] + parameter.size_bytes
  end
  local memory = ffi.new("char[?]", size_bytes + widest) --[[@as any]]
  local start, writers = memory + (widest - tonumber(ffi.cast("uintptr_t", memory) % widest)), {}
  for i, parameter in ipairs(parameters) do
    local address, role = start + offsets[i], ("argument %d (%s)"):format(i, signature.describe(parameter))
    writers[i] = parameter.is_pointer and pointer_writer(parameter, i, address, role, device)
      or parameter.type and scalar_writer(parameter.type, address, role)
      or struct_writer(parameter.size_bytes, address, role)
  end
  return {
    parameters = parameters,
    offsets = offsets,
    size_bytes = size_bytes,
    memory = memory,
    start = start,
    writers = writers,
  }
end

---Fills in a gh_call's arguments and tensors. They are valid until the layout is next used.
---@param layout gpuhost.ArgumentLayout
---@param call any
---@param allows_strides boolean?
---@param values gpuhost.Pack
function arguments.write(layout, call, allows_strides, values)
  local writers = layout.writers
  if values.n ~= #writers then
    check.fail("it takes %d arguments %s, got %d", #writers, signature.text(layout.parameters), values.n)
  end
  call.arguments, call.tensor_count, call.has_addresses = layout.start, 0, false
  for i = 1, #writers do
    writers[i](values[i], call, allows_strides)
  end
end

return arguments
