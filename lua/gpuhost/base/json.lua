-- Writes JSON. gpuhost.base.json_reader reads it.
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local json = {}

-- As a table's cell, an object prints and sorts as its text.
local Object = {}

function Object:__tostring()
  return json.encode(self)
end

function Object.__lt(a, b)
  return tostring(a) < tostring(b)
end

---Marks a table as an object, which an empty one needs. With `keys`, it has just those members, in that
---order, and nil becomes null.
---@param members table
---@param keys? string[]
---@return table
function json.object(members, keys)
  return setmetatable({ members = members, keys = keys or tables.sorted_keys(members) }, Object)
end

local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }

---@param value string
---@return string
local function quote(value)
  local escaped = text.valid_utf8(value):gsub('[%c"\\]', function(character)
    return ESCAPES[character] or ("\\u%04x"):format(character:byte())
  end)
  return '"' .. escaped .. '"'
end

---@param value any
---@param levels integer how many levels of nesting still get a line for each item
---@param indent string
---@return string
local function encode(value, levels, indent)
  local kind = type(value)
  if kind == "string" then
    return quote(value)
  elseif kind == "number" then
    return value - value == 0 and text.exact(value) or "null" -- JSON has no NaN or infinity.
  elseif kind == "cdata" then
    return tostring(value):match("^(%-?%d+)U?LL$") or "null"
  elseif kind ~= "table" then
    return kind == "boolean" and tostring(value) or "null"
  end

  if getmetatable(value) ~= Object and #value == 0 and next(value) ~= nil then
    value = json.object(value)
  end
  local is_object, items, inner = getmetatable(value) == Object, {}, indent .. "  "
  for i, item in ipairs(is_object and value.keys or value) do
    items[i] = is_object and quote(tostring(item)) .. ": " .. encode(value.members[item], levels - 1, inner)
      or encode(item, levels - 1, inner)
  end
  local body = levels > 0 and #items > 0 and "\n" .. inner .. table.concat(items, ",\n" .. inner) .. "\n" .. indent
    or table.concat(items, ", ")
  return is_object and "{" .. body .. "}" or "[" .. body .. "]"
end

---@param value any
---@param levels? integer how many levels of nesting get a line for each item; none by default
---@return string
function json.encode(value, levels)
  return encode(value, levels or 0, "")
end

---A table's members on one line, such as "dtype=f32 shape=[2,3]".
---@param members table<string, any>
---@return string
function json.as_settings(members)
  return table.concat(
    tables.map(tables.sorted_keys(members), function(key)
      local value = members[key]
      return key .. "=" .. (type(value) == "string" and value or json.encode(value):gsub(" ", ""))
    end),
    " "
  )
end

return json
