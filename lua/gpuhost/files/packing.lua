-- Recognises a file that the user must unpack, or save in another encoding, before gpuhost can read it.
local packing = {}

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

-- A pattern, and what is wrong with a file that starts with it. The first match counts. No prose matches any.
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
}

---What is wrong with the file and what to do about it, as the end of a sentence that starts with the file's name.
---@param start string the file's first bytes
---@param may_be_binary? boolean leaves out the guesses that binary numbers, such as token ids, would fit too
---@return string? problem
function packing.problem(start, may_be_binary)
  for _, signature in ipairs(SIGNATURES) do
    if start:find(signature[1]) and not (may_be_binary and signature.is_guess) then
      return signature[2]
    end
  end
end

return packing
