-- Operators that read or write elements at the positions in an index. An index out of range is an error; none counts
-- from the end. Of several elements that are written to one place, the last is kept.
local C = require("gpuhost.base.capi")
local arguments = require("gpuhost.tensor.ops.arguments")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local positions = require("gpuhost.tensor.ops.positions")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

---@alias gpuhost.Scatter fun(x: gpuhost.Tensor, axis: integer, index: gpuhost.Tensor, source: gpuhost.Operand|boolean): gpuhost.Tensor

local BY_AXIS = dispatch.prepared_by("scatter", "axis")

---@param kernel string
---@param target gpuhost.Tensor
---@param axis integer
---@param index gpuhost.Tensor
---@param source gpuhost.Operand
---@return gpuhost.Tensor target
local function write(kernel, target, axis, index, source)
  if type(source) == "number" then
    return dispatch.update(kernel, { axis = axis, number = source }, { target }, index)
  end
  return dispatch.update(kernel, BY_AXIS[axis], { target }, index, source)
end

---The elements that an index names along an axis. The index has as many axes as `x`, and the result has its shape:
---for axis 1 of a matrix, result[i][j] is x[i][index[i][j]].
---@type fun(x: gpuhost.Tensor, axis: integer, index: gpuhost.Tensor): gpuhost.Tensor
Tensor.gather = operator.define("gather", {
  may_fault = true,
  prepare = function(x, axis, index)
    return x, tensor.line_axis(x, axis), tensor.check(index, "the index")
  end,
  forward = function(x, axis, index)
    return (dispatch.launch("gather", { axis = axis }, x, index))
  end,
  needs = { { 3 } },
  backward = function(grad, x, axis, index)
    return write("scatter_add", dispatch.allocate(x:shape(), grad.dtype, grad.device):zero_(), axis, index, grad)
  end,
})

---An operand that is safe to read while any element of `target` is written.
---@param target gpuhost.Tensor
---@param operand gpuhost.Operand
---@return any
local function apart_from(target, operand)
  if type(operand) == "number" then
    return operand
  end
  local written, read = target.handle, operand.handle
  local overlaps = written.array.data == read.array.data or C.gh_tensor_write_may_clobber(written, read)
  return overlaps and operand:clone() or operand
end

---Defines NAME, which writes into a copy, and NAME_, which writes in place and touches nothing else.
---@param name string
---@param check_source fun(source: any, role: string): gpuhost.Operand
---@param needs table<integer, integer[]>
---@param backward function
---@return gpuhost.Scatter out_of_place
---@return gpuhost.Scatter in_place
local function define_pair(name, check_source, needs, backward)
  local function prepare(x, axis, index, source)
    positions.refuse_after_values(index, source)
    return x, tensor.line_axis(x, axis), tensor.check(index, "the index"), check_source(source, "the source")
  end
  return operator.define(name, {
    has_temporaries = true,
    prepare = prepare,
    forward = function(x, axis, index, source)
      return write(name, x:clone(), axis, index, source)
    end,
    needs = needs,
    backward = backward,
  }),
    operator.define(name .. "_", {
      is_fixed = true,
      has_temporaries = true,
      prepare = function(x, axis, index, source)
        operator.check_writable(x, axis, index, source)
        return prepare(x, axis, index, source)
      end,
      forward = function(x, axis, index, source)
        return write(name, x, axis, apart_from(x, index), apart_from(x, source))
      end,
    })
end

---The gradient of a source, of which the index may name only a corner.
---@param grad gpuhost.Tensor
---@param axis integer
---@param index gpuhost.Tensor
---@param source any
---@return gpuhost.Tensor|false
local function source_gradient(grad, axis, index, source)
  if not arguments.wants_grad(source) then
    return false
  end
  local gathered, amounts = grad:gather(axis, index), {}
  for i, size in ipairs(index:dim() == #source:shape() and source:shape() or {}) do
    table.insert(amounts, 1, size - index:size(i - 1))
    table.insert(amounts, 1, 0)
  end
  return gathered:pad(amounts):reshape(source:shape())
end

---@param source any
---@param role string
---@return gpuhost.Operand
local function tensor_or_number(source, role)
  source = arguments.operand(source, role)
  return type(source) == "number" and source or tensor.check(source, role)
end

---A copy with the source's elements, or a number, written where gather would read: for axis 1 of a matrix,
---result[i][index[i][j]] is source[i][j]. scatter_ writes in place.
Tensor.scatter, Tensor.scatter_ = define_pair(
  "scatter",
  tensor_or_number,
  { { 3 }, [4] = { 3 } },
  function(grad, x, axis, index, source)
    return x.requires_grad and grad:scatter(axis, index, 0), nil, nil, source_gradient(grad, axis, index, source)
  end
)

---As scatter, but adds the source's elements, in their order. scatter_add_ adds in place.
Tensor.scatter_add, Tensor.scatter_add_ = define_pair(
  "scatter_add",
  tensor.check,
  { [4] = { 3 } },
  function(grad, _, axis, index, source)
    return grad, nil, nil, source_gradient(grad, axis, index, source)
  end
)

---A copy with slice i of the source at position index[i] of an axis. index_copy_ writes in place, as into a KV cache.
Tensor.index_copy, Tensor.index_copy_ = define_pair(
  "index_copy",
  tensor.check,
  { { 3 }, [4] = { 3 } },
  function(grad, x, axis, index, source)
    local shape = source:shape()
    local zeros = x.requires_grad and dispatch.allocate({}, grad.dtype, grad.device):zero_():expand(shape)
    local slices = grad:dim() > 0 and grad or grad:view(1)
    return zeros and grad:index_copy(axis, index, zeros),
      nil,
      nil,
      source.requires_grad and slices:index_select(axis, index):reshape(shape)
  end
)
