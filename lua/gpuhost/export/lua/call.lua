-- One attempt to read an operator of a trace by a row of torch_rows.lua or own_rows.lua.
--
-- A row's parameters are words, in the operator's order:
--   x           a tensor               x:i64     of this type, if the trace does not say
--   x?          or none                x+        with positive values
--   x#          or a number            parts*    a list of tensors
--   axis=-1|0   a scalar, and the guesses to try if the trace lacks it; with no guess, it is required
--   alpha~1     a scalar that the case takes to be 1, and says so if it was not
--   flag!False  a scalar that must have this value
--   _           an argument that does not matter
-- In a row's code, $x stands for a parameter that may be a plain value, and NAME for the operator's own name.
local details = require("gpuhost.costs.details")
local source = require("gpuhost.export.lua.source")
local strides = require("gpuhost.opbench.strides")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local text = require("gpuhost.base.text")
local types = require("gpuhost.costs.types")

---@class gpuhost.CaseRow
---@field [1] string the operators' names
---@field [2] string the parameters
---@field [3] string the code
---@field [4]? fun(call: gpuhost.TracedCall) adjusts the arguments
---@field arity? integer the row is only for the overload with this many arguments
---@field differs? string how the code always differs from the operator
---@field backward? string it is the backward pass of the code, for these parameters, from the parameter `grad`
---@field is_fused? boolean the row is only for calls that launch kernels themselves
---@field overwrites? boolean it does not read the tensor that it writes in place

---An operator as a run file has it.
---@class gpuhost.TracedOperator
---@field name string
---@field shapes string
---@field details string?
---@field is_own boolean gpuhost ran it, so `shapes` has only its tensors
---@field dtypes string[] the guesses for a tensor whose type is unknown
---@field flops number? like bytes, of one call
---@field bytes number?
---@field is_in_linear boolean aten::linear called it
---@field later_shapes fun(): integer[][] of the first tensors of the operators that came next

---@class gpuhost.CaseDraft
---@field inputs gpuhost.Input[]
---@field parameters string[] their names in `code`
---@field code string
---@field gradient gpuhost.Input?
---@field is_in_place boolean
---@field caveats string[] how it may differ from the operator
---@field slack number the share by which its work may differ from the operator's, because something was rounded

---@class gpuhost.TracedCall
---@field operator gpuhost.TracedOperator
---@field args table<string, any> by parameter: a gpuhost.Input, a plain value or nil
---@field is_guessed table<string, boolean> by parameter
---@field code string
---@field wanted string[]? the parameters that get a gradient
---@field slack number? as in gpuhost.CaseDraft
---@field choose fun(options: any[]): any gives another option in each attempt
---@field private order string[]
---@field private guesses string[]
---@field private differences string[]
---@field private assumed string?
local Call = { POSITIVE = { 0.5, 2 } }
Call.__index = Call

local SOME_NUMBER = 2
-- PyTorch shows a Python number as a Scalar, or as a tensor of 64 bits without axes.
local NUMBER_TYPES = { Scalar = true, Int = true, Double = true, Bool = true, double = true, long = true }
NUMBER_TYPES.longint, NUMBER_TYPES.__int64 = true, true

---Ends the attempt.
---@param format string
---@param ... any
function Call.refuse(format, ...)
  error({ refusal = format:format(...) })
end

