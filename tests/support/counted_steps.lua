-- Runs one step of a model on the fake GPU, for step_counts.lua. The counts of building the model are dropped.
local decoder = require("gpuhost.models.decoder")
local gh = require("gpuhost")
local json = require("gpuhost.base.json")
local llama = require("gpuhost.models.llama")
local step_counts = require("tests.support.step_counts")
local t = require("tests.support")
local workloads = require("gpuhost.models.workloads")

local opts = gh.options({
  step = { type = "string", help = "its name in step_counts.STEPS" },
  counts = { type = "string", help = "the file that FAKE_CUDA names" },
})
local step = t.by_name(step_counts.STEPS)[opts.step]

local function start_counting()
  gh.sync()
  t.write(opts.counts, "")
end

if step.prompts then
  local model = llama.Model(llama.config(step.llama, { dtype = "bf16" })):eval()
  local prompts = gh.randint(0, model.config.vocab_size, step.prompts)
  local writer = decoder.new(model, step.prompts[1], step.prompts[2] + 32, { temperature = 0 })
  start_counting()
  writer:prefill(prompts)
  if step.decodes then
    start_counting()
    writer:step()
  end
else
  step.options.weights = step.llama and t.write(opts.counts .. ".config.json", json.encode(step.llama))
  local workload = workloads.build(step.options)
  start_counting()
  workload.model(workload.inputs, workload.targets):backward()
  workload.optimizer:step()
end
gh.sync()
