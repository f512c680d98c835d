-- Moving elements: to another type or device, and between tensors and Lua.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local devices = require("gpuhost.device")
local dispatch = require("gpuhost.tensor.dispatch")
local errors = require("gpuhost.base.errors")
local operator = require("gpuhost.tensor.operator")
local tensor = require("gpuhost.tensor")

local transfer = {}

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

-- Lua reads and writes 16-bit floats by way of f32.
local HOST_ARRAYS = { f32 = "float[?]", i32 = "int32_t[?]", i64 = "int64_t[?]", bool = "uint8_t[?]" }
local F32_INFINITY_BITS = 0x7f800000

---@param status integer
local function must(status)
  if status ~= C.GH_OK then
    check.fail("%s", errors.from_host())
  end
end

---The elements in row-major order, in host memory.
---@param x gpuhost.Tensor
---@param is_unread? boolean for an upload in a dry run, which reads nothing
---@return any values
---@return gpuhost.Dtype their_type
local function download(x, is_unread)
  local source = (HOST_ARRAYS[x.dtype] and x or x:to("f32")):contiguous()
  if is_unread then
    return nil, source.dtype
  end
  local values = ffi.new(HOST_ARRAYS[source.dtype], x:numel())
  must(C.gh_tensor_download(source.handle, 0, values, x:numel() * source:element_size()))
  return values, source.dtype
end

---@param values ffi.cdata*
---@param values_dtype gpuhost.Dtype
---@param shape integer[]
---@param device string?
---@return gpuhost.Tensor
local function upload(values, values_dtype, shape, device)
  local result = dispatch.allocate(shape, values_dtype, device)
  must(C.gh_tensor_upload(result.handle, 0, values, result:numel() * result:element_size()))
  return result
end

---What an argument of :to asks for.
---@param target any
---@return { dtype: gpuhost.Dtype?, device: string? }
function transfer.destination(target)
  if tensor.DTYPE_CODES[target] then
    return { dtype = target }
  elseif check.is_plain_table(target) then
    local options = check.options(target, { dtype = tensor.check_dtype, device = check.text })
    return { dtype = options.dtype, device = options.device and devices.get(options.device).name }
  end
  check.that(devices.parse(target), target, "the target", "a type (f32, bf16, f16, i32, i64, bool) or a device")
  return { device = devices.get(target).name }
end

---Converts to a type, a device or both; gives the tensor itself if it is already so.
---@type fun(x: gpuhost.Tensor, target: gpuhost.Dtype|string|{ dtype?: gpuhost.Dtype, device?: string }): gpuhost.Tensor
Tensor.to = operator.define_unless("to", function(x, target)
  if tensor.DTYPE_CODES[target] then
    return target == x.dtype
  end
  local wanted = transfer.destination(target)
  return (wanted.dtype or x.dtype) == x.dtype and (wanted.device or x.device) == x.device
end, {
  has_temporaries = true,
  passes_gradient = true,
  prepare = function(x, target)
    return x, transfer.destination(target)
  end,
  forward = function(x, target)
    if target.device and target.device ~= x.device then
      local values, values_dtype = download(x, devices.get(x.device).is_dry)
      return upload(values, values_dtype, x:shape(), target.device):to(target.dtype or x.dtype)
    end
    return (dispatch.launch("copy", { dtype = target.dtype }, x))
  end,
  backward = function(grad, x)
    return grad:to(x.device)
  end,
})

---@param x gpuhost.Tensor
---@return any
local function to_lua(x)
  local shape, values, at = x:shape(), download(x), -1
  -- LuaJIT keeps its types in the bits of NaNs, so an unusual NaN would come out as nil, or worse.
  local bits = tensor.is_float(x.dtype) and ffi.cast("int32_t *", values)
  local function read(axis)
    if axis > #shape then
      at = at + 1
      if x.dtype == "bool" then
        return values[at] ~= 0
      elseif bits and bit.band(bits[at], 0x7fffffff) > F32_INFINITY_BITS then
        return 0 / 0
      end
      return tonumber(values[at])
    end
    local list = {}
    for i = 1, shape[axis] do
      list[i] = read(axis + 1)
    end
    return list
  end
  return read(1)
end

---The elements as nested Lua lists; a tensor without axes gives its value. Waits for the device.
---@type fun(x: gpuhost.Tensor): any
Tensor.tolist = operator.define("tolist", {
  is_fixed = true,
  has_temporaries = true,
  prepare = function(x)
    return tensor.check(x)
  end,
  forward = to_lua,
})

---The value of a tensor with one element. Waits for the device.
---@type fun(x: gpuhost.Tensor): any
Tensor.item = operator.define("item", {
  is_fixed = true,
  has_temporaries = true,
  prepare = function(x)
    if tensor.check(x):numel() ~= 1 then
      check.fail("the tensor must have one element, got shape %s", tensor.shape_text(x:shape()))
    end
    return x
  end,
  forward = function(x)
    return to_lua(x:view({}))
  end,
})

---Makes a tensor from a number, a boolean or nested lists of them.
---@param data any
---@param dtype gpuhost.Dtype? by default f32, or bool for booleans
---@param device string?
---@return gpuhost.Tensor
function transfer.from_lua(data, dtype, device)
  local shape, count, first = {}, 1, data
  while check.is_plain_table(first) and #shape <= C.GH_MAX_RANK do
    check.that(#first > 0 or next(first) == nil, first, "the data", "a list")
    shape[#shape + 1], count, first = #first, count * #first, first[1]
  end
  dispatch.sizes(shape)
  dtype = dtype or type(first) == "boolean" and "bool" or "f32"
  local values_dtype, is_integer = HOST_ARRAYS[dtype] and dtype or "f32", dtype == "i32" or dtype == "i64"
  local values, at = ffi.new(HOST_ARRAYS[values_dtype], count), 0

  local function write(item, axis)
    if axis <= #shape then
      if not check.is_plain_table(item) or #item ~= shape[axis] then
        local found = check.is_plain_table(item) and #item .. " items" or errors.describe(item)
        check.fail("the lists are ragged: axis %d should have %d items, got %s", axis - 1, shape[axis], found)
      end
      for i = 1, shape[axis] do
        write(item[i], axis + 1)
      end
      return
    end
    local number = item == true and 1 or item == false and 0 or check.number(item, "each element")
    if is_integer and not tensor.holds(dtype, number) then
      check.fail("%.16g does not fit in %s", number, dtype)
    end
    values[at], at = dtype == "bool" and (number == 0 and 0 or 1) or number, at + 1
  end
  write(data, 1)
  return upload(values, values_dtype, shape, device):to(dtype)
end

return transfer
