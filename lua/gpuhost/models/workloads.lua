-- What profile_step.lua runs: a model, its optimizer and a random batch, as the script's options describe them.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local gh = require("gpuhost")
local hub_folder = require("gpuhost.models.hub_folder")
local json = require("gpuhost.base.json")
local llama = require("gpuhost.models.llama")
local models = require("gpuhost.models")
local resnet = require("gpuhost.models.resnet")
local tables = require("gpuhost.base.tables")

local workloads = { NAMES = tables.join(models.NAMES, { "llama" }, resnet.NAMES) }

---@class gpuhost.Workload
---@field model gpuhost.Module model(inputs, targets) gives the loss
---@field optimizer gpuhost.Optimizer
---@field inputs gpuhost.Tensor
---@field targets gpuhost.Tensor
---@field unit "token"|"image" what each target belongs to
---@field flops_per_unit number
---@field sizes string the model's, in words
---@field batch string likewise

local SHAPING_FLAGS = { "depth", "aspect_ratio", "head_dim", "vocab_size" }
local SHAPES = {
  nanochat = { depth = 6, aspect_ratio = 48, head_dim = 64, vocab_size = 32768 },
  gpt2 = { depth = 12, aspect_ratio = 64, head_dim = 64, vocab_size = 50257 },
}
local ADAMW_RATES = { lr = 1e-4, weight_decay = 0.1 }
local RATES = {
  nanochat = { unembedding_lr = 0.01, embedding_lr = 0.01, scalar_lr = 0.01, matrix_lr = 0.01, weight_decay = 0.1 },
  gpt2 = ADAMW_RATES,
  llama = ADAMW_RATES,
}

---@param opts table
---@param keys string[]
---@param reason string
local function refuse_flags(opts, keys, reason)
  for _, key in ipairs(keys) do
    if opts[key] then
      errors.usage("--%s does not apply to %s", key:gsub("_", "-"), reason)
    end
  end
end

---Which model the config.json of a folder, or beside a file, describes.
---@param path string
---@return string
local function model_in(path)
  local kind = C.gh_path_kind(path)
  if kind == C.GH_PATH_MISSING then
    errors.raise("cannot load '%s': there is no such folder or file; gpuhost downloads nothing", path)
  end
  local folder = kind == C.GH_PATH_FOLDER and path:gsub("(.)/+$", "%1")
  local config_path = not folder and path:match("%.json$") and path
    or (folder or files.folder_of(path)) .. "/config.json"
  local settings = hub_folder.read_json(config_path)
  if not settings then
    errors.usage("'%s' has no config.json to tell which model it holds; give --model", path)
  end
  ---@cast settings -nil
  local stated = settings.model_type or settings.architecture
  if stated == "gpt2" or tables.contains(resnet.NAMES, stated) then
    return stated
  end
  if not tables.contains(llama.TYPES, stated) then
    local known = table.concat(tables.join({ "gpt2" }, llama.TYPES, resnet.NAMES), ", ")
    local name = stated == nil and "no model" or "the model " .. json.encode(stated):sub(1, 200)
    errors.raise("'%s' names %s; gpuhost has %s, the last with timm's names", config_path, name, known)
  end
  return "llama"
end

---@param opts table
---@param on_cpu boolean
---@return gpuhost.Module
local function build_language_model(opts, on_cpu)
  local family = models.family(opts.model)
  if not opts.weights and opts.model == "llama" then
    errors.usage("--model llama needs --weights, with a Hugging Face folder or a config.json")
  elseif not opts.weights then
    for key, default in pairs(SHAPES[opts.model]) do
      opts[key] = opts[key] or default
    end
    opts.seq_len = opts.seq_len or 1024
    local config = models.config(opts)
    models.check_memory(opts.model, config, opts.batch_size)
    return family.Model(config)
  elseif opts.model == "nanochat" then
    errors.usage("--weights does not apply to nanochat, which always starts from random ones")
  end
  refuse_flags(opts, SHAPING_FLAGS, "a model from --weights, which has its own sizes")
  local options = { dtype = opts.dtype, sequence_len = opts.seq_len }
  if opts.model == "llama" then
    options.parameter_dtype = "f32"
    options.sequence_len = opts.seq_len or math.min(llama.config(opts.weights).n_positions, on_cpu and 256 or 1024)
    models.check_memory(opts.model, llama.config(opts.weights, options), opts.batch_size)
  end
  local model = family.load(opts.weights, options):train()
  opts.seq_len = model.config.sequence_len
  return model
end

---@param opts table
---@param on_cpu boolean
---@return gpuhost.Workload
local function on_tokens(opts, on_cpu)
  refuse_flags(opts, { "image_size" }, opts.model)
  opts.batch_size = opts.batch_size or (on_cpu and 2 or 16)
  local family, model = models.family(opts.model), build_language_model(opts, on_cpu)
  local config, shape = model.config, { opts.batch_size, opts.seq_len }
  return {
    model = model,
    optimizer = family.optimizer(model, RATES[opts.model]),
    inputs = gh.randint(0, config.vocab_size, shape),
    targets = gh.randint(0, config.vocab_size, shape),
    unit = "token",
    flops_per_unit = family.flops_per_token(config),
    sizes = ("depth %d, width %d"):format(config.n_layer, config.n_embd),
    batch = ("%d x %d tokens"):format(opts.batch_size, opts.seq_len),
  }
end

---@param opts table
---@param on_cpu boolean
---@return gpuhost.Workload
local function on_images(opts, on_cpu)
  refuse_flags(opts, tables.join(SHAPING_FLAGS, { "seq_len" }), opts.model)
  opts.batch_size, opts.image_size = opts.batch_size or (on_cpu and 8 or 128), opts.image_size or 224
  local batch, side = opts.batch_size, opts.image_size
  if batch == 1 and side <= 32 then
    errors.usage("batch norm needs two values for each channel: raise --batch-size, or --image-size above 32")
  end
  local model = opts.weights and resnet.load(opts.weights, { dtype = opts.dtype }):train()
    or resnet.Model({ architecture = opts.model, dtype = opts.dtype })
  local config = model.config
  if config.architecture ~= opts.model then
    errors.usage("'%s' holds a %s, and --model is %s", opts.weights, config.architecture, opts.model)
  end
  return {
    model = model,
    optimizer = resnet.optimizer(model, { lr = 0.01 }),
    inputs = gh.randn({ batch, 3, side, side }),
    targets = gh.randint(0, config.num_classes, { batch }),
    unit = "image",
    flops_per_unit = resnet.flops_per_image(config, side),
    sizes = ("%d classes"):format(config.num_classes),
    batch = ("%d image%s of %d x %d"):format(batch, batch == 1 and "" or "s", side, side),
  }
end

---Also fills in the options whose defaults depend on the model or the device, so that the run stores them.
---@param opts table
---@return gpuhost.Workload
function workloads.build(opts)
  local on_cpu = gh.device().kind == "cpu"
  opts.model = opts.model or opts.weights and model_in(opts.weights) or "nanochat"
  opts.dtype = opts.dtype or (on_cpu and "f32" or "bf16")
  return (tables.contains(resnet.NAMES, opts.model) and on_images or on_tokens)(opts, on_cpu)
end

return workloads
