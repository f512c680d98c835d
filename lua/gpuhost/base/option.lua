-- One command-line option, the host's or a script's: its declaration, and its value from text.
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local option = {}

---@class gpuhost.Option
---@field default? any gives the type if `type` does not; a list makes the option a list
---@field help? string
---@field type? "number"|"integer"|"string"|"boolean" of the value, or of a list's items
---@field choices? (string|number)[]
---@field min? number
---@field max? number
---@field short? string one letter
---@field required? boolean

---@class gpuhost.CheckedOption: gpuhost.Option
---@field key string
---@field flag string such as "--batch-size"
---@field is_list boolean
---@field keeps_commas? boolean a list whose items come only from repeating the option
---@field placeholder? string stands for the value in the help
---@field normalize? fun(given: string): string applied before any check
---@field accepts? fun(value: any): any a further condition on the value
---@field expected? string that condition in words, for the error

local DECLARATION = {
  default = check.anything,
  help = check.text,
  type = check.one_of({ "number", "integer", "string", "boolean" }),
  choices = check.table,
  min = check.number,
  max = check.number,
  required = check.boolean,
  short = function(value, role)
    return check.that(type(value) == "string" and value:match("^%-?%a$"), value, role, "one letter"):sub(-1)
  end,
}

---What the option expects, such as "a whole number", if the value does not fit; otherwise nil.
---@param declared gpuhost.CheckedOption
---@param value any
---@return string?
local function objection(declared, value)
  if declared.choices then
    return not tables.contains(declared.choices, value) and "one of " .. table.concat(declared.choices, ", ") or nil
  elseif declared.type == "integer" and not check.is_integer(value) then
    return "a whole number"
  elseif declared.type ~= "integer" and type(value) ~= declared.type or value ~= value then
    return "a " .. declared.type
  elseif declared.min and value < declared.min then
    return "at least " .. text.exact(declared.min)
  elseif declared.max and value > declared.max then
    return "at most " .. text.exact(declared.max)
  end
  return declared.accepts and not declared.accepts(value) and declared.expected or nil
end

---@param key any
---@param declaration any
---@param extras? table fields that only the host's options can have
---@return gpuhost.CheckedOption
function option.declare(key, declaration, extras)
  check.that(type(key) == "string" and key:match("^%a[%w_]*$"), key, "an option's name", "an identifier")
  local role = ("the declaration of '%s'"):format(key)
  local declared = check.options(check.table(declaration, role), DECLARATION)
  declared.key, declared.flag, declared.is_list = key, "--" .. key:gsub("_", "-"), type(declared.default) == "table"

  local defaults = declared.is_list and declared.default or { declared.default }
  local example = defaults[1]
  if example == nil then
    example = declared.choices and declared.choices[1] or declared.min or declared.max or ""
  end
  declared.type = declared.type or DECLARATION.type(type(example), "the type of '" .. key .. "'")
  if (declared.min or declared.max) and (declared.type == "string" or declared.type == "boolean") then
    errors.raise("the option '%s' is a %s, so it can have no min or max", key, declared.type)
  end
  for _, default in ipairs(defaults) do
    local expected = objection(declared, default)
    check.that(not expected, default, ("the default of '%s'"):format(key), expected or "")
  end
  return tables.merge(declared, extras)
end

---@param declared gpuhost.CheckedOption
---@param given string
---@return any
local function convert(declared, given)
  local value = declared.normalize and declared.normalize(given) or given ---@type any
  if declared.type == "number" or declared.type == "integer" then
    value = tonumber(given) or given
  end
  local expected = objection(declared, value)
  if expected then
    errors.usage("%s must be %s, got '%s'", declared.flag, expected, given)
  end
  return value
end

---The option's value. The last use wins, except that a list gathers every use, split at commas.
---@param declared gpuhost.CheckedOption
---@param uses (string|boolean)[] what followed each use on the command line
---@return any
function option.value(declared, uses)
  if #uses == 0 then
    if declared.required then
      errors.usage("%s is required", declared.flag)
    end
    return declared.is_list and tables.join(declared.default) or declared.default
  elseif declared.type == "boolean" then
    return uses[#uses]
  end
  local values = {}
  for _, use in ipairs(uses) do
    for item in (use .. "\0"):gmatch(declared.is_list and not declared.keeps_commas and "(.-)[,%z]" or "(.-)%z") do
      values[#values + 1] = convert(declared, item)
    end
  end
  if declared.is_list then
    return values
  end
  return values[#values]
end

return option
