-- The short form of a config, which --op and the built-in suite use too: a list of { op, shape, dtype }.
local C = require("gpuhost.base.capi")
local inputs = require("gpuhost.opbench.inputs")
local operator_registry = require("gpuhost.tensor.operator")
local recipes = require("gpuhost.opbench.recipes")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local torch = require("gpuhost.opbench.torch")

local short_config = {}

local KEYS = { "op", "shape", "dtype", "args", "kwargs", "lua" }
local NO_BUILD = { args = {}, kwargs = {} }
local MAX_RANK = C.GH_MAX_RANK

---"64x32,32" gives { { 64, 32 }, { 32 } }.
---@param node gpuhost.ConfigNode to blame
---@param written string
---@return integer[][]
local function parse_shapes(node, written)
  local shapes = {}
  for part in (written .. ","):gmatch("%s*(.-)%s*,") do
    local shape = {}
    for size in (part:gsub("×", "x"):lower() .. "x"):gmatch("%s*(.-)%s*x") do
      if not size:match("^%d+$") or #size > 15 or #shape == MAX_RANK then
        node:fail("a shape is up to %d sizes joined by x, such as 64x32 or 64x32,32x16; got '%s'", MAX_RANK, written)
      end
      shape[#shape + 1] = tonumber(size)
    end
    shapes[#shapes + 1] = shape
  end
  return shapes
end

---@param shapes integer[][]
---@return string
local function shapes_text(shapes)
  return table.concat(
    tables.map(shapes, function(shape)
      return table.concat(tables.map(shape, text.exact), "x")
    end),
    ","
  )
end

---@param node gpuhost.ConfigNode
---@param name string
---@param recipe gpuhost.Recipe
---@return integer[][]
local function read_shapes(node, name, recipe)
  node:expect(node.value == nil or type(node.value) == "string", 'shapes as text, such as "64x32,32x16"')
  local shapes, most = parse_shapes(node, node.value or recipe.shape), operator_registry.arity(recipe.tensors)
  if most and #shapes > most then
    node:fail("%s takes at most %s, such as %s; got %d", name, text.counted(most, "shape"), recipe.shape, #shapes)
  elseif #shapes[1] < (recipe.rank or 1) then
    node:fail("%s needs a shape of %d axes, such as %s; got '%s'", name, recipe.rank, recipe.shape, node.value)
  end
  return shapes
end

---@param value any
---@return gpuhost.Input
local function plain(value)
  return { value = value }
end

---@param node gpuhost.ConfigNode
---@return gpuhost.Input
local function read_plain(node)
  if node:is_list() then
    return { items = tables.map(node:items(), read_plain) }
  end
  local is_plain = node.value == nil or tables.contains({ "number", "string", "boolean" }, type(node.value))
  return plain(node:expect(is_plain, "a number, a string, a boolean or a list"))
end

---@param list gpuhost.Input[]
---@param dtype string for the tensors that have none
---@return gpuhost.Input[] list
local function typed(list, dtype)
  for _, input in ipairs(list) do
    input.dtype = input.dtype or input.shape and dtype
    typed(input.items or {}, dtype)
  end
  return list
end

---@param operator gpuhost.CaseOperator
---@param recipe gpuhost.Recipe
---@param shapes integer[][]
---@param dtype string
---@param given gpuhost.Inputs the plain arguments that take the place of the recipe's
---@return gpuhost.Case
local function new_case(operator, recipe, shapes, dtype, given)
  local shape, extra = shapes_text(shapes), inputs.describe(given)
  local id = table.concat({ operator.name, shape, dtype, extra ~= "" and extra or nil }, "|")
  local case = { id = id, operator = operator, build = NO_BUILD }
  function case.inputs()
    local defaults, kwargs = recipe.args or {}, {}
    defaults = type(defaults) == "function" and defaults(shapes[1]) or defaults --[[@as any[] ]]
    for name, value in pairs(recipe.kwargs or {}) do
      kwargs[name] = plain(value)
    end
    local args = #given.args > 0 and given.args or tables.map(defaults, plain)
    args = tables.join(typed(recipe.tensors(unpack(shapes)), dtype), args)
    return { args = args, kwargs = tables.merge(kwargs, given.kwargs) }
  end
  function case.params()
    return { shape = shape, dtype = dtype, args = extra ~= "" and extra or nil }
  end
  return case
end

---@param plan gpuhost.Plan
---@param node gpuhost.ConfigNode
local function add_entry(plan, node)
  node:expect(node:is_object(), "{ op, shape, dtype }")
  for _, key in ipairs(node:keys()) do
    if not tables.contains(KEYS, key) then
      node:at(key):fail("unknown key; the keys are %s", table.concat(KEYS, ", "))
    end
  end
  local given = { args = tables.map(node:at("args"):items(), read_plain), kwargs = {} }
  for _, name in ipairs(node:at("kwargs"):keys()) do
    given.kwargs[name] = read_plain(node:at("kwargs"):at(name))
  end
  local lua = node.value.lua ~= nil and node:at("lua") or nil
  local names, shapes, dtypes =
    node:at("op"):alternatives(), node:at("shape"):alternatives(), node:at("dtype"):alternatives()
  plan:reserve(#names * #shapes * #dtypes, node)
  for _, name in ipairs(tables.map(names, node.word)) do
    local operator = { name = name, target = torch.bare_name(name) or name, lua = lua }
    local recipe = recipes.find(not lua and operator.target or nil)
    for _, shape in ipairs(shapes) do
      for _, dtype in ipairs(dtypes) do
        local chosen = dtype.value == nil and (recipe.dtype or "f32") or inputs.dtype(dtype)
        plan:add(new_case(operator, recipe, read_shapes(shape, name, recipe), chosen, given), node)
      end
    end
  end
end

---Adds the cases of a list of entries. A list in `op`, `shape` or `dtype` gives alternatives.
---@param plan gpuhost.Plan
---@param root gpuhost.ConfigNode
function short_config.add(plan, root)
  for _, entry in ipairs(root:items()) do
    add_entry(plan, entry)
  end
end

return short_config
