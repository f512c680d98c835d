-- Text for people: units, widths, and strings made safe for a terminal.
local text = {}

-- Well-formed UTF-8 sequences of two to four bytes (Unicode, table 3-7).
local SEQUENCES = {
  "^[\194-\223][\128-\191]",
  "^\224[\160-\191][\128-\191]",
  "^[\225-\236\238\239][\128-\191][\128-\191]",
  "^\237[\128-\159][\128-\191]",
  "^\240[\144-\191][\128-\191][\128-\191]",
  "^[\241-\243][\128-\191][\128-\191][\128-\191]",
  "^\244[\128-\143][\128-\191][\128-\191]",
}

---@param run string bytes above 127
---@return string
local function repair(run)
  local pieces, at = {}, 1
  while at <= #run do
    local sequence
    for _, pattern in ipairs(SEQUENCES) do
      sequence = sequence or run:match(pattern, at)
    end
    pieces[#pieces + 1] = sequence or "\239\191\189"
    at = at + (sequence and #sequence or 1)
  end
  return table.concat(pieces)
end

---Drops the byte-order mark with which Windows' editors begin a file. files.read has done that already; this is for
---text that arrives in another way.
---@param value string
---@return string
function text.without_bom(value)
  return value:sub(1, 3) == "\239\187\191" and value:sub(4) or value
end

---Replaces each byte that is not part of valid UTF-8 by U+FFFD.
---@param value string
---@return string
function text.valid_utf8(value)
  return (value:gsub("[\128-\255]+", repair))
end

local ESCAPES = { ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }

---@param control string
---@return string
local function escape(control)
  return ESCAPES[control] or ("\\x%02x"):format(control:byte(-1))
end

---One line, with control characters spelled out so that a terminal cannot act on them.
---@param value string
---@return string
function text.printable(value)
  return (text.valid_utf8(value):gsub("%c", escape):gsub("\194[\128-\159]", escape))
end

local CHARACTER = "[^\128-\191][\128-\191]*"

---The number of characters in valid UTF-8.
---@param value string
---@return integer
function text.width(value)
  return select(2, value:gsub(CHARACTER, ""))
end

---Shortens to `width` characters, ending in "..." if anything was cut.
---@param value string
---@param width integer
---@return string
function text.shorten(value, width)
  if text.width(value) <= width then
    return value
  end
  local kept = {}
  for character in value:gmatch(CHARACTER) do
    kept[#kept + 1] = #kept < width - 3 and character or nil
  end
  return table.concat(kept) .. "..."
end

---Three significant digits, or all those before the point.
---@param value number
---@return string
function text.rounded(value)
  local size = math.abs(value)
  return (size >= 99.95 and "%.0f" or size >= 9.995 and "%.1f" or "%.2f"):format(value)
end

---@param value number
---@param base number
---@param units string[]
---@return string
local function scaled(value, base, units)
  local unit = 1
  while unit < #units and math.abs(value) >= base - 0.5 do
    value, unit = value / base, unit + 1
  end
  return (unit == 1 and ("%.0f"):format(value) or text.rounded(value)) .. " " .. units[unit]
end

---@param ns number
---@return string
function text.duration(ns)
  return scaled(ns, 1000, { "ns", "us", "ms", "s" })
end

---@param bytes number
---@return string
function text.bytes(bytes)
  return scaled(bytes, 1024, { "B", "KiB", "MiB", "GiB", "TiB", "PiB" })
end

---Such as "632 TFLOP/s".
---@param billions number a second
---@param unit string such as "FLOP/s"
---@return string
function text.rate(billions, unit)
  for _, prefix in ipairs({ "G", "T" }) do
    if billions < 999.5 then
      return ("%s %s%s"):format(text.rounded(billions), prefix, unit)
    end
    billions = billions / 1000
  end
  return ("%s P%s"):format(text.rounded(billions), unit)
end

---@param count number
---@return string such as "1.50 GFLOP"
function text.flops(count)
  return count < 1e6 and text.number(count)
    or count < 999.5e6 and text.rounded(count / 1e6) .. " MFLOP"
    or text.rate(count / 1e9, "FLOP")
end

---@param share number from 0 to 1
---@return string
function text.percent(share)
  return ("%.1f%%"):format(100 * share)
end

---A whole number with commas between thousands; any other with six significant digits.
---@param value number
---@return string
function text.number(value)
  value = tonumber(value) --[[@as number]] -- A file may hold an integer that only an int64_t can.
  if value ~= math.floor(value) or math.abs(value) > 2 ^ 53 then
    return ("%.6g"):format(value)
  end
  local reversed = ("%.0f"):format(value):reverse():gsub("(%d%d%d)", "%1,")
  return (reversed:reverse():gsub("^(%-?),", "%1"))
end

---The shortest text that reads back as the same number.
---@param value number
---@return string
function text.exact(value)
  if value == math.floor(value) and math.abs(value) < 2 ^ 63 then
    return ("%.0f"):format(value)
  end
  for digits = 15, 16 do
    local candidate = ("%." .. digits .. "g"):format(value)
    if tonumber(candidate) == value then
      return candidate
    end
  end
  return ("%.17g"):format(value)
end

---Such as "1 kernel" or "1,200 kernels".
---@param count number
---@param noun string
---@return string
function text.counted(count, noun)
  return ("%s %s%s"):format(text.number(count), noun, count == 1 and "" or "s")
end

---The number of characters to insert, delete or replace to turn one string into another.
---@param a string
---@param b string
---@return integer
local function edit_distance(a, b)
  local above = {}
  for j = 0, #b do
    above[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + (a:byte(i) == b:byte(j) and 0 or 1))
    end
    above = row
  end
  return above[#b]
end

---"; did you mean ...?" if one of the candidates is nearly the given word, and otherwise "".
---@param word string
---@param candidates string[]
---@return string
function text.suggestion(word, candidates)
  local best, best_distance = nil, math.min(3, #word / 2 + 0.5)
  for _, candidate in ipairs(candidates) do
    local distance = edit_distance(word, candidate)
    if distance < best_distance then
      best, best_distance = candidate, distance
    end
  end
  return best and ("; did you mean '%s'?"):format(best) or ""
end

---Quotes a word for a POSIX shell, if it needs that.
---@param word string
---@return string
function text.shell_word(word)
  return word:match("^[%w_./:=,+@%%-]+$") or ("'%s'"):format((word:gsub("'", "'\\''")))
end

return text
