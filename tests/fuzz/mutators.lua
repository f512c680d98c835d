-- Changes that keep enough of a format for its reader to get past the syntax. Each gives nil if it finds no place.
local ffi = require("ffi")

local mutators = {}

local NUMBERS = "0 1 -1 2 3 8 9 0.5 -0.0 65536 2147483647 2147483648 -2147483649 4294967296 9007199254740993 "
  .. "4611686018427387904 9223372036854775807 -9223372036854775808 18446744073709551616 1e15 1e308 1e999 1e-320"
local VALUES = {}
for value in
  (NUMBERS .. ' null true false "" "x" "%s" "\\u0000" "nan" [] {} [[]] [1] [1,2] [-1,1,0] [null] {"a":1}'):gmatch("%S+")
do
  VALUES[#VALUES + 1] = value
end
local TOKENS = { '"[^"]*"', "%-?%d[%d.e]*", "%-?%d[%d.e]*", "%b[]", "%b{}", '"[^"]*": *[^,{}%[%]]*,', "[^\n]*\n" }

local function pick(list)
  return list[math.random(#list)]
end

local function find_any(input, pattern)
  local places, from, to = {}, input:find(pattern)
  while from do
    places[#places + 1] = { from, to }
    from, to = input:find(pattern, pattern:match("^%%b") and from + 1 or to + 1)
  end
  return unpack(places[1] and pick(places) or {})
end

-- For JSON and CSV: replaces a value, member or line with an awkward value or with another of its kind, or drops it.
function mutators.text(input)
  local pattern = pick(TOKENS)
  local from, to = find_any(input, pattern)
  if not from then
    return nil
  end
  local other = input:sub(find_any(input, pattern))
  local choices = pattern:match("[,\n]$") and { "", other, other .. input:sub(from, to) }
    or { pick(VALUES), pick(VALUES), other }
  return input:sub(1, from - 1) .. pick(choices) .. input:sub(to + 1)
end

-- Changes the header, and keeps its length true.
function mutators.safetensors(input)
  local length = #input >= 8 and ffi.cast("const uint32_t *", input)[0] or math.huge
  local header = length <= #input - 8 and mutators.text(input:sub(9, 8 + length))
  return header and ffi.string(ffi.new("uint64_t[1]", #header), 8) .. header .. input:sub(9 + length) or nil
end

-- Changes one of the first words of llm.c's header.
function mutators.llmc(input)
  local at = 4 * math.random(0, 7)
  local word = ffi.new("int32_t[1]", pick({ 0, 1, 2, 3, 5, 7, -1, 2 ^ 16, 2 ^ 31 - 1, -2 ^ 31, math.random(40) }))
  return input:sub(1, at) .. ffi.string(word, 4) .. input:sub(at + 5)
end

return mutators
