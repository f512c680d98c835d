-- Writes a run's stored sources into a folder, which no stored path can leave.
local C = require("gpuhost.capi")
local errors = require("gpuhost.errors")
local files = require("gpuhost.files")
local tables = require("gpuhost.tables")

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

---Checks every place before it writes any file.
---@param contents table<string, string> by path
---@param folder string
---@param may_replace boolean
---@return table<string, string> written the new path of each
function extract.write(contents, folder, may_replace)
  local layout, owners, written = extract.layout(contents), {}, {}
  folder = folder:gsub("(.)/+$", "%1")
  for _, path in ipairs(tables.sorted_keys(contents)) do
    local place = not path:find("%z") and layout(path) or ""
    if place:match("^$") or place:match("/$") then
      errors.raise("the stored path '%s' names no file", path)
    elseif owners[place] and contents[owners[place]] ~= contents[path] then
      errors.raise("the stored '%s' and '%s' would both be written to '%s'", owners[place], path, place)
    end
    check_free(folder, place, may_replace)
    owners[place], written[path] = path, folder .. "/" .. place
  end
  for _, place in ipairs(tables.sorted_keys(owners)) do
    local path = written[owners[place]]
    errors.check(C.gh_folder_create(files.folder_of(path)))
    local ok, problem = files.write(path, contents[owners[place]])
    if not ok then
      errors.raise("%s", problem)
    end
  end
  return written
end

return extract
