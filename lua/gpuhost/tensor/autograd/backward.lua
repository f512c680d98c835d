-- The backward pass: runs the tape from a result back to the leaves.
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local dispatch = require("gpuhost.tensor.dispatch")
local errors = require("gpuhost.base.errors")
local names = require("gpuhost.base.names")
local native = require("gpuhost.base.native")
local operator = require("gpuhost.tensor.operator")
local ranges = require("gpuhost.session.ranges")
local scope = require("gpuhost.tensor.scope")
local span = require("gpuhost.tensor.span")
local stream_order = require("gpuhost.tensor.autograd.stream_order")
local sums = require("gpuhost.tensor.autograd.sums")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

---@param node gpuhost.Node
---@return string
local function describe(node)
  return ("%s at %s"):format(node.operator.name, names.text(node.source))
end

---@param node gpuhost.Node
local function check_runnable(node)
  local saved = node.saved
  if saved == false then
    errors.raise("backward: an earlier pass released what %s saved; give that one retain_graph = true", describe(node))
  end
  while saved do
    if C.gh_tensor_version(tensor.handle(saved.tensor)) ~= saved.version then
      local shape, where = tensor.shape_text(saved.tensor:shape()), describe(node)
      errors.raise("backward: a tensor of shape %s that %s saved has since been changed in place", shape, where)
    end
    saved = saved.next_saved
  end
end

---The nodes behind `root`, youngest first. That order respects the dependencies and keeps each layer's nodes
---together. They are checked here, so that a pass that cannot finish changes no gradient.
---@param root gpuhost.Node?
---@return gpuhost.Node[]
local function schedule(root)
  local nodes, is_listed = { root }, {}
  for _, node in ipairs(nodes) do
    check_runnable(node)
    local edge = node.next_edge
    while edge do
      if not is_listed[edge.target] and not tensor.is_tensor(edge.target) then
        is_listed[edge.target], nodes[#nodes + 1] = true, edge.target
      end
      edge = edge.next_edge
    end
  end
  table.sort(nodes, function(a, b)
    return a.sequence > b.sequence
  end)
  return nodes
end

---Closes and opens ranges until those of module path `to` are open in place of those of `from`.
---@param from gpuhost.ModulePath?
---@param to gpuhost.ModulePath?
local function reopen(from, to)
  if from == to then
    return
  elseif from and (not to or from.depth >= to.depth) then
    ranges.pop()
    reopen(from.parent, to)
  elseif to then
    reopen(from, to.parent)
    ranges.push(to.name)
  end
end

---Runs one node's backward, and adds what it returns to the sums. It frees the node's gradients.
---@param node gpuhost.Node
---@param grad gpuhost.Tensor?
---@param second gpuhost.Tensor? the gradient of the second result
---@param totals gpuhost.Sums
---@param order gpuhost.StreamOrder?
local function pass_back(node, grad, second, totals, order)
  if order then
    order:enter(node)
  end
  totals:offer(not node.saved_all and node or nil) -- A user's backward gives its own gradient alone.
  local given = node.operator.has_second_gradient and { first = grad, second = second } or grad
  local grads = scope.run(operator.differentiate, node, given)
  totals:offer(nil)
  if grad then
    grad:free()
  end
  if second then
    second:free()
  end
  if context.may_consume_saved then
    node:release_saved()
  end
  local edge = node.next_edge ---@cast edge -nil
  for _, passed in ipairs(grads) do
    if passed and order then
      order:pass_along(node, edge.target)
    end
    if passed then
      totals:add_returned(edge, passed, node.source)
    end
    edge = edge.next_edge
  end
end

---@param root gpuhost.Tensor
---@param checked { grad?: gpuhost.Tensor, retain_graph?: boolean }
---@param totals gpuhost.Sums
---@param order gpuhost.StreamOrder? unless all work is on one stream
local function run(root, checked, totals, order)
  local nodes = schedule(root.node)
  local origin = { name = "seed_grad", shapes = span.shapes(root), source = native.source_line(true) }
  local seed = span.run(origin, function()
    local first = dispatch.allocate(root:shape(), root.dtype, root.device)
    return dispatch.update("copy", nil, { first }, checked.grad or 1)
  end)
  totals:add(root.node or root, seed, origin.source)
  if order and root.node then
    order:hand_over(root.node)
  end

  local open_path
  for _, node in ipairs(nodes) do
    if not node.is_second then
      local grad, second = totals:remove(node), node.second and totals:remove(node.second)
      if (grad or second) and context.observed then
        reopen(open_path, node.module_path)
        open_path = node.module_path
      end
      context.may_consume_saved = not checked.retain_graph
      if grad or second then
        pass_back(node, grad, second, totals, order)
      elseif not checked.retain_graph then
        node:release_saved()
      end
    end
  end
end

local OPTIONS = { grad = tensor.check, retain_graph = check.boolean }

---Adds the gradient of this tensor to `.grad` of every leaf that it was computed from.
---@param options? { grad?: gpuhost.Tensor, retain_graph?: boolean } grad is needed for more than one element
function Tensor:backward(options)
  local checked = check.options(options, OPTIONS)
  local shape = tensor.shape_text(tensor.check(self):shape())
  if not self.requires_grad then
    errors.raise("backward: nothing that this %s tensor was computed from has requires_grad", shape)
  elseif not checked.grad and self:numel() ~= 1 then
    errors.raise("backward: a tensor of shape %s needs { grad = ... }, or reduce it to one number", shape)
  elseif checked.grad and tensor.shape_text(checked.grad:shape()) ~= shape then
    errors.raise("backward: grad has shape %s, the tensor %s", tensor.shape_text(checked.grad:shape()), shape)
  end
  local floor = ranges.enter()
  local order = context.has_side_streams and not context.graph and stream_order.new() or nil -- A capture has one.
  local totals = sums.new(order)
  local outcome = tables.pack(xpcall(scope.run, errors.locate, run, self, checked, totals, order))
  totals:offer(nil)
  ranges.leave(floor, false)
  context.may_consume_saved = false
  if order then
    order:finish()
  end
  errors.rethrow(tables.unpack(outcome))
end
