-- Keeps a backward pass in order across streams, as PyTorch does. Each node runs on its forward's stream, after the
-- work that made its gradient, and the caller's stream waits for all of them at the end.
local streams = require("gpuhost.tensor.streams")
local tensor = require("gpuhost.tensor")

local stream_order = {}

---@class gpuhost.StreamOrder
---@field private callers table<string, gpuhost.Stream> by device: the stream that was current when the pass began
---@field private visited table<gpuhost.Stream, boolean> other streams that the pass has used
---@field private writers table<gpuhost.Tensor, gpuhost.Stream> by leaf: where its gradient was last added to
local Order = {}
Order.__index = Order

---@return gpuhost.StreamOrder
function stream_order.new()
  return setmetatable({ callers = {}, visited = {}, writers = {} }, Order)
end

---Makes a node's stream the current one. A stream's first work in the pass follows the caller's, which may have
---written the gradients that it adds to.
---@param node gpuhost.Node
---@return gpuhost.Stream
function Order:enter(node)
  local stream = node.stream or streams.default(node.device)
  local caller = self.callers[node.device] or streams.current(node.device)
  self.callers[node.device] = caller
  if stream ~= caller and not self.visited[stream] then
    self.visited[stream] = true
    stream:wait(caller)
  end
  streams.select(stream)
  return stream
end

---Enters the node that takes a gradient, once the current stream has computed that.
---@param node gpuhost.Node
function Order:hand_over(node)
  local producer = streams.current(node.device)
  local consumer = self:enter(node)
  if consumer ~= producer then
    consumer:wait(producer)
  end
end

---Chooses the stream on which one of a node's gradients is added to its sum. For a leaf that is the node's own,
---after any other that has added to the same leaf.
---@param node gpuhost.Node
---@param target any the node or the leaf that takes the gradient
function Order:pass_along(node, target)
  self:enter(node)
  if not tensor.is_tensor(target) then
    return self:hand_over(target)
  end
  local stream, writer = streams.current(target.device), self.writers[target]
  if writer and writer ~= stream then
    stream:wait(writer)
  end
  self.writers[target] = stream
end

---Whether the running node's stream may add to the sum of a node or a leaf without waiting.
---@param node gpuhost.Node
---@param target any
---@return boolean
function Order:has_sum_ready(node, target)
  local stream = streams.current(node.device)
  if tensor.is_tensor(target) then
    return (self.writers[target] or stream) == stream
  end
  return (target.stream or streams.default(target.device)) == stream
end

---Goes back to the caller's streams, for which the gradients are then ready.
function Order:finish()
  for _, caller in pairs(self.callers) do
    streams.select(caller)
  end
  for stream in pairs(self.visited) do
    self.callers[stream.device]:wait(stream)
  end
end

return stream_order
