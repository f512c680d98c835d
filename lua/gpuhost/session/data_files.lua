-- The files that a script reads but its run does not embed, known by name, size and hash.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local context = require("gpuhost.base.context")
local json = require("gpuhost.base.json")

local data_files = {}

---@class gpuhost.DataFile
---@field path string as the script named it
---@field size_bytes integer
---@field xxh128 string? unknown if the run ended before it was taken

local noted, is_noted = {}, {}
local changed = {} ---@type string[] in a rerun, the files that are not as the original read them

-- Each addition stores the whole list again, so a script that walks a large data set is followed only this far.
local MAX_FILES = 1000

---@param path string
---@return string?
local function hash_of(path)
  local hex = ffi.new("char[33]")
  return C.gh_file_hash(path, hex) == C.GH_OK and ffi.string(hex) or nil
end

---A file that is first read inside a capture is hashed by hash_pending, outside the measurement.
---@param path string
---@return boolean is_new
function data_files.add(path)
  local size_bytes = not is_noted[path] and #noted < MAX_FILES and tonumber(C.gh_file_size(path)) or -1
  if size_bytes >= 0 then
    is_noted[path] = true
    noted[#noted + 1] = { path = path, size_bytes = size_bytes, xxh128 = not context.observed and hash_of(path) or nil }
  end
  return size_bytes >= 0
end

---Keeps a file off the list from now on: what the script has written is not its input.
---@param path string
function data_files.exclude(path)
  is_noted[path] = true
end

---@return boolean has_changed
function data_files.hash_pending()
  local has_changed = false
  for _, file in ipairs(C.gh_interrupt_signal() == 0 and noted or {}) do
    if not file.xxh128 then
      file.xxh128, has_changed = hash_of(file.path), true
    end
  end
  return has_changed
end

---@return string json
function data_files.encode()
  return json.encode(noted)
end

---How a file differs from what a run says of it.
---@param file gpuhost.DataFile
---@return string? difference
function data_files.compare(file)
  local size_bytes = tonumber(C.gh_file_size(file.path))
  if size_bytes < 0 then
    return "is missing"
  elseif size_bytes ~= file.size_bytes then
    return ("has changed: it had %d bytes, and has %d"):format(file.size_bytes, size_bytes)
  end
  return file.xxh128 and hash_of(file.path) ~= file.xxh128 and "has changed: its size is the same, but not its hash"
    or nil
end

---@param path string of a file that differs from what the original of this rerun read
function data_files.note_changed(path)
  table.insert(changed, path)
end

---@param path string
---@return boolean
function data_files.has_changed(path)
  for _, other in ipairs(changed) do
    if C.gh_path_is_same(path, other) then
      return true
    end
  end
  return false
end

return data_files
