-- Token files and small vocabularies for the specs, and a slow, literal byte-pair encoder to compare with.
local ffi = require("ffi")
local json = require("gpuhost.base.json")

local fixtures = {}

function fixtures.header(words)
  return ffi.string(ffi.new("int32_t[256]", { words[1], words[2], words[3], words[4] or 0 }), 1024)
end

function fixtures.token_file(ids, bits)
  local body = ffi.new(bits == 32 and "uint32_t[?]" or "uint16_t[?]", #ids)
  for i, id in ipairs(ids) do
    body[i - 1] = id
  end
  return fixtures.header(bits == 32 and { 20240801, 7, #ids } or { 20240520, 1, #ids })
    .. ffi.string(body, ffi.sizeof(body))
end

function fixtures.counting(first, count)
  local ids = {}
  for i = 1, count do
    ids[i] = first + i - 1
  end
  return ids
end

local SPELLING, unprintable = {}, 0
for byte = 0, 255 do
  local code = byte
  if byte <= 32 or byte >= 127 and byte <= 160 or byte == 173 then
    code, unprintable = 256 + unprintable, unprintable + 1
  end
  SPELLING[string.char(byte)] = code < 128 and string.char(code)
    or string.char(192 + math.floor(code / 64), 128 + code % 64)
end

local function spell(bytes)
  return (bytes:gsub(".", SPELLING))
end

-- The two files' contents for a list of pairs of byte strings. A byte's id is its value, and the last id is
-- <|endoftext|>.
function fixtures.vocabulary(merges)
  local ids, count, lines = {}, 0, { "#version: 0.2" }
  local function add(name)
    if not ids[name] then
      ids[name], count = count, count + 1
    end
  end
  for byte = 0, 255 do
    add(spell(string.char(byte)))
  end
  for i, pair in ipairs(merges) do
    add(spell(pair[1] .. pair[2]))
    lines[i + 1] = spell(pair[1]) .. " " .. spell(pair[2])
  end
  add("<|endoftext|>")
  return json.encode(ids), table.concat(lines, "\n") .. "\n"
end

function fixtures.write_vocabulary(folder, merges)
  local vocab, lines = fixtures.vocabulary(merges)
  folder:write("vocab.json", vocab)
  folder:write("merges.txt", lines)
  return folder.root
end

-- The tokens of one piece, as byte strings.
function fixtures.join_slowly(piece, merges)
  local symbols = {}
  for byte in piece:gmatch(".") do
    symbols[#symbols + 1] = byte
  end
  local rank = 1
  while merges[rank] do
    local left, right, before, at = merges[rank][1], merges[rank][2], #symbols, 1
    while at < #symbols do
      if symbols[at] == left and symbols[at + 1] == right then
        symbols[at] = left .. table.remove(symbols, at + 1)
      end
      at = at + 1
    end
    rank = #symbols < before and 1 or rank + 1
  end
  return symbols
end

return fixtures
