-- llm.c's token files: a header with the magic number, a version and the count, then 16 or 32 bits for each token.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local binary = require("gpuhost.files.binary")
local llmc = require("gpuhost.files.llmc")

local token_file = { BLOCK_TOKENS = 2 ^ 16 }

local MOST_TOKENS = 2 ^ 31 - 1
local narrow, wide = ffi.new("uint16_t[?]", token_file.BLOCK_TOKENS), ffi.new("uint32_t[?]", token_file.BLOCK_TOKENS)
local FORMATS = {
  [llmc.TOKENS_16] = { magic = llmc.TOKENS_16, version = 1, token_bytes = 2, block = narrow },
  [llmc.TOKENS_32] = { magic = llmc.TOKENS_32, version = 7, token_bytes = 4, block = wide },
}
local OTHER_FILES = { [llmc.TOKENIZER] = "; it is a tokenizer's file", [llmc.MODEL] = "; it is a checkpoint" }

---@class gpuhost.TokenFile: gpuhost.BinaryFile
---@field format table one of FORMATS
---@field count integer

---Checks the header against the file's size.
---@param path string
---@return gpuhost.TokenFile
function token_file.open(path)
  local file = binary.open(path, "read tokens from") --[[@as gpuhost.TokenFile]]
  local header = file:read(0, llmc.HEADER_BYTES)
  local magic, version, count = llmc.word(header, 0), llmc.word(header, 1), llmc.word(header, 2)
  if #header >= 4 and not FORMATS[magic] then
    local hint = OTHER_FILES[magic] or header:find("^version ") and "; it looks like a Git LFS pointer" or ""
    file:fail("its magic number is %d, where a token file has %d or %d%s", magic, llmc.TOKENS_16, llmc.TOKENS_32, hint)
  elseif #header < llmc.HEADER_BYTES then
    file:fail("its length is %d bytes, less than the header's %d", #header, llmc.HEADER_BYTES)
  elseif version ~= FORMATS[magic].version then
    file:fail("its version is %d, where the magic number %d goes with %d", version, magic, FORMATS[magic].version)
  elseif count < 0 then
    file:fail("its header counts %d tokens", count)
  end
  local expected_bytes = llmc.HEADER_BYTES + count * FORMATS[magic].token_bytes
  if file.size_bytes ~= expected_bytes then
    local hint = file.size_bytes < expected_bytes and "; it is cut off" or ""
    local problem = "its length is %d bytes, but a header and the %d tokens that it counts take %d%s"
    file:fail(problem, file.size_bytes, count, expected_bytes, hint)
  end
  file.format, file.count = FORMATS[magic], count
  return file
end

---@param file gpuhost.TokenFile
---@param first integer
---@param count integer at most BLOCK_TOKENS
---@return ffi.cdata* ids unsigned; valid until the next call of this module
function token_file.read(file, first, count)
  local block, token_bytes = file.format.block, file.format.token_bytes
  file:check(C.gh_file_read(file.stream, llmc.HEADER_BYTES + first * token_bytes, block, count * token_bytes))
  return block
end

---Starts a file with the narrowest tokens that hold the vocabulary.
---@param path string
---@param vocab_size integer
---@return gpuhost.TokenFile
function token_file.create(path, vocab_size)
  local file = binary.create(path, "write", C.GH_DRAFT_DURABLE) --[[@as gpuhost.TokenFile]]
  file.format, file.count = FORMATS[vocab_size > 2 ^ 16 and llmc.TOKENS_32 or llmc.TOKENS_16], 0
  file.size_bytes = llmc.HEADER_BYTES
  return file
end

---@param file gpuhost.TokenFile
---@param ids ffi.cdata* within the vocabulary
---@param count integer at most BLOCK_TOKENS
function token_file.append(file, ids, count)
  if file.count + count > MOST_TOKENS then
    file:fail("a file holds at most %d tokens; use shards", MOST_TOKENS)
  end
  local block = file.format.block
  for i = 0, count - 1 do
    block[i] = ids[i]
  end
  file:append(block, count * file.format.token_bytes)
  file.count = file.count + count
end

---Completes the file on disk, still under its temporary name.
---@param file gpuhost.TokenFile
function token_file.seal(file)
  local header = ffi.new("int32_t[256]", { file.format.magic, file.format.version, file.count })
  file:check(C.gh_draft_write(file.draft, 0, header, llmc.HEADER_BYTES))
  file:check(C.gh_draft_seal(file.draft))
end

return token_file
