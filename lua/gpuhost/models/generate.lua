-- Continues a list of tokens with either model.
local check = require("gpuhost.base.check")
local gh = require("gpuhost")
local tables = require("gpuhost.base.tables")

-- Rows are padded, which a causal model does not see, so that few shapes need planning.
local LENGTH_MULTIPLE = 16

---@class gpuhost.GenerateOptions
---@field temperature? number 1 by default; 0 always takes the likeliest token
---@field top_k? integer draws only among this many of the likeliest
---@field vocab_size? integer draws only ids below this

local OPTIONS = { temperature = check.not_negative, top_k = check.count, vocab_size = check.count }

---@param model gpuhost.Module
---@param ids integer[]
---@return gpuhost.Tensor logits of the token that follows
local function next_logits(model, ids)
  local most, row = model.config.sequence_len, {}
  local count = math.min(#ids, most)
  for i = 1, math.min(LENGTH_MULTIPLE * math.ceil(count / LENGTH_MULTIPLE), most) do
    row[i] = ids[#ids - count + i] or 0
  end
  return model(gh.tensor({ row }, { dtype = "i32" })):select(0, 0):select(0, count - 1)
end

---@param logits gpuhost.Tensor
---@param options table
---@return integer id
local function draw(logits, options)
  local largest, likeliest = logits:max(0)
  check.that(largest:item() * 0 == 0, largest:item(), "the largest logit", "finite")
  if options.temperature == 0 then
    return likeliest:item()
  end
  if options.top_k and options.top_k > 0 and options.top_k < logits:numel() then
    local values = logits:tolist()
    table.sort(values)
    logits = logits:masked_fill(logits:lt(values[#values - options.top_k + 1]), -math.huge)
  end
  -- The Gumbel-max trick: with this noise, the largest is a draw from the softmax.
  return (logits - options.temperature * (-gh.rand_like(logits):clamp(1e-30):log()):log()):argmax():item()
end

---The `count` tokens that a model writes after a prompt. Each takes a forward pass over the last sequence_len tokens.
---@param model gpuhost.Module
---@param prompt integer[]
---@param count integer
---@param options? gpuhost.GenerateOptions
---@return integer[]
return function(model, prompt, count, options)
  local checked = check.options(options, OPTIONS, { temperature = 1 })
  check.that(#check.table(prompt, "the prompt") > 0, prompt, "the prompt", "a list of at least one token")
  local ids, written = tables.join(prompt), {}
  for i = 1, check.count(count, "the number of tokens") do
    written[i] = gh.scope(function()
      return draw(gh.no_grad(next_logits, model, ids):slice(0, 0, checked.vocab_size), checked)
    end)
    ids[#ids + 1] = written[i]
  end
  return written
end
