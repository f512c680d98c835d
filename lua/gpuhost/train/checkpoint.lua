-- Checkpoints: one safetensors file with the model's tensors under their own names, the optimizer's state, the random
-- generator's, and in its metadata how far the run has come and with which settings.
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local json = require("gpuhost.base.json")
local json_reader = require("gpuhost.base.json_reader")
local random = require("gpuhost.tensor.random")
local safetensors = require("gpuhost.tensor.safetensors")
local scope = require("gpuhost.tensor.scope")
local secrets = require("gpuhost.base.secrets")
local state_dicts = require("gpuhost.nn.state_dicts")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local checkpoint = {}

local VERSION, NAME_IN_FOLDER = "1", "checkpoint.safetensors"
local COUNTS = { "steps_done", "tokens_done", "training_tokens" }

---@class gpuhost.TrainingState
---@field steps_done integer
---@field tokens_done integer the position in the data
---@field training_tokens integer the size of the data
---@field settings table<string, any>

---The file that a path stands for; in a folder, or after a slash, that is checkpoint.safetensors.
---@param path string
---@return string
function checkpoint.file(path)
  local is_folder = path:sub(-1) == "/" or C.gh_path_kind(path) == C.GH_PATH_FOLDER
  return is_folder and path:gsub("/+$", "") .. "/" .. NAME_IN_FOLDER or path
end

---@param model gpuhost.Module
---@param optimizer gpuhost.Optimizer
---@return table<string, gpuhost.Tensor>
local function tensors_of(model, optimizer)
  local tensors = tables.merge(model:state_dict(), { random_state = random.state(devices.get().name) })
  for name, part in pairs(optimizer:state_dict(model)) do
    tensors["optimizer." .. name] = part
  end
  return tensors
end

---@param x gpuhost.Tensor
---@return boolean
local function is_finite(x)
  return not tensor.is_float(x.dtype) or (x:detach() * 0):sum():item() == 0
end

---Writes a checkpoint, whole or not at all. One that has diverged is refused, so that the last good one stays.
---@param path string
---@param model gpuhost.Module
---@param optimizer gpuhost.Optimizer
---@param state gpuhost.TrainingState
---@param random_state gpuhost.Tensor? in place of the generator's present state
function checkpoint.save(path, model, optimizer, state, random_state)
  local tensors = tables.merge(tensors_of(model, optimizer), { random_state = random_state })
  for _, name in ipairs(tables.sorted_keys(tensors)) do
    if not scope.run(is_finite, tensors[name]) then
      errors.raise("step %d left '%s' NaN or infinite, so '%s' is not written", state.steps_done - 1, name, path)
    end
  end
  -- With the model's sizes, the file also serves as plain weights.
  local metadata = tables.merge(model.config, { gpuhost_checkpoint = VERSION })
  metadata.settings = secrets.from_json(json.encode(json.object(state.settings)))
  for _, key in ipairs(COUNTS) do
    metadata[key] = state[key]
  end
  C.gh_signals_note_draft(C.gh_name_intern(path))
  safetensors.save(path, tensors, metadata)
end

---A checkpoint gets shared, so its paths have "~" for the home folder, and marks for secrets.
---@param setting any
---@return any
local function restored(setting)
  if type(setting) == "table" then
    for key, item in pairs(setting) do
      setting[key] = restored(item)
    end
  end
  return type(setting) == "string" and secrets.restore_word(secrets.expand_home(setting)) or setting
end

---What a checkpoint says of its run, with the settings as they were stored. It reads no tensor.
---@param path string
---@return gpuhost.TrainingState
function checkpoint.read_stored_state(path)
  local _, metadata = safetensors.load(path, { filter = function() end })
  if not metadata.gpuhost_checkpoint then
    errors.raise("'%s' holds no training state to resume; --init starts from a file's weights", path)
  elseif metadata.gpuhost_checkpoint ~= VERSION then
    local message = "'%s' is a checkpoint of version %s; this gpuhost reads %s"
    errors.raise(message, path, metadata.gpuhost_checkpoint, VERSION)
  end
  local ok, settings = pcall(json_reader.read, metadata.settings or "", path)
  local state = { settings = ok and type(settings) == "table" and settings or nil }
  for _, key in ipairs(COUNTS) do
    local count = tonumber(metadata[key] or "")
    state[key] = check.is_integer(count) and count >= 0 and count or nil
  end
  for _, key in ipairs(tables.join(COUNTS, { "settings" })) do
    if not state[key] then
      errors.raise("'%s' has no usable '%s' in its metadata", path, key)
    end
  end
  return state
end

---As read_stored_state, with settings that a run can use.
---@param path string
---@return gpuhost.TrainingState
function checkpoint.read_state(path)
  local state = checkpoint.read_stored_state(path)
  state.settings = restored(state.settings)
  return state
end

---Loads the weights, the optimizer's state and the random generator's. Nothing changes unless all of them fit.
---@param path string
---@param model gpuhost.Module
---@param optimizer gpuhost.Optimizer
function checkpoint.restore(path, model, optimizer)
  scope.run(function()
    local targets, found = tensors_of(model, optimizer), safetensors.load(path, { device = "cpu" })
    local mismatch = state_dicts.mismatch(targets, found)
    if mismatch then
      errors.raise("'%s' %s", path, mismatch)
    end
    state_dicts.load(targets, found, "checkpoint")
    random.restore(targets.random_state)
  end)
end

return checkpoint
