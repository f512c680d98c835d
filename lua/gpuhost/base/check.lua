-- Checks of the arguments that scripts pass. Each returns the value, or raises an error that names it.
local context = require("gpuhost.base.context")
local errors = require("gpuhost.base.errors")
local tables = require("gpuhost.base.tables")

local check = {}

---Raises an error; inside an operator it starts with the operator's name.
---@param format string
---@param ... any
function check.fail(format, ...)
  errors.raise("%s%s", context.operator and context.operator .. ": " or "", format:format(...))
end

---@param holds any
---@param value any
---@param role string
---@param expected string
---@return any value
function check.that(holds, value, role, expected)
  if not holds then
    check.fail("%s must be %s, got %s", role, expected, errors.describe(value))
  end
  return value
end

---@param value any
---@return boolean
function check.is_integer(value)
  return type(value) == "number" and value == math.floor(value) and math.abs(value) <= 2 ^ 53
end

---@param value any
---@return boolean
function check.is_plain_table(value)
  return type(value) == "table" and getmetatable(value) == nil
end

---@param value any
---@param role string
---@param least? integer
---@return integer
function check.integer(value, role, least)
  check.that(check.is_integer(value), value, role, "an integer")
  if least and value < least then
    check.fail("%s must be at least %d, got %d", role, least, value)
  end
  return value
end

---@param value any
---@param role string
---@return integer
function check.count(value, role)
  return check.integer(value, role, 0)
end

---@param value any
---@param role string
---@return number
function check.number(value, role)
  return check.that(type(value) == "number", value, role, "a number")
end

---@param value any
---@param role string
---@return number
function check.not_negative(value, role)
  return check.that(type(value) == "number" and value >= 0, value, role, "a number, at least 0")
end

---@param value any
---@param role string
---@return boolean
function check.boolean(value, role)
  return check.that(type(value) == "boolean", value, role, "true or false")
end

---A string that C can take whole.
---@param value any
---@param role string
---@return string
function check.text(value, role)
  return check.that(type(value) == "string" and not value:find("\0", 1, true), value, role, "a string")
end

---@param value any
---@param role string
---@return function
function check.callable(value, role)
  local metatable = getmetatable(value)
  local is_callable = type(value) == "function" or (type(metatable) == "table" and metatable.__call)
  return check.that(is_callable, value, role, "a function")
end

---@param value any
---@param role string
---@return table
function check.table(value, role)
  return check.that(check.is_plain_table(value), value, role, "a table")
end

---A checker that accepts anything.
---@param value any
---@return any
function check.anything(value)
  return value
end

---Makes a checker that accepts only the given strings.
---@param choices string[]
---@return fun(value: any, role: string): string
function check.one_of(choices)
  local expected = "one of " .. table.concat(choices, ", ")
  return function(value, role)
    return check.that(tables.contains(choices, value), value, role, expected)
  end
end

---Checks a table of options, which may be nil, and returns a copy with the defaults filled in.
---@param options any
---@param checkers table<string, fun(value: any, role: string): any> one for each allowed key
---@param defaults? table
---@return table
function check.options(options, checkers, defaults)
  local checked = defaults and tables.merge(defaults) or {}
  if options == nil then
    return checked
  end
  for key, value in pairs(check.table(options, "the options")) do
    if not checkers[key] then
      local known = table.concat(tables.sorted_keys(checkers), ", ")
      check.fail("unknown option %s; the options are %s", errors.describe(key), known)
    end
    checked[key] = checkers[key](value, key)
  end
  return checked
end

return check
