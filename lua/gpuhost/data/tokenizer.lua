-- Text to ids and back.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")
local merges_txt = require("gpuhost.data.merges_txt")
local recording = require("gpuhost.session.recording")
local tables = require("gpuhost.base.tables")
local tokenizer_json = require("gpuhost.data.tokenizer_json")
local tokens = require("gpuhost.data.tokens")
local vocabulary = require("gpuhost.data.vocabulary")

local tokenizer = {}

---@class gpuhost.Tokenizer: gpuhost.Vocabulary
---@field can_encode boolean false for llm.c's file
---@field package warned table<string, boolean> by the message's format
local Tokenizer = { __name = "a tokenizer" }
Tokenizer.__index = Tokenizer

---@class gpuhost.EncodeOptions
---@field parse_special? boolean whether a special token in the text, such as <|im_start|>, becomes its own id
---@field add_special? boolean whether to add what the model puts around a prompt, such as Llama 3's first token

---@class gpuhost.TokensOptions: gpuhost.EncodeOptions
---@field name? string what messages call the tokens, such as the text's file

local ENCODE_OPTIONS = { parse_special = check.boolean, add_special = check.boolean }
local TOKENS_OPTIONS = tables.merge(ENCODE_OPTIONS, { name = check.text })
-- Hugging Face's names, and OpenAI's.
local FILE_PAIRS = { { "vocab.json", "merges.txt" }, { "encoder.json", "vocab.bpe" } }
local OTHER_KINDS = {
  ["tokenizer.model"] = "SentencePiece's or tiktoken's",
  ["vocab.txt"] = "WordPiece's",
  ["tekken.json"] = "Mistral's",
}

---@param read gpuhost.Vocabulary
---@return gpuhost.Tokenizer
local function make(read)
  return setmetatable(tables.merge(read, { can_encode = read.encoder ~= nil, warned = {} }), Tokenizer)
end

---@param folder string
---@return gpuhost.Vocabulary
local function read_folder(folder)
  local function has(name)
    return C.gh_path_kind(folder .. "/" .. name) ~= C.GH_PATH_MISSING
  end
  if has("tokenizer.json") then
    return tokenizer_json.read(folder .. "/tokenizer.json")
  end
  for _, pair in ipairs(FILE_PAIRS) do
    if has(pair[1]) or has(pair[2]) then
      return merges_txt.read(folder .. "/" .. pair[1], folder .. "/" .. pair[2])
    end
  end
  local other = tables.find(tables.sorted_keys(OTHER_KINDS), has)
  return errors.raise(
    "cannot read a tokenizer from '%s': the folder has no tokenizer.json, and no vocab.json and merges.txt%s",
    folder,
    other and ("; %s %s is not supported"):format(OTHER_KINDS[other], other) or ""
  )
end

---@param path string
---@return gpuhost.Tokenizer
function tokenizer.open(path)
  local kind, name = C.gh_path_kind(check.text(path, "the path")), files.name_of(path)
  if kind == C.GH_PATH_FOLDER then
    return make(read_folder((path:gsub("(.)/+$", "%1"))))
  elseif kind ~= C.GH_PATH_MISSING and tables.contains(tables.join(unpack(FILE_PAIRS)), name) then
    return make(read_folder(files.folder_of(path)))
  elseif OTHER_KINDS[name] then
    errors.raise("cannot read a tokenizer from '%s': %s %s is not supported", path, OTHER_KINDS[name], name)
  elseif name:lower():find("%.json$") then
    return make(tokenizer_json.read(path))
  end
  local read = vocabulary.from_llmc(path)
  recording.note_data_file(path)
  return make(read)
end

---@return gpuhost.Tokenizer
function tokenizer.of_bytes()
  return make(vocabulary.of_bytes())
end

---@param value any
---@return gpuhost.Tokenizer
local function check_tokenizer(value)
  return check.that(getmetatable(value) == Tokenizer, value, "what stands before the colon", "a tokenizer")
end

