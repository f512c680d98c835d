-- Compares a replacement's results with the built-in operator's.
local errors = require("gpuhost.base.errors")
local scope = require("gpuhost.tensor.scope")
local tensor = require("gpuhost.tensor")

local compare = {}

local TOLERANCES = { f32 = 1e-4, f16 = 4e-3, bf16 = 3e-2 }
-- The worst of millions of elements lies further out than their mean does, and so does a mean of only a few.
local ELEMENT_SLACK, SHORTEST_LINE = 2, 8
-- A result has cancelled if roundings move it by so many tolerances. Two such may differ by a few of those moves.
local CANCELLED, NOISE_SLACK = 10, 4
-- Kernels add in f32, so a row that should cancel to zeros keeps less than this share of a typical row's size.
local F32_NOISE = 1e-4
local LEAST_MASK = 9000 -- Takes in -1e4 as bf16 stores it.

---@param x gpuhost.Tensor
---@return string
local function type_and_shape(x)
  return x.dtype .. " " .. tensor.shape_text(x:shape())
end

---The position of an element, such as "[3, 0]", from its number in row-major order.
---@param number integer
---@param shape integer[]
---@return string
local function position_text(number, shape)
  local position = {}
  for axis = #shape, 1, -1 do
    position[axis], number = number % shape[axis], math.floor(number / shape[axis])
  end
  return tensor.shape_text(position)
end

---The greatest of some ratios, and which it is.
---@param ratios gpuhost.Tensor
---@return number ratio
---@return integer number
local function worst(ratios)
  local ratio, number = ratios:flatten():max(0)
  return ratio:item(), number:item()
end

---Where values such as -1e9 stand for minus infinity. Beside them, any error in the others would look small.
---@param expected gpuhost.Tensor
---@return gpuhost.Tensor
local function masked(expected)
  local largest = expected:lt(math.huge):where(expected, 0):max():item()
  return expected:lt(-math.max(LEAST_MASK, 100 * largest))
end

---Where two tensors are equal, or both NaN.
---@param a gpuhost.Tensor
---@param b gpuhost.Tensor
---@return gpuhost.Tensor
function compare.agreement(a, b)
  return a:eq(b):logical_or_(a:ne(a):logical_and_(b:ne(b)))
end

---@param x gpuhost.Tensor
---@param axis integer
---@return gpuhost.Tensor
local function root_mean_square(x, axis)
  return x:square():mean(axis, { keepdim = true }):sqrt_()
end

---@param x gpuhost.Tensor
---@return number
local function norm(x)
  return math.sqrt(x:square():sum():item())
end

---The geometric mean of the sizes that are not 0, which a few outliers hardly move.
---@param sizes gpuhost.Tensor
---@return number
local function typical(sizes)
  local is_positive = sizes:gt(0)
  return math.exp(is_positive:where(sizes, 1):log_():sum():item() / math.max(is_positive:sum():item(), 1))
end

---Judges each row and each channel, and then each element. A formula's rounding errors follow the size of the values
---that went into a result, for which its neighbours stand.
---@param misses gpuhost.Tensor by row and channel
---@param sizes gpuhost.Tensor of the expected values
---@param is_blank_row gpuhost.Tensor
---@param tolerance number
---@return "row"|"channel"|"element"? part the kind of the worst one, if it is over its limit
---@return integer number
---@return number ratio
local function worst_part(misses, sizes, is_blank_row, tolerance)
  local line_sizes, part, part_number, part_ratio = {}, nil, 0, tolerance
  for axis, line in ipairs({ "channel", "row" }) do
    line_sizes[axis] = root_mean_square(sizes, axis - 1)
    local own_misses = root_mean_square(misses, axis - 1)
    local typical_size = typical(line_sizes[axis])
    local ratios = own_misses / (line_sizes[axis] + typical_size / 4)
    if line == "row" then -- However small its values should be, a row of zeros was not computed.
      local is_lost = is_blank_row:logical_and(line_sizes[axis]:gt(F32_NOISE * typical_size))
      ratios = is_lost:where(own_misses / line_sizes[axis], ratios)
    end
    local ratio, number = worst(ratios)
    if ratio > part_ratio and sizes:size(axis - 1) >= SHORTEST_LINE then
      part, part_number, part_ratio = line, number, ratio
    end
  end
  if part then
    return part, part_number, part_ratio
  end
  local whole_size = math.sqrt(sizes:square():mean():item())
  local ratio, number = worst(misses / (sizes + line_sizes[1]:maximum(line_sizes[2]):maximum(whole_size)))
  return ratio > ELEMENT_SLACK * tolerance and "element" or nil, number, ratio
