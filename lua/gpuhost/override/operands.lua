-- Other operands for a call that is being checked: made-up ones that tell more, and ones that differ by a rounding.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local devices = require("gpuhost.device")
local dispatch = require("gpuhost.tensor.dispatch")
local errors = require("gpuhost.base.errors")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local operands = {}

local ULP = { f32 = 2 ^ -23, bf16 = 2 ^ -7, f16 = 2 ^ -10 }
local ALIGNMENT_BYTES = 256

local draws = 0 -- The script's own random numbers must not depend on the checks.

---@param x gpuhost.Tensor contiguous
---@param low number
---@param high number
---@return gpuhost.Tensor x
local function fill_randomly(x, low, high)
  draws = draws + 1
  return dispatch.update("uniform", { alpha = high - low, beta = low, draw = draws }, { x })
end

---A copy of the values in which each floating tensor among the first `count` is what `convert` gives for it.
---@param values gpuhost.Pack
---@param count integer
---@param convert fun(x: gpuhost.Tensor): gpuhost.Tensor?
---@return gpuhost.Pack? converted nil if `convert` never gave a tensor
local function map_floats(values, count, convert)
  local mapped, has_changed = tables.merge(values), false
  local function map(value)
    if tensor.is_list(value) then
      return tables.map(value, map)
    end
    local made = tensor.is_tensor(value) and ULP[value.dtype] and value:numel() > 0 and convert(value)
    if made then
      made.requires_grad, has_changed = value.requires_grad, true
    end
    return made or value
  end
  for i = 1, count do
    mapped[i] = map(values[i])
  end
  return has_changed and mapped or nil
end

---Random values from `base` to twice that, with the strides and the alignment of `x`. They last until the scope ends.
---@param x gpuhost.Tensor
---@param base number
---@return gpuhost.Tensor
local function laid_out_as(x, base)
  local array, item_bytes = x.handle.array, x:element_size()
  local offset_bytes = tonumber(ffi.cast("uintptr_t", array.data) % ALIGNMENT_BYTES)
  local count = offset_bytes / item_bytes + 1
  for axis = 0, x:dim() - 1 do
    count = count + (x:size(axis) - 1) * x:stride(axis)
  end
  local memory = fill_randomly(dispatch.allocate({ count }, x.dtype, x.device), base, 2 * base)
  local start, out = ffi.cast("char *", memory.handle.array.data) + offset_bytes, ffi.new("gh_tensor *[1]")
  local device = devices.get(x.device).handle
  errors.check(C.gh_tensor_borrow(device, start, array.dtype, array.rank, array.shape, array.stride, out))
  return tensor.wrap(out[0], x.device)
end

---A fresh model is full of zeros and ones, beside which a replacement may ignore an operand and still be right. This
---puts random values in place of each tensor whose elements are all equal.
---@param values gpuhost.Pack
---@param count integer how many of the values are operands
---@return gpuhost.Pack? made_up nil if there is no such tensor
function operands.made_up(values, count)
  return map_floats(values, count, function(x)
    local least = x:min():item()
    local is_plain = x:numel() > 1 or least == 0 or least == 1
    if is_plain and math.abs(least) < math.huge and least == x:max():item() then
      return laid_out_as(x, least == 0 and 0.25 or 1.25 * least) -- Even one value alone is then another.
    end
  end)
end

---The values with each floating element moved up or down by about one unit in its last place.
---@param values gpuhost.Pack
---@return gpuhost.Pack
function operands.shaken(values)
  return map_floats(values, values.n, function(x)
    local is_up = fill_randomly(dispatch.allocate(x:shape(), "f32", x.device), 0, 1):lt(0.5)
    return (x:to("f32") * is_up:where(1 + ULP[x.dtype], 1 - ULP[x.dtype])):to(x.dtype)
  end) or values
end

return operands
