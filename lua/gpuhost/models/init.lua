-- The built-in language models by name, and what the ready scripts ask of them.
local errors = require("gpuhost.base.errors")
local gh = require("gpuhost")

local models = { NAMES = { "nanochat", "gpt2" } }

---@class gpuhost.ModelFamily
---@field config fun(options: any): table
---@field Model gpuhost.Module
---@field optimizer fun(model: gpuhost.Module, rates: table): gpuhost.Optimizer
---@field flops_per_token fun(config: table): number
---@field least_training_bytes fun(config: table, batch_size: integer): number
---@field load? fun(path: string, options: table): gpuhost.Module

---@param name "nanochat"|"gpt2"|"llama"
---@return gpuhost.ModelFamily
function models.family(name)
  return name == "nanochat" and require("gpuhost.models.nanochat")
    or name == "gpt2" and require("gpuhost.models.gpt2")
    or require("gpuhost.models.llama")
end

---@class gpuhost.ModelFlags
---@field model "nanochat"|"gpt2"
---@field depth integer
---@field aspect_ratio integer
---@field head_dim integer
---@field vocab_size integer
---@field seq_len integer
---@field batch_size integer
---@field dtype string

---The configuration that a script's options describe. The width is depth x aspect_ratio, rounded up to whole heads.
---@param opts gpuhost.ModelFlags
---@return table
function models.config(opts)
  local heads = math.ceil(opts.depth * opts.aspect_ratio / opts.head_dim)
  local width = heads * opts.head_dim
  local options = {
    n_layer = opts.depth,
    n_head = heads,
    vocab_size = opts.vocab_size,
    sequence_len = opts.seq_len,
    dtype = opts.dtype,
  }
  if opts.model == "gpt2" then
    options.n_embd, options.n_positions = width, math.max(opts.seq_len, 1024)
  elseif opts.head_dim % 2 ~= 0 then
    errors.usage("--head-dim must be even, got %d", opts.head_dim)
  elseif width < 24 then
    errors.usage("--depth and --aspect-ratio give a width of %d; the least is 24", width)
  else
    options.head_dim = opts.head_dim
  end
  return models.family(opts.model).config(options)
end

---Fails at once where a training step cannot fit, rather than after the machine has swapped for minutes.
---@param name "nanochat"|"gpt2"|"llama"
---@param config table
---@param batch_size integer
function models.check_memory(name, config, batch_size)
  local needed, capacity = models.family(name).least_training_bytes(config, batch_size), gh.memory().capacity_bytes
  if needed > capacity and not gh.device().dry_run then
    local depth = name == "llama" and "training this model with" or "--depth " .. config.n_layer
    local sizes = ("%s --batch-size %d --seq-len %d"):format(depth, batch_size, config.sequence_len)
    errors.raise("out of memory: %s needs over %.1f GiB; there are %.1f", sizes, needed / 2 ^ 30, capacity / 2 ^ 30)
  end
end

---@param model gpuhost.Module
---@return integer
function models.count_parameters(model)
  local count = 0
  for _, parameter in ipairs(model:parameters()) do
    count = count + parameter:numel()
  end
  return count
end

---The type that the device multiplies such activations in, and the maker's peak for it, if that is known.
---@param dtype string
---@return string precision
---@return number? peak_tflops
function models.precision(dtype)
  local device = gh.device()
  local precision = dtype == "f32" and device.tf32 and "tf32" or dtype
  return precision, device.peak_tflops[precision]
end

return models
