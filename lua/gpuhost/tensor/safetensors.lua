-- Tensors in and out of safetensors files.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local data_files = require("gpuhost.session.data_files")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local recording = require("gpuhost.session.recording")
local scope = require("gpuhost.tensor.scope")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local text = require("gpuhost.base.text")

local safetensors = {}

---@param file ffi.cdata*
---@param index integer
---@param device gpuhost.Device
---@return gpuhost.Tensor
local function read_tensor(file, index, device)
  local out = ffi.new("gh_tensor *[1]")
  local status = C.gh_safetensors_load(file, index, device.handle, out)
  if status == C.GH_ERR_DEVICE_MEMORY then
    scope.collect()
    status = C.gh_safetensors_load(file, index, device.handle, out)
  end
  errors.check(status)
  return tensor.wrap(out[0], device.name)
end

---@param file ffi.cdata*
---@param device gpuhost.Device
---@param filter? fun(name: string): any
---@return table<string, gpuhost.Tensor>, table<string, string>
local function read(file, device, filter)
  local tensors, metadata, index = {}, {}, 0
  while C.gh_safetensors_name(file, index) ~= nil do
    local name = ffi.string(C.gh_safetensors_name(file, index))
    if not filter or filter(name) then
      tensors[name] = read_tensor(file, index, device)
    end
    index = index + 1
  end
  index = 0
  while C.gh_safetensors_metadata(file, index) ~= nil do
    local pair = C.gh_safetensors_metadata(file, index)
    metadata[ffi.string(pair.key)] = ffi.string(pair.value)
    index = index + 1
  end
  return tensors, metadata
end

---Loads the tensors of a safetensors file: all, or those whose names `filter` accepts.
---@param path string
---@param options? { device?: string, filter?: fun(name: string): any }
---@return table<string, gpuhost.Tensor> tensors by name
---@return table<string, string> metadata
function safetensors.load(path, options)
  local checked = check.options(options, { device = check.text, filter = check.callable })
  local device = devices.get(checked.device)
  local out = ffi.new("gh_safetensors *[1]")
  errors.check(C.gh_safetensors_open(check.text(path, "the path"), out))
  recording.note_data_file(path)
  local ok, tensors, metadata = xpcall(scope.run, errors.locate, read, out[0], device, checked.filter)
  C.gh_safetensors_close(out[0])
  return errors.rethrow(ok, tensors, metadata)
end

---@param map any
---@param role string
---@return string[]
local function names_of(map, role)
  for name in pairs(check.table(map, role)) do
    check.text(name, "each name in " .. role)
  end
  return tables.sorted_keys(map)
end

---Saves tensors by name, with optional metadata. The file appears whole or not at all.
---@param path string
---@param tensors table<string, gpuhost.Tensor>
---@param metadata? table<string, string|number> numbers are stored as text
function safetensors.save(path, tensors, metadata)
  check.text(path, "the path")
  local names, keys, values = names_of(tensors, "the tensors"), names_of(metadata or {}, "the metadata"), {}
  local entries, notes = ffi.new("gh_named_tensor[?]", #names), ffi.new("gh_text_pair[?]", #keys)
  for i, key in ipairs(keys) do
    local value = (metadata or {})[key]
    values[i] = type(value) == "number" and text.exact(value) or check.text(value, "metadata '" .. key .. "'")
    notes[i - 1] = { key, values[i] }
  end
  scope.run(function()
    for i, name in ipairs(names) do
      entries[i - 1] = { name, tensor.check(tensors[name], "'" .. name .. "'"):detach():contiguous().handle }
    end
    errors.check(C.gh_safetensors_save(path, entries, #names, notes, #values))
  end)
  data_files.exclude(path)
end

return safetensors
