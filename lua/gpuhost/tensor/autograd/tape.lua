-- The tape: one node for each operator whose result needs a gradient.
--
-- Nodes are counted, not left to the collector: tensors and later nodes hold them, and the last release
-- frees what they saved.
local C = require("gpuhost.base.capi")
local context = require("gpuhost.base.context")
local layout = require("gpuhost.tensor.autograd.layout")
local scope = require("gpuhost.tensor.scope")
local tensor = require("gpuhost.tensor")

local tape = {}
local is_tensor, is_list = tensor.is_tensor, tensor.is_list

---Where the gradient of one input goes.
---@class gpuhost.Edge
---@field position integer among the arguments
---@field index integer? within an argument that is a list of tensors
---@field target any the input's node, or the input itself if it is a leaf
---@field layout gpuhost.Layout the input's
---@field next_edge gpuhost.Edge?

---@alias gpuhost.Saved { tensor: gpuhost.Tensor, version: integer, next_saved: gpuhost.Saved? }

---A node's items are the operator's arguments and then its results, with a saved view or a layout for each tensor.
---@class gpuhost.Node: gpuhost.Pack
---@field argument_count integer
---@field operator gpuhost.Operator
---@field shapes integer with source and id: those of the forward's span
---@field source integer
---@field id integer
---@field module_path gpuhost.ModulePath?
---@field device string of the result
---@field stream gpuhost.Stream? that the forward ran on; nil for the default one
---@field sequence integer a node is younger than all that it points at
---@field references integer
---@field next_edge gpuhost.Edge? the first edge
---@field last_edge gpuhost.Edge|gpuhost.Node
---@field needed integer bit i is set if a gradient reads the elements of item i
---@field saved_all boolean as a user's backward needs
---@field saved gpuhost.Saved|false|nil false once the saved tensors have been released
---@field second gpuhost.Node? stands for the second result, if a gradient flows through that too
---@field is_second boolean? it has no work of its own, and its one edge leads to the operator's node
local Node = {}
Node.__index = Node

local last_sequence = 0

function Node:release_saved()
  local saved = self.saved
  while saved do
    self.saved = false
    scope.release(saved.tensor, "saved for a backward pass that has ended")
    saved = saved.next_saved
  end
end

---The edge of an argument that is a single tensor, if that needs a gradient.
---@param position integer
---@return gpuhost.Edge?
function Node:edge_at(position)
  local edge = self.next_edge
  while edge and edge.position ~= position do
    edge = edge.next_edge
  end
  return edge
end

---The widest type that an edge's gradient is of use in. That is f32 if the input is a 16-bit copy of f32 elements,
---as a weight is in mixed precision: the gradient would be rounded only to be widened again.
---@param edge gpuhost.Edge
---@return gpuhost.Dtype
function Node:gradient_dtype(edge)
  local node, source = self, edge
  while source.layout.dtype ~= "f32" and not node.saved_all do
    node = source.target
    if is_tensor(node) or not node.operator.passes_gradient then
      break
    end
    source = node.next_edge
  end
  return source.layout.dtype == "f32" and not node.saved_all and "f32" or edge.layout.dtype
end

-- The nodes that have lost their last reference. A long chain would overflow the stack if release recursed.
local dead, dead_count = {}, 0

---@param node gpuhost.Node
local function drop_reference(node)
  node.references = node.references - 1
  if node.references == 0 then
    dead_count = dead_count + 1
    dead[dead_count] = node
  end
end

function Node:release()
  drop_reference(self)
  while dead_count > 0 do
    local node = dead[dead_count]
    dead[dead_count], dead_count = false, dead_count - 1
    node:release_saved()
    local edge = node.next_edge
    while edge do
      if not is_tensor(edge.target) then
        drop_reference(edge.target)
      end
      edge = edge.next_edge
    end
  end
end

---@alias gpuhost.Visit fun(found: gpuhost.Tensor, position: integer, index: integer?, values: any)

---@param values gpuhost.Pack
---@param position integer
---@param visit gpuhost.Visit
local function visit_item(values, position, visit)
  local value = values[position]
  if is_tensor(value) then
    visit(value.handle and value or tensor.check(value), position, nil, values)
  elseif is_list(value) then
    for index, item in ipairs(value) do
      visit(tensor.check(item, "each item of the list"), position, index, values)
    end
  end