---@param self gpuhost.Tokenizer
---@param text string
---@param parses_special boolean
---@return ffi.cdata* ids
---@return integer count
---@return any encoding a gh_encoding
local function run_encoder(self, text, parses_special)
  check.that(type(text) == "string", text, "the text", "a string")
  if not self.encoder then
    errors.raise("llm.c's tokenizer file can only decode; to encode, use the model's Hugging Face folder")
  elseif self.foreign_rules then
    errors.raise(
      "'%s' splits text otherwise than GPT-2, so these ids would be wrong; add the model's tokenizer.json",
      self.foreign_rules
    )
  end
  local encoding = ffi.new("gh_encoding") --[[@as any]]
  errors.check(C.gh_tokenizer_encode(self.encoder, text, #text, parses_special, encoding))
  local count = tonumber(encoding.count) --[[@as integer]]
  return ffi.gc(encoding.ids, C.gh_token_ids_free), count, encoding
end

---@param self gpuhost.Tokenizer
---@param format string
---@param value any
local function warn_once(self, format, value)
  if not self.warned[format] then
    self.warned[format] = true
    log.warning(format, value)
  end
end

---@param self gpuhost.Tokenizer
---@param text string
---@param options gpuhost.TokensOptions checked
---@return gpuhost.Tokens
local function to_tokens(self, text, options)
  local ids, count, encoding = run_encoder(self, text, options.parse_special == true)
  if encoding.dropped_byte >= 0 then
    warn_once(self, "the tokenizer has no token for the byte 0x%02x, so it is left out", encoding.dropped_byte)
  end
  if encoding.special_as_text >= 0 and options.parse_special == nil then
    local format = "special tokens such as '%s' are encoded as ordinary text; "
      .. "parse_special, or tokenize.lua's --special-tokens parse, gives them their own ids"
    warn_once(self, format, self.bytes_of[encoding.special_as_text])
  end
  if options.add_special and self.ids_before then
    local before, after = self.ids_before or {}, self.ids_after or {}
    local all = ffi.new("int32_t[?]", #before + count + #after)
    for i, id in ipairs(tables.join(before, after)) do
      all[i <= #before and i - 1 or count + i - 1] = id
    end
    if count > 0 then
      ffi.copy(all + #before, ids, count * ffi.sizeof("int32_t"))
    end
    ids, count = all, #before + count + #after
  end
  return tokens.wrap(ids, count, { name = options.name })
end

---The ids of a corpus, which stay out of Lua, ready for a loader or a writer. Both options are false unless given, so
---a special token in the text is ordinary text, and nothing is added.
---@param text string
---@param options? gpuhost.TokensOptions
---@return gpuhost.Tokens
function Tokenizer:tokens(text, options)
  return (to_tokens(check_tokenizer(self), text, check.options(options, TOKENS_OPTIONS)))
end

---The ids of a prompt, which may hold any bytes. Both options are true unless given, as in transformers.
---@param text string
---@param options? gpuhost.EncodeOptions
---@return integer[]
function Tokenizer:encode(text, options)
  local checked = check.options(options, ENCODE_OPTIONS, { parse_special = true, add_special = true })
  return to_tokens(check_tokenizer(self), text, checked):tolist()
end

---Whether two texts get the same ids apart as they do together.
---@param self gpuhost.Tokenizer
---@param left string
---@param right string
---@param parses_special boolean
---@return boolean
function tokenizer.encodes_apart(self, left, right, parses_special)
  local function packed(text)
    local ids, count = run_encoder(self, text, parses_special)
    return count > 0 and ffi.string(ids, count * ffi.sizeof("int32_t")) or ""
  end
  return packed(left) .. packed(right) == packed(left .. right)
end

---The tokens' bytes, joined. They need not be valid UTF-8.
---@param ids integer[]|gpuhost.Tensor|gpuhost.Tokens
---@return string
function Tokenizer:decode(ids)
  local bytes_of, list, parts = check_tokenizer(self).bytes_of, tokens.list_of(ids), {}
  for i = 1, #list do
    local problem = "token %s at position %d is not in the tokenizer's vocabulary of %d"
    parts[i] = bytes_of[list[i]] or errors.raise(problem, errors.describe(list[i]), i - 1, self.vocab_size)
  end
  return table.concat(parts)
end

return tokenizer