end

---@param got gpuhost.Tensor
---@param expected gpuhost.Tensor
---@param tolerance number
---@param sensitivity? fun(): gpuhost.Tensor
---@return string? problem
---@return boolean has_nonzero
local function float_problem(got, expected, tolerance, sensitivity)
  local shape = expected:shape()
  local width = shape[#shape] or 1
  got, expected = got:to("f32"):reshape(-1, width), expected:to("f32"):reshape(-1, width)
  local function element_problem(number)
    local function value(x)
      return x:flatten():select(0, number):item()
    end
    return ("has %.5g at %s, not %.5g"):format(value(got), position_text(number, shape), value(expected))
  end

  -- Infinities and NaNs must be in the same places, or the difference is no number.
  local agrees, is_masked = compare.agreement(got, expected), masked(expected)
  agrees:logical_or_((got / expected - 1):abs_():le(tolerance):logical_and_(is_masked))
  local sizes = expected:abs():lt(math.huge):logical_and_(is_masked:logical_not()):where(expected, 0):abs_()
  local misses = agrees:where(0, got - expected):abs_()
  local has_nonzero, scale = sizes:max():item() > 0, sizes:maximum(misses):max():item()
  if misses:max():item() == 0 then
    return nil, has_nonzero or is_masked:max():item()
  end
  sizes:div_(scale) -- Squares of tiny or huge values would leave f32's range.
  local size, difference, noise = norm(sizes), norm(misses:div_(scale)), nil
  local function noise_of_roundings()
    noise = noise or sensitivity and sensitivity():reshape(-1, width) / scale or sizes * 0
    return noise
  end
  if difference > tolerance * size or difference ~= difference then
    -- Where all terms cancel, both results are nothing but rounding errors, and tell as little as zeros.
    if
      norm(noise_of_roundings()) > CANCELLED * tolerance * size
      and difference <= NOISE_SLACK * norm(noise_of_roundings())
    then
      return nil, false
    elseif not has_nonzero then
      return element_problem((select(2, worst(agrees:where(0, 1))))), false
    end
    return ("has a relative L2 difference of %.3g; the tolerance is %g"):format(difference / size, tolerance), true
  end

  local is_blank_row = got:eq(0):min(1, { keepdim = true })
  local part, number, ratio = worst_part(misses, sizes, is_blank_row, tolerance)
  if part then
    part, number, ratio = worst_part(misses:sub_(noise_of_roundings()):relu_(), sizes, is_blank_row, tolerance)
  end
  if part == "element" then
    return element_problem(number), true
  end
  local place = part == "row" and position_text(number, { unpack(shape, 1, #shape - 1) }) or number
  return part and ("differs by %.3g of its size in %s %s; the tolerance is %g"):format(ratio, part, place, tolerance),
    true
end

---@param results table
---@param expected (gpuhost.Tensor|false)[]
---@param tolerance number?
---@param sensitivity? fun(number: integer): gpuhost.Tensor by how much each element of a result may miss, besides
---@return string? problem
---@return boolean is_telling whether every expected result had something other than zeros
function compare.results(results, expected, tolerance, sensitivity)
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
      local allowance = sensitivity and function()
        return sensitivity(i)
      end
      local problem, has_nonzero =
        scope.run(float_problem, got, wanted, tolerance or TOLERANCES[wanted.dtype], allowance)
      if problem then
        return ("result %d %s"):format(i, problem), false
      end
      is_telling = is_telling and has_nonzero
    end
  end
  return nil, is_telling
end

return compare
