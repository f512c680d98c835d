-- The steps of vLLM, SGLang and `generate`, whose names say whether they read prompts (prefill) or generate tokens (decode).
local serving = { PHASES = { "prefill", "decode", "mixed" } }

---@class gpuhost.ServingStep
---@field phase "prefill"|"decode"|"mixed"
---@field requests number?
---@field tokens number? that it computes
---@field key_count number? the cached and new keys of all its requests
---@field pair_count number? the pairs of a query and a key that it sees

---@param counts string such as "888" or "sq32sk32785sqsq32sqsk32785"
---@return number? tokens
---@return number? keys
---@return number? squares of each request's tokens
---@return number? products of each request's tokens and keys
local function sums_in(counts)
  local tokens, keys, squares, products = counts:match("^sq(%d+)sk(%d+)sqsq(%d+)sqsk(%d+)$")
  return tonumber(tokens or counts:match("^%d+$") or ""),
    tonumber(keys or ""),
    tonumber(squares or ""),
    tonumber(products or "")
end

local SGLANG_PHASES = { DECODE = "decode", EXTEND = "prefill", PREFILL = "prefill", MIXED = "mixed" }

---@param name string a range's
---@return gpuhost.ServingStep?
function serving.step_named(name)
  local mode, requests, rest = name:match("^step%[(%u+) bs=(%d+)(.*)%]$")
  if SGLANG_PHASES[mode] then
    local tokens = tonumber(rest:match("toks=(%d+)") or mode == "DECODE" and requests or "")
    return { phase = SGLANG_PHASES[mode], requests = tonumber(requests), tokens = tokens }
  end
  local prompts, of_prompts, outputs, of_outputs =
    name:match("^execute_[%d_]*context_(%d+)%((%w+)%)_generation_(%d+)%((%w+)%)")
  if not prompts then
    return nil
  end
  local prompt_tokens, prompt_keys, squares, prompt_products = sums_in(of_prompts)
  local output_tokens, output_keys, _, output_products = sums_in(of_outputs)
  return {
    phase = tonumber(prompts) == 0 and "decode" or tonumber(outputs) == 0 and "prefill" or "mixed",
    requests = tonumber(prompts) + tonumber(outputs),
    tokens = prompt_tokens and output_tokens and prompt_tokens + output_tokens,
    key_count = prompt_keys and output_keys and prompt_keys + output_keys,
    pair_count = prompt_products and output_products and prompt_products + output_products - squares / 2,
  }
end

---The outermost step around a site, or the site itself. Old traces have steps as operators.
---@param site gpuhost.Site?
---@return gpuhost.ServingStep?
function serving.step_around(site)
  local found
  while site do
    found, site = serving.step_named(site.name) or found, site.parent
  end
  return found
end

return serving
