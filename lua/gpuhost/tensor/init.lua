-- The Tensor class: a handle, and what can be asked of it without running anything. Operators add their
-- methods from gpuhost/tensor/ops. A returned call of a built-in or C function stands in parentheses, since the JIT
-- compiler gives up on a function that ends in such a tail call.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local errors = require("gpuhost.base.errors")
local lookups = require("gpuhost.base.lookups")
local missing = require("gpuhost.tensor.missing")
local scope = require("gpuhost.tensor.scope")

---@alias gpuhost.Dtype "f32"|"bf16"|"f16"|"i32"|"i64"|"bool"
---@alias gpuhost.Operand gpuhost.Tensor|number

---@class gpuhost.Tensor
---@field dtype gpuhost.Dtype
---@field device string
---@field requires_grad boolean
---@field grad gpuhost.Tensor?
---@field handle any the library's own, like those below; false once released
---@field node gpuhost.Node?
---@field scope_depth integer
---@field kept boolean
---@field released_by string
---@field is_parameter boolean?
---@operator add(gpuhost.Operand): gpuhost.Tensor
---@operator sub(gpuhost.Operand): gpuhost.Tensor
---@operator mul(gpuhost.Operand): gpuhost.Tensor
---@operator div(gpuhost.Operand): gpuhost.Tensor
---@operator mod(gpuhost.Operand): gpuhost.Tensor
---@operator pow(gpuhost.Operand): gpuhost.Tensor
---@operator unm: gpuhost.Tensor
local Tensor = {}
local getmetatable, setmetatable, type = getmetatable, setmetatable, type -- Every operator calls these.

local metatable = { __name = "a tensor" }
local tensor = { Tensor = Tensor, metatable = metatable }

---The names that no method may have, since a tensor's own field would hide it.
---@type table<string, boolean>
local FIELDS = {}
tensor.FIELDS = FIELDS
for name in
  ("dtype device requires_grad grad gradient handle node scope_depth kept released_by is_parameter"):gmatch("%S+")
do
  FIELDS[name] = true
end

-- `grad` is kept under another name, so that every assignment to it is seen.
function metatable.__index(x, key)
  local method = Tensor[key]
  if method then
    return method
  elseif key == "grad" then
    return (rawget(x, "gradient"))
  elseif type(key) == "number" then
    errors.raise("tensors are not indexed with [%s]; use :select(axis, index), :slice or :tolist", key)
  elseif not FIELDS[key] and type(key) == "string" and lookups.use_of(key) == "call" then
    missing.operator(key, Tensor)
  end
end

function metatable.__newindex(x, key, value)
  if key == "grad" then
    rawset(x, "gradient", value ~= nil and tensor.check(value, "a gradient"):persist() or nil)
  elseif key == "data" or type(key) == "number" then
    local message = "assigning to %s does not change a tensor; use :copy_ or :fill_ on it or on a view"
    errors.raise(message, errors.describe(key))
  else
    rawset(x, key, value)
  end
end

