-- Reads GPT-2's weights and sizes from Hugging Face's files, or hands over to the reader of llm.c's.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local hub_folder = require("gpuhost.models.hub_folder")
local llmc_weights = require("gpuhost.models.llmc_weights")
local log = require("gpuhost.base.log")
local safetensors = require("gpuhost.tensor.safetensors")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local gpt2_weights = {}

---@class gpuhost.Gpt2Weights
---@field path string the file to blame
---@field config gpuhost.Gpt2Config
---@field tensors table<string, gpuhost.Tensor> with Hugging Face's names and layout

local SIZES = { "n_layer", "n_head", "n_embd", "vocab_size", "n_positions", "layer_norm_epsilon" }
-- By layers and width.
local RELEASED_HEADS = { ["12 768"] = 12, ["24 1024"] = 16, ["36 1280"] = 20, ["48 1600"] = 25 }
-- Other values of these make another model, which the shapes would not show.
local REQUIRED = {
  model_type = { "gpt2" },
  activation_function = { "gelu_new", "gelu_pytorch_tanh", "gelu_fast" },
  scale_attn_weights = { true },
  scale_attn_by_inverse_layer_idx = { false },
  tie_word_embeddings = { true },
}

---@param key string
---@return string? name nil for masks, and for whatever else a file holds beside the model
local function parameter_name(key)
  local name = key:gsub("^_orig_mod%.", ""):gsub("^transformer%.", "")
  local is_mask = name:match("^h%.%d+%.attn%.bias$") or name:match("^h%.%d+%.attn%.masked_bias$")
  local is_ours = name:match("^h%.") or name:match("^w[tp]e%.") or name:match("^ln_f%.") or name == "lm_head.weight"
  return is_ours and not is_mask and name or nil
end

---@param paths string[]
---@return table<string, gpuhost.Tensor> tensors
---@return table<string, string> metadata
local function read_tensors(paths)
  local tensors, metadata = {}, {}
  for _, path in ipairs(paths) do
    local found, notes = safetensors.load(path, { filter = parameter_name })
    for key, value in pairs(found) do
      local name = assert(parameter_name(key))
      if tensors[name] then
        errors.raise("'%s' has '%s' twice, with different prefixes or in two files", path, name)
      end
      tensors[name] = value
    end
    metadata = tables.merge(metadata, notes)
  end
  -- Some writers keep only one name of the tied table.
  tensors["wte.weight"], tensors["lm_head.weight"] = tensors["wte.weight"] or tensors["lm_head.weight"], nil
  return tensors, metadata
end

---@param tensors table<string, gpuhost.Tensor>
---@param path string
---@return gpuhost.Gpt2Config
local function sizes_by_shapes(tensors, path)
  for _, name in ipairs({ "wte.weight", "wpe.weight" }) do
    if not tensors[name] then
      errors.raise("'%s' has no tensor '%s'", path, name)
    elseif tensors[name]:dim() ~= 2 then
      local message = "'%s' has '%s' in shape %s, which is no matrix"
      errors.raise(message, path, name, tensor.shape_text(tensors[name]:shape()))
    end
  end
  local layers, wte = {}, tensors["wte.weight"]
  for name in pairs(tensors) do
    layers[name:match("^h%.(%d+)%.") or false] = true
  end
  return {
    n_layer = math.max(#tables.sorted_keys(layers), 1),
    n_embd = wte:size(1),
    vocab_size = wte:size(0),
    n_positions = tensors["wpe.weight"]:size(0),
  }
end

---The sizes in a file's metadata or a config.json.
---@param settings table
---@param path string
---@return gpuhost.Gpt2Config
local function stated_sizes(settings, path)
  for _, key in ipairs(tables.sorted_keys(REQUIRED)) do
    if settings[key] ~= nil and not tables.contains(REQUIRED[key], settings[key]) then
      local message = "'%s' has %s = %s, where GPT-2 has %s"
      errors.raise(message, path, key, tostring(settings[key]), tostring(REQUIRED[key][1]))
    end
  end
  local sizes = {}
  for _, key in ipairs(SIZES) do
    sizes[key] = tonumber(settings[key])
    if settings[key] ~= nil and not sizes[key] then
      errors.raise("'%s' has %s = %s, which is no number", path, key, errors.describe(settings[key]))
    end
  end
  return sizes
end

---@param path string a Hugging Face folder, a safetensors file or an llm.c checkpoint
---@param n_head integer? for a file that does not say
---@return gpuhost.Gpt2Weights
function gpt2_weights.read(path, n_head)
  local paths, folder = { path }, files.folder_of(path)
  if C.gh_path_kind(path) == C.GH_PATH_FOLDER then
    folder = path:gsub("(.)/+$", "%1")
    local found, main_path = hub_folder.weight_files(folder)
    paths = found or errors.raise("cannot load '%s': the folder has no model.safetensors", folder)
    path = assert(main_path)
  elseif llmc_weights.claims(path) then
    return llmc_weights.read(path)
  end

  local tensors, metadata = read_tensors(paths)
  local stated
  if metadata.n_head then
    stated = stated_sizes(metadata, path)
  else
    stated = stated_sizes(hub_folder.read_json(folder .. "/config.json") or {}, folder .. "/config.json")
  end
  local config = tables.merge(sizes_by_shapes(tensors, path), { n_head = n_head }, stated)
  if not config.n_head then
    config.n_head = RELEASED_HEADS[config.n_layer .. " " .. config.n_embd]
    if not config.n_head then
      errors.raise("'%s' does not say how many heads it has; give n_head in a config.json beside it", path)
    end
    log.warning("'%s' has no config.json beside it; taking the released model's %d heads", path, config.n_head)
  end
  -- Sizes decide what is allocated, so they are checked before a model is built.
  for key, size in pairs(sizes_by_shapes(tensors, path)) do
    if key == "n_layer" and config[key] > size then
      errors.raise("'%s' has tensors for %d layers, but n_layer is %s", path, size, config[key])
    elseif key ~= "n_layer" and config[key] ~= size then
      local name = key == "n_positions" and "wpe.weight" or "wte.weight"
      local shape = tensor.shape_text(tensors[name]:shape())
      errors.raise("'%s' has '%s' in shape %s, but %s is %s", path, name, shape, key, config[key])
    end
  end
  return { path = path, config = config, tensors = tensors }
end

return gpt2_weights