end

---Visits the tensors among some arguments, with their indices if they are in a list. The first turns of the loop
---are written out, since the JIT compiler handles short loops badly.
---@param values gpuhost.Pack
---@param visit gpuhost.Visit
function tape.each_tensor(values, visit)
  visit_item(values, 1, visit)
  visit_item(values, 2, visit)
  visit_item(values, 3, visit)
  if values.n > 3 then
    visit_item(values, 4, visit)
    visit_item(values, 5, visit)
    for position = 6, values.n do
      visit_item(values, position, visit)
    end
  end
end

---Whether an argument is, or is a list that has, a tensor that needs a gradient.
---@param value any
---@return boolean
local function needs_gradient(value)
  if is_tensor(value) then
    return value.requires_grad
  elseif is_list(value) then
    for _, item in ipairs(value) do
      if is_tensor(item) and item.requires_grad then
        return true
      end
    end
  end
  return false
end

---Whether any of up to five arguments needs a gradient.
---@return boolean
function tape.needs_gradient(a, b, c, d, e)
  return needs_gradient(a) or needs_gradient(b) or needs_gradient(c) or needs_gradient(d) or needs_gradient(e)
end

---@type gpuhost.Visit
local function add_edge(input, position, index, node)
  if position <= node.argument_count and input.requires_grad and tensor.is_float(input.dtype) then
    local source_node = rawget(input, "node")
    local edge = { position = position, target = source_node or input, layout = layout.of(input), next_edge = nil }
    if index then
      edge.index = index
    end
    if source_node then
      source_node.references = source_node.references + 1
    end
    node.last_edge.next_edge, node.last_edge = edge, edge
    node.needed = bit.bor(node.needed, node.operator.need_masks[position] or 0)
  end
end

---@type gpuhost.Visit
local function replace_tensor(original, position, index, node)
  local stand_in
  if node.saved_all or bit.band(node.needed, bit.lshift(1, position)) ~= 0 then
    stand_in = original:detach():persist()
    stand_in.requires_grad = original.requires_grad
    node.saved = { tensor = stand_in, version = C.gh_tensor_version(stand_in.handle), next_saved = node.saved }
  else
    stand_in = layout.of(original)
  end
  if index == 1 then
    node[position] = {}
  end
  local holder = index and node[position] or node
  holder[index or position] = stand_in
end

---A node with the first five arguments. The caller adds any others and the results, and passes it to tape.record.
---@param operator gpuhost.Operator
---@param shapes integer
---@param source integer
---@param id integer
---@param argument_count integer
---@return gpuhost.Node
function tape.new_node(operator, shapes, source, id, argument_count, a, b, c, d, e)
  last_sequence = last_sequence + 1
  -- stylua: ignore
  return (setmetatable({
    a, b, c, d, e, false, false, false, -- Every slot is made here, since a table is slow to grow.
    n = argument_count, argument_count = argument_count, operator = operator, shapes = shapes, source = source, id = id,
    module_path = context.module_path, device = "", stream = nil, sequence = last_sequence, references = 1,
    next_edge = nil, last_edge = nil, needed = 0, saved_all = operator.users_backward ~= nil, saved = nil,
  }, Node))
end

---Puts an operator's call on the tape. The gradient flows through the first result, which must be new.
---@param node gpuhost.Node
function tape.record(node)
  local result = node[node.argument_count + 1]
  node.device, node.stream, node.last_edge = result.device, context.streams[result.device], node
  tape.each_tensor(node, add_edge)
  tape.each_tensor(node, replace_tensor)
  rawset(result, "node", node)
  result.requires_grad = true
end

---Lets a gradient flow through the second result of a recorded call too.
---@param node gpuhost.Node
---@param result gpuhost.Tensor new
function tape.record_second(node, result)
  local second = tape.new_node(node.operator, node.shapes, node.source, node.id, 0)
  second.device, second.stream, second.is_second = node.device, node.stream, true
  second.next_edge = { position = 0, target = node, layout = layout.of(result) }
  node.second, node.references = second, node.references + 1
  rawset(result, "node", second)
  result.requires_grad = true
end

return tape
