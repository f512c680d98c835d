-- --by phase: the steps of vLLM, SGLang or `generate`, by whether they read prompts or generate tokens.
local measures = require("gpuhost.report.measures")
local phases = require("gpuhost.report.phases")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

---@type gpuhost.Grouping
return {
  title = "Phase",
  tab = "Serving",
  keys = tables.words(
    "name calls requests tokens total_host_ns avg_host_ns total_device_ns avg_device_ns total_device_share flops bytes "
      .. "modelled_ns floor_ns headroom_ns bound"
  ),
  columns = "total_device_share total_device_ns avg_device_ns avg_host_ns:2 calls requests:3 tokens:1 "
    .. "modelled_ns:5 floor_ns:1 headroom_ns:4 bound:4",
  headings = {
    calls = { "Steps", text.number },
    requests = { "Requests", text.number },
    tokens = { "Tokens", text.number },
  },
  needs = "names WHERE text GLOB 'execute_*context_*' OR text GLOB 'step[[]*'",
  sums = {},
  none = "No step of vLLM, SGLang or generate was traced.",
  rows = function(built, _, tree)
    return measures.derive(built, phases.rows(tree))
  end,
}
