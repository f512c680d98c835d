-- Text to ids and back.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local paths = require("gpuhost.data.paths")
local recording = require("gpuhost.session.recording")
local tokens = require("gpuhost.data.tokens")

local tokenizer = {}

---@class gpuhost.Tokenizer
---@field vocab_size integer one more than the largest id
---@field end_of_text integer? the id of <|endoftext|>, if there is one
---@field can_encode boolean false for llm.c's file
---@field package pointer ffi.cdata*
---@field package foreign_rules string? a file that says that its text is not split as GPT-2's is
local Tokenizer = { __name = "a tokenizer" }
Tokenizer.__index = Tokenizer

-- Hugging Face's names, and OpenAI's.
local FILE_PAIRS = { { "vocab.json", "merges.txt" }, { "encoder.json", "vocab.bpe" } }
local MAX_FILE_BYTES = 256 * 2 ^ 20
-- A model that joins what GPT-2 splits has thousands of merges that could never apply here.
local MOST_IDLE_MERGES = 100
-- Only a model that splits off each digit learns more tokens than this with no merge of one.
local MOST_TOKENS_WITHOUT_NUMBERS = 10000

---@param create function
---@param ... string[] a path and its file's contents
---@return gpuhost.Tokenizer
local function make(create, ...)
  local sources, arguments, out = { ... }, {}, ffi.new("gh_tokenizer *[1]")
  for i, source in ipairs(sources) do
    arguments[i] = ffi.new("gh_file_contents", source[1], source[2], #source[2])
  end
  arguments[#arguments + 1] = out
  errors.check(create(unpack(arguments)))
  local pointer = ffi.gc(out[0], C.gh_tokenizer_destroy)
  for _, source in ipairs(sources) do
    recording.note_data_file(source[1])
  end
  local end_of_text = C.gh_tokenizer_end_of_text(pointer)
  return setmetatable({
    pointer = pointer,
    vocab_size = C.gh_tokenizer_vocab_size(pointer),
    end_of_text = end_of_text >= 0 and end_of_text or nil,
    can_encode = C.gh_tokenizer_can_encode(pointer),
  }, Tokenizer)
end

---@param path string
---@param read? fun(path: string, max_bytes: integer): string?, string?
---@return string[]
local function source_of(path, read)
  local contents, problem = (read or files.read)(path, MAX_FILE_BYTES)
  if not contents then
    errors.raise("cannot read a tokenizer from '%s': %s", path, problem)
  end
  return { path, contents }
end

---The wrong file, such as a model's, may be too large to read; its start is enough to refuse it.
---@param path string
---@param max_bytes integer
---@return string? contents
---@return string? problem
local function read_llmc(path, max_bytes)
  local start = paths.start_of(path)
  if #start >= 4 and ffi.cast("const int32_t *", start)[0] ~= C.GH_TOKENIZER_MAGIC then
    return start
  end
  return files.read(path, max_bytes)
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
  return C.gh_tokenizer_idle_merges(opened.pointer) > MOST_IDLE_MERGES
    or opened.vocab_size > MOST_TOKENS_WITHOUT_NUMBERS and not merges:find("%d", (merges:find("\n")))
end

---Other models ship vocab.json and merges.txt too. Hugging Face's files say how they split text, or that runs of spaces
---are tokens of their own.
---@param folder string
---@return string? path
local function find_foreign_rules(folder)
  local function contents(name)
    return files.read(folder .. name, MAX_FILE_BYTES) or ""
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
      local vocab_source, merges_source = source_of(vocab), source_of(merges)
      local opened = make(C.gh_tokenizer_from_merges, vocab_source, merges_source)
      opened.foreign_rules = find_foreign_rules(folder)
        or has_foreign_merges(opened, merges_source[2]) and merges
        or nil
      return opened
    end
  end
  if is_folder then
    errors.raise("cannot read a tokenizer from '%s': the folder has no vocab.json and merges.txt", path)
  end
  return make(C.gh_tokenizer_from_llmc, source_of(path, read_llmc))
end

---@return gpuhost.Tokenizer
function tokenizer.of_bytes()
  return make(C.gh_tokenizer_of_bytes)
end

---@param value any
---@return ffi.cdata*
local function pointer_of(value)
  return check.that(getmetatable(value) == Tokenizer, value, "what stands before the colon", "a tokenizer").pointer
end

---As encode, but the ids stay out of Lua, ready for a loader or a writer.
---@param text string
---@param options? { name?: string } what messages call them, such as the text's file
---@return gpuhost.Tokens
function Tokenizer:tokens(text, options)
  local pointer, ids, count = pointer_of(self), ffi.new("int32_t *[1]"), ffi.new("int64_t[1]")
  check.that(type(text) == "string", text, "the text", "a string")
  if self.foreign_rules then
    errors.raise(
      "'%s' splits text otherwise than GPT-2, so these ids would be wrong; make token files with the model's own tools",
      self.foreign_rules
    )
  end
  errors.check(C.gh_tokenizer_encode(pointer, text, #text, ids, count))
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
  local pointer, list, parts, size = pointer_of(self), tokens.list_of(ids), {}, ffi.new("int32_t[1]")
  for i = 1, #list do
    local bytes = check.is_integer(list[i]) and C.gh_tokenizer_token(pointer, list[i], size) or nil
    if bytes == nil then
      local id = errors.describe(list[i])
      errors.raise("token %s at position %d is not in the tokenizer's vocabulary of %d", id, i - 1, self.vocab_size)
    end
    parts[i] = ffi.string(bytes, size[0])
  end
  return table.concat(parts)
end

return tokenizer
