-- gh.data: tokens, batches of them, and tokenizers. Each part is loaded at its first use.
local data = {}

---The files that a path, a shell's pattern or a list of either names. A pattern's matches are sorted, and it is an
---error if there are none.
---@param paths string|string[]
---@return string[]
function data.files(paths)
  return require("gpuhost.data.paths").expand(paths)
end

---Whether a file is meant to hold tokens rather than text. A damaged token file counts, so that gh.data.tokens
---can say what is wrong with it.
---@param path string
---@return boolean
function data.is_token_file(path)
  return require("gpuhost.data.paths").is_token_file(path)
end

---The tokens of llm.c token files, which are mapped into memory as they are needed.
---@param paths string|string[] as for gh.data.files; each file is a shard
---@param options? { vocab_size?: integer } every token must be below it
---@return gpuhost.Tokens
function data.tokens(paths, options)
  return require("gpuhost.data.tokens").open(paths, options)
end

---Tokens from a list of ids, or from an integer tensor in row-major order.
---@param ids integer[]|gpuhost.Tensor
---@param options? { name?: string } what messages call them
---@return gpuhost.Tokens
function data.tokens_of(ids, options)
  return require("gpuhost.data.tokens").of(ids, options)
end

---Batches of windows that do not overlap, in order and without end.
---@param tokens gpuhost.Tokens
---@param options gpuhost.LoaderOptions
---@return gpuhost.Loader
function data.loader(tokens, options)
  return require("gpuhost.data.loader").new(tokens, options)
end

---Starts a token file, or a set of shards, which appears at :finish().
---@param path string
---@param options gpuhost.TokenWriterOptions
---@return gpuhost.TokenWriter
function data.writer(path, options)
  return require("gpuhost.data.writer").new(path, options)
end

---Byte-level byte-pair encoding, from a folder with tokenizer.json, or else with vocab.json and merges.txt; or from
---llm.c's tokenizer file, which can only decode.
---@param path string
---@return gpuhost.Tokenizer
function data.tokenizer(path)
  return require("gpuhost.data.tokenizer").open(path)
end

---A tokenizer with 256 ids, one for each byte.
---@return gpuhost.Tokenizer
function data.byte_tokenizer()
  return require("gpuhost.data.tokenizer").of_bytes()
end

return data
