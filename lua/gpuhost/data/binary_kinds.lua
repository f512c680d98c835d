-- Tells what a file is that is neither text nor tokens, from its first bytes.
local text = require("gpuhost.base.text")

local binary_kinds = {}

---@param tool string
---@return string
local function compressed(tool)
  return ("is compressed with %s; unpack it first"):format(tool)
end

---@param kind string
---@return string
local function archive(kind)
  return ("is a %s archive; unpack it first"):format(kind)
end

---@param kind string
---@return string
local function not_text(kind)
  return ("is %s, not text or tokens"):format(kind)
end

-- A pattern, and what is wrong with a file that starts with it. The first that matches counts, and no prose does.
local SIGNATURES = {
  { "^\255\254%z%z", "is UTF-32; save it as UTF-8" },
  { "^%z%z\254\255", "is UTF-32; save it as UTF-8" },
  { "^\255\254", "is UTF-16; save it as UTF-8" },
  { "^\254\255", "is UTF-16; save it as UTF-8" },
  { "^" .. ("[\t-~]%z"):rep(4), "is UTF-16; save it as UTF-8", is_guess = true },
  { "^" .. ("%z[\t-~]"):rep(4), "is UTF-16; save it as UTF-8", is_guess = true },
  -- Greek, Cyrillic, Hebrew, Arabic or Thai. Any space or line end would be refused for its NUL.
  { "^" .. (".[\3-\6\14]"):rep(6), "is UTF-16; save it as UTF-8", is_guess = true },
  { "^" .. ("[\3-\6\14]."):rep(6), "is UTF-16; save it as UTF-8", is_guess = true },
  { "^\31\139", compressed("gzip") },
  { "^\31\157", compressed("compress") },
  { "^%(\181/\253", compressed("zstd") },
  { "^[P-_]%*M\24", compressed("zstd") },
  { "^\2537zXZ%z", compressed("xz") },
  { "^BZh[1-9]1AY&SY", compressed("bzip2") },
  { "^BZh[1-9]\23rE8P", compressed("bzip2") },
  { '^\4"M\24', compressed("lz4") },
  { "^PK[\3\5\7][\4\6\8]", archive("zip") },
  { "^7z\188\175", archive("7z") },
  { "^Rar!\26\7", archive("rar") },
  { "^" .. ("."):rep(256) .. "%zustar", archive("tar") },
  { "^PAR1[%z\21]", "is a Parquet table; write its text to a plain file first" },
  { "^ARROW1%z", "is an Arrow table; write its text to a plain file first" },
  { "^%%PDF%-%d%.%d[\r\n]", "is a PDF; write its text to a plain file first" },
  { '^....%z%z%z%z{["} ]', not_text("a safetensors file") },
  { "^GGUF[\1-\8]%z", not_text("a GGUF model") },
  { "^\147NUMPY", not_text("a NumPy array") },
  { "^\128[\2-\5][\149}%]c(]", not_text("a Python pickle") },
  { "^\137HDF\r\n", not_text("an HDF5 file") },
  { "^SQLite format 3%z", not_text("an SQLite database") },
  { "^\127ELF", not_text("a program") },
  { "^\137PNG\r\n", not_text("a PNG image") },
  { "^\255\216\255", not_text("a JPEG image") },
}

-- Of random bytes, 7% are control characters that text has no use for.
local UNUSED_CONTROLS, MOST_CONTROL_SHARE, SAMPLE_BYTES = "[\1-\6\14-\25]", 0.03, 8192

---What is wrong with a file of a well-known format, as the end of a sentence that starts with its name.
---@param start string
---@param may_be_tokens? boolean leaves out the guesses that bare token ids would fit too
---@return string? problem
function binary_kinds.by_signature(start, may_be_tokens)
  for _, signature in ipairs(SIGNATURES) do
    if start:find(signature[1]) and not (may_be_tokens and signature.is_guess) then
      return signature[2]
    end
  end
end

---Likewise for any part of a file of any format. Text need not be UTF-8, but has no NUL.
---@param part string
---@param offset integer of the part in the file
---@return string? problem
function binary_kinds.by_bytes(part, offset)
  local nul, sample = part:find("\0", 1, true), part:sub(1, SAMPLE_BYTES)
  if nul then
    return ("is binary, not text: byte %d is a NUL"):format(offset + nul - 1)
  end
  local _, controls = sample:gsub(UNUSED_CONTROLS, "")
  if offset == 0 and controls > MOST_CONTROL_SHARE * #sample and text.valid_utf8(sample) ~= sample then
    return "is binary, not text: it is full of control characters"
  end
end

return binary_kinds
