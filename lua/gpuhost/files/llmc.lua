-- The header with which each of llm.c's files begins: 256 int32 words, of which the first tells the kind of file.
local ffi = require("ffi")

local llmc = { HEADER_BYTES = 1024, MODEL = 20240326, TOKENIZER = 20240328, TOKENS_16 = 20240520, TOKENS_32 = 20240801 }

---@param header string a file's start
---@param index integer from 0
---@return integer word 0 if the file is too short
function llmc.word(header, index)
  return #header >= 4 * (index + 1) and ffi.cast("const int32_t *", header)[index] or 0
end

---@param header string
---@return boolean
function llmc.has_tokens(header)
  return llmc.word(header, 0) == llmc.TOKENS_16 or llmc.word(header, 0) == llmc.TOKENS_32
end

return llmc
