-- Where scripts, modules and kernel files are read from: the disk, or in a rerun first the original's run file.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local extract = require("gpuhost.files.extract")
local files = require("gpuhost.files")
local inputs = require("gpuhost.files.inputs")
local secrets = require("gpuhost.base.secrets")

local sources = {}

local stored, module_paths = {}, {}
local layout ---@type gpuhost.FolderLayout?
local paths_by_place = {}
local written ---@type { root: string, remover: any }?

---@param contents table<string, string> by path
---@param modules table<string, string> paths by module name
function sources.use_stored(contents, modules)
  stored, module_paths = extract.with_relative_includes(contents, false), modules
  layout = extract.layout(stored)
  for path in pairs(stored) do
    paths_by_place[layout(path) or ""] = path
  end
end

---A stored file, also by the path that extract.with_relative_includes has given it.
---@param path string
---@return string?
local function stored_at(path)
  local may_be_respelled = path:find("../", 1, true) or path:find("absolute/", 1, true)
  return stored[path] or layout and may_be_respelled and stored[paths_by_place[layout(path)]] or nil
end

---From now on this path is the disk's, if the disk has it.
---@param path string
function sources.forget(path)
  if layout and C.gh_path_kind(path) ~= C.GH_PATH_MISSING then
    stored[path], paths_by_place[layout(path) or ""] = nil, nil
  end
end

---The first of the paths that is stored, or else the first that is a file.
---@param paths string[]
---@return string?
function sources.find(paths)
  local on_disk = nil
  for _, path in ipairs(paths) do
    if stored_at(path) then
      return path
    end
    on_disk = on_disk or C.gh_path_kind(path) == C.GH_PATH_FILE and path or nil
  end
  return on_disk
end

---A source has any withheld values put back, which may mean asking for them, or a usage error.
---@param path string
---@param max_bytes? integer as for files.read
---@return string? contents
---@return string? problem without the path
function sources.read(path, max_bytes)
  if stored_at(path) then
    return stored_at(path)
  end
  inputs.note(path)
  local contents, problem = files.read(path, max_bytes)
  return contents and secrets.restore_source(contents, path), problem
end

---Where the original found a module, if this is a rerun.
---@param name string
---@return string?
function sources.module_path(name)
  return stored[module_paths[name]] and module_paths[name] or nil
end

---A folder in which a compiler finds the files that this one has. Stored ones are written out for that, until the
---process ends.
---@param folder string
---@return string
function sources.real_folder(folder)
  if not layout then
    return folder
  elseif not written then
    local root = files.make_scratch()
    local remover = ffi.gc(ffi.new("char[?]", #root + 1, root), C.gh_scratch_remove)
    written = { root = root, remover = remover }
    local by_place = {}
    for path, contents in pairs(stored) do
      if not path:match("%.lua$") then -- No compiler reads Lua, so a secret in it need not reach the disk.
        by_place[layout(path) or ""] = contents
      end
    end
    extract.write(by_place, root, false)
  end
  local relative = layout(folder)
  return relative
      and C.gh_path_kind(written.root .. "/" .. relative) == C.GH_PATH_FOLDER
      and written.root .. "/" .. relative
    or folder
end

---A run file holds a cubin as text.
---@param bytes string
---@return string
function sources.to_hex(bytes)
  return (bytes:gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end))
end

---@param hex string
---@return string
function sources.from_hex(hex)
  return (hex:gsub("%x%x", function(digits)
    return string.char(tonumber(digits, 16))
  end))
end

return sources
