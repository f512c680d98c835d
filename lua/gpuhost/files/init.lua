-- Files on disk and files built into the binary.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local text = require("gpuhost.base.text")

local files = {}

local MIB = 2 ^ 20

---@param file file*
---@param max_bytes integer
---@return string? contents
---@return string? problem
local function read_at_most(file, max_bytes)
  local pieces, size_bytes = {}, 0
  local piece, problem = file:read(MIB)
  while piece and size_bytes <= max_bytes do
    pieces[#pieces + 1], size_bytes = piece, size_bytes + #piece
    piece, problem = file:read(MIB)
  end
  problem = size_bytes > max_bytes and ("it is larger than %d MiB"):format(max_bytes / MIB) or problem
  return not problem and table.concat(pieces) or nil, problem
end

---The contents have no byte-order mark.
---@param path string
---@param max_bytes? integer a larger file is refused without being read to its end
---@return string? contents
---@return string? problem without the path
function files.read(path, max_bytes)
  local file, problem = io.open(path, "rb")
  if not file then
    return nil, tostring(problem):match(".*: (.*)")
  end
  local contents, read_problem
  if max_bytes then
    contents, read_problem = read_at_most(file, max_bytes)
  else
    contents, read_problem = file:read("*a")
  end
  file:close()
  return contents and text.without_bom(contents), read_problem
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

---Whether files.read would give exactly these contents. A longer file is not read to its end.
---@param path string
---@param contents string
---@return boolean
function files.holds(path, contents)
  local file = io.open(path, "rb")
  local start = file and file:read(#contents + 4) -- Past a byte-order mark, and one byte more.
  if file then
    file:close()
  end
  return start ~= nil and text.without_bom(start) == contents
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
  local names, folder = {}, C.gh_folder_open(path)
  if folder == nil then
    return names
  end
  local name = C.gh_folder_next(folder)
  while name ~= nil do
    names[#names + 1] = ffi.string(name)
    name = C.gh_folder_next(folder)
  end
  C.gh_folder_close(folder)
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