---@type table<gpuhost.Dtype, integer>
tensor.DTYPE_CODES = {}
local DTYPE_NAMES, dtype_list = {}, {}
for code = C.GH_DTYPE_COUNT - 1, 0, -1 do
  local name = ffi.string(C.gh_dtype_name(code))
  DTYPE_NAMES[code], tensor.DTYPE_CODES[name], dtype_list[#dtype_list + 1] = name, code, name
end

tensor.check_dtype = check.one_of(dtype_list)

---@param dtype gpuhost.Dtype
---@return boolean
function tensor.is_float(dtype)
  return dtype == "f32" or dtype == "bf16" or dtype == "f16"
end

---Whether a number is an integer that the type holds; for bool, that i64 holds, to which it is promoted.
---@param dtype gpuhost.Dtype no float
---@param number number
---@return boolean
function tensor.holds(dtype, number)
  local limit = dtype == "i32" and 2 ^ 31 or 2 ^ 63
  return number == math.floor(number) and number >= -limit and number < limit
end

---Whether a value is a tensor, released or not.
---@param value any
---@return boolean
function tensor.is_tensor(value)
  return getmetatable(value) == metatable
end

---Whether an argument is a list of tensors, as cat takes.
---@param value any
---@return boolean
function tensor.is_list(value)
  return type(value) == "table" and getmetatable(value) == nil and getmetatable(value[1]) == metatable
end

---Takes over a handle from C, for the innermost scope.
---@param handle ffi.cdata*
---@param device string
---@return gpuhost.Tensor
function tensor.wrap(handle, device)
  local made = setmetatable({
    handle = handle,
    dtype = DTYPE_NAMES[
      (handle --[[@as any]]).array.dtype
    ],
    device = device,
    requires_grad = false,
    scope_depth = -1,
    kept = false,
    released_by = "",
    node = nil,
  }, metatable)
  scope.adopt(made)
  return made
end

---The C handle of what must be a live tensor.
---@param value any
---@param role? string
---@return any
function tensor.handle(value, role)
  if getmetatable(value) ~= metatable then
    check.that(false, value, role or "the input", "a tensor")
  elseif not value.handle then
    check.fail("this %s tensor was %s", value.dtype, value.released_by)
  end
  return value.handle
end

---A checker for a live tensor.
---@param value any
---@param role? string
---@return gpuhost.Tensor
function tensor.check(value, role)
  tensor.handle(value, role)
  return value
end

local view_out = ffi.new("gh_tensor *[1]")

---Calls one of C's view functions on a tensor, with the none, two or four arguments that come before its `out`.
---@param x gpuhost.Tensor
---@param make function
---@return gpuhost.Tensor? view
---@return integer status
function tensor.try_view(x, make, a, b, c, d)
  local handle = tensor.handle(x)
  local status = not a and make(handle, view_out)
    or not c and make(handle, a, b, view_out)
    or make(handle, a, b, c, d, view_out)
  return status == C.GH_OK and tensor.wrap(view_out[0], x.device) or nil, status
end

---As try_view, but raises on failure.
---@param x gpuhost.Tensor
---@param make function
---@return gpuhost.Tensor
function tensor.view(x, make, a, b, c, d)
  return tensor.try_view(x, make, a, b, c, d) or check.fail("%s", errors.from_host()) --[[@as gpuhost.Tensor]]
end

---@param sizes integer[]
---@return string
function tensor.shape_text(sizes)
  local parts = {}
  for i, size in ipairs(sizes) do
    parts[i] = ("%d"):format(size)
  end
  return "[" .. table.concat(parts, ", ") .. "]"
end

---Resolves an axis, which may count from the end, among `count` of them (by default, the tensor's).
---@param x gpuhost.Tensor
---@param axis any
---@param count? integer
---@return integer
function tensor.axis(x, axis, count)
  count = count or tensor.handle(x).array.rank
  check.integer(axis, "the axis")
  if axis < -count or axis >= count then
    check.fail("axis %d is out of range for shape %s", axis, tensor.shape_text(x:shape()))
  end
  return axis < 0 and axis + count or axis
end

---As tensor.axis, but a tensor without axes counts as one element along axis 0.
---@param x any
---@param axis any
---@return integer
function tensor.line_axis(x, axis)
  return (tensor.axis(x, axis, math.max(tensor.handle(x).array.rank, 1)))
end

---@param x gpuhost.Tensor
---@param field "shape"|"stride"
---@param axis integer?
---@return any
local function per_axis(x, field, axis)
  local array = tensor.handle(x).array
  if axis ~= nil then
    return (tonumber(array[field][tensor.axis(x, axis)]))
  end
  local list = {}
  for i = 1, array.rank do
    list[i] = tonumber(array[field][i - 1])
  end
  return list
end

---The sizes of all axes, as a Lua list.
---@return integer[]
function Tensor:shape()
  return per_axis(self, "shape")
end

---The size of one axis.
---@param axis integer
---@return integer
---@overload fun(self: gpuhost.Tensor): integer[]
function Tensor:size(axis)
  return per_axis(self, "shape", axis)
end

---How many elements lie between neighbours along one axis.
---@param axis integer
---@return integer
---@overload fun(self: gpuhost.Tensor): integer[]
function Tensor:stride(axis)
  return per_axis(self, "stride", axis)
end

---The number of axes.
---@return integer
function Tensor:dim()
  return tensor.handle(self).array.rank
end

---The number of elements.
---@return integer
function Tensor:numel()
  return (tonumber(tensor.handle(self).numel)) --[[@as integer]]
end

---The size of one element in bytes.
---@return integer
function Tensor:element_size()
  return (C.gh_dtype_size(tensor.handle(self).array.dtype))
end

---Whether the elements lie in row-major order without gaps.
---@return boolean
function Tensor:is_contiguous()
  return (C.gh_tensor_is_contiguous(tensor.handle(self)))
end

---The device address of the first element. It keeps nothing alive.
---@return ffi.cdata*
function Tensor:data_ptr()
  if context.graph and self.device == "cpu" then
    check.fail("a graph on the cpu replays only operators, so code that uses data_ptr cannot be captured")
  end
  context.has_lent_pointers = true
  C.gh_tensor_lend(tensor.handle(self))
  return tensor.handle(self).array.data
end

---A view of the same elements that needs no gradient.
---@return gpuhost.Tensor
function Tensor:detach()
  return tensor.view(self, C.gh_tensor_alias)
end

---Sets whether gradients are gathered for this tensor, which no operator may have computed from one that does.
---@param requires_grad? boolean true by default
---@return gpuhost.Tensor self
function Tensor:requires_grad_(requires_grad)
  tensor.handle(self)
  requires_grad = requires_grad == nil or check.boolean(requires_grad, "requires_grad")
  if requires_grad and not tensor.is_float(self.dtype) then
    check.fail("only a floating tensor can require a gradient, got %s", self.dtype)
  elseif self.node and not requires_grad then
    check.fail("a computed tensor cannot stop requiring a gradient; use :detach()")
  end
  self.requires_grad = requires_grad
  return self
end

---Releases the handle now. The memory is free once no view or gradient graph uses it.
function Tensor:free()
  check.that(tensor.is_tensor(self), self, "the input", "a tensor")
  scope.release(self, "freed by :free()")
end

---Lets the tensor outlive its scope: it passes to the enclosing one, as if returned.
---@return gpuhost.Tensor self
function Tensor:keep()
  tensor.check(self).kept = true
  return self
end

---Takes the tensor out of all scopes: it lives until it is freed or collected.
---@return gpuhost.Tensor self
function Tensor:persist()
  scope.persist(tensor.check(self))
  return self
end

return tensor
