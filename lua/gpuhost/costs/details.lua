-- Reads the shapes and details that a run file keeps of an operator or a kernel (docs/reference/run-file.md).
local details = {}

local MOST_DEPTH = 8

---A word, or a nested list of words. Whole numbers become numbers, and a blank item is "".
---@param written string
---@return any
function details.value(written)
  if written:sub(1, 1) ~= "[" then
    return written:find("^%-?%d+$") and tonumber(written) or written
  end
  local root = {}
  local open, previous = { root }, ""
  for word, mark in written:gmatch("([^%[%],]*)([%[%],])") do
    local list = open[#open]
    if mark == "[" and #open <= MOST_DEPTH then
      open[#open + 1] = {}
      list[#list + 1] = open[#open]
    elseif mark == "[" or #open == 1 then
      return {}
    elseif previous ~= "]" and (word ~= "" or mark == "," or previous == ",") then
      list[#list + 1] = details.value(word)
    end
    if mark == "]" then
      open[#open] = nil
    end
    previous = mark
  end
  return root[1]
end

---@param written string? lines of "KEY VALUE"
---@return table<string, any>
function details.read(written)
  local values = {}
  for key, value in (written or ""):gmatch("%f[^%z\n]([%l_]+) ([^\n]*)") do
    values[key] = details.value(value)
  end
  return values
end

return details
