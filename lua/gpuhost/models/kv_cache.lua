-- The keys and values of the positions that a model has read, so that each new token costs one position's work.
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local gh = require("gpuhost")
local text = require("gpuhost.base.text")

local kv_cache = {}

---model(tokens, cache) reads the tokens as the next positions, and gives the logits of the last one. The shapes that
---operators see never change, and in a graph the position is a tensor, so one graph serves every length.
---@class gpuhost.KvCache
---@field capacity integer positions
---@field length integer positions read so far; lowering it forgets the later ones
---@field package positions gpuhost.Tensor those of the tokens that the model is reading
---@field package count integer of those tokens
---@field package key_lengths gpuhost.Tensor
---@field package start gpuhost.Tensor where a graph's next replay starts
---@field package start_value integer? what `start` will hold once the device has caught up
---@field package most_length integer the greatest that `length` may be set to
---@field package model gpuhost.Module? the one that has used it
---@field package stores table<any, gpuhost.Tensor[]>
local Cache = { __name = "a cache" }
Cache.__index = Cache

---An empty cache. Its memory is taken when a model first uses it.
---@param capacity integer positions
---@return gpuhost.KvCache
function kv_cache.new(capacity)
  return setmetatable({
    capacity = check.integer(capacity, "the capacity", 1),
    length = 0,
    most_length = 0,
    stores = {},
    start = gh.zeros({}, { dtype = "i64" }):persist(),
  }, Cache)
end

---A model's second argument, as targets or as a cache.
---@param given any
---@return gpuhost.Tensor? targets
---@return gpuhost.KvCache? cache
function kv_cache.or_targets(given)
  if getmetatable(given) == Cache then
    return nil, given
  end
  return given, nil
end

---@param self gpuhost.KvCache
---@param count integer
---@param most integer the model's positions
local function check_room(self, count, most)
  if check.count(self.length, "the cache's length") > self.most_length then
    check.fail("the cache's length was set to %d, but it holds only %d positions", self.length, self.most_length)
  elseif self.length + count > math.min(self.capacity, most) then
    local limit = most < self.capacity and ("the model has %d"):format(most)
      or ("the cache has %d"):format(self.capacity)
    check.fail(
      "%s after %d would need %d positions, but %s",
      text.counted(count, "token"),
      self.length,
      self.length + count,
      limit
    )
  end
end

---A model calls this before it reads `count` tokens, and `finish` after.
---@param model gpuhost.Module
---@param count integer
---@param most integer the model's positions
---@return gpuhost.Tensor positions
function Cache:begin(model, count, most)
  if (self.model or model) ~= model then
    check.fail("the cache holds the keys of another model; give each model its own")
  end
  self.model = model
  check_room(self, count, most)
  self.count = count
  if not context.graph then
    self.positions = gh.arange(self.length, self.length + count)
    self.key_lengths = gh.full({}, self.length + count, { dtype = "i64" })
    return self.positions
  end
  if not next(self.stores) then
    check.fail("a cache must be used once before gh.graph, as for a prompt, so that it has its memory")
  end
  self.positions, self.key_lengths = gh.arange(count) + self.start, self.start + count
  table.insert(context.graph.before_replay, function()
    check_room(self, count, most)
    if self.start_value ~= self.length then
      self.start:fill_(self.length)
    end
    self.length = self.length + count
    self.start_value, self.most_length = self.length, math.max(self.most_length, self.length)
  end)
  return self.positions
end

---@param x gpuhost.Tensor activations of shape [batch, positions, channels]
---@return gpuhost.Tensor those of the last position
function Cache:finish(x)
  if context.graph then
    self.start:add_(self.count)
  else
    self.length = self.length + self.count
    self.most_length = math.max(self.most_length, self.length)
  end
  return (x:slice(1, -1))
end

---@param self gpuhost.KvCache
---@param owner any
---@param like gpuhost.Tensor[] with positions on the axis before the last
---@param positions integer
---@return gpuhost.Tensor[]
local function stores_of(self, owner, like, positions)
  local stores = self.stores[owner]
  if not stores then
    stores = {}
    for i, x in ipairs(like) do
      local shape = x:shape()
      shape[#shape - 1] = positions
      stores[i] = gh.zeros(shape, { dtype = x.dtype, device = x.device }):persist()
    end
    self.stores[owner] = stores
  elseif stores[1]:size(0) ~= like[1]:size(0) then
    check.fail("the cache holds %s, and cannot take %d", text.counted(stores[1]:size(0), "sequence"), like[1]:size(0))
  end
  return stores
end

---Stores a layer's new keys and values, and gives causal attention over all that it has stored.
---@param layer any names the layer, as its module does
---@param q gpuhost.Tensor with k and v: [batch, heads, positions, channels]
---@param k gpuhost.Tensor
---@param v gpuhost.Tensor
---@param window integer?
---@return gpuhost.Tensor
function Cache:attend(layer, q, k, v, window)
  if k.requires_grad or v.requires_grad then
    check.fail("a cache keeps no gradients; call the model inside gh.no_grad")
  end
  local stores = stores_of(self, layer, { k, v }, self.capacity)
  local keys, values = stores[1]:index_copy_(2, self.positions, k), stores[2]:index_copy_(2, self.positions, v)
  local length = self.length + self.count
  if context.graph then
    length = (length + self.capacity) / 2 -- For the cost alone: the mean, if replays go on to the end.
  elseif self.length == 0 then
    return (q:attention(k, v, { causal = true, window = window }))
  end
  local options = { causal = true, window = window, key_lengths = self.key_lengths, mean_key_length = length }
  return (q:attention(keys, values, options))
end

---Stores x, of shape [batch, positions, channels], and gives its value one position earlier; zeros for the first.
---@param owner any
---@param x gpuhost.Tensor
---@return gpuhost.Tensor
function Cache:earlier(owner, x)
  local history = stores_of(self, owner, { x }, self.capacity + 1)[1]
  history:slice(1, 1):index_copy_(1, self.positions, x)
  return (history:index_select(1, self.positions))
end

---The bytes of the keys and values, and of all else that it stores.
---@return integer
function Cache:size_bytes()
  local total = 0
  for _, stores in pairs(self.stores) do
    for _, store in ipairs(stores) do
      total = total + store:numel() * store:element_size()
    end
  end
  return total
end

---Releases its memory. It cannot be used again.
function Cache:free()
  self.start:free()
  for _, stores in pairs(self.stores) do
    for _, store in ipairs(stores) do
      store:free()
    end
  end
  self.stores, self.length = {}, 0
end

return kv_cache
