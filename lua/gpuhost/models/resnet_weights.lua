-- Reads a ResNet's weights, and which one it is, from a timm folder or a safetensors file.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local hub_folder = require("gpuhost.models.hub_folder")
local json = require("gpuhost.base.json")
local safetensors = require("gpuhost.tensor.safetensors")
local tables = require("gpuhost.base.tables")

local resnet_weights = {}

---@class gpuhost.ResnetWeights
---@field path string the file to blame
---@field config gpuhost.ResnetConfig
---@field tensors table<string, gpuhost.Tensor>

-- Settings that the shapes show, or that change nothing in evaluation.
local HARMLESS_ARGUMENTS = tables.words("num_classes in_chans zero_init_last drop_rate drop_path_rate")

---The architecture that a config.json names. Refuses one that only the settings would tell from ours.
---@param path string
---@param names string[]
---@return string? architecture nil if there is no such file
local function stated_architecture(path, names)
  local settings = hub_folder.read_json(path)
  if not settings then
    return nil
  elseif settings.architecture == nil then
    errors.raise("'%s' has no architecture, so it is not timm's; gpuhost reads ResNets with timm's names", path)
  elseif not tables.contains(names, settings.architecture) then
    local message = "'%s' has architecture = %s; gpuhost has %s"
    errors.raise(message, path, json.encode(settings.architecture), table.concat(names, ", "))
  elseif settings.global_pool ~= nil and settings.global_pool ~= "avg" then
    errors.raise("'%s' has global_pool = %s; gpuhost's ResNet has avg", path, json.encode(settings.global_pool))
  end
  for _, key in ipairs(type(settings.model_args) == "table" and tables.sorted_keys(settings.model_args) or {}) do
    if not tables.contains(HARMLESS_ARGUMENTS, key) then
      errors.raise("'%s' has %s in its model_args, which gpuhost's ResNet lacks", path, errors.describe(key))
    end
  end
  return settings.architecture
end

---A ResNet is named after its layers: the blocks' convolutions, the first convolution and the classifier.
---@param tensors table<string, gpuhost.Tensor>
---@return string
local function architecture_by_names(tensors)
  local layers = 2
  for name in pairs(tensors) do
    layers = layers + (name:match("^layer%d%.%d+%.conv%d%.weight$") and 1 or 0)
  end
  return "resnet" .. layers
end

---@param path string
---@param names string[] the architectures that may be there
---@return gpuhost.ResnetWeights
function resnet_weights.read(path, names)
  local is_folder = C.gh_path_kind(path) == C.GH_PATH_FOLDER
  local folder = is_folder and path:gsub("(.)/+$", "%1") or files.folder_of(path)
  local architecture, paths, main_path = stated_architecture(folder .. "/config.json", names), { path }, path
  if is_folder then
    local found, found_main = hub_folder.weight_files(folder)
    paths = found or errors.raise("cannot load '%s': the folder has no model.safetensors", folder)
    main_path = assert(found_main)
  end

  local tensors = {}
  for _, each in ipairs(paths) do
    for key, value in pairs((safetensors.load(each))) do
      tensors[key:gsub("^_orig_mod%.", ""):gsub("^module%.", "")] = value
    end
  end
  local head = tensors["fc.weight"]
  if not head or head:dim() ~= 2 or head:size(0) == 0 then
    errors.raise("'%s' has no matrix 'fc.weight', as a ResNet of timm or torchvision does", main_path)
  end
  architecture = architecture or architecture_by_names(tensors)
  if not tables.contains(names, architecture) then
    errors.raise("'%s' has the layers of a %s; gpuhost has %s", main_path, architecture, table.concat(names, ", "))
  end
  return { path = main_path, config = { architecture = architecture, num_classes = head:size(0) }, tensors = tensors }
end

return resnet_weights
