-- Tells which calls of a replaced operator are of a kind that has already been compared with the built-in.
local ffi = require("ffi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local json = require("gpuhost.base.json")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local kinds = {}

-- A factor may be new at every step, so after this many values only a number of another size counts as new.
local MAX_NUMBER_SETS = 16
-- Whole numbers up to this may be axes or exponents, and each has a size of its own.
local SMALL_NUMBER = 16
local PACK_BYTES = 16

---@class gpuhost.CallKind
---@field form string the tensors' devices, types and layouts, and the options
---@field numbers string the plain numbers
---@field sizes string their signs and powers of two

---@class gpuhost.CallKinds
---@field private by_form table<string, { count: integer, seen: table<string, boolean> }>
---@field private is_backward boolean
local Kinds = {}
Kinds.__index = Kinds

---@param is_backward boolean whether it matters which tensors need a gradient
---@return gpuhost.CallKinds
function kinds.new(is_backward)
  return setmetatable({ by_form = {}, is_backward = is_backward }, Kinds)
end

---@private
---@param x gpuhost.Tensor
---@return string
function Kinds:layout_of(x)
  local array = tensor.handle(x).array
  local size_bytes = array.rank * ffi.sizeof("int64_t")
  return ("%s %s %d %d %s %s%s"):format(
    x.device,
    x.dtype,
    array.rank,
    tonumber(ffi.cast("uintptr_t", array.data) % PACK_BYTES),
    tostring(self.is_backward and x.requires_grad),
    ffi.string(array.shape, size_bytes),
    ffi.string(array.stride, size_bytes)
  )
end

---@param number number
---@return string
local function size_of(number)
  local fraction, exponent = math.frexp(number)
  if number % 1 == 0 and math.abs(number) <= SMALL_NUMBER or number ~= number or math.abs(number) == math.huge then
    return "=" .. number
  end
  return (fraction < 0 and "-2^" or "2^") .. exponent
end

---Leaves out attention's mean_key_length, which changes with every token and affects no result.
---@param options table
---@return string
local function options_text(options)
  return json.encode(options.mean_key_length and tables.merge(options, { mean_key_length = 0 }) or options)
end

---@param values gpuhost.Pack the arguments, and for a backward the results too
---@return gpuhost.CallKind
function Kinds:of(values)
  local form, numbers, sizes = {}, {}, {}
  for i = 1, values.n do
    local value = values[i]
    if tensor.is_tensor(value) then
      form[#form + 1] = self:layout_of(value)
    elseif tensor.is_list(value) then
      for _, item in ipairs(value) do
        form[#form + 1] = self:layout_of(item)
      end
    elseif type(value) == "number" then
      form[#form + 1], numbers[#numbers + 1], sizes[#sizes + 1] = "number", value, size_of(value)
    else
      form[#form + 1] = check.is_plain_table(value) and options_text(value) or tostring(value)
    end
  end
  return { form = table.concat(form, "|"), numbers = table.concat(numbers, " "), sizes = table.concat(sizes, " ") }
end

---Nothing can be compared while a graph is being captured, so there the form alone has to be known.
---@param kind gpuhost.CallKind
---@return boolean
function Kinds:has(kind)
  local known = self.by_form[kind.form]
  return known ~= nil
    and (known.seen[kind.numbers] or known.count >= MAX_NUMBER_SETS and known.seen[kind.sizes] or context.graph ~= nil)
end

---@param kind gpuhost.CallKind
function Kinds:add(kind)
  local known = self.by_form[kind.form] or { count = 0, seen = {} }
  self.by_form[kind.form], known.count = known, known.count + 1
  known.seen[kind.numbers], known.seen[kind.sizes] = true, true
end

return kinds
