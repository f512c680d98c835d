-- The costs of fused attention: two products over the pairs of a query and a key that it sees.
local arguments = require("gpuhost.costs.arguments")

local UNKNOWN, number = arguments.UNKNOWN, arguments.number

local attention = {}

-- The backward pass has four products, and makes the scores again.
local BACKWARD_FACTOR = 2.5

---@class gpuhost.AttentionForm
---@field causal integer the position of the flag
---@field window? integer the position of the number of earlier keys that a query sees
---@field length_axis 2|3 the heads are on the other one
---@field is_backward? boolean the gradient comes before the query, the key and the value
---@field ends_align? boolean under a causal mask the last query sees all keys; otherwise the first sees one

---@param form gpuhost.AttentionForm
---@param given gpuhost.Arguments
---@param queries number
---@param keys number
---@return number
local function count_pairs(form, given, queries, keys)
  local causal, window = number(given[form.causal]), form.window and number(given[form.window])
  if causal ~= causal then
    return UNKNOWN
  elseif window and window >= 0 and window < keys then
    local beyond = keys - window
    return math.min(queries * window * (causal == 0 and 2 or 1), queries * keys) - math.max(0, queries - beyond) ^ 2 / 2
  elseif causal == 0 then
    return queries * keys
  end
  local side = math.min(queries, keys)
  return (form.ends_align and side * keys or side * queries) - side * side / 2
end

---@param form gpuhost.AttentionForm
---@return gpuhost.Formula
function attention.fused(form)
  return function(given)
    local first = form.is_backward and 2 or 1
    local q, k, v = given[first], given[first + 1], given[first + 2]
    local out_bytes = q.count / q.shape[#q.shape] * v.shape[#v.shape] * q.size
    local bytes = (q.bytes + k.bytes + v.bytes + out_bytes) * (form.is_backward and 2 or 1)
    if #q.shape ~= 4 then -- Sequences are packed, and their lengths are in a tensor.
      return UNKNOWN, bytes, q.type
    end
    local seen = count_pairs(form, given, q.shape[form.length_axis], k.shape[form.length_axis])
    local flops = 2 * q.shape[1] * q.shape[5 - form.length_axis] * seen * (q.shape[4] + v.shape[4])
    return flops * (form.is_backward and BACKWARD_FACTOR or 1), bytes, q.type
  end
end

---Over a paged cache, whose arguments are whole pools. The lengths come from the name of the serving step.
---@param query integer the position of the queries, which are [tokens, heads, channels]
---@param key integer the position of keys, whose last two axes are heads and channels
---@return gpuhost.Formula
function attention.paged(query, key)
  return function(given, context)
    local q, k, step = given[query], given[key], context.step and context.step() or {}
    local pair_count, key_count = step.pair_count or UNKNOWN, step.key_count or UNKNOWN
    local key_bytes = k.shape[#k.shape - 1] * k.shape[#k.shape] * math.min(k.size, q.size)
    return 4 * q.shape[2] * q.shape[3] * pair_count, 2 * q.bytes + 2 * key_count * key_bytes, q.type
  end
end

return attention