---@param list string[]
---@param item string
local function add_once(list, item)
  if not tables.contains(list, item) then
    list[#list + 1] = item
  end
end

---@param what string
function Call:guess(what)
  add_once(self.guesses, what)
end

---@param how string
function Call:differ(how)
  add_once(self.differences, how)
end

---Adds an argument that the operator does not have itself.
---@param name string
---@param value any
function Call:set(name, value)
  add_once(self.order, name)
  self.args[name] = value
end

---@param value any
---@return boolean
local function is_input(value)
  return type(value) == "table" and (value.shape or value.items) ~= nil
end

---@param list any
---@return boolean
local function are_counts(list)
  return type(list) == "table"
    and not tables.find(list, function(item)
      return type(item) ~= "number" or item < 0 or item >= 2 ^ 48
    end)
end

---A number, a flag or a list of them; nil for anything else.
---@param written any as details.value gives it
---@return any
local function plain(written)
  if type(written) == "table" then
    local list = {}
    for i, item in ipairs(written) do
      list[i] = plain(item)
      if list[i] == nil or type(list[i]) == "table" then
        return nil
      end
    end
    return list
  elseif written == "True" or written == "False" then
    return written == "True"
  end
  local number = tonumber(written)
  return number == number and number or nil
end

---What a trace says of one argument.
---@class gpuhost.GivenArgument
---@field shape any
---@field type any
---@field strides any
---@field value any nil if the trace has no values, and "" if it lacks this one

---@private
---@param given gpuhost.GivenArgument
---@param declared string? the type to assume
---@return gpuhost.Input
function Call:read_tensor(given, declared)
  if not are_counts(given.shape) then
    Call.refuse("the trace lacks the shape of one of its tensors")
  end
  local input = { shape = tables.join(given.shape) }
  if given.type then
    input.dtype = (types.named(given.type) or {}).name
    if not tensor.DTYPE_CODES[input.dtype] then
      local name = text.shorten(text.printable(tostring(type(given.type) ~= "table" and given.type or "")), 30)
      Call.refuse("gpuhost has no tensors of the type '%s'", name)
    end
  else
    self:guess("types")
    self.assumed = self.assumed or not declared and self.choose(self.operator.dtypes) or nil
    input.dtype = declared or self.assumed
  end
  if not input.shape[1] then
    return input
  elseif not are_counts(given.strides) or #given.strides ~= #input.shape then
    self:guess("strides")
  elseif not strides.can_make(input.shape, given.strides) then
    self:differ("has a contiguous tensor for one whose rows overlap")
  elseif not strides.are_contiguous(input.shape, given.strides) and not tables.contains(input.shape, 0) then
    input.strides = tables.join(given.strides)
  end
  return input
end

---@private
---@param given gpuhost.GivenArgument
---@return gpuhost.Input
function Call:read_list(given)
  local items, all_strides = {}, type(given.strides) == "table" and given.strides or {}
  for i, shape in ipairs(type(given.shape) == "table" and given.shape or {}) do
    local input = self:read_tensor({ shape = shape, strides = all_strides[i] })
    if not tables.contains(input.shape, 0) then
      items[#items + 1] = input
    end
  end
  return items[1] and { items = items } or Call.refuse("the trace lacks the shapes of its list of tensors")
end

---@private
---@param name string
---@param rule string "=", "~" or "!"
---@param listed string its values, between bars
---@param given gpuhost.GivenArgument? nil if this overload has no such argument
---@return any
function Call:read_scalar(name, rule, listed, given)
  local options, value = tables.map(tables.words(listed, "[^|]+"), details.value), plain(given and given.value)
  if not given or given.value == "" and given.type == "" and options[1] == "None" then
    return plain(options[1])
  elseif value == nil then
    self:guess(name)
    self.is_guessed[name] = true
    return plain(options[1] and self.choose(options) or Call.refuse("the trace lacks its argument '%s'", name))
  end
  local is_usual = value == plain(options[1])
    or type(value) == "table"
      and not tables.find(value, function(item)
        return item ~= plain(options[1])
      end)
  if rule == "!" and not is_usual then
    Call.refuse("gpuhost has no form of it with %s = %s", name, text.shorten(source.literal(value), 30))
  elseif rule == "~" and not is_usual then
    self:differ("leaves out " .. name)
  end
  return value
end

---@private
---@param name string
---@param marks string
---@param declared string?
---@param given gpuhost.GivenArgument?
---@return any
function Call:read_operand(name, marks, declared, given)
  local is_own = self.operator.is_own
  local has_axes = given and type(given.shape) == "table" and given.shape[1] ~= nil
  if marks:find("?", 1, true) and not (has_axes and given and given.shape[1] ~= 0) then
    return nil
  elseif marks:find("#") and not (given and (has_axes or is_own or given.type and not NUMBER_TYPES[given.type])) then
    local value = plain(given and given.value)
    if value == nil or type(value) == "table" then
      self:guess("the number " .. name)
      return SOME_NUMBER
    end
    return value
  end
  local input = self:read_tensor(given or {}, declared)
  input.range = marks:find("+", 1, true) and tensor.is_float(input.dtype) and Call.POSITIVE or nil
  return input
end

---@param operator gpuhost.TracedOperator
---@return gpuhost.GivenArgument[]
function Call.arguments_of(operator)
  local known, shapes, list = details.read(operator.details), details.value(operator.shapes), {}
  local function item(key, i)
    return type(known[key]) == "table" and known[key][i] or nil
  end
  for i, shape in ipairs(type(shapes) == "table" and shapes or {}) do
    list[i] = { shape = shape, type = item("types", i), strides = item("strides", i), value = item("values", i) }
  end
  return list
end

---The shapes of a first argument that is a list, where the file gives each of its tensors as an argument.
---@param given gpuhost.GivenArgument[]
---@return integer[][]
local function spread_list(given)
  local shapes = {}
  while given[#shapes + 1] and type(given[#shapes + 1].shape[1]) == "number" do
    shapes[#shapes + 1] = given[#shapes + 1].shape
  end
  return shapes
end

---@private
---@param parameters string
function Call:read(parameters)
  local given, is_own, position = Call.arguments_of(self.operator), self.operator.is_own, 0
  for word in parameters:gmatch("%S+") do
    local name, declared, marks, rule, listed = word:match("^([%w_]+):?(%w*)([?#+*]*)([=~!]?)(.*)$")
    position = position + (is_own and rule ~= "" and 0 or 1)
    if rule ~= "" then
      self:set(name, self:read_scalar(name, rule, listed, is_own and {} or given[position]))
    elseif marks == "*" and not self.operator.details and not parameters:find("%*.*%*") then
      local spread = spread_list(given)
      self:set(name, self:read_list(spread[1] and { shape = spread } or given[position]))
      position = position + math.max(#spread - 1, 0)
    elseif marks == "*" or marks == "*#" and type(given[position].shape[1]) == "table" then
      self:set(name, self:read_list(given[position]))
    elseif name ~= "_" then
      self:set(name, self:read_operand(name, marks, declared ~= "" and declared or nil, given[position]))
    end
  end
end

---Takes out the options and the last arguments that are nil.
---@param code string
---@return string
local function without_nils(code)
  code = code:gsub(", [%w_]+ = nil", ""):gsub("{ [%w_]+ = nil,", "{"):gsub(",? ?{ [%w_]+ = nil }", "")
  return (code:gsub(", nil%)", ")"):gsub(", nil%)", ")"):gsub(", nil%)", ")"):gsub("%(nil%)", "()"))
end

---@private
---@param row gpuhost.CaseRow
---@return gpuhost.CaseDraft
function Call:draft(row)
  local name = self.operator.name:match("[%w_]*$"):gsub("_backward$", ""):gsub("^_foreach_", "")
  local code = without_nils(self.code:gsub("NAME", name):gsub("%$([%w_]+)", function(parameter)
    return is_input(self.args[parameter]) and parameter or source.literal(self.args[parameter])
  end))
  local draft = { code = code, inputs = {}, parameters = {}, caveats = tables.join(self.differences) }
  for _, parameter in ipairs(self.order) do
    local input = self.args[parameter]
    if is_input(input) and code:find("%f[%w_]" .. parameter .. "%f[^%w_]") then
      for _, member in ipairs(input.items or { input }) do
        member.requires_grad = tables.contains(self.wanted or {}, parameter) and tensor.is_float(member.dtype)
      end
      table.insert(draft.inputs, input)
      table.insert(draft.parameters, parameter)
    end
  end
  draft.gradient, draft.slack = self.wanted and self.args.grad, self.slack or 0
  draft.is_in_place = not row.overwrites and code:find("^" .. (draft.parameters[1] or "") .. ":[%w_]+_%(") ~= nil
  if self.guesses[1] then
    table.insert(draft.caveats, 1, "guesses " .. table.concat(self.guesses, ", "))
  end
  return draft
end

---Reads an operator's arguments, or raises a table with its `refusal`.
---@param operator gpuhost.TracedOperator
---@param row gpuhost.CaseRow
---@param choose fun(options: any[]): any
---@return gpuhost.CaseDraft
function Call.attempt(operator, row, choose)
  local self = setmetatable({ operator = operator, choose = choose, code = row[3], args = {}, is_guessed = {} }, Call)
  self.order, self.guesses, self.differences = {}, {}, { row.differs }
  self.wanted = row.backward and tables.words(row.backward)
  self:read(row[2])
  if row[4] then
    row[4](self)
  end
  return self:draft(row)
end

return Call
