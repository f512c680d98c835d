-- Reads a tokenizer's files: vocab.json and merges.txt, which spell each byte as one printable character, or llm.c's.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local binary = require("gpuhost.files.binary")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local json_reader = require("gpuhost.base.json_reader")
local llmc = require("gpuhost.files.llmc")

local vocabulary = { MAX_FILE_BYTES = 256 * 2 ^ 20 }

local MAX_SIZE, LLMC_VERSION_1_END_OF_TEXT = 2 ^ 24, 50256

---@class gpuhost.Vocabulary
---@field vocab_size integer one more than the largest id
---@field end_of_text integer? the id of <|endoftext|>, if there is one
---@field bytes_of table<integer, string> by id
---@field encoder ffi.cdata*? a gh_tokenizer; llm.c's file has no merges, and so none
---@field idle_merges integer? how many merges join ASCII text that GPT-2 would have split, and so can never apply

-- The bytes by the characters beyond ASCII. Printable bytes are spelled as themselves, the others in order from U+0100.
local BYTE_OF, next_code = {}, 0x100
for byte = 0, 255 do
  local code = (byte > 32 and byte < 127 or byte > 160 and byte ~= 173) and byte or next_code
  BYTE_OF[string.char(0xC0 + math.floor(code / 64), 0x80 + code % 64)] = code > 127 and string.char(byte) or nil
  next_code = next_code + (code == next_code and 1 or 0)
end

---@param name string
---@return string? bytes nil for a special token, which has other characters and stands for its own text
local function unspell(name)
  local bytes = name:gsub("[\194-\244][\128-\191]*", BYTE_OF)
  return #bytes == #name:gsub("[\128-\191]", "") and not name:find("[%z\1- \127]") and bytes or nil
end

---@param byte_ids ffi.cdata*
---@param most_merges integer
---@return ffi.cdata*
local function new_encoder(byte_ids, most_merges)
  local out = ffi.new("gh_tokenizer *[1]")
  local status, encoder = C.gh_tokenizer_create(byte_ids, most_merges, out), ffi.gc(out[0], C.gh_tokenizer_destroy)
  errors.check(status)
  return encoder
end

---Each byte is its own id.
---@return gpuhost.Vocabulary
function vocabulary.of_bytes()
  local bytes_of, byte_ids = {}, ffi.new("int32_t[256]")
  for byte = 0, 255 do
    bytes_of[byte], byte_ids[byte] = string.char(byte), byte
  end
  return { vocab_size = 256, bytes_of = bytes_of, encoder = new_encoder(byte_ids, 0) }
end

---@alias gpuhost.TextFile { path: string, text: string }

