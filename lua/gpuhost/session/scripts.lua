-- Finding and loading scripts, and the modules beside them. What is loaded is stored in the run.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local json = require("gpuhost.base.json")
local recording = require("gpuhost.session.recording")
local sources = require("gpuhost.session.sources")
local tail_calls = require("gpuhost.session.tail_calls")
local text = require("gpuhost.base.text")

local scripts = {}

---@class gpuhost.Script
---@field path string as messages and reports name it
---@field source string
---@field is_ready boolean? built into the binary

---The file names of the ready scripts.
---@return string[]
function scripts.ready()
  return files.list_embedded("scripts")
end

---@param path string
---@param role string
---@return gpuhost.Script
function scripts.read(path, role)
  local source, problem = sources.read(path)
  if not source then
    errors.usage("cannot read the %s '%s': %s", role, path, problem)
  end
  return { path = path, source = source }
end

---A file, or else a ready script, whose ".lua" may be left out.
---@param name string
---@return gpuhost.Script
function scripts.find(name)
  local kind, file_name = C.gh_path_kind(name), name:gsub("%.lua$", "") .. ".lua"
  local ready = (kind == C.GH_PATH_MISSING or kind == C.GH_PATH_FOLDER) and files.embedded("scripts/" .. file_name)
  if ready then
    return { path = file_name, source = ready, is_ready = true }
  elseif kind == C.GH_PATH_MISSING then
    local hint = text.suggestion(files.name_of(file_name), scripts.ready())
    local message = "there is no script '%s'%s"
    errors.usage(message, name, hint ~= "" and hint or "; gpuhost list --scripts names the ready ones")
  end
  return scripts.read(name, "script")
end

---The leading comment, without its dashes.
---@param source string
---@return string
function scripts.description(source)
  local rest = source:gsub("\r\n?", "\n"):gsub("^#[^\n]*\n", ""):gsub("^%s+", "")
  local _, block = rest:match("^%-%-%[(=*)%[%s*(.-)%s*%]%1%]")
  local lines = {}
  for line in (rest .. "\n"):gmatch("(.-)\n") do
    local comment = line:match("^%-%-+ ?(.*)")
    if not comment then
      break
    end
    lines[#lines + 1] = comment
  end
  return block or table.concat(lines, "\n")
end

---Compiles a script, which must be text, and stores it in the run.
---@param script gpuhost.Script
---@param role gpuhost.SourceRole
---@return function
function scripts.load(script, role)
  local source = script.source
  if source:match("^\255\254") or source:match("^\254\255") then
    errors.raise("%s is saved as UTF-16; save it as UTF-8", script.path)
  elseif source:match("^\27L") or source:match("^SQLite format 3%z") then
    errors.raise("%s is not Lua source%s", script.path, source:match("^S") and "; gpuhost report reads run files" or "")
  end
  local chunk, problem = tail_calls.load(source, "@" .. script.path, "t")
  if not chunk then
    error(problem, 0)
  end
  recording.add_source(script.path, role, source)
  return chunk
end

local module_folders, module_paths = {}, {}

---Lets `require` find the modules beside a script.
---@param script gpuhost.Script
function scripts.search_beside(script)
  if not script.is_ready then
    module_folders[#module_folders + 1] = script.path:match("^.*/") or ""
  end
end

---Beside the scripts, in the working folder, and then on package.path, unless that leads to an installed library.
---@param name string
---@return string? path
local function search(name)
  for i = 1, #module_folders + 1 do
    for _, suffix in ipairs({ ".lua", "/init.lua" }) do
      local path = (module_folders[i] or "") .. name:gsub("%.", "/") .. suffix
      if C.gh_path_kind(path) == C.GH_PATH_FILE then
        return path
      end
    end
  end
  local path = package.searchpath(name, package.path)
  return path and not path:find("/share/lua[^/]*/") and (path:gsub("^%./", "")) or nil
end

---@param name string
---@return function|string?
local function find_local_module(name)
  local stem = name:gsub("%.", "/")
  local model = name:match("^gpuhost%.models%.") and files.embedded("lua/" .. stem .. ".lua")
  if model then -- Reports quote its lines; the next searcher loads it.
    return recording.add_source(stem .. ".lua", "model", model)
  end
  local path = not (name .. "."):match("^gpuhost%.") and (sources.module_path(name) or search(name))
  if path then
    module_paths[name] = path
    recording.set("modules", json.encode(json.object(module_paths)))
    return scripts.load(scripts.read(path, "module"), "module")
  end
end

function scripts.install_searcher()
  table.insert(package.loaders, 2, find_local_module)
end

return scripts
