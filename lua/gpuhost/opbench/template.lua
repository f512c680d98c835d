-- One build or input case of a PARAM config, with its `__range__` and `__copy__`. It is checked and counted when
-- read, and a combination is made only when asked for, so a huge product costs nothing to refuse.
local inputs = require("gpuhost.opbench.inputs")
local log = require("gpuhost.base.log")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local template = {}

---@class gpuhost.Template
---@field count number of combinations
---@field at fun(index: integer): gpuhost.Inputs one of them, from 0; the last range varies fastest

---Gives a value for a choice along every range of the case.
---@alias gpuhost.Varying fun(choices: integer[]): any

local ARGUMENT_KEYS =
  { "type", "dtype", "shape", "value", "value_range", "requires_grad", "__range__", "__copy__", "__list__" }
local NEEDS_ITERATOR = "__range__ and __copy__ take effect only under RangeConfigIterator"

---@param value any
---@return gpuhost.Varying
local function constant(value)
  return function()
    return value
  end
end

---@param parts gpuhost.Varying[]
---@param choices integer[]
---@return any[]
local function choose(parts, choices)
  return tables.map(parts, function(part)
    return part(choices)
  end)
end

---[first, last, step], both ends included.
---@param node gpuhost.ConfigNode
---@param counts number[] gets the number of its values
---@param least? integer
---@return gpuhost.Varying
local function stepping(node, counts, least)
  local items = node:is_list() and node:items() or {}
  node:expect(#items == 2 or #items == 3, "a range, [first, last] or [first, last, step]")
  local first, last, step = items[1]:integer(least), items[2]:integer(), items[3] and items[3]:integer(1) or 1
  if last < first then
    node:fail("the range from %d to %d is empty", first, last)
  end
  local axis = #counts + 1
  counts[axis] = math.floor((last - first) / step) + 1
  return function(choices)
    return first + step * choices[axis]
  end
end

---@param node gpuhost.ConfigNode
---@param counts number[]? given if the node lists alternatives, and gets their number
---@param read fun(node: gpuhost.ConfigNode): any
---@return gpuhost.Varying
local function one_of(node, counts, read)
  if not counts then
    return constant(read(node))
  end
  node:expect(node:is_list(), "a list of alternatives")
  local values, axis = tables.map(node:alternatives(), read), #counts + 1
  counts[axis] = #values
  return function(choices)
    return values[choices[axis] + 1]
  end
end

---@param node gpuhost.ConfigNode
---@param is_integer boolean
---@return number[]
local function value_range(node, is_integer)
  local ends = tables.map(node:items(), function(item)
    return is_integer and item:integer() or item:number()
  end)
  node:expect(#ends == 2 and ends[1] <= ends[2], "[least, greatest]")
  return ends
end

---@param node gpuhost.ConfigNode
---@param counts number[]?
---@return gpuhost.Varying
local function read_shape(node, counts)
  node:expect(node:is_list(), "a list of sizes")
  local sizes = tables.map(node:items(), function(size)
    if size:is_list() and not counts then
      size:fail('a range needs "__range__": ["shape"] and "input_iterator": "RangeConfigIterator"')
    end
    return size:is_list() and stepping(size, assert(counts), 0) or constant(size:integer())
  end)
  return function(choices)
    return choose(sizes, choices)
  end
end

---Readers by an argument's type. `ranged` holds the case's counts under each key that expands.
---@type table<string, fun(node: gpuhost.ConfigNode, ranged: table<string, number[]>): gpuhost.Varying>
local READERS = {}

---@param node gpuhost.ConfigNode
---@param counts number[]? nil where nothing expands
---@return gpuhost.Varying
local function read_argument(node, counts)
  node:expect_object(ARGUMENT_KEYS)
  local kind, ranged = node:at("type"), {}
  kind:expect(READERS[kind.value], "one of " .. table.concat(tables.sorted_keys(READERS), ", "))
  for _, key in ipairs(counts and node:at("__range__"):items() or {}) do
    local keys = kind.value == "tensor" and { "shape", "dtype" } or { "value" }
    ranged[key:expect(tables.contains(keys, key.value), table.concat(keys, " or "))] = counts
  end
  local argument = READERS[kind.value](node, ranged)
  if not counts and (node.value.__range__ or node.value.__copy__) then
    log.warning("%s%s, and in a list only if it has __range__ too", node:where(), NEEDS_ITERATOR)
  end
  return argument
end

function READERS.tensor(node, ranged)
  local parts, keys = {}, tables.join(node:keys(), { "dtype", "shape" })
  for _, key in ipairs(keys) do -- In the file's order, which decides what varies faster.
    if key == "shape" then
      parts.shape = parts.shape or read_shape(node:at(key), ranged.shape)
    elseif key == "dtype" then
      parts.dtype = parts.dtype or one_of(node:at(key), ranged.dtype, inputs.dtype)
    end
  end
  local requires_grad = node.value.requires_grad == nil or node:at("requires_grad"):boolean()
  local range = node.value.value_range and value_range(node:at("value_range"), false)
  return function(choices)
    return { shape = parts.shape(choices), dtype = parts.dtype(choices), requires_grad = requires_grad, range = range }
  end
end

---@param value gpuhost.Varying
---@return gpuhost.Varying
local function plain(value)
  return function(choices)
    return { value = value(choices) }
  end
end

---@param is_integer boolean
---@return fun(node: gpuhost.ConfigNode, ranged: table<string, number[]>): gpuhost.Varying
local function numeric(is_integer)
  return function(node, ranged)
    local value = node:at("value")
    if value.value == nil and node.value.value_range then
      local range = value_range(node:at("value_range"), is_integer)
      return constant({ range = range, dtype = is_integer and "i64" or "f32" })
    elseif is_integer and ranged.value then
      return plain(stepping(value, ranged.value))
    end
    -- PARAM passes a value on as it is, whatever its type says.
    return constant({ value = value:is_list() and tables.map(value:items(), value.number) or value:number() })
  end
end

READERS.int, READERS.long, READERS.float, READERS.double = numeric(true), numeric(true), numeric(false), numeric(false)

function READERS.bool(node, ranged)
  return plain(one_of(node:at("value"), ranged.value, node.boolean))
end

function READERS.device(node, ranged)
  return plain(one_of(node:at("value"), ranged.value, node.text))
end

function READERS.str(node, ranged)
  return node.value.value == nil and constant({ value = "" }) or READERS.device(node, ranged)
end

function READERS.none()
  return constant({})
end

function READERS.genericlist(node, ranged)
  local value = node:at("value")
  value:expect(value:is_list(), "a list of arguments")
  local items = tables.map(value:items(), function(item)
    return read_argument(item, ranged.value)
  end)
  return function(choices)
    return { items = choose(items, choices) }
  end
end

READERS.tuple = READERS.genericlist

---A position from 0, or from the end as in Python, as one from 1.
---@param node gpuhost.ConfigNode
---@param list any[]
---@param what string
---@return integer
local function position(node, list, what)
  local index = node:integer()
  if index < -#list or index >= #list then
    node:fail("there is no %s %d among %s", what, index, text.counted(#list, what))
  end
  return index % #list + 1
end

---@param nodes gpuhost.ConfigNode[] the positional arguments
---@param args gpuhost.Input[] any combination of them
---@return { to: integer, to_axis: integer, from: integer, from_axis: integer }[]
local function read_copies(nodes, args)
  local copies = {}
  for to, node in ipairs(nodes) do
    for _, entry in ipairs(args[to].shape and node:at("__copy__"):items() or {}) do
      entry:expect_object({ "shape" })
      local rule = entry:at("shape")
      local outer = rule:items()
      local source = outer[2] and outer[2]:is_list() and outer[2]:items() or {}
      rule:expect(#outer == 2 and #source == 2, "[dimension, [argument, dimension]]")
      local from = position(source[1], args, "argument")
      source[1]:expect(args[from].shape, "the position of a tensor")
      copies[#copies + 1] = {
        to = to,
        to_axis = position(outer[1], args[to].shape, "dimension"),
        from = from,
        from_axis = position(source[2], args[from].shape, "dimension"),
      }
    end
  end
  return copies
end

---@param node gpuhost.ConfigNode
---@param input gpuhost.Input
local function refuse_placeholders(node, input)
  for axis, size in ipairs(input.shape or {}) do
    if size < 0 then
      local hint = "it runs in argument order, on positional tensors, and only under RangeConfigIterator"
      node:at("shape"):at(axis):fail("the size %d is negative, and no __copy__ fills it in (%s)", size, hint)
    end
  end
  for i, item in ipairs(input.items or {}) do
    refuse_placeholders(node:at("value"):at(i), item)
  end
end

---@param node gpuhost.ConfigNode { args, kwargs }
---@param expands boolean whether the iterator is RangeConfigIterator
---@return gpuhost.Template
function template.read(node, expands)
  node:expect_object({ "args", "kwargs", "id" })
  local counts, copies = {}, {}
  local function read(argument)
    return read_argument(argument, expands and counts or nil)
  end
  local nodes, keywords = node:at("args"):items(), node:at("kwargs")
  local args, names = tables.map(nodes, read), keywords:keys()
  local kwargs = tables.map(names, function(name)
    return read(keywords:at(name))
  end)

  local function at(index)
    local choices = {}
    for axis = #counts, 1, -1 do
      choices[axis], index = index % counts[axis], math.floor(index / counts[axis])
    end
    local made = { args = choose(args, choices), kwargs = {} }
    for i, name in ipairs(names) do
      made.kwargs[name] = kwargs[i](choices)
    end
    for _, copy in ipairs(copies) do
      made.args[copy.to].shape[copy.to_axis] = made.args[copy.from].shape[copy.from_axis]
    end
    return made
  end

  copies = expands and read_copies(nodes, at(0).args) or copies
  local first, count = at(0), 1 -- No range holds a negative size, so one combination speaks for all.
  for i, argument in ipairs(nodes) do
    refuse_placeholders(argument, first.args[i])
  end
  for _, name in ipairs(names) do
    refuse_placeholders(keywords:at(name), first.kwargs[name])
  end
  for _, axis_count in ipairs(counts) do
    count = count * axis_count
  end
  return { count = count, at = at }
end

return template
