-- The LZ4 blocks of a .nsys-rep, and the protobuf fields in them.
local blocks = {}

local function varint(value)
  return value < 128 and string.char(value) or string.char(128 + value % 128) .. varint(math.floor(value / 128))
end

local function take_varint(text, at)
  local byte = text:byte(at) or 0
  if byte < 128 then
    return byte, at + 1
  end
  local higher, after = take_varint(text, at + 1)
  return byte - 128 + 128 * higher, after
end

function blocks.field(number, contents)
  return varint(8 * number + 2) .. varint(#contents) .. contents
end

local function long_length(length)
  return length < 15 and "" or ("\255"):rep(math.floor((length - 15) / 255)) .. string.char((length - 15) % 255)
end

---A block with one message, after its two sizes. As a fast compressor does, it takes the latest match of four bytes.
function blocks.encode(message)
  local text, stored, latest, done, at = varint(#message) .. message, "", {}, 1, 1
  while at + 12 <= #text do
    local from, size = latest[text:sub(at, at + 3)], 0
    latest[text:sub(at, at + 3)] = at
    while from and at + size + 5 <= #text and text:byte(from + size) == text:byte(at + size) do
      size = size + 1
    end
    if from then
      stored = stored .. string.char(16 * math.min(at - done, 15) + math.min(size - 4, 15)) .. long_length(at - done)
      stored = stored .. text:sub(done, at - 1) .. string.char((at - from) % 256, math.floor((at - from) / 256))
      stored, done = stored .. long_length(size - 4), at + size
    end
    at = at + math.max(size, 1)
  end
  local rest = text:sub(done)
  stored = stored .. string.char(16 * math.min(#rest, 15)) .. long_length(#rest) .. rest
  return varint(#stored) .. varint(#text) .. stored
end

local function decode(report, at, last, size_bytes)
  local bytes = {}
  local function take_length(length)
    local goes_on = length == 15
    while goes_on and at <= last do
      length, goes_on, at = length + report:byte(at), report:byte(at) == 255, at + 1
    end
    return length
  end
  while at <= last do
    local lengths = report:byte(at)
    at = at + 1
    for _ = 1, take_length(math.floor(lengths / 16)) do
      bytes[#bytes + 1], at = report:sub(at, at), at + 1
    end
    if at >= last then
      return at == last + 1 and #bytes == size_bytes and table.concat(bytes) or nil
    end
    local distance = report:byte(at) + 256 * report:byte(at + 1)
    at = at + 2
    if distance == 0 or distance > #bytes then
      return nil
    end
    for _ = 1, take_length(lengths % 16) + 4 do
      bytes[#bytes + 1] = bytes[#bytes + 1 - distance]
    end
  end
end

---The report with each block, and its sizes, replaced by what it decodes to.
function blocks.unpack(report)
  local pieces, at = {}, 1
  while at <= #report do
    local stored_bytes, after = take_varint(report, at)
    local size_bytes, first = take_varint(report, after)
    local last = first + stored_bytes - 1
    local text = stored_bytes >= 16 and last <= #report and decode(report, first, last, size_bytes)
    pieces[#pieces + 1], at = text or report:sub(at, at), text and last + 1 or at + 1
  end
  return table.concat(pieces)
end

return blocks
