-- The gradients that a backward pass has added up so far.
--
-- A tensor that was used twice gets the sum of two gradients. A built-in backward may take the sum so far, add it
-- inside its own kernel, and return the new total, which saves a pass over memory.
local C = require("gpuhost.base.capi")
local span = require("gpuhost.tensor.span")
local tensor = require("gpuhost.tensor")

local sums = {}

---@class gpuhost.Sums
---@field private pending table<gpuhost.Node, gpuhost.Tensor> the gradient of each node's result
---@field private order gpuhost.StreamOrder?
---@field private node gpuhost.Node? whose backward is running, if it may take sums
---@field private taken table<gpuhost.Edge, gpuhost.Tensor> by that node
local Sums = {}
Sums.__index = Sums

local offering ---@type gpuhost.Sums?

---@param order gpuhost.StreamOrder? unless all work is on one stream
---@return gpuhost.Sums
function sums.new(order)
  return setmetatable({ pending = {}, taken = {}, order = order }, Sums)
end

---@param leaf gpuhost.Tensor
---@return gpuhost.Tensor?
local function gradient_of(leaf)
  return leaf.handle and leaf.grad and leaf.grad.handle and leaf.grad or nil
end

---@param sum gpuhost.Tensor?
---@param grad gpuhost.Tensor
---@param is_leaf boolean
---@return gpuhost.Tensor
local function add_up(sum, grad, is_leaf)
  if not sum then
    return grad:clone()
  elseif is_leaf then
    return sum:add_(grad)
  elseif sum.dtype ~= grad.dtype then -- One is wide: see Node:gradient_dtype.
    return sum + grad
  elseif C.gh_tensor_is_exclusive(sum.handle) then
    return sum:add_(grad)
  end
  return C.gh_tensor_is_exclusive(grad.handle) and grad:add_(sum) or sum + grad
end

---Adds a gradient, which it takes over, to a sum that may be nil. Whatever nothing else uses is reused.
---@param sum gpuhost.Tensor?
---@param grad gpuhost.Tensor
---@param is_leaf boolean a leaf's sum is contiguous and never shared, and stays the same tensor
---@param source integer
---@return gpuhost.Tensor
local function accumulate(sum, grad, is_leaf, source)
  if not sum and (not is_leaf or C.gh_tensor_is_exclusive(grad.handle)) then
    return grad
  end
  local about = { name = "accumulate_grad", shapes = span.shapes(grad), source = source }
  local total = span.run(about, add_up, sum, grad, is_leaf)
  if grad ~= total then
    grad:free()
  end
  if sum and sum ~= total then
    sum:free()
  end
  return total
end

---Adds a gradient, which it takes over, to the sum of a node or a leaf.
---@param target any
---@param grad gpuhost.Tensor
---@param source integer
function Sums:add(target, grad, source)
  if not tensor.is_tensor(target) then
    self.pending[target] = accumulate(self.pending[target], grad, false, source)
  elseif target.handle then
    target.grad = accumulate(gradient_of(target), grad, true, source)
  else
    grad:free()
  end
end

---As add, for what the running backward returned for an edge. That is already the total if it took the sum.
---@param edge gpuhost.Edge
---@param grad gpuhost.Tensor
---@param source integer
function Sums:add_returned(edge, grad, source)
  local taken = self.taken[edge]
  self.taken[edge] = nil
  if taken and tensor.is_tensor(edge.target) then
    return grad:free()
  elseif taken then
    taken:free()
  end
  self:add(edge.target, grad, source)
end

---A node's whole gradient, for the caller to free.
---@param node gpuhost.Node
---@return gpuhost.Tensor?
function Sums:remove(node)
  local sum = self.pending[node]
  self.pending[node] = nil
  return sum
end

---Lets a node's backward take sums, until a call with nil.
---@param node gpuhost.Node?
function Sums:offer(node)
  self.node, offering = node, node and self
end

---@param position integer
---@param dtype gpuhost.Dtype
---@param may_be_leafs boolean
---@return gpuhost.Tensor?
---@return boolean? is_writable
function Sums:take(position, dtype, may_be_leafs)
  local node = assert(self.node)
  local edge = node:edge_at(position)
  if not edge or self.order and not self.order:has_sum_ready(node, edge.target) then
    return nil
  end
  local is_leaf = tensor.is_tensor(edge.target)
  local sum = is_leaf and may_be_leafs and gradient_of(edge.target) or self.pending[edge.target]
  if not sum or sum.dtype ~= dtype or not sum:is_contiguous() then
    return nil
  elseif is_leaf and tensor.shape_text(sum:shape()) ~= tensor.shape_text(edge.layout.sizes) then
    return nil -- A script has set it, and adding to it says what is wrong.
  end
  self.taken[edge], self.pending[edge.target] = sum, nil
  return sum, is_leaf or C.gh_tensor_is_exclusive(sum.handle)
end

---The gradient so far of an argument of the running backward, which must then return the total. It is nil unless
---there is a contiguous one of that type on this stream. A leaf's is never given.
---@param position integer
---@param dtype gpuhost.Dtype
---@return gpuhost.Tensor?
---@return boolean? is_writable whether the total may be written over it
function sums.take(position, dtype)
  if offering then
    return offering:take(position, dtype, false)
  end
end

---As sums.take, but the caller always adds in place, and gets a leaf's gradient too.
---@param position integer
---@param dtype gpuhost.Dtype
---@return gpuhost.Tensor?
function sums.take_to_write(position, dtype)
  if offering then
    local sum, is_writable = offering:take(position, dtype, true)
    return sum and (is_writable and sum or sum:clone())
  end
end

---The type in which the running backward should give an argument's gradient.
---@param position integer
---@param dtype gpuhost.Dtype the argument's
---@return gpuhost.Dtype
function sums.dtype_for(position, dtype)
  return offering and offering:dtype_for(position) or dtype
end

---@param position integer
---@return gpuhost.Dtype?
function Sums:dtype_for(position)
  local node = assert(self.node)
  local edge = node:edge_at(position)
  return edge and node:gradient_dtype(edge)
end

return sums
