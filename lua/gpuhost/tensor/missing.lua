-- Errors for the use of an operator, a function or a module that gpuhost does not have.
local errors = require("gpuhost.base.errors")
local lookups = require("gpuhost.base.lookups")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local missing = {}

---@param what string
---@param name string
---@param known table<string, any> what there is, by name
---@param remedy string
local function refuse(what, name, known, remedy)
  local suggestion = text.suggestion(name, tables.sorted_keys(known))
  errors.raise("there is no %s '%s'%s %s", what, name, suggestion == "" and ";" or suggestion, remedy)
end

---@param name string
---@param known table<string, any> the operators
function missing.operator(name, known)
  refuse("operator", name, known, "gh.define_op adds one of your own")
end

---Makes a call of what a table lacks an error that names it. Any other lookup still gives nil.
---@generic T: table
---@param owner T
---@param what string
---@param remedy_for fun(name: string): string
---@return T owner
function missing.guard(owner, what, remedy_for)
  return setmetatable(owner, {
    __index = function(_, name)
      if type(name) == "string" and lookups.use_of(name) == "call" then
        refuse(what, name, owner, remedy_for(name))
      end
    end,
  })
end

return missing
