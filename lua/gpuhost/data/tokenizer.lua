-- Text to ids and back.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local recording = require("gpuhost.session.recording")
local tables = require("gpuhost.base.tables")
local tokens = require("gpuhost.data.tokens")
local vocabulary = require("gpuhost.data.vocabulary")

local tokenizer = {}

---@class gpuhost.Tokenizer: gpuhost.Vocabulary
---@field can_encode boolean false for llm.c's file
---@field package foreign_rules string? a file that says that its text is not split as GPT-2's is
local Tokenizer = { __name = "a tokenizer" }
Tokenizer.__index = Tokenizer

-- Hugging Face's names, and OpenAI's.
local FILE_PAIRS = { { "vocab.json", "merges.txt" }, { "encoder.json", "vocab.bpe" } }
-- A model that joins what GPT-2 splits has thousands of merges that could never apply here.
local MOST_IDLE_MERGES = 100
-- Only a model that splits off each digit learns more tokens than this with no merge of one.
local MOST_TOKENS_WITHOUT_NUMBERS = 10000

---@param read gpuhost.Vocabulary
---@param ... string the files that it came from
---@return gpuhost.Tokenizer
local function make(read, ...)
  tables.map({ ... }, recording.note_data_file)
  return setmetatable(tables.merge(read, { can_encode = read.encoder ~= nil }), Tokenizer)
end

---@param path string
---@return gpuhost.TextFile
local function read_text(path)
  local contents, problem = files.read(path, vocabulary.MAX_FILE_BYTES)
  return { path = path, text = contents or errors.raise("cannot read a tokenizer from '%s': %s", path, problem) }
end

---Whether Hugging Face's tokenizer.json has text changed or split in ways that GPT-2 does not.
---@param rules string its contents
---@return boolean
local function has_foreign_steps(rules)
  local splitter = rules:match('"pre_tokenizer"%s*:%s*(%b{})') or ""
  for kind in splitter:gmatch('"type"%s*:%s*"(%a+)"') do
    if kind ~= "ByteLevel" and kind ~= "Sequence" then
      return true
    end
  end
  return splitter:find('"add_prefix_space"%s*:%s*true') ~= nil
    or splitter:find('"use_regex"%s*:%s*false') ~= nil
    or rules:find('"normalizer"%s*:%s*{%s*"type"') ~= nil
    or rules:find('"content"%s*:%s*" +"') ~= nil
end

---@param opened gpuhost.Tokenizer
---@param merges string the file's contents
---@return boolean
local function has_foreign_merges(opened, merges)
  return opened.idle_merges > MOST_IDLE_MERGES
    or opened.vocab_size > MOST_TOKENS_WITHOUT_NUMBERS and not merges:find("%d", (merges:find("\n")))
end

---Other models ship vocab.json and merges.txt too. Hugging Face's files say how they split text, or that runs of spaces
---are tokens of their own.
---@param folder string
---@return string? path
local function find_foreign_rules(folder)
  local function contents(name)
    return files.read(folder .. name, vocabulary.MAX_FILE_BYTES) or ""
  end
  local config = contents("/tokenizer_config.json")
  if has_foreign_steps(contents("/tokenizer.json")) then
    return folder .. "/tokenizer.json"
  elseif config:find('"tokenizer_class"%s*:%s*"Qwen') or config:find('"add_prefix_space"%s*:%s*true') then
    return folder .. "/tokenizer_config.json"
  elseif contents("/added_tokens.json"):find('[{,]%s*" +"%s*:') then
    return folder .. "/added_tokens.json"
  end
end

---@param path string
---@return gpuhost.Tokenizer
function tokenizer.open(path)
  local is_folder = C.gh_path_kind(check.text(path, "the path")) == C.GH_PATH_FOLDER
  local folder = is_folder and path:gsub("/+$", "") or files.folder_of(path)
  for _, pair in ipairs(FILE_PAIRS) do
    local vocab, merges = folder .. "/" .. pair[1], folder .. "/" .. pair[2]
    local is_there = is_folder and C.gh_path_kind(vocab) ~= C.GH_PATH_MISSING
    if is_there or not is_folder and (files.name_of(path) == pair[1] or files.name_of(path) == pair[2]) then
      local vocab_file, merges_file = read_text(vocab), read_text(merges)
      local opened = make(vocabulary.from_merges(vocab_file, merges_file), vocab, merges)
      opened.foreign_rules = find_foreign_rules(folder)
        or has_foreign_merges(opened, merges_file.text) and merges
        or nil
      return opened
    end
  end
  if is_folder then
    errors.raise("cannot read a tokenizer from '%s': the folder has no vocab.json and merges.txt", path)
  end
  return make(vocabulary.from_llmc(path), path)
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

---As encode, but the ids stay out of Lua, ready for a loader or a writer.
---@param text string
---@param options? { name?: string } what messages call them, such as the text's file
---@return gpuhost.Tokens
function Tokenizer:tokens(text, options)
  local encoder, ids, count = check_tokenizer(self).encoder, ffi.new("int32_t *[1]"), ffi.new("int64_t[1]")
  check.that(type(text) == "string", text, "the text", "a string")
  if not encoder then
    errors.raise("llm.c's tokenizer file can only decode; to encode, use a folder with vocab.json and merges.txt")
  elseif self.foreign_rules then
    errors.raise(
      "'%s' splits text otherwise than GPT-2, so these ids would be wrong; make token files with the model's own tools",
      self.foreign_rules
    )
  end
  errors.check(C.gh_tokenizer_encode(encoder, text, #text, ids, count))
  return tokens.wrap(ffi.gc(ids[0], C.gh_token_ids_free), tonumber(count[0]) --[[@as integer]], options)
end

---The ids of a text, which may hold any bytes. <|endoftext|> in it is ordinary text.
---@param text string
---@return integer[]
function Tokenizer:encode(text)
  return Tokenizer.tokens(self, text):tolist()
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
