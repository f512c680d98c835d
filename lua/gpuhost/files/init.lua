-- Files on disk and files built into the binary.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local text = require("gpuhost.base.text")

local files = {}

local MIB = 2 ^ 20

---@param path string
---@param mode openmode
---@return file*?
---@return string? problem without the path
function files.open(path, mode)
  local file, problem = io.open(path, mode)
  return file, problem and problem:match(".*: (.*)")
end

---The contents have no byte-order mark.
---@param path string
---@param max_bytes? integer a larger file is refused without being read to its end
---@return string? contents
---@return string? problem without the path
function files.read(path, max_bytes)
  local file, problem = files.open(path, "rb")
  if not file then
    return nil, problem
  end
  local pieces, size_bytes, limit_bytes = {}, 0, max_bytes or math.huge
  local piece, read_problem = file:read(MIB)
  while piece and size_bytes <= limit_bytes do
    pieces[#pieces + 1], size_bytes = piece, size_bytes + #piece
    piece, read_problem = file:read(MIB)
  end
  file:close()
  problem = size_bytes > limit_bytes and ("it is larger than %d MiB"):format(limit_bytes / MIB) or read_problem
  return not problem and text.without_bom(table.concat(pieces)) or nil, problem
end

---The file appears whole or not at all.
---@param path string
---@param contents string
---@param options? { is_private: boolean } only its owner can then read it
---@return boolean succeeded
---@return string? problem with the path
function files.write(path, contents, options)
  local ok = C.gh_file_write(path, contents, #contents, options ~= nil and options.is_private) == C.GH_OK
  return ok, not ok and ffi.string(C.gh_last_error()) or nil
end

---Renames a finished file, or raises.
---@param path string
---@param destination string
function files.move(path, destination)
  local is_moved, problem = os.rename(path, destination)
  if not is_moved then
    errors.raise("cannot create '%s': %s", destination, tostring(problem):match(".*: (.*)"))
  end
end

---@return string
function files.temporary_folder()
  return (os.getenv("TMPDIR") or ""):match(".+") or "/tmp"
end

---A new folder that only this user can enter. C.gh_scratch_remove removes it, and so does a signal that ends the run.
---@param parent string? by default TMPDIR, or else /tmp
---@return string
function files.make_scratch(parent)
  local made = ffi.new("const char *[1]")
  errors.check(C.gh_scratch_create(parent or files.temporary_folder(), made))
  return ffi.string(made[0])
end

---Calls `fn` with a folder from files.make_scratch, and then removes the folder.
---@param parent string?
---@param fn fun(folder: string): any, any
---@return any, any
function files.in_scratch(parent, fn)
  local folder = files.make_scratch(parent)
  local ok, first, second = xpcall(fn, errors.locate, folder)
  C.gh_scratch_remove(folder)
  return errors.rethrow(ok, first, second)
end

---Where gpuhost keeps what it could compute again.
---@return string?
function files.cache_folder()
  local root, home = os.getenv("XDG_CACHE_HOME") or "", os.getenv("HOME") or ""
  return root:match("^/") and root .. "/gpuhost" or home ~= "" and home .. "/.cache/gpuhost" or nil
end

---The paths that match a shell's pattern, sorted.
---@param pattern string
---@return string[]
function files.glob(pattern)
  local found = {}
  errors.check(C.gh_glob(pattern))
  while C.gh_glob_match(#found) ~= nil do
    found[#found + 1] = ffi.string(C.gh_glob_match(#found))
  end
  table.sort(found)
  return found
end

---Whether files.read would give exactly these contents. A longer file is not read to its end.
---@param path string
---@param contents string
---@return boolean
function files.holds(path, contents)
  return files.read(path, #contents + 3) == contents -- There may be a byte-order mark.
end

---@param path string
---@return string
function files.folder_of(path)
  local folder = path:match("^(.*)/[^/]*$")
  return folder == "" and "/" or folder or "."
end

---The file's name without its folder.
---@param path string
---@return string
function files.name_of(path)
  return path:match("[^/]*$")
end

---Whether two paths name one file, even if that does not exist yet.
---@param a string
---@param b string
---@return boolean
function files.is_same(a, b)
  return C.gh_path_is_same(a, b)
    or files.name_of(a) == files.name_of(b) and C.gh_path_is_same(files.folder_of(a), files.folder_of(b))
end

---The names in a folder, sorted; none if it cannot be read.
---@param path string
---@return string[]
function files.list(path)
  local names = {}
  errors.check(C.gh_folder_list(path))
  while C.gh_folder_entry(#names) ~= nil do
    names[#names + 1] = ffi.string(C.gh_folder_entry(#names))
  end
  table.sort(names)
  return names
end

---@param path string
---@return string?
function files.embedded(path)
  local file = C.gh_embedded_find(path)
  return file ~= nil and ffi.string(file.text, file.size_bytes) or nil
end

---The names of the embedded files under a folder.
---@param folder string
---@return string[]
function files.list_embedded(folder)
  local names, index = {}, 0
  while C.gh_embedded_at(index) ~= nil do
    names[#names + 1] = ffi.string(C.gh_embedded_at(index).path):match("^" .. folder .. "/(.*)")
    index = index + 1
  end
  return names
end

return files
