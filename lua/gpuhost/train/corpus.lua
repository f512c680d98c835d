-- What a run trains and validates on: token files or plain text, and the tokenizer that goes with them.
local C = require("gpuhost.base.capi")
local data = require("gpuhost.data")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")
local paths = require("gpuhost.data.paths")
local sample_text = require("gpuhost.train.sample_text")
local text_file = require("gpuhost.data.text_file")

local corpus = {}

-- Token files do not state their vocabulary. llm.c writes 16 bits for GPT-2's, and 32 for Llama 3's.
local GPT2_VOCAB_SIZE, LLAMA3_VOCAB_SIZE, LLAMA3_MAGIC = 50257, 128256, "\161\217\52\1"
local MOST_HELD_OUT = 2 ^ 22

---@class gpuhost.CorpusFlags
---@field data string[] none for the built-in text
---@field val_data string[]
---@field val_share number
---@field tokenizer string? a path, or "bytes"
---@field vocab_size integer?
---@field batch_size integer
---@field seq_len integer

---@class gpuhost.Corpus
---@field train gpuhost.Tokens
---@field val gpuhost.Tokens?
---@field tokenizer gpuhost.Tokenizer? none for token files, unless one is named
---@field vocab_size integer

---The folder of a model's weights, if it also holds a tokenizer.
---@param weights string a folder or a file
---@return string?
function corpus.tokenizer_beside(weights)
  local folder = C.gh_path_kind(weights) == C.GH_PATH_FOLDER and weights or files.folder_of(weights)
  local function has(name)
    return C.gh_path_kind(folder .. "/" .. name) == C.GH_PATH_FILE
  end
  return (has("tokenizer.json") or has("vocab.json")) and folder or nil
end

---@param names string[]
---@return boolean
local function are_token_files(names)
  local first_of = {}
  for _, name in ipairs(names) do
    paths.check_kind(name)
    first_of[data.is_token_file(name)] = first_of[data.is_token_file(name)] or name
  end
  if first_of[true] and first_of[false] then
    errors.raise("'%s' is a token file, but '%s' is text; give one kind", first_of[true], first_of[false])
  end
  return first_of[true] ~= nil
end

---@param names string[]
---@param tokenizer gpuhost.Tokenizer
---@return gpuhost.Tokens
local function encode(names, tokenizer)
  local parts, name = {}, table.concat(names, "', '")
  if not tokenizer.can_encode then
    errors.usage("llm.c's tokenizer file can only decode; for text, name a model's Hugging Face folder")
  elseif #names == 0 then
    parts, name = { sample_text() }, "the built-in text"
  end
  for _, path in ipairs(names) do
    text_file.each_part(path, "none", function(part)
      parts[#parts + 1] = part
    end)
  end
  return tokenizer:tokens(table.concat(parts), { name = name })
end

---Splits off the end for validation, if the rest still has a batch.
---@param all gpuhost.Tokens
---@param opts gpuhost.CorpusFlags
---@return gpuhost.Tokens train
---@return gpuhost.Tokens? val
local function hold_out(all, opts)
  local count, batch_tokens = all:count(), opts.batch_size * opts.seq_len + 1
  local least = math.min(#all.shards, 2) * batch_tokens -- No batch reaches from one shard into the next.
  local held = math.max(math.min(math.floor(count * opts.val_share), MOST_HELD_OUT), least)
  if opts.val_share == 0 or count < batch_tokens then
    return all, nil
  elseif count - held < least then
    log.warning("%d tokens are too few to hold a batch out, so there is no validation", count)
    return all, nil
  end
  return all:split(count - held)
end

---@param opts gpuhost.CorpusFlags
---@return gpuhost.Corpus
function corpus.open(opts)
  local tokenizer = opts.tokenizer and opts.tokenizer ~= "bytes" and data.tokenizer(opts.tokenizer) or nil
  local names = #opts.data > 0 and data.files(opts.data) or {}
  if not tokenizer and (opts.tokenizer or not are_token_files(names)) then
    tokenizer = data.byte_tokenizer()
    if not opts.tokenizer and (opts.vocab_size or 0) > tokenizer.vocab_size then
      log.warning("the text is read as bytes, though the model has %d ids; --tokenizer names another", opts.vocab_size)
    end
  end
  local vocab_size = opts.vocab_size
    or tokenizer and tokenizer.vocab_size
    or paths.start_of(names[1]):sub(1, 4) == LLAMA3_MAGIC and LLAMA3_VOCAB_SIZE
    or GPT2_VOCAB_SIZE

  local function read(list)
    if are_token_files(list) then
      return data.tokens(list, { vocab_size = vocab_size })
    elseif not tokenizer then
      errors.usage("'%s' is text, so it needs the --tokenizer that made the token files", list[1])
    end
    return encode(list, assert(tokenizer))
  end

  local opened = { train = read(names), tokenizer = tokenizer, vocab_size = vocab_size }
  if #opts.val_data > 0 then
    opened.val = read(data.files(opts.val_data))
  else
    opened.train, opened.val = hold_out(opened.train, opts)
  end
  return opened
end

return corpus
