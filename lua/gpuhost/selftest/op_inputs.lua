-- The arguments of an operator case, in any type, layout and device.
local gh = require("gpuhost")
local tables = require("gpuhost.base.tables")

local op_inputs = {}

---Park and Miller's generator, so that the values depend on nothing under test.
---@param label string
---@return fun(count: integer): integer
local function generator(label)
  local state = 1
  for i = 1, #label do
    state = (state * 31 + label:byte(i)) % 2147483646 + 1
  end
  return function(count)
    state = state * 16807 % 2147483647
    return math.floor(state / 64) % count
  end
end

---@param input table
---@param domain string
---@param below fun(count: integer): integer
---@return number
local function draw(input, domain, below)
  local kind = input.input
  if kind == "index" or kind == "targets" then
    return kind == "targets" and below(5) == 0 and -1 or below(input.limit)
  elseif kind == "mask" or domain == "b" then
    return below(2)
  elseif kind == "rounded" then
    return below(5) - 2
  end
  local steps, unit = domain == "f" and 127 or 9, domain == "f" and 1 / 32 or 1
  local size = (kind == "any" and below(steps + 1) or below(steps) + 1) * unit
  return kind ~= "positive" and below(2) == 0 and 0 - size or size
end

---@param dtype gpuhost.Dtype
---@return string
local function domain_of(dtype)
  return dtype == "bool" and "b" or dtype:match("^i") or "f"
end

---@param input table
---@param dtype gpuhost.Dtype
---@param below fun(count: integer): integer
---@param device string?
---@return gpuhost.Tensor
local function make_tensor(input, dtype, below, device)
  local count, values = 1, {}
  dtype = input.dtype
    or input.input == "mask" and "bool"
    or input.limit and (dtype == "f32" and "i64" or "i32")
    or dtype
  for _, size in ipairs(input.shape) do
    count = count * size
  end
  local domain = domain_of(dtype)
  for i = 1, count do
    values[i] = draw(input, domain, below)
  end
  return gh.tensor(values, { dtype = dtype, device = device }):view(input.shape)
end

---The arguments of a case, with convert(tensor) in place of each tensor.
---@param which gpuhost.OpCase
---@param dtype gpuhost.Dtype
---@param convert fun(x: gpuhost.Tensor): any
---@param device? string
---@return any ...
function op_inputs.arguments(which, dtype, convert, device)
  local below, arguments = generator(which.id), {}
  local function build(argument)
    if type(argument) == "table" and argument.input then
      return convert(make_tensor(argument, dtype, below, device))
    elseif type(argument) == "table" and type(argument[1]) == "table" then
      return tables.map(argument, build)
    end
    return not (type(argument) == "table" and argument.is_nil) and argument or nil
  end
  for i, argument in ipairs(which.args) do
    arguments[i] = build(argument)
  end
  return unpack(arguments, 1, #which.args)
end

---The gradient that flows into a case's result.
---@param which gpuhost.OpCase
---@param result gpuhost.Tensor
---@return gpuhost.Tensor
function op_inputs.upstream(which, result)
  local wanted = { input = "any", shape = result:shape() }
  return make_tensor(wanted, result.dtype, generator(which.id .. " upstream"), result.device)
end

---Each gives a tensor with the same values, laid out in its own way.
---@type table<string, fun(x: gpuhost.Tensor): gpuhost.Tensor>
op_inputs.LAYOUTS = {
  contiguous = function(x)
    return x
  end,
  reversed_axes = function(x)
    local axes = {}
    for i = 1, x:dim() do
      axes[i] = x:dim() - i
    end
    return x:permute(axes):clone():permute(axes)
  end,
  gaps_and_offset = function(x)
    local shape = x:shape()
    for i, size in ipairs(shape) do
      shape[i] = i == #shape and 2 * size + 1 or size + 1
    end
    local view = gh.ones(shape, { dtype = x.dtype, device = x.device })
    for axis = 0, #shape - 1 do
      view = view:slice(axis, 1, nil, axis == #shape - 1 and 2 or 1)
    end
    return view:copy_(x)
  end,
  padded_rows = function(x)
    return x:dim() == 0 and x or gh.cat({ x, gh.ones_like(x) }, -1):slice(-1, 0, x:size(-1))
  end,
  rows_on_packs = function(x)
    if x:dim() == 0 then
      return x
    end
    local shape = x:shape()
    shape[#shape] = 16 * math.ceil((shape[#shape] + 1) / 16)
    return gh.ones(shape, { dtype = x.dtype, device = x.device }):slice(-1, 0, x:size(-1)):copy_(x)
  end,
}

local IMAGE_LAYOUTS = tables.merge(op_inputs.LAYOUTS, {
  channels_last = function(x)
    return x:dim() == 4 and x:channels_last() or x
  end,
})

---The layouts that a case is tried in.
---@param which gpuhost.OpCase
---@return table<string, fun(x: gpuhost.Tensor): gpuhost.Tensor>
function op_inputs.layouts_of(which)
  return which.family == "vision" and IMAGE_LAYOUTS or op_inputs.LAYOUTS
end

return op_inputs
