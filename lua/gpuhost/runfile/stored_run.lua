-- What a run file holds for running it again. Reading it runs nothing.
local errors = require("gpuhost.base.errors")
local run_file = require("gpuhost.runfile")
local secrets = require("gpuhost.base.secrets")
local sources = require("gpuhost.session.sources")
local tables = require("gpuhost.base.tables")

local stored_run = {}

---@class gpuhost.StoredRun
---@field path string
---@field facts table<string, any>
---@field script gpuhost.Script
---@field contents table<string, string> the user's sources by path
---@field modules table<string, string> paths by module name
---@field settings table<string, any> the host's options
---@field arguments string[] as they were typed
---@field script_arguments string[]
---@field data_files gpuhost.DataFile[]
local StoredRun = {}
StoredRun.__index = StoredRun

---What was withheld from the sources, and from those of the script's words that are to be used.
---@param words string[]
---@return { label: string, origin: string, flag: string? }[]
function StoredRun:needs(words)
  local needs = {}
  for i, word in ipairs(words) do
    local flag = word:match("^%-%-[^=]+") or word:match("^%-%a") or words[i - 1]
    for _, label in ipairs((select(2, secrets.split(word)))) do
      needs[#needs + 1] = { label = label, origin = "the command line", flag = flag }
    end
  end
  for _, path in ipairs(tables.sorted_keys(self.contents)) do
    for _, label in ipairs(secrets.needed_by(self.contents[path])) do
      needs[#needs + 1] = { label = label, origin = path }
    end
  end
  return needs
end

---The original's home folder becomes this user's. Secrets stay withheld.
---@param path string
---@return gpuhost.StoredRun
function stored_run.read(path)
  local file = run_file.open_own(path)
  local facts, contents, by_role = file:facts(), {}, {}
  local rows = file:sql("SELECT CAST(path AS TEXT) AS path, role, CAST(text AS TEXT) AS text FROM sources")
  for _, row in ipairs(rows) do
    if row.path and row.text and row.role ~= "model" then
      local own_path = secrets.expand_home(row.path)
      contents[own_path] = row.role == "cubin" and sources.from_hex(row.text) or secrets.restore_home(row.text)
      by_role[row.role or ""] = own_path
    end
  end
  local function decoded(key, fits)
    local value, is_sound = run_file.json_table(file, facts[key])
    for _, item in pairs(value) do
      is_sound = is_sound and fits(item)
    end
    if not is_sound then
      errors.raise("'%s' is damaged: its '%s' is not what gpuhost writes", path, key)
    end
    return value
  end
  local function is_text(item)
    return type(item) == "string"
  end
  local script = by_role.repl or by_role.script
  if not script then
    errors.raise("'%s' holds no script%s", path, facts.source and ", since another tool made its trace" or "")
  end
  local stored = {
    path = path,
    facts = facts,
    script = { path = script, source = contents[script] },
    contents = contents,
    modules = decoded("modules", is_text),
    settings = decoded("settings", function(item)
      return type(item) ~= "table" or #tables.filter(item, is_text) == #item
    end),
    arguments = tables.map(facts.arguments, tostring),
    script_arguments = tables.map(decoded("script_arguments", is_text), secrets.restore_home),
    data_files = decoded("data_files", function(item)
      return type(item) == "table" and is_text(item.path) and type(item.size_bytes) == "number"
    end),
  }
  file:close()
  for name, module_path in pairs(stored.modules) do
    stored.modules[name] = secrets.expand_home(module_path)
  end
  if type(stored.settings.with) == "table" then
    stored.settings.with = tables.map(stored.settings.with, secrets.expand_home)
  end
  for _, data_file in pairs(stored.data_files) do
    data_file.path = secrets.expand_home(data_file.path)
  end
  return setmetatable(stored, StoredRun)
end

return stored_run
