-- Shows what a model writes.
local errors = require("gpuhost.base.errors")
local generate = require("gpuhost.models.generate")
local text = require("gpuhost.base.text")

---@class gpuhost.SamplerFlags
---@field prompt string?
---@field sample_tokens integer
---@field sample_every integer
---@field temperature number
---@field top_k integer?

---@param tokenizer gpuhost.Tokenizer
---@param prompt string?
---@return integer[]
local function prompt_ids(tokenizer, prompt)
  if prompt and prompt ~= "" then
    if not tokenizer.can_encode then
      errors.usage("llm.c's tokenizer file can only decode; --prompt needs a model's Hugging Face folder")
    end
    return tokenizer:encode(prompt)
  end
  return tokenizer.end_of_text and { tokenizer.end_of_text } or tokenizer:encode("\n")
end

---Gives a function that returns the prompt and its continuation as indented lines, safe for a terminal; nil if
---there is to be no sample. What is wrong with the options is found now, not after the training.
---@param model gpuhost.Module
---@param tokenizer gpuhost.Tokenizer?
---@param opts gpuhost.SamplerFlags
---@return (fun(): string)?
return function(model, tokenizer, opts)
  if not tokenizer and (opts.prompt or opts.sample_every > 0) then
    errors.usage("a sample needs the --tokenizer that made the token files")
  elseif not tokenizer or opts.sample_tokens == 0 then
    return nil
  end
  ---@cast tokenizer gpuhost.Tokenizer
  local prompt, vocab_size = prompt_ids(tokenizer, opts.prompt), model.config.vocab_size
  for _, id in ipairs(prompt) do
    if id >= vocab_size then
      errors.usage("the prompt has the token %d, beyond the model's vocabulary of %d", id, vocab_size)
    end
  end
  local options = { temperature = opts.temperature, top_k = opts.top_k, vocab_size = tokenizer.vocab_size }
  return function()
    local written = (opts.prompt or "") .. tokenizer:decode(generate(model, prompt, opts.sample_tokens, options))
    local lines = {}
    for line in (written .. "\n"):gmatch("(.-)\r?\n") do
      lines[#lines + 1] = "  | " .. text.printable(line)
    end
    return table.concat(lines, "\n")
  end
end
