-- Finds a Llama's weights in its folder, and checks them against the model before any is read.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local gh = require("gpuhost")
local hub_folder = require("gpuhost.models.hub_folder")
local log = require("gpuhost.base.log")
local safetensors = require("gpuhost.tensor.safetensors")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local llama_weights = {}

local TABLE, HEAD = "model.embed_tokens.weight", "lm_head.weight"
local FLOATS = { F32 = true, BF16 = true, F16 = true }
local OTHER_WEIGHTS = { "%.safetensors", "^pytorch_model", "%.pth?$", "%.gguf$" }

---@class gpuhost.LlamaWeights
---@field path string the file to blame
---@field found table<string, { path: string, entry: gpuhost.StoredTensor }> by the model's name

---A folder whose weights cannot be read must not pass for one that has a config.json alone.
---@param folder string
local function refuse_other_weights(folder)
  for _, name in ipairs(files.list(folder)) do
    if name:match("^model%.safetensors") and C.gh_path_kind(folder .. "/" .. name) == C.GH_PATH_MISSING then
      errors.raise("cannot load '%s': '%s' is a link to a file that is not there; copy with cp -rL", folder, name)
    end
    for _, pattern in ipairs(OTHER_WEIGHTS) do
      if name:match(pattern) then
        local message = "cannot load '%s': it has '%s', but no model.safetensors or model.safetensors.index.json. "
        errors.raise(message .. "For random weights, name its config.json", folder, name)
      end
    end
  end
end

---@param folder string
---@return gpuhost.LlamaWeights? weights nil if the folder has none
function llama_weights.find(folder)
  local paths, main_path = hub_folder.weight_files(folder)
  if not paths then
    return refuse_other_weights(folder)
  end
  local found = {}
  for _, path in ipairs(paths) do
    for _, entry in ipairs(safetensors.list(path)) do
      local name = entry.name:gsub("^_orig_mod%.", "")
      name = (name:match("^model%.") or name == HEAD) and name or "model." .. name
      if found[name] then
        errors.raise("'%s' has '%s' twice, with different prefixes or in two files", main_path, name)
      elseif not name:match("rotary_emb%.inv_freq$") then
        found[name] = { path = path, entry = entry }
      end
    end
  end
  return { path = main_path, found = found }
end

---@param weights gpuhost.LlamaWeights
---@param state table<string, gpuhost.Tensor>
---@param config gpuhost.LlamaConfig
local function check_fit(weights, state, config)
  for _, name in ipairs(tables.sorted_keys(state)) do
    local stored, wanted = weights.found[name], tensor.shape_text(state[name]:shape())
    if not stored then
      errors.raise("'%s' has no tensor '%s'", weights.path, name)
    elseif not FLOATS[stored.entry.dtype] then
      errors.raise("'%s' has '%s' as %s; gpuhost reads F32, BF16 and F16", stored.path, name, stored.entry.dtype)
    elseif tensor.shape_text(stored.entry.shape) ~= wanted then
      local shape = tensor.shape_text(stored.entry.shape)
      errors.raise("'%s' has '%s' in shape %s, where config.json gives %s", stored.path, name, shape, wanted)
    end
  end
  local layers = config.n_layer
  for _, name in ipairs(tables.sorted_keys(weights.found)) do
    local layer = tonumber(name:match("^model%.layers%.(%d+)%.")) or -1
    if not state[name] and layer < config.n_layer then
      errors.raise("'%s' has '%s', for which config.json gives the model no place", weights.found[name].path, name)
    end
    layers = math.max(layers, layer + 1)
  end
  if layers > config.n_layer then
    log.warning("'%s' has %d layers, of which config.json uses the first %d", weights.path, layers, config.n_layer)
  end
end

---Fills a model's parameters.
---@param weights gpuhost.LlamaWeights
---@param model gpuhost.Module
function llama_weights.fill(weights, model)
  local state, found, by_file = model:state_dict(), weights.found, {}
  if model.config.is_tied and not found[TABLE] then -- Some writers keep only this name of a tied table.
    found[TABLE], found[HEAD] = found[HEAD], nil
  end
  local second_copy = model.config.is_tied and found[HEAD] and gh.empty_like(state[TABLE])
  state[HEAD] = second_copy or state[HEAD]
  check_fit(weights, state, model.config)
  for name, target in pairs(state) do
    local path = found[name].path
    by_file[path] = by_file[path] or {}
    by_file[path][found[name].entry.name] = target
  end
  for _, path in ipairs(tables.sorted_keys(by_file)) do
    safetensors.fill(path, by_file[path])
  end
  if second_copy and second_copy:ne(state[TABLE]:detach()):max():item() then
    errors.raise("'%s' has an '%s' of its own, but config.json has tie_word_embeddings = true", weights.path, HEAD)
  end
end

return llama_weights
