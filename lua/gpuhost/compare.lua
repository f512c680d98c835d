-- Compares a replacement's results with the built-in operator's.
local errors = require("gpuhost.errors")
local tensor = require("gpuhost.tensor")

local compare = {}

local TOLERANCES = { f32 = 1e-4, f16 = 4e-3, bf16 = 3e-2 }

---@param x gpuhost.Tensor
---@return string
local function type_and_shape(x)
  return x.dtype .. " " .. tensor.shape_text(x:shape())
end

---The relative L2 difference. Infinities and NaNs must be in the same places, or it is not a number.
---@param got gpuhost.Tensor
---@param expected gpuhost.Tensor
---@return number difference
---@return boolean has_nonzero
local function relative_difference(got, expected)
  got, expected = got:to("f32"), expected:to("f32")
  local agrees = got:eq(expected):logical_or(got:ne(got):logical_and(expected:ne(expected)))
  local finite = expected:abs():lt(math.huge):where(expected, 0)
  local scale = finite:abs():max():item() -- Squares of tiny or huge values would leave f32's range.
  if scale == 0 then
    return agrees:min():item() and 0 or math.huge, false
  end
  local error_energy = (agrees:where(0, got - expected) / scale):square():sum():item()
  return math.sqrt(error_energy / (finite / scale):square():sum():item()), true
end

---@param results table
---@param expected (gpuhost.Tensor|false)[]
---@param tolerance number?
---@return string? problem
---@return boolean is_telling whether every expected result had something other than zeros
function compare.results(results, expected, tolerance)
  local is_telling = true
  for i, wanted in ipairs(expected) do
    local got = results[i]
    if wanted and not tensor.is_tensor(got) then
      return ("result %d is %s, not a tensor"):format(i, errors.describe(got or nil)), false
    elseif wanted and type_and_shape(got) ~= type_and_shape(wanted) then
      return ("result %d is %s, not %s"):format(i, type_and_shape(got), type_and_shape(wanted)), false
    elseif wanted and wanted:numel() == 0 then
      is_telling = false
    elseif wanted and not tensor.is_float(wanted.dtype) then
      if got:ne(wanted):max():item() then
        return ("%d elements of result %d are different"):format(got:ne(wanted):sum():item(), i), false
      end
    elseif wanted then
      local limit = tolerance or TOLERANCES[wanted.dtype]
      local difference, has_nonzero = relative_difference(got, wanted)
      if difference > limit or difference ~= difference then
        return ("result %d has a relative L2 difference of %.3g; the tolerance is %g"):format(i, difference, limit),
          false
      end
      is_telling = is_telling and has_nonzero
    end
  end
  return nil, is_telling
end

return compare
