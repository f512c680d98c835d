-- Writes a run's stored sources into a folder, which no stored path can leave.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local tables = require("gpuhost.base.tables")

local extract = {}

---Gives a stored path's place, relative to the folder; nil for one that lies outside what was stored.
---@alias gpuhost.Layout fun(path: string): string?

---A path's parts, without "." and "..". A relative one starts `depth` folders down.
---@param path string
---@param depth integer
---@return string[]
local function resolve(path, depth)
  local parts = {}
  for i = 1, path:match("^/") and 0 or depth do
    parts[i] = "_"
  end
  for part in path:gmatch("[^/]+") do
    if part == ".." then
      parts[#parts] = nil
    elseif part ~= "." then
      parts[#parts + 1] = part
    end
  end
  return parts
end

---The folders that all the files lie in.
---@param paths string[]
---@param depth integer
---@return string[]
local function common_folders(paths, depth)
  local common
  for _, path in ipairs(paths) do
    local parts, shared = resolve(path, depth), {}
    while #shared < #parts - 1 and (not common or common[#shared + 1] == parts[#shared + 1]) do
      shared[#shared + 1] = parts[#shared + 1]
    end
    common = shared
  end
  return common or {}
end

---Files keep their places relative to each other. The folder stands for the original's working folder if all lay
---within that, and otherwise for the deepest that held them all. Beside relative paths, absolute ones go under
---"absolute".
---@param contents table<string, string> by path
---@return gpuhost.Layout
function extract.layout(contents)
  local absolute, relative, depth = {}, {}, 0
  for path in pairs(contents) do
    table.insert(path:match("^/") and absolute or relative, path)
    depth = math.max(depth, select(2, ("/" .. path):gsub("/%.%.%f[/%z]", "")))
  end
  local bases = { absolute = common_folders(absolute, depth), relative = common_folders(relative, depth) }
  if bases.relative[depth] == "_" or depth == 0 then
    bases.relative = resolve(".", depth)
  end
  return function(path)
    local parts, base = resolve(path, depth), path:match("^/") and bases.absolute or bases.relative
    if table.concat(parts, "/", 1, math.min(#base, #parts)) ~= table.concat(base, "/") then
      return nil
    end
    return (path:match("^/") and #relative > 0 and "absolute/" or "") .. table.concat(parts, "/", #base + 1)
  end
end

---@param folder string
---@param place string
---@param may_replace boolean
local function check_free(folder, place, may_replace)
  local path = folder
  for part, rest in place:gmatch("([^/]+)(/?)") do
    path = path .. "/" .. part
    local kind = C.gh_path_kind(path)
    if C.gh_path_is_link(path) then
      errors.raise("'%s' is a symbolic link, which could lead out of the folder", path)
    elseif kind ~= C.GH_PATH_MISSING and kind ~= (rest == "/" and C.GH_PATH_FOLDER or C.GH_PATH_FILE) then
      errors.raise("'%s' is in the way of the stored '%s'", path, place)
    elseif kind == C.GH_PATH_FILE and not may_replace then
      errors.raise("'%s' exists; --force replaces it", path)
    end
  end
end

---Each file's place in the folder. Raises if a path has none, or two files would share one.
---@param contents table<string, string> by path
---@return table<string, string> places by path
function extract.places(contents)
  local layout, owners, places = extract.layout(contents), {}, {}
  for _, path in ipairs(tables.sorted_keys(contents)) do
    local place = not path:find("%z") and layout(path) or ""
    if place:match("^$") or place:match("/$") then
      errors.raise("the stored path '%s' names no file", path)
    elseif owners[place] and contents[owners[place]] ~= contents[path] then
      errors.raise("the stored '%s' and '%s' would both be written to '%s'", owners[place], path, place)
    end
    owners[place], places[path] = path, place
  end
  return places
end

---The way from one place's folder to another place.
---@param from string
---@param to string
---@return string
local function way(from, to)
  local first = from:match("^[^/]*/")
  if first and to:sub(1, #first) == first then
    return way(from:sub(#first + 1), to:sub(#first + 1))
  end
  return ("../"):rep(select(2, from:gsub("/", ""))) .. to
end

---A compiler looks for an absolute include on the disk. This makes it relative, unless the disk has what is stored.
---@param contents table<string, string> by path
---@param is_always boolean whatever the disk has
---@return table<string, string>
function extract.with_relative_includes(contents, is_always)
  local layout, changed = extract.layout(contents), {}
  for path, source in pairs(contents) do
    changed[path] = source:gsub('(#%s*include%s*)["<](/[^">\n]+)[">]', function(directive, included)
      if contents[included] and (is_always or not files.holds(included, contents[included])) then
        return ('%s"%s"'):format(directive, way(layout(path) or "", layout(included) or ""))
      end
    end)
  end
  return changed
end

---Checks every place before it writes any file.
---@param contents table<string, string> by path
---@param folder string with no slash at its end
---@param may_replace boolean
---@param map? string the text of a path map to write too
---@param input? string a file that must not be replaced
---@return table<string, string> written the new path of each
---@return string? map_path
function extract.write(contents, folder, may_replace, map, input)
  local places, by_place, written, map_place = extract.places(contents), {}, {}, "path-map.json"
  for path, place in pairs(places) do
    by_place[place], written[path] = contents[path], folder .. "/" .. place
  end
  while by_place[map_place] do
    map_place = "_" .. map_place
  end
  by_place[map_place] = map
  for _, place in ipairs(tables.sorted_keys(by_place)) do
    if input and C.gh_path_is_same(folder .. "/" .. place, input) then
      errors.raise("the stored '%s' would take the place of '%s', which not even --force replaces", place, input)
    end
    check_free(folder, place, may_replace)
  end
  for _, place in ipairs(tables.sorted_keys(by_place)) do
    local path = folder .. "/" .. place
    errors.check(C.gh_folder_create(files.folder_of(path)))
    local ok, problem = files.write(path, by_place[place])
    if not ok then
      errors.raise("%s", problem)
    end
  end
  return written, map and folder .. "/" .. map_place
end

return extract
