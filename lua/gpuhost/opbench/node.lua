-- A value in a config, from JSON or Lua, that knows where it stands, so that every complaint can say so.
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local log = require("gpuhost.base.log")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

---@class gpuhost.ConfigNode
---@field value any
---@field file string
---@field path string such as "torch.mm.config[0].input", with positions from 0
---@field line integer? known only in JSON
---@field private depth integer
---@field private layouts table<table, gpuhost.JsonLayout>
local Node = {}
Node.__index = Node

local MAX_DEPTH = 100 -- A Lua table can contain itself.

---@param value any
---@param file string "" for a table that came from no file
---@param layouts? table<table, gpuhost.JsonLayout>
---@return gpuhost.ConfigNode
function Node.root(value, file, layouts)
  local root = { value = value, file = file, path = "", line = layouts and 1, depth = 0, layouts = layouts or {} }
  return setmetatable(root, Node)
end

---Such as "mm.json:12: torch.mm.config[0]: ".
---@return string
function Node:where()
  local file = self.line and self.file .. ":" .. self.line or self.file
  return file == "" and "" or file .. ": " .. (self.path ~= "" and self.path .. ": " or "")
end

---Without a file, the values came from the command line, so this is a usage error.
---@param format string
---@param ... any
function Node:fail(format, ...)
  if self.file == "" then
    errors.usage(format, ...)
  end
  error(self:where() .. format:format(...), 0)
end

---@return boolean
function Node:is_list()
  local value = self.value
  if self.layouts[value] then
    return not self.layouts[value].keys
  end
  return check.is_plain_table(value) and #tables.sorted_keys(value) == #value
end

---@return boolean
function Node:is_object()
  local value = self.value
  if self.layouts[value] then
    return self.layouts[value].keys ~= nil
  end
  return check.is_plain_table(value) and type(tables.sorted_keys(value)[1]) ~= "number"
end

---Returns the value if `holds`, and fails otherwise.
---@param holds any
---@param expected string
---@return any
function Node:expect(holds, expected)
  if not holds then
    local found = self.value == nil and "nothing" or self:is_list() and "a list" or self:is_object() and "an object"
    self:fail("expected %s, got %s", expected, found or text.shorten(errors.describe(self.value), 60))
  end
  return self.value
end

---A member of an object, or an item of a list, counted from 1. Its value is nil if there is none.
---@param key string|integer
---@return gpuhost.ConfigNode
function Node:at(key)
  if self.depth == MAX_DEPTH then
    Node.root(nil, self.file):fail("values are nested more than %d deep", MAX_DEPTH)
  end
  local layout = self.layouts[self.value]
  local step = type(key) == "number" and ("[%d]"):format(key - 1) or (self.path == "" and "" or ".") .. key
  return setmetatable({
    value = self.value[key],
    file = self.file,
    path = self.path .. step,
    line = layout and layout.lines[key] or self.line,
    depth = self.depth + 1,
    layouts = self.layouts,
  }, Node)
end

---The items of a list. An absent list has none.
---@return gpuhost.ConfigNode[]
function Node:items()
  local items, layout = {}, self.layouts[self.value]
  if self.value ~= nil then
    self:expect(self:is_list(), "a list")
    for i = 1, layout and layout.count or #self.value do
      items[i] = self:at(i)
    end
  end
  return items
end

---The items of a list that has some, or else the value itself.
---@return gpuhost.ConfigNode[]
function Node:alternatives()
  local items = self:is_list() and self:items() or { self }
  if #items == 0 then
    self:fail("the list is empty")
  end
  return items
end

---The keys of an object: as written in JSON, sorted in Lua. An absent object has none.
---@return string[]
function Node:keys()
  if self.value == nil then
    return {}
  end
  self:expect(self:is_object(), "an object")
  return self.layouts[self.value] and self.layouts[self.value].keys or tables.sorted_keys(self.value)
end

local REMARKS = { "name", "comment", "_comment", "__comment__", "description" }

---Requires an object. PARAM ignores keys that it does not know, so they only draw a warning.
---@param known string[]
function Node:expect_object(known)
  self:expect(self:is_object(), "an object")
  for _, key in ipairs(self:keys()) do
    if not tables.contains(known, key) and not tables.contains(REMARKS, key) then
      log.warning("%sthis key is ignored%s", self:at(key):where(), text.suggestion(key, known))
    end
  end
end

---@param least? integer
---@return integer
function Node:integer(least)
  local holds = check.is_integer(self.value) and self.value >= (least or -math.huge)
  return self:expect(holds, least and "a whole number, at least " .. least or "a whole number")
end

---@return number
function Node:number()
  return self:expect(type(self.value) == "number" and self.value == self.value, "a number")
end

---@return boolean
function Node:boolean()
  return self:expect(type(self.value) == "boolean", "true or false")
end

---@return string
function Node:text()
  return self:expect(type(self.value) == "string", "a string")
end

---A string that can be a field of a case id.
---@return string
function Node:word()
  return self:expect(self:text():match("^[^%c|]+$"), "a name without | or control characters")
end

return Node
