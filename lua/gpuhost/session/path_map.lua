-- The file that --path-map names. It leads from the paths that extracted sources ask for to where those files lie
-- now, so that the sources run unchanged from any folder.
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local json = require("gpuhost.base.json")
local json_reader = require("gpuhost.base.json_reader")
local sources = require("gpuhost.session.sources")

local path_map = {}

---@param targets table<string, string> by original path, relative to the map's folder
---@param modules table<string, string> original paths by module name
---@return string
function path_map.encode(targets, modules)
  return json.encode(json.object({ files = json.object(targets), modules = json.object(modules) }), 2) .. "\n"
end

---@param value any
---@return boolean
local function is_text_by_text(value)
  for key, item in pairs(type(value) == "table" and value or { false }) do
    if type(key) ~= "string" or type(item) ~= "string" then
      return false
    end
  end
  return true
end

---From now on the map's files are read instead of the originals.
---@param path string
function path_map.use(path)
  local encoded, problem = files.read(path, json_reader.MAX_BYTES)
  if not encoded then
    errors.usage("cannot read the --path-map '%s': %s", path, problem)
  end
  local map, contents = json_reader.read(encoded --[[@as string]], path), {}
  if type(map) ~= "table" or not is_text_by_text(map.files) or not is_text_by_text(map.modules) then
    errors.usage("'%s' is no path map, such as rerun --extract writes", path)
  end
  for original, target in pairs(map.files) do
    contents[original], problem = sources.read(files.folder_of(path) .. "/" .. target)
    if not contents[original] then
      errors.usage("cannot read '%s', which '%s' names: %s", target, path, problem)
    end
  end
  sources.use_stored(contents, map.modules)
end

return path_map
