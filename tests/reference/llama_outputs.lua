-- Writes what a real model gives for the prompts of llama_compare.py.
local generate = require("gpuhost.models.generate")
local gh = require("gpuhost")
local llama = require("gpuhost.models.llama")

local opts = gh.options({
  weights = { type = "string", required = true },
  texts = { default = { "" }, help = "files" },
  to = { type = "string", required = true },
  count = { default = 48 },
})

local model, tokenizer, outputs = llama.load(opts.weights), gh.data.tokenizer(opts.weights), {}
for i, path in ipairs(opts.texts) do
  local ids = tokenizer:encode(assert(io.open(path)):read("*a"))
  local prompt = table.move(ids, 1, math.min(#ids, 1500), 1, {})
  outputs["ids" .. i] = gh.tensor(ids, { dtype = "i64" })
  outputs["logits" .. i] = gh.no_grad(model, gh.tensor({ prompt }, { dtype = "i64" }))
  for mode, graph in pairs({ eager = false, graph = true }) do
    outputs[mode .. i] =
      gh.tensor(generate(model, prompt, opts.count, { temperature = 0, graph = graph }), { dtype = "i64" })
  end
end
gh.save(opts.to, outputs)
