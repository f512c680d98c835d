-- Writes token files, which appear whole or not at all.
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local data_files = require("gpuhost.session.data_files")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local llmc = require("gpuhost.files.llmc")
local log = require("gpuhost.base.log")
local paths = require("gpuhost.data.paths")
local tables = require("gpuhost.base.tables")
local token_file = require("gpuhost.data.token_file")
local tokens = require("gpuhost.data.tokens")

local writer = {}

---@class gpuhost.TokenWriterOptions
---@field vocab_size integer above 65536, tokens take 32 bits instead of 16
---@field shard_tokens? integer the most in one file; x.bin then becomes x_000000.bin, x_000001.bin and so on
---@field overwrite? boolean existing token files may be replaced

---@class gpuhost.TokenWriter
---@field package path string
---@field package options gpuhost.TokenWriterOptions
---@field package parts gpuhost.TokenFile[]? nil once finished or discarded
local Writer = { __name = "a token writer" }
Writer.__index = Writer

local OPTIONS = {
  vocab_size = tokens.check_vocab_size,
  overwrite = check.boolean,
  shard_tokens = function(value, role)
    return check.integer(value, role, 1)
  end,
}

---@param path string
---@return string stem
---@return string extension
local function split_extension(path)
  local stem, extension = path:match("^(.*[^/])(%.[^./]*)$")
  return stem or path, extension or ""
end

---The files that are there under the names that a writer uses.
---@param self gpuhost.TokenWriter
---@return string[]
local function existing_files(self)
  if not self.options.shard_tokens then
    return { C.gh_path_kind(self.path) ~= C.GH_PATH_MISSING and self.path or nil }
  end
  local found, folder, stem, extension = {}, self.path:match("^.*/") or "", split_extension(files.name_of(self.path))
  for _, name in ipairs(files.list(files.folder_of(self.path))) do
    local number = name:match("^_(%d%d%d%d%d%d+)", #stem + 1)
    found[#found + 1] = number and name == stem .. "_" .. number .. extension and folder .. name or nil
  end
  return found
end

---@param self gpuhost.TokenWriter
local function check_replaceable(self)
  for _, path in ipairs(existing_files(self)) do
    if C.gh_file_size(path) ~= 0 and not llmc.has_tokens(paths.start_of(path)) then
      errors.raise("'%s' exists and is not a token file, so it is never replaced", path)
    elseif not self.options.overwrite then
      errors.raise("'%s' exists; choose another name, or set overwrite (tokenize.lua's --overwrite)", path)
    end
  end
end

---Removes what is left of an earlier, longer set, which a pattern would take for part of the new one.
---@param self gpuhost.TokenWriter
---@param written { path: string }[]
local function remove_other_shards(self, written)
  local is_new = {}
  for _, part in ipairs(written) do
    is_new[part.path] = true
  end
  for _, path in ipairs(self.options.overwrite and existing_files(self) or {}) do
    if not is_new[path] then
      local ok, problem = os.remove(path)
      if not ok then
        errors.raise("cannot remove a shard of the earlier set: %s", problem)
      end
      log.info("removed '%s', a shard of the earlier set", path)
    end
  end
end

---@param self gpuhost.TokenWriter
local function start_part(self)
  local parts, path = assert(self.parts), self.path
  if self.options.shard_tokens then
    local stem, extension = split_extension(path)
    path = ("%s_%06d%s"):format(stem, #parts, extension)
  end
  parts[#parts + 1] = token_file.create(path, self.options.vocab_size)
end

---@param path string
---@param given gpuhost.TokenWriterOptions
---@return gpuhost.TokenWriter
function writer.new(path, given)
  check.that(files.name_of(check.text(path, "the path")) ~= "", path, "the path", "a file's name")
  local self = setmetatable({ path = path, options = check.options(given, OPTIONS), parts = {} }, Writer)
  tokens.check_vocab_size(self.options.vocab_size, "vocab_size")
  check_replaceable(self)
  start_part(self)
  return self
end

---@param value any
---@return gpuhost.TokenWriter
local function check_writer(value)
  return check.that(getmetatable(value) == Writer, value, "what stands before the colon", "a token writer")
end

---Gives up, and removes what has been written. It does nothing after finish, or a second time.
function Writer:discard()
  for _, part in ipairs(check_writer(self).parts or {}) do
    part:close()
  end
  self.parts = nil
end

---A failure may leave a gap, so it ends the writer.
---@param self gpuhost.TokenWriter
---@param work fun(parts: table[]): any
---@return any
local function attempt(self, work)
  if not check_writer(self).parts then
    errors.raise("the writer of '%s' has finished, failed or been discarded", self.path)
  end
  local ok, result = xpcall(work, errors.locate, self.parts)
  if not ok then
    self:discard()
  end
  return errors.rethrow(ok, result)
end

---Appends tokens. An error discards the writer.
---@param ids gpuhost.Tokens|integer[]|gpuhost.Tensor
---@return gpuhost.TokenWriter self
function Writer:write(ids)
  attempt(self, function(parts)
    local most = self.options.shard_tokens or math.huge
    tokens.each_block(tokens.of(ids), self.options.vocab_size, function(block, count)
      local done = 0
      while done < count do
        if parts[#parts].count == most then
          token_file.seal(parts[#parts])
          start_part(self)
        end
        local part = parts[#parts]
        local taken = math.min(count - done, most - part.count)
        token_file.append(part, block + done, taken)
        done = done + taken
      end
    end)
  end)
  return self
end

---Gives the files their names.
---@return { path: string, count: integer }[] files
function Writer:finish()
  local written = attempt(self, function(parts)
    token_file.seal(parts[#parts])
    check_replaceable(self)
    return tables.map(parts, function(part)
      part:check(C.gh_draft_publish(part.draft, self.options.overwrite == true))
      data_files.exclude(part.path)
      return { path = part.path, count = part.count }
    end)
  end)
  self:discard()
  remove_other_shards(self, written)
  return written
end

return writer
