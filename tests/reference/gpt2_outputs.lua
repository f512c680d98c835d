-- For compare_gpt2.py: what a loaded GPT-2 makes of a batch, and its greedy continuation of a prompt.
local gh = require("gpuhost")
local generate = require("gpuhost.models.generate")
local gpt2 = require("gpuhost.models.gpt2")

local opts = gh.options({
  weights = { required = true, help = "what gpt2.load reads" },
  inputs = { required = true, help = "safetensors file with tokens and prompt" },
  outputs = { required = true, help = "safetensors file for logits and greedy" },
  count = { default = 0, type = "integer", help = "tokens to write" },
})
local model, inputs = gpt2.load(opts.weights), gh.load(opts.inputs)
gh.save(opts.outputs, {
  logits = gh.no_grad(model, inputs.tokens),
  greedy = gh.tensor(generate(model, inputs.prompt:tolist(), opts.count, { temperature = 0 }), { dtype = "i64" }),
})
