-- Options that a checkpoint remembers: on resuming, they stay as they were unless the command line gives them again.
local errors = require("gpuhost.base.errors")
local json = require("gpuhost.base.json")
local log = require("gpuhost.base.log")
local option = require("gpuhost.base.option")
local tables = require("gpuhost.base.tables")

local settings = {}

---@alias gpuhost.Declarations table<string, gpuhost.Option>

---The declarations without their defaults, so that an option that was not given shows as that.
---@param declarations gpuhost.Declarations
---@return gpuhost.Declarations
function settings.without_defaults(declarations)
  local stripped = {}
  for key, declaration in pairs(declarations) do
    stripped[key] = tables.merge(declaration, { type = option.declare(key, declaration).type })
    if declaration.default ~= nil and type(declaration.default) ~= "table" then
      stripped[key].default, stripped[key].help =
        nil, ("%s (default: %s)"):format(declaration.help, declaration.default)
    end
  end
  return stripped
end

---@param value any
---@return boolean
local function is_given(value)
  return value ~= nil and (type(value) ~= "table" or #value > 0)
end

---Fills in the options that were not given from a checkpoint's, and says which of the others have changed.
---@param opts table<string, any>
---@param declarations gpuhost.Declarations
---@param stored table<string, any>
---@param path string the checkpoint's
---@param may_change boolean
function settings.inherit(opts, declarations, stored, path, may_change)
  for _, key in ipairs(tables.sorted_keys(declarations)) do
    local declared, old = option.declare(key, declarations[key]), stored[key]
    local is_usable = (type(old) == "table") == declared.is_list
      and pcall(option.declare, key, tables.merge(declarations[key], { default = old, type = declared.type }))
    if old ~= nil and not is_usable then
      errors.raise("'%s' has an unusable setting: %s is %s", path, declared.flag, json.encode(old))
    elseif not is_given(opts[key]) then
      opts[key] = old or opts[key]
    elseif json.encode(opts[key]) ~= json.encode(old) and key ~= "steps" then
      local was = is_given(old) and json.encode(old) or "not set"
      if not may_change then
        errors.usage("%s cannot change on resuming: in '%s' it is %s", declared.flag, path, was)
      end
      log.warning("%s was %s in '%s'", declared.flag, was, path)
    end
  end
end

---@param opts table<string, any>
---@param declarations gpuhost.Declarations
function settings.fill_defaults(opts, declarations)
  for key, declaration in pairs(declarations) do
    opts[key] = opts[key] or declaration.default
  end
end

---@param opts table<string, any>
---@param declarations gpuhost.Declarations
---@return table<string, any> values of just these options
function settings.pick(opts, declarations)
  local values = {}
  for key in pairs(declarations) do
    values[key] = opts[key]
  end
  return values
end

return settings
