-- Scaled dot-product attention.
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local random = require("gpuhost.tensor.random")
local tensor = require("gpuhost.tensor")

---@class gpuhost.Tensor
local Tensor = tensor.Tensor

local OPTIONS = {
  causal = check.boolean,
  scale = check.number,
  window = check.count,
  mask = tensor.check,
  key_lengths = tensor.check,
  seed = tensor.check,
  mean_key_length = check.not_negative,
  dropout = function(value, role)
    return check.that(type(value) == "number" and value >= 0 and value <= 1, value, role, "a number from 0 to 1")
  end,
}

local prepared = dispatch.prepared("attention", {}) --[[@as any]]

---@param options table
---@param wants_mask_grad? boolean
---@return ffi.cdata* attributes valid until the next call
local function attributes_of(options, wants_mask_grad)
  local own = prepared.attention
  own.causal, own.scale, own.has_window, own.window =
    options.causal, options.scale, options.window ~= nil, options.window or 0
  own.dropout, own.mean_key_length, own.wants_mask_grad =
    options.dropout or 0, options.mean_key_length or 0, wants_mask_grad or false
  return prepared
end

---@return gpuhost.Tensor result
---@return gpuhost.Tensor? log_sums
local function forward(q, k, v, options, mask, key_lengths, seed)
  local extras = (mask or key_lengths or seed) and { mask, key_lengths, seed }
  local result, log_sums = dispatch.launch("attention", attributes_of(options), q, k, v, nil, nil, nil, extras)
  return result, log_sums
end

local NEEDS_ALL = { 1, 2, 3, 5, 6, 7, 8, 9 }

---@class gpuhost.AttentionOptions
---@field causal? boolean
---@field window? integer
---@field scale? number
---@field mask? gpuhost.Tensor bool, where true keeps, or floats to add; broadcasts to [batch, heads, queries, keys]
---@field key_lengths? gpuhost.Tensor how many keys each sequence has; the others are never read
---@field mean_key_length? number the length that FLOPs and bytes are counted for where the host cannot read key_lengths
---@field dropout? number the share of the weights to drop
---@field seed? gpuhost.Tensor one i64 that decides which; by default, a new draw

---softmax(q k' * scale + mask) v for tensors of shape [batch, heads, positions, channels]. k and v may have fewer
---heads, each shared by consecutive query heads. A causal query sees the keys up to its own position, the
---queries being the last of a sequence's positions; with a window, which implies causal, only its own and `window`
---before. A query that sees no key gives zeros.
---@type fun(q: gpuhost.Tensor, k: gpuhost.Tensor, v: gpuhost.Tensor, options?: gpuhost.AttentionOptions): gpuhost.Tensor
Tensor.attention = operator.define("attention", {
  has_temporaries = true,
  result_count = 1,
  -- The tape sees only tensors that are arguments, so those of the options follow them, if there are any.
  prepare = function(q, k, v, options)
    options = check.options(options, OPTIONS)
    if options.causal == nil then
      options.causal = options.window ~= nil
    end
    options.scale = options.scale or (1 / math.sqrt(tensor.check(q, "q"):size(-1)))
    q, k, v = tensor.check(q, "q"), tensor.check(k, "k"), tensor.check(v, "v")
    local mask, key_lengths, drops = options.mask, options.key_lengths, (options.dropout or 0) > 0
    local seed = drops
        and (options.seed or random.fill("randint", dispatch.allocate({ 1 }, "i64", q.device), 2 ^ 53, 0))
      or nil
    options.mask, options.key_lengths, options.seed = nil, nil, nil
    if not (mask or key_lengths or seed) then
      return q, k, v, options
    end
    return q, k, v, options, mask, key_lengths, seed
  end,
  forward = forward,
  needs = { NEEDS_ALL, NEEDS_ALL, NEEDS_ALL, [5] = NEEDS_ALL },
  backward = function(grad, q, k, v, options, ...)
    local mask, key_lengths, seed, result, log_sums = ...
    if select("#", ...) <= 2 then
      result, log_sums, mask, key_lengths = mask, key_lengths, nil, nil
    end
    log_sums = log_sums or select(2, forward(q, k, v, options, mask, key_lengths, seed)) -- A replaced forward has none.
    local attributes, extras = attributes_of(options, arguments.wants_grad(mask)), { mask, key_lengths, seed }
    local q_grad, k_grad, v_grad, mask_grad =
      dispatch.launch("attention_backward", attributes, grad, q, k, v, result, log_sums, extras)
    return q_grad, k_grad, v_grad, nil, mask_grad
  end,
})