---@param vocab gpuhost.TextFile
---@param merges gpuhost.TextFile
---@return gpuhost.Vocabulary
function vocabulary.from_merges(vocab, merges)
  for _, file in ipairs({ vocab, merges }) do
    if file.text == "" or file.text:find("%z") then
      local message = "%s:1: the file is %s"
      errors.raise(message, file.path, file.text == "" and "empty" or "UTF-16 or not text; save it as UTF-8")
    end
  end
  local ok, ids, layouts = pcall(json_reader.read, vocab.text, vocab.path)
  if not ok then
    errors.raise("%s", ids)
  end
  local layout, bytes_of, byte_ids, size = layouts[ids] or {}, {}, ffi.new("int32_t[256]", -1), 0
  if not (layout.keys and layout.keys[1]) then
    errors.raise("%s:1: expected an object that gives each token its id", vocab.path)
  end
  for _, name in ipairs(layout.keys) do
    local id, line, bytes = ids[name], layout.lines[name], unspell(name)
    if not check.is_integer(id) or id < 0 or id >= MAX_SIZE then
      errors.raise("%s:%d: the id of '%.99s' must be a whole number from 0 to %d", vocab.path, line, name, MAX_SIZE - 1)
    elseif bytes_of[id] then
      errors.raise("%s:%d: '%.99s' shares the id %d with another token", vocab.path, line, name, id)
    elseif bytes and #bytes == 1 then
      byte_ids[bytes:byte()] = id
    end
    bytes_of[id], size = bytes or name, math.max(size, id + 1)
  end

  local lines, line_count = (merges.text .. "\n"):gsub("\r\n?", "\n"):gsub("\n", "\n")
  local encoder, number, idle_merges = new_encoder(byte_ids, line_count), 0, 0
  local function id_of(name)
    return ids[name] or errors.raise("%s:%d: '%.99s' is not a token of %s", merges.path, number, name, vocab.path)
  end
  for line in lines:gmatch("([^\n]*)\n") do
    local left, right, rest = line:match("^[ \t]*([^ \t]*)[ \t]*([^ \t]*)[ \t]*(.*)")
    number = number + 1 -- It serves as the rank.
    if left ~= "" and not (number == 1 and line:find("^#version")) then -- Merges may begin with # too.
      if right == "" or rest ~= "" then
        errors.raise("%s:%d: expected two tokens with a space between them, got '%.99s'", merges.path, number, line)
      end
      C.gh_tokenizer_add_merge(encoder, id_of(left), id_of(right), id_of(left .. right), number)
      local joined = bytes_of[ids[left .. right]]
      local is_idle = not joined:find("[\128-\255]") and C.gh_tokenizer_splits(encoder, joined, #joined)
      idle_merges = idle_merges + (is_idle and 1 or 0)
    end
  end
  return {
    vocab_size = size,
    end_of_text = ids["<|endoftext|>"],
    bytes_of = bytes_of,
    encoder = encoder,
    idle_merges = idle_merges,
  }
end

---After the header, each id has a length byte and that many bytes.
---@param file gpuhost.BinaryFile
---@return gpuhost.Vocabulary
local function read_llmc(file)
  local header = file:read(0, llmc.HEADER_BYTES)
  local magic, version, count = llmc.word(header, 0), llmc.word(header, 1), llmc.word(header, 2)
  local end_of_text = version == 1 and LLMC_VERSION_1_END_OF_TEXT or llmc.word(header, 3)
  if magic ~= llmc.TOKENIZER then
    local advice = "to use vocab.json and merges.txt, name their folder"
    file:fail("its magic number is %d, where llm.c's tokenizer has %d; %s", magic, llmc.TOKENIZER, advice)
  elseif #header < llmc.HEADER_BYTES then
    file:fail("it is cut off in its header")
  elseif version ~= 1 and version ~= 2 then
    file:fail("its version is %d, not 1 or 2", version)
  elseif count < 1 or count > MAX_SIZE then
    file:fail("its header counts %d tokens", count)
  elseif end_of_text < 0 or end_of_text >= count then
    file:fail("its end-of-text id, %d, is not among its %d tokens", end_of_text, count)
  elseif file.size_bytes > vocabulary.MAX_FILE_BYTES then
    file:fail("it is larger than %d MiB", vocabulary.MAX_FILE_BYTES / 2 ^ 20)
  end
  local body, at, bytes_of = file:read(#header, file.size_bytes), 1, {}
  for id = 0, count - 1 do
    local length = body:byte(at) or 0
    if at + length > #body then
      file:fail("it is cut off in token %d of %d", id, count)
    elseif length == 0 then
      file:fail("token %d is empty", id)
    end
    bytes_of[id], at = body:sub(at + 1, at + length), at + 1 + length
  end
  if at <= #body then
    file:fail("it has %d bytes after its last token", #body - at + 1)
  end
  return { vocab_size = count, end_of_text = end_of_text, bytes_of = bytes_of }
end

---@param path string
---@return gpuhost.Vocabulary
function vocabulary.from_llmc(path)
  return (binary.open(path, "read a tokenizer from"):closing(read_llmc))
end

return vocabulary
