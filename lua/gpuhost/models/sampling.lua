-- Draws the next token from logits, on the device and with no wait, so that it can be part of a graph.
local check = require("gpuhost.base.check")

local sampling = {}

---@class gpuhost.SamplingOptions
---@field temperature? number 1 by default; 0 always takes the likeliest token
---@field top_k? integer draws only among this many of the likeliest; 0 is all
---@field top_p? number and then only among the fewest of the likeliest that together have this probability
---@field vocab_size? integer draws only ids below this

sampling.DEFAULTS = { temperature = 1, top_k = 0, top_p = 1 }
sampling.OPTIONS = {
  temperature = check.not_negative,
  top_k = check.count,
  vocab_size = check.count,
  top_p = function(value, role)
    return check.that(type(value) == "number" and value > 0 and value <= 1, value, role, "above 0 and at most 1")
  end,
}

---@param logits gpuhost.Tensor [batch, vocabulary]
---@param options gpuhost.SamplingOptions checked, with the defaults
---@return gpuhost.Tensor ids [batch, 1]
---@return gpuhost.Tensor largest each row's largest logit; unless that is finite, the id means nothing
function sampling.draw(logits, options)
  logits = options.vocab_size and logits:slice(-1, 0, options.vocab_size) or logits
  local largest, ids = logits:max(-1, { keepdim = true })
  if options.temperature == 0 then
    return ids, largest
  end
  local candidates
  if options.top_k > 0 and options.top_k < logits:size(-1) then
    logits, candidates = logits:topk(options.top_k, -1)
  elseif options.top_p < 1 then
    logits, candidates = logits:sort(-1, { descending = true })
  end
  local weights = ((logits - largest) / math.max(options.temperature, 2 ^ -126)):softmax(-1)
  if options.top_p < 1 then
    weights = weights:masked_fill((weights:cumsum(-1) - weights):ge(options.top_p), 0)
  end
  ids = weights:masked_fill(weights:ne(weights), 1):multinomial(1)
  return candidates and candidates:gather(-1, ids) or ids, largest
end

return sampling
