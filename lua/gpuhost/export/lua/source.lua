-- Values and cases as Lua source. Nothing of a trace becomes code here but numbers and flags.
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local source = { WIDTH = 120 }

---A number, a flag, a string, nil or a list of those.
---@param value any
---@return string
function source.literal(value)
  if type(value) == "table" then
    return #value == 0 and "{}" or "{ " .. table.concat(tables.map(value, source.literal), ", ") .. " }"
  elseif type(value) == "string" then
    return ("%q"):format(text.printable(value))
  elseif type(value) == "number" then
    return math.abs(value) == math.huge and (value < 0 and "-math.huge" or "math.huge") or text.exact(value)
  end
  return tostring(value)
end

---Comment lines that hold any text, broken at spaces.
---@param words string
---@param first string the start of the first line, such as "-- ". Its space keeps "[[" from opening a long comment.
---@param later string? that of the other lines
---@return string
function source.comment(words, first, later)
  local lines = { first }
  for word in text.printable(words):gmatch("[^ ]+") do
    local line = lines[#lines]
    if line == first then
      lines[#lines] = line .. word
    elseif text.width(line) + 1 + text.width(word) > source.WIDTH then
      lines[#lines + 1] = (later or first) .. word
    else
      lines[#lines] = line .. " " .. word
    end
  end
  return table.concat(lines, "\n")
end

---@param input gpuhost.Input
---@return string
local function tensor_of(input)
  local options = {}
  for _, key in ipairs({ "strides", "range", "requires_grad" }) do
    if input[key] then
      options[#options + 1] = key .. " = " .. source.literal(input[key])
    end
  end
  local last = options[1] and ", { " .. table.concat(options, ", ") .. " }" or ""
  return ("tensor(%s, %s%s)"):format(source.literal(input.dtype), source.literal(input.shape), last)
end

---A list of inputs on one line if that fits, and otherwise with a line for each.
---@param inputs gpuhost.Input[]
---@param indent string
---@return string
local function list_of(inputs, indent)
  local items = tables.map(inputs, function(input)
    return input.items and list_of(input.items, indent .. "  ") or tensor_of(input)
  end)
  local line = "{ " .. table.concat(items, ", ") .. " }"
  if #indent + #"inputs = ," + #line <= source.WIDTH and not line:find("\n") then
    return line
  end
  return ("{\n%s  %s,\n%s}"):format(indent, table.concat(items, ",\n  " .. indent), indent)
end

---The fields of a gpuhost.TracedCase that say what it runs, a line or more for each.
---@param draft gpuhost.CaseDraft
---@return string
function source.fields(draft)
  local lines = { "    inputs = " .. list_of(draft.inputs, "    ") .. "," }
  if draft.gradient then
    lines[#lines + 1] = "    gradient = " .. tensor_of(draft.gradient) .. ","
  elseif draft.is_in_place then
    lines[#lines + 1] = "    in_place = true,"
  end
  lines[#lines + 1] = ("    run = function(%s) return %s end,"):format(table.concat(draft.parameters, ", "), draft.code)
  return table.concat(lines, "\n")
end

return source
