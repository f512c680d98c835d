-- The self-test's assertions. All comparing is done on the CPU, and NaN passes only where NaN is expected.
local gh = require("gpuhost")
local tensor = require("gpuhost.tensor")

local expect = {}

---@param holds any
---@param format string
---@param ... any
function expect.that(holds, format, ...)
  if not holds then
    error(format:format(...), 0)
  end
end

---@param got gpuhost.Tensor?
---@param expected gpuhost.Tensor
---@param label string
---@return gpuhost.Tensor got
---@return gpuhost.Tensor expected both flat, on the CPU, and in f32 if they are floats
local function side_by_side(got, expected, label)
  expect.that(got, "%s is missing", label)
  ---@cast got -nil
  local kinds, flat = {}, {}
  for i, x in ipairs({ got, expected }) do
    kinds[i] = x.dtype .. " " .. tensor.shape_text(x:shape())
    flat[i] =
      x:detach():to({ device = "cpu", dtype = tensor.is_float(x.dtype) and "f32" or x.dtype }):reshape({ x:numel() })
  end
  expect.that(kinds[1] == kinds[2], "%s is %s, expected %s", label, kinds[1], kinds[2])
  return flat[1], flat[2]
end

---Element by element.
---@param got gpuhost.Tensor?
---@param expected gpuhost.Tensor
---@param tolerance gpuhost.Tolerance
---@param label string
function expect.close(got, expected, tolerance, label)
  got, expected = side_by_side(got, expected, label)
  if expected:numel() == 0 then
    return
  end
  local agrees = got:eq(expected):logical_or(got:ne(got):logical_and(expected:ne(expected)))
  if next(tolerance) then
    local size = expected:abs():lt(math.huge):where(expected:abs(), 0)
    local allowed = size * (tolerance.rtol or 0) + (size:max() * (tolerance.scaled or 0) + (tolerance.atol or 0))
    agrees = agrees:logical_or((got - expected):abs():le(allowed))
  end
  if not agrees:min():item() then
    local at = gh.ops.argmin(agrees:to("i32")):item()
    local values = { tostring(got:select(0, at):item()), tostring(expected:select(0, at):item()) }
    local wrong = agrees:logical_not():sum():item()
    local message = "%s: element %d is %s, expected %s; %d of %d are off"
    expect.that(false, message, label, at, values[1], values[2], wrong, got:numel())
  end
end

---In the Euclidean norm, relative to that of `expected`, which must not be zero.
---@param got gpuhost.Tensor?
---@param expected gpuhost.Tensor
---@param limit number
---@param label string
function expect.near(got, expected, limit, label)
  got, expected = side_by_side(got, expected, label)
  local difference = math.sqrt((got - expected):square():sum():item() / expected:square():sum():item())
  expect.that(difference <= limit, "%s: the relative L2 difference is %.3g, and the limit %g", label, difference, limit)
end

---@param fragment string what the error must contain
---@param fn function
function expect.error(fragment, fn)
  local ok, message = pcall(fn)
  expect.that(not ok, "there was no error; expected one with '%s'", fragment)
  expect.that(tostring(message):find(fragment, 1, true), "%s", tostring(message))
end

return expect
