-- Binary files, read or written at offsets. Every error names the file.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")

local binary = {}

---@class gpuhost.BinaryFile
---@field path string
---@field action string completes "cannot ... 'PATH'"
---@field size_bytes integer when it was opened, or as far as it has been written
---@field stream file*? for reading
---@field draft ffi.cdata*? for writing: a gh_draft
local File = {}
File.__index = File

---@param format string
---@param ... any
---@return any nothing since it never returns
function File:fail(format, ...)
  errors.raise("cannot %s '%s': %s", self.action, self.path, format:format(...))
end

---@param status integer
function File:check(status)
  if status ~= C.GH_OK then
    self:fail("%s", errors.from_host())
  end
end

---@param path string
---@param action string
---@return gpuhost.BinaryFile
function binary.open(path, action)
  local file = setmetatable({ path = path, action = action, size_bytes = tonumber(C.gh_file_size(path)) }, File)
  if C.gh_path_kind(path) > C.GH_PATH_FILE then
    file:fail("it is not a file")
  end
  local stream, problem = files.open(path, "rb")
  file.stream = stream or file:fail("%s", problem)
  return file
end

---Starts a file that appears whole or not at all, as in bindings/draft.h.
---@param path string
---@param action string
---@param flags integer
---@return gpuhost.BinaryFile
function binary.create(path, action, flags)
  local out = ffi.new("gh_draft *[1]")
  local status = C.gh_draft_open(path, flags, out)
  local file =
    setmetatable({ path = path, action = action, size_bytes = 0, draft = ffi.gc(out[0], C.gh_draft_close) }, File)
  file:check(status)
  return file
end

---Fewer bytes if the file ends before.
---@param offset integer
---@param size_bytes integer
---@return string
function File:read(offset, size_bytes)
  size_bytes = math.min(size_bytes, self.size_bytes - offset)
  local bytes = ffi.new("char[?]", size_bytes)
  self:check(C.gh_file_read(self.stream, offset, bytes, size_bytes))
  return ffi.string(bytes, size_bytes)
end

---@param bytes string|ffi.cdata*
---@param size_bytes integer
function File:append(bytes, size_bytes)
  self:check(C.gh_draft_write(self.draft, self.size_bytes, bytes, size_bytes))
  self.size_bytes = self.size_bytes + size_bytes
end

---A draft that has not been published is removed.
function File:close()
  if self.stream then
    self.stream:close()
  elseif self.draft then
    C.gh_draft_close(ffi.gc(self.draft, nil))
  end
  self.stream, self.draft = nil, nil
end

---Calls `use` with the file and the arguments, and closes the file even if that fails.
---@param use function
---@param ... any
---@return any, any
function File:closing(use, ...)
  local ok, first, second = xpcall(use, errors.locate, self, ...)
  self:close()
  return errors.rethrow(ok, first, second)
end

return binary
