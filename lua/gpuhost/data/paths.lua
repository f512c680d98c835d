-- Finds data files, and tells tokens from text.
local C = require("gpuhost.base.capi")
local binary_kinds = require("gpuhost.data.binary_kinds")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local inputs = require("gpuhost.files.inputs")
local llmc = require("gpuhost.files.llmc")

local paths = {}

---@param pattern string
---@return string[]
local function matches_of(pattern)
  if C.gh_path_kind(pattern) ~= C.GH_PATH_MISSING then
    return { pattern }
  end
  local found = files.glob(pattern)
  if #found == 0 then
    errors.raise(pattern:find("[*?[]") and "no file matches '%s'" or "there is no file '%s'", pattern)
  end
  return found
end

---@param given string|string[]
---@return string[]
function paths.expand(given)
  local patterns, found = type(given) == "string" and { given } or given, {}
  local is_list = check.is_plain_table(patterns) and #patterns > 0
  check.that(is_list, given, "the files", "a path, a pattern or a list of them")
  for _, pattern in
    ipairs(patterns --[[@as table]])
  do
    for _, path in ipairs(matches_of(check.text(pattern, "each path"))) do
      if C.gh_path_kind(path) == C.GH_PATH_FOLDER then
        errors.raise("'%s' is a folder; name its files, or give a pattern such as '%s/*train*'", path, path)
      end
      found[#found + 1] = path
    end
  end
  return found
end

---A regular file's first bytes, as many as a header has; "" for anything else, lest a pipe lose them.
---@param path string
---@return string
function paths.start_of(path)
  return inputs.head(path, llmc.HEADER_BYTES)
end

---Raises if a file is of a well-known format that is neither text nor tokens, such as a compressed one.
---@param path string
function paths.check_kind(path)
  local start = paths.start_of(path)
  local problem = not llmc.has_tokens(start) and binary_kinds.by_signature(start, true)
  if problem then
    errors.raise("'%s' %s", path, problem)
  end
end

---@param path string
---@return boolean
function paths.is_token_file(path)
  local start = paths.start_of(check.text(path, "the path"))
  if llmc.has_tokens(start) then
    return true
  end
  -- Whatever its magic number, a header is three words and then zeros.
  local has_header = #start == llmc.HEADER_BYTES and start:sub(1, 4):find("%Z") ~= nil and not start:find("%Z", 13)
  return (has_header or path:find("%.bin$") ~= nil) and not binary_kinds.by_signature(start, true)
end

return paths
