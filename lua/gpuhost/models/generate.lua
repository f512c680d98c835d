-- Continues a list of tokens with any of the language models.
local check = require("gpuhost.base.check")
local decoder = require("gpuhost.models.decoder")
local gh = require("gpuhost")
local sampling = require("gpuhost.models.sampling")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

---@class gpuhost.GenerateOptions: gpuhost.SamplingOptions
---@field stop? integer[] ids that end the text; the one that does is the last that is returned
---@field graph? boolean decodes by replaying one graph

local OPTIONS = tables.merge(sampling.OPTIONS, { stop = check.table, graph = check.boolean })

---@param model gpuhost.Module
---@param prompt any
---@param count integer
local function check_prompt(model, prompt, count)
  local config = model.config
  if #check.table(prompt, "the prompt") == 0 then
    check.fail("the prompt is empty; a model needs at least one token to continue")
  end
  for i, id in ipairs(prompt) do
    if check.count(id, "each token of the prompt") >= (config.vocab_size or math.huge) then
      check.fail("token %d of the prompt is %d, beyond the model's vocabulary of %d", i, id, config.vocab_size)
    end
  end
  if model.needs_whole_text and #prompt + count - 1 > config.sequence_len then
    local message = "a prompt of %s and %d more need a cache of %d positions, but the model has %d"
    check.fail(message, text.counted(#prompt, "token"), count, #prompt + count - 1, config.sequence_len)
  end
end

---@param writer gpuhost.Decoder
---@param model gpuhost.Module
---@param ids integer[] the prompt, to which the new tokens are added
---@param count integer
---@param stop integer[]
---@param uses_graph boolean?
local function write(writer, model, ids, count, stop, uses_graph)
  local most = model.config.sequence_len
  for i = 1, count do
    if i == 1 or #ids > most or not model.takes_cache then
      local latest = table.move(ids, math.max(#ids - most, 0) + 1, #ids, 1, {})
      gh.scope(function()
        writer:prefill(gh.tensor({ latest }, { dtype = "i32" }))
      end)
    else
      if uses_graph and i == 3 then -- The eager step before it has checked any replaced operators.
        writer:capture({ attribution = gh.trace.is_active() })
      end
      writer:step()
    end
    ids[#ids + 1] = writer:read()[1]
    if tables.contains(stop, ids[#ids]) then
      return
    end
  end
end

---The `count` tokens that a model writes after a prompt, with a KV cache and one wait for each. Past sequence_len,
---GPT-2 and nanochat read the last sequence_len tokens again for each new one, and a Llama is refused.
---@param model gpuhost.Module
---@param prompt integer[]
---@param count integer
---@param options? gpuhost.GenerateOptions
---@return integer[]
return function(model, prompt, count, options)
  local checked = check.options(options, OPTIONS)
  check_prompt(model, prompt, check.count(count, "the number of tokens"))
  local ids, stop, uses_graph = tables.join(prompt), checked.stop or {}, checked.graph
  checked.stop, checked.graph = nil, nil
  local writer = decoder.new(model, 1, math.min(#prompt + count, model.config.sequence_len), checked)
  write(writer, model, ids, count, stop, uses_graph)
  writer:free()
  return table.move(ids, #prompt + 1, #ids, 1, {})
end
