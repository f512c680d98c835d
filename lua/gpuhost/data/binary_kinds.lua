-- Says why a file is neither text nor tokens.
local packing = require("gpuhost.files.packing")
local text = require("gpuhost.base.text")

local binary_kinds = {}

local DOCUMENTS = {
  ["^PAR1[%z\21]"] = "a Parquet table",
  ["^ARROW1%z"] = "an Arrow table",
  ["^%%PDF%-%d%.%d[\r\n]"] = "a PDF",
}

-- Of random bytes, 7% are control characters that text has no use for.
local UNUSED_CONTROLS, MOST_CONTROL_SHARE, SAMPLE_BYTES = "[\1-\6\14-\25]", 0.03, 8192

---What to do with a file that holds text in a well-known format, as the end of a sentence that starts with its name.
---@param start string
---@param may_be_tokens? boolean leaves out the guesses that bare token ids would fit too
---@return string? problem
function binary_kinds.by_signature(start, may_be_tokens)
  for pattern, kind in pairs(DOCUMENTS) do
    if start:find(pattern) then
      return ("is %s; write its text to a plain file first"):format(kind)
    end
  end
  return packing.problem(start, may_be_tokens)
end

---Why a part of a file of any format is no text, in the same form. Text need not be UTF-8, but has no NUL.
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
