-- A tokenizer's tokens, and the host's encoder that is filled with them.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local binary = require("gpuhost.files.binary")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local llmc = require("gpuhost.files.llmc")
local settings_file = require("gpuhost.data.settings_file")
local tables = require("gpuhost.base.tables")

local vocabulary = {}

local MAX_SIZE, LLMC_VERSION_1_END_OF_TEXT = 2 ^ 24, 50256

---@class gpuhost.Vocabulary
---@field vocab_size integer one more than the largest id
---@field end_of_text integer? the id that separates documents, if there is one
---@field bytes_of table<integer, string> by id
---@field encoder ffi.cdata*? a gh_tokenizer; llm.c's file has no merges, and so none
---@field ids_before integer[]? what the model puts in front of a prompt
---@field ids_after integer[]?
---@field foreign_rules string? a file that shows that the model splits text in a way that is not written down

---@param options table the fields of gh_tokenizer_options
---@return gpuhost.Vocabulary
local function new(options)
  local out = ffi.new("gh_tokenizer *[1]")
  local status = C.gh_tokenizer_create(ffi.new("gh_tokenizer_options", tables.merge({ unknown_id = -1 }, options)), out)
  local encoder = ffi.gc(out[0], C.gh_tokenizer_destroy)
  errors.check(status)
  return { vocab_size = 0, bytes_of = {}, encoder = encoder }
end

---Each byte is its own id.
---@return gpuhost.Vocabulary
function vocabulary.of_bytes()
  local made = new({})
  for byte = 0, 255 do
    made.bytes_of[byte], made.vocab_size = string.char(byte), byte + 1
    errors.check(C.gh_tokenizer_add_token(made.encoder, made.bytes_of[byte], 1, byte))
  end
  -- Each piece takes many times its size while it is merged, so short ones save memory.
  errors.check(C.gh_tokenizer_add_step(made.encoder, ffi.new("gh_split_step", { where = C.GH_SPLIT_AS_GPT2 }), nil, 0))
  return made
end

---@param file gpuhost.SettingsFile
---@param parent table
---@param key string|integer of a token's id
---@param name string the token's
---@return integer
function vocabulary.check_id(file, parent, key, name)
  local id = parent[key]
  if not check.is_integer(id) or id < 0 or id >= MAX_SIZE then
    file:fail(parent, key, "the id of '%.99s' must be a whole number from 0 to %d", name, MAX_SIZE - 1)
  end
  return id
end

---Starts a vocabulary, which has no merges, steps or added tokens yet.
---@param file gpuhost.SettingsFile
---@param ids table<string, integer> an object in it, whose keys spell each byte as one printable character
---@param options table the fields of gh_tokenizer_options
---@return gpuhost.Vocabulary
function vocabulary.of_names(file, ids, options)
  local made, names, room_bytes, buffer = new(options), assert(file.layouts[ids].keys), -1, nil
  if #names == 0 then
    file:fail(ids, 1, "expected an object that gives each token its id")
  end
  for _, name in ipairs(names) do
    local id = vocabulary.check_id(file, ids, name, name)
    if made.bytes_of[id] then
      file:fail(ids, name, "'%.99s' shares the id %d with another token", name, id)
    elseif #name > room_bytes then
      room_bytes, buffer = 2 * #name, ffi.new("char[?]", 2 * #name)
    end
    local size_bytes = C.gh_token_unspell(name, #name, buffer)
    if size_bytes >= 0 then
      errors.check(C.gh_tokenizer_add_token(made.encoder, buffer, size_bytes, id))
    end
    -- A name with other characters is a special token's, and stands for its own text.
    made.bytes_of[id] = size_bytes >= 0 and ffi.string(buffer, size_bytes) or name
    made.vocab_size = math.max(made.vocab_size, id + 1)
  end
  return made
end

---@param made gpuhost.Vocabulary
---@param ids table<string, integer> by name
---@param left string
---@param right string
---@param rank integer from 1
---@return string? missing a name that is not a token; nothing is added then
function vocabulary.add_merge(made, ids, left, right, rank)
  local joined = left .. right
  if not (ids[left] and ids[right] and ids[joined]) then
    return not ids[left] and left or not ids[right] and right or joined
  end
  C.gh_tokenizer_add_merge(made.encoder, ids[left], ids[right], ids[joined], rank)
end

---After the header, each id has a length byte and that many bytes.
---@param file gpuhost.BinaryFile
---@return gpuhost.Vocabulary
local function read_llmc(file)
  local header = file:read(0, llmc.HEADER_BYTES)
  local magic, version, count = llmc.word(header, 0), llmc.word(header, 1), llmc.word(header, 2)
  local end_of_text = version == 1 and LLMC_VERSION_1_END_OF_TEXT or llmc.word(header, 3)
  if magic ~= llmc.TOKENIZER then
    local advice = "for Hugging Face's files, name their folder"
    file:fail("its magic number is %d, where llm.c's tokenizer has %d; %s", magic, llmc.TOKENIZER, advice)
  elseif #header < llmc.HEADER_BYTES then
    file:fail("it is cut off in its header")
  elseif version ~= 1 and version ~= 2 then
    file:fail("its version is %d, not 1 or 2", version)
  elseif count < 1 or count > MAX_SIZE then
    file:fail("its header counts %d tokens", count)
  elseif end_of_text < 0 or end_of_text >= count then
    file:fail("its end-of-text id, %d, is not among its %d tokens", end_of_text, count)
  elseif file.size_bytes > settings_file.MAX_BYTES then
    file:fail("it is larger than %d MiB", settings_file.MAX_BYTES / 2 ^ 20)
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
