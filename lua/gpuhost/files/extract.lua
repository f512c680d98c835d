-- Writes a run's stored sources into a folder, which no stored path can leave.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local tables = require("gpuhost.base.tables")

local extract = {}

---Gives a stored path's target, relative to the folder; nil for one that lies outside what was stored.
---@alias gpuhost.FolderLayout fun(path: string): string?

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

---Files keep their targets relative to each other. The folder stands for the original's working folder if all lay
---within that, and otherwise for the deepest that held them all. Beside relative paths, absolute ones go under
---"absolute".
---@param contents table<string, string> by path
---@return gpuhost.FolderLayout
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
---@param target string
---@param may_replace boolean
local function check_free(folder, target, may_replace)
  local path = folder
  for part, rest in target:gmatch("([^/]+)(/?)") do
    path = path .. "/" .. part
    local kind = C.gh_path_kind(path)
    if C.gh_path_is_link(path) then
      errors.raise("'%s' is a symbolic link, which could lead out of the folder", path)
    elseif kind ~= C.GH_PATH_MISSING and kind ~= (rest == "/" and C.GH_PATH_FOLDER or C.GH_PATH_FILE) then
      errors.raise("'%s' is in the way of the stored '%s'", path, target)
    elseif kind == C.GH_PATH_FILE and not may_replace then
      errors.raise("'%s' exists; --force replaces it", path)
    end
  end
end

---Each file's target in the folder. Raises if a path has none, or two files would share one.
---@param contents table<string, string> by path
---@return table<string, string> targets by path
function extract.targets(contents)
  local layout, owners, targets = extract.layout(contents), {}, {}
  for _, path in ipairs(tables.sorted_keys(contents)) do
    local target = not path:find("%z") and layout(path) or ""
    if target:match("^$") or target:match("/$") then
      errors.raise("the stored path '%s' names no file", path)
    elseif owners[target] and contents[owners[target]] ~= contents[path] then
      errors.raise("the stored '%s' and '%s' would both be written to '%s'", owners[target], path, target)
    end
    owners[target], targets[path] = path, target
  end
  return targets
end

---The way from one target's folder to another target.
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

---Checks every target before it writes any file.
---@param contents table<string, string> by path
---@param folder string with no slash at its end
---@param may_replace boolean
---@param map? string the text of a path map to write too
---@param input? string a file that must not be replaced
---@return table<string, string> written the new path of each
---@return string? map_path
function extract.write(contents, folder, may_replace, map, input)
  local targets, by_target, written, map_name = extract.targets(contents), {}, {}, "path-map.json"
  for path, target in pairs(targets) do
    by_target[target], written[path] = contents[path], folder .. "/" .. target
  end
  while by_target[map_name] do
    map_name = "_" .. map_name
  end
  by_target[map_name] = map
  for _, target in ipairs(tables.sorted_keys(by_target)) do
    if input and C.gh_path_is_same(folder .. "/" .. target, input) then
      errors.raise("the stored '%s' would take the place of '%s', which not even --force replaces", target, input)
    end
    check_free(folder, target, may_replace)
  end
  for _, target in ipairs(tables.sorted_keys(by_target)) do
    local path = folder .. "/" .. target
    errors.check(C.gh_folder_create(files.folder_of(path)))
    local ok, problem = files.write(path, by_target[target])
    if not ok then
      errors.raise("%s", problem)
    end
  end
  return written, map and folder .. "/" .. map_name
end

return extract
