-- Values as the REPL prints them.
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local text = require("gpuhost.base.text")

local MAX_ITEMS, MAX_DEPTH, LINE_WIDTH = 40, 3, 100

---@param value string
---@return string
local function quoted(value)
  return '"' .. text.printable((value:gsub('[\\"]', "\\%0"))) .. '"'
end

local describe

---@param value table
---@param indent string
---@param open table<table, boolean> the tables that enclose it
---@return string[]
local function items_of(value, indent, open)
  local items, keys, length = {}, tables.sorted_keys(value), 0
  while rawget(value, length + 1) ~= nil do
    length = length + 1
  end
  for key in pairs(value) do
    keys[#keys + 1] = type(key) ~= "number" and type(key) ~= "string" and key or nil
  end
  for i = 1, math.min(#keys, MAX_ITEMS) do
    local key = keys[i]
    local label = key == i and i <= length and ""
      or type(key) == "string" and key:match("^[%a_][%w_]*$") and key .. " = "
      or "[" .. describe(key, indent, open) .. "] = "
    items[i] = label .. describe(rawget(value, key), indent, open)
  end
  items[#items + 1] = #keys > MAX_ITEMS and ("... (%d more)"):format(#keys - MAX_ITEMS) or nil
  return items
end

---A value inside a table, where a tensor goes without its elements.
---@param value any
---@param indent string
---@param open table<table, boolean>
---@return string
function describe(value, indent, open)
  local metatable = type(value) == "table" and getmetatable(value)
  if type(value) == "string" then
    return quoted(value)
  elseif tensor.is_tensor(value) and value.handle then
    return ("tensor(%s %s, %s)"):format(value.dtype, tensor.shape_text(value:shape()), value.device)
  elseif type(value) ~= "table" or type(metatable) == "table" and metatable.__tostring then
    return type(value) == "function" and "function" or tostring(value)
  elseif type(metatable) == "table" and metatable.__name and (indent ~= "" or not metatable.is_module) then
    return "<" .. metatable.__name .. ">"
  elseif open[value] or #indent >= 2 * MAX_DEPTH then
    return next(value) == nil and "{}" or "{...}"
  end
  open[value] = true
  local items = items_of(value, indent .. "  ", open)
  open[value] = nil
  local flat = table.concat(items, ", ")
  if #indent + #flat + 4 <= LINE_WIDTH and not flat:find("\n") or type(value[1]) == "number" then
    return #items == 0 and "{}" or "{ " .. flat .. " }"
  end
  return ("{\n%s  %s,\n%s}"):format(indent, table.concat(items, ",\n  " .. indent), indent)
end

---@param value any
---@return string
return function(value)
  if type(value) == "table" and not tensor.is_tensor(value) then
    return describe(value, "", {})
  end
  return (tostring(value):gsub("[^\n\t]+", text.printable))
end
