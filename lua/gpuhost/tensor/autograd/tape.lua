-- The tape: one node for each operator whose result needs a gradient.
--
-- Nodes are counted, not left to the collector: tensors and later nodes hold them, and the last release
-- frees what they saved.
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local scope = require("gpuhost.tensor.scope")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local tape = {}

---Where the gradient of one input goes.
---@class gpuhost.Edge
---@field position integer among the arguments
---@field index integer? within an argument that is a list of tensors
---@field node gpuhost.Node?
---@field leaf gpuhost.Tensor? if there is no node
---@field shape integer[]
---@field dtype gpuhost.Dtype

---@class gpuhost.Node
---@field operator gpuhost.Operator
---@field origin gpuhost.Span
---@field module_path gpuhost.ModulePath?
---@field device string of the result
---@field stream gpuhost.Stream? that the forward ran on; nil for the default one
---@field sequence integer a node is younger than all that it points at
---@field values gpuhost.Pack? the arguments, then the results; nil once saved tensors are released
---@field argument_count integer
---@field saved_all boolean as a user's backward needs
---@field edges gpuhost.Edge[]
---@field saved { tensor: gpuhost.Tensor, version: integer }[]
---@field references integer
local Node = {}
Node.__index = Node

local last_sequence = 0

-- Stands in for a tensor whose elements the gradient does not need.
local Outline = {}
Outline.__index = Outline

---@return integer[]
function Outline:shape()
  return tables.join(self.sizes)
end

---@param axis integer not negative
---@return integer
function Outline:size(axis)
  return self.sizes[axis + 1]
end

---@return integer
function Outline:dim()
  return #self.sizes
end

function Node:release_saved()
  for _, saved in ipairs(self.saved) do
    scope.release(saved.tensor, "saved for a backward pass that has ended")
    self.values = nil
  end
  self.saved = {}
end

function Node:release()
  local pending = { self } -- A long chain would overflow the stack if this recursed.
  while #pending > 0 do
    local node = table.remove(pending)
    node.references = node.references - 1
    if node.references == 0 then
      node:release_saved()
      for _, edge in ipairs(node.edges) do
        pending[#pending + 1] = edge.node
      end
    end
  end
end

---Whether an argument is a list of tensors, as cat takes.
---@param value any
---@return boolean
local function is_tensor_list(value)
  return check.is_plain_table(value) and tensor.is_tensor(value[1])
end

---Calls visit(tensor, position, index in its list) for the tensors among some arguments.
---@param values gpuhost.Pack
---@param visit fun(found: gpuhost.Tensor, position: integer, index: integer?)
function tape.each_tensor(values, visit)
  for position = 1, values.n do
    local value = values[position]
    if tensor.is_tensor(value) then
      visit(tensor.check(value), position)
    elseif is_tensor_list(value) then
      for index, item in ipairs(value) do
        visit(tensor.check(item, "each item of the list"), position, index)
      end
    end
  end
end

---Whether an argument is, or is a list that has, a tensor that needs a gradient.
---@param value any
---@return boolean
local function needs_gradient(value)
  if tensor.is_tensor(value) then
    return value.requires_grad
  elseif is_tensor_list(value) then
    for _, item in ipairs(value) do
      if tensor.is_tensor(item) and item.requires_grad then
        return true
      end
    end
  end
  return false
end

---Whether any of the arguments needs a gradient.
---@param ... any
---@return boolean
function tape.needs_gradient(...)
  local a, b, c, d = ...
  return needs_gradient(a)
    or needs_gradient(b)
    or needs_gradient(c)
    or needs_gradient(d)
    or select("#", ...) > 4 and tape.needs_gradient(select(5, ...))
end

---@param node gpuhost.Node
---@param original gpuhost.Tensor
---@param is_needed boolean
---@return table
local function stand_in(node, original, is_needed)
  local copy
  if is_needed then
    copy = original:detach():persist()
    node.saved[#node.saved + 1] = { tensor = copy, version = C.gh_tensor_version(copy.handle) }
  else
    copy = setmetatable({ sizes = original:shape(), dtype = original.dtype, device = original.device }, Outline)
  end
  copy.requires_grad = original.requires_grad
  return copy
end

---Puts an operator's call on the tape. The gradient flows through the first result, which must be new.
---@param operator gpuhost.Operator
---@param origin gpuhost.Span
---@param arguments gpuhost.Pack
---@param results gpuhost.Pack
function tape.record(operator, origin, arguments, results)
  last_sequence = last_sequence + 1
  local node = setmetatable({
    operator = operator,
    origin = origin,
    module_path = context.module_path,
    device = results[1].device,
    stream = context.streams[results[1].device],
    sequence = last_sequence,
    argument_count = arguments.n,
    saved_all = operator.users_backward ~= nil,
    edges = {},
    saved = {},
    references = 1,
  }, Node)

  local is_needed = {}
  tape.each_tensor(arguments, function(input, position, index)
    if input.requires_grad and tensor.is_float(input.dtype) then
      node.edges[#node.edges + 1] = {
        position = position,
        index = index,
        node = input.node,
        leaf = not input.node and input or nil,
        shape = input:shape(),
        dtype = input.dtype,
      }
      if input.node then
        input.node.references = input.node.references + 1
      end
      for _, needed in ipairs(operator.needs and operator.needs[position] or {}) do
        is_needed[needed] = true
      end
    end
  end)

  local values = tables.merge(arguments)
  for i = 1, results.n do
    values[arguments.n + i] = results[i]
  end
  values.n = arguments.n + results.n
  node.values = tables.merge(values)
  tape.each_tensor(values, function(value, position, index)
    if index == 1 then
      node.values[position] = {}
    end
    local holder = index and node.values[position] or node.values
    holder[index or position] = stand_in(node, value, node.saved_all or is_needed[position] == true)
  end)
  results[1].node, results[1].requires_grad = node, true
end

return tape
