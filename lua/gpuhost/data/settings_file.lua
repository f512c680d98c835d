-- One of a tokenizer's JSON files. Its messages name the file and the line.
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local json_reader = require("gpuhost.base.json_reader")
local recording = require("gpuhost.session.recording")

local settings_file = { MAX_BYTES = 256 * 2 ^ 20 }

---@class gpuhost.SettingsFile
---@field path string
---@field root table
---@field layouts table<table, gpuhost.JsonLayout>
local SettingsFile = {}
SettingsFile.__index = SettingsFile

local KINDS =
  { object = "an object", list = "a list", string = "a string", boolean = "true or false", number = "a number" }

---The contents of any of a tokenizer's text files.
---@param path string
---@return string
function settings_file.read_text(path)
  local contents, problem = files.read(path, settings_file.MAX_BYTES)
  if not contents then
    return errors.raise("cannot read a tokenizer from '%s': %s", path, problem)
  elseif contents == "" or contents:find("\0", 1, true) then
    errors.raise("%s:1: the file is %s", path, contents == "" and "empty" or "UTF-16 or not text; save it as UTF-8")
  elseif contents:find("^version https://git%-lfs") then
    errors.raise("%s:1: the file is a Git LFS pointer; fetch it with git lfs pull", path)
  end
  recording.note_data_file(path)
  return contents
end

---@param path string of a file that holds an object
---@return gpuhost.SettingsFile
function settings_file.read(path)
  local ok, root, layouts = pcall(json_reader.read, settings_file.read_text(path), path)
  if not ok then
    errors.raise("%s", root)
  end
  local file = setmetatable({ path = path, root = root, layouts = layouts }, SettingsFile)
  if file:kind_of(root) ~= "object" then
    errors.raise("%s:1: expected an object", path)
  end
  return file
end

---@param value any
---@return string kind "object", "list", or Lua's type
function SettingsFile:kind_of(value)
  return type(value) == "table" and (self.layouts[value].keys and "object" or "list") or type(value)
end

---Raises an error at the line of a member, or else of its first sibling.
---@param parent table
---@param key string|integer
---@param format string
---@param ... any
---@return any nothing since it never returns
function SettingsFile:fail(parent, key, format, ...)
  local layout = self.layouts[parent]
  local line = layout.lines[key] or layout.lines[layout.keys and layout.keys[1] or 1] or 1
  return errors.raise("%s:%d: %s", self.path, line, format:format(...))
end

---A member that must be there.
---@param parent table
---@param key string|integer
---@param kind "object"|"list"|"string"|"boolean"|"number"
---@return any
function SettingsFile:get(parent, key, kind)
  local value = parent[key]
  if self:kind_of(value) ~= kind then
    local name = type(key) == "string" and ("'%.99s'"):format(key) or ("item %d"):format(key)
    self:fail(
      parent,
      key,
      "%s must be %s, but is %.99s",
      name,
      KINDS[kind],
      value == nil and "missing" or errors.describe(value)
    )
  end
  return value
end

---A member that may be missing or null.
---@param parent table
---@param key string
---@param kind "object"|"list"|"string"|"boolean"|"number"
---@param default? any
---@return any
function SettingsFile:optional(parent, key, kind, default)
  if parent[key] == nil then
    return default
  end
  return self:get(parent, key, kind)
end

---The items of a list that may be missing or null.
---@param parent table
---@param key string
---@param kind "object"|"number" of each item
---@return any[]
function SettingsFile:items(parent, key, kind)
  local list = self:optional(parent, key, "list")
  for i = 1, list and self.layouts[list].count or 0 do
    self:get(list, i, kind)
  end
  return list or {}
end

return settings_file
