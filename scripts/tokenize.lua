-- Turn text into llm.c's token files, for train.lua's --data.
-- llm.c's Shakespeare: --input TEXT --tokenizer GPT2 --documents paragraphs --to train.bin --val-to val.bin
local gh = require("gpuhost")
local files = require("gpuhost.files")
local encodes_apart = require("gpuhost.data.tokenizer").encodes_apart
local text_file = require("gpuhost.data.text_file")

local opts = gh.options({
  input = { default = {}, required = true, help = "text files or quoted patterns; may be repeated" },
  tokenizer = { required = true, help = "a model's Hugging Face folder; or 'bytes', for one id a byte" },
  to = { required = true, help = "the token file to write" },
  val_to = { help = "a second file, which takes the first tokens, for validation" },
  val_tokens = { type = "integer", min = 1, help = "how many it takes (default: 32768)" },
  documents = {
    default = "none",
    choices = { "none", "files", "paragraphs", "lines" },
    help = "what is encoded alone, with the end-of-text token before it",
  },
  special_tokens = {
    choices = { "text", "parse" },
    help = "whether one such as <|im_start|> in the text gets its own id (default: text, with a warning)",
  },
  shard_tokens = { type = "integer", min = 1, help = "cut --to into numbered files of this many tokens" },
  overwrite = { default = false, help = "replace token files that exist" },
})
if opts.val_tokens and not opts.val_to then
  gh.usage_error("--val-tokens goes with --val-to")
end

local inputs = gh.data.files(opts.input)
for _, path in ipairs({ opts.to, opts.val_to }) do
  for _, input in ipairs(inputs) do
    if files.is_same(path, input) then
      error(("'%s' is an input, which not even --overwrite replaces"):format(path), 0)
    end
  end
end
local tokenizer = opts.tokenizer == "bytes" and gh.data.byte_tokenizer() or gh.data.tokenizer(opts.tokenizer)
if not tokenizer.can_encode then
  gh.usage_error(("'%s' can only decode; name the model's Hugging Face folder"):format(opts.tokenizer))
elseif opts.documents ~= "none" and not tokenizer.end_of_text then
  gh.usage_error(("--documents needs an end-of-text token, and '%s' has none"):format(opts.tokenizer))
end
local separator = opts.documents ~= "none" and gh.data.tokens_of({ tokenizer.end_of_text })

local val_tokens = opts.val_to and (opts.val_tokens or 32768) or 0
local total, train, val = 0, nil, nil

---@param tokens gpuhost.Tokens
local function write(tokens)
  local for_val = math.min(val_tokens - total, tokens:count())
  total = total + tokens:count()
  if val and for_val > 0 then
    local first, rest = tokens:split(for_val)
    val:write(first)
    tokens = rest
  end
  assert(train):write(tokens)
end

local encoding = { parse_special = opts.special_tokens and opts.special_tokens == "parse" }

---@param part string
---@param starts_document boolean
local function write_part(part, starts_document)
  if separator and starts_document then
    write(separator)
  end
  write(tokenizer:tokens(part, encoding))
end

local function write_all()
  local size, overwrite = tokenizer.vocab_size, opts.overwrite
  train = gh.data.writer(opts.to, { vocab_size = size, overwrite = overwrite, shard_tokens = opts.shard_tokens })
  val = opts.val_to and gh.data.writer(opts.val_to, { vocab_size = size, overwrite = overwrite })
  for _, path in ipairs(inputs) do
    text_file.each_part(path, opts.documents, write_part, function(left, right)
      return encodes_apart(tokenizer, left, right, encoding.parse_special == true)
    end)
  end
  if total == 0 then
    error(("there is no text in '%s'"):format(table.concat(inputs, "', '")), 0)
  elseif total <= val_tokens then
    error(("the text has %d tokens, and validation takes %d; lower --val-tokens"):format(total, val_tokens), 0)
  end
  for _, writer in ipairs({ train, val }) do
    for _, file in ipairs(writer:finish()) do
      print(("%s: %d tokens"):format(file.path, file.count))
    end
  end
end

local ok, problem = pcall(write_all)
for _, writer in ipairs({ train, val }) do
  writer:discard()
end
if not ok then
  error(problem, 0)
end
