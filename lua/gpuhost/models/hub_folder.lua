-- A model's folder as Hugging Face writes it: config.json, and safetensors in one file or in shards.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local json_reader = require("gpuhost.base.json_reader")
local recording = require("gpuhost.session.recording")
local tables = require("gpuhost.base.tables")

local hub_folder = {}

---@param path string
---@return table? object nil if there is no such file
---@return string[]? keys also those whose values are null
function hub_folder.read_json(path)
  if C.gh_path_kind(path) == C.GH_PATH_MISSING then
    return nil
  end
  local source, problem = files.read(path, json_reader.MAX_BYTES)
  if not source then
    errors.raise("cannot load '%s': %s", path, problem)
  end
  recording.note_data_file(path)
  local value, layouts = json_reader.read(source --[[@as string]], path)
  if type(value) ~= "table" or not layouts[value].keys then
    errors.raise("cannot load '%s': it is not a JSON object", path)
  end
  return value, layouts[value].keys
end

---The safetensors files of a folder, and the one that stands for them in messages; nil if it has neither
---model.safetensors nor an index.
---@param folder string
---@return string[]? paths
---@return string? main_path
function hub_folder.weight_files(folder)
  local single, index_path = folder .. "/model.safetensors", folder .. "/model.safetensors.index.json"
  if C.gh_path_kind(single) ~= C.GH_PATH_MISSING then
    return { single }, single
  end
  local index, shards = hub_folder.read_json(index_path), {}
  if not index then
    return nil
  end
  for _, name in pairs(type(index.weight_map) == "table" and index.weight_map or {}) do
    shards[folder .. "/" .. tostring(name)] = true
  end
  local paths = tables.sorted_keys(shards)
  for _, path in ipairs(paths) do
    if C.gh_path_kind(path) == C.GH_PATH_MISSING then
      errors.raise("cannot load '%s': the shard '%s', which its index names, is missing", folder, path:sub(#folder + 2))
    end
  end
  return paths, index_path
end

return hub_folder
