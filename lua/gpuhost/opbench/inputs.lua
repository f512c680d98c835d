-- The arguments of a case: as descriptions, which need no device, and as the values made from them.
local create = require("gpuhost.tensor.create")
local errors = require("gpuhost.base.errors")
local json = require("gpuhost.base.json")
local strides = require("gpuhost.opbench.strides")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local text = require("gpuhost.base.text")

local inputs = {}

---@class gpuhost.Input a tensor if it has a shape, a list if it has items, and otherwise a plain value
---@field shape? integer[]
---@field dtype? string of a tensor; of a plain value, the type in which it is drawn from `range`
---@field requires_grad? boolean false keeps a floating tensor out of the backward pass
---@field is_transposed? boolean its last two axes are swapped in memory
---@field strides? integer[] in elements
---@field range? number[] the least and the greatest value to draw
---@field items? gpuhost.Input[]
---@field value? any

---@class gpuhost.Inputs
---@field args gpuhost.Input[]
---@field kwargs table<string, gpuhost.Input>

local DTYPES = {}
for ours, others in pairs({
  f32 = "float float32 fp32",
  bf16 = "bfloat16",
  f16 = "half float16 fp16",
  i32 = "int int32",
  i64 = "long int64",
  bool = "",
  -- A config with these can be listed, and its other cases run.
  f64 = "double float64",
  i16 = "short int16",
  i8 = "int8",
  u8 = "uint8",
}) do
  for name in (ours .. " " .. others):gmatch("%S+") do
    DTYPES[name] = ours
  end
end

---Our name for a type as PARAM, PyTorch or gpuhost spells it.
---@param node gpuhost.ConfigNode
---@return string
function inputs.dtype(node)
  local name = node:text()
  local dtype = DTYPES[name:gsub("^torch%.", "")]
  if not dtype then
    local hint = text.suggestion(name, tables.sorted_keys(DTYPES))
    node:fail("there is no dtype '%s'%s", name, hint ~= "" and hint or "; use f32, bf16, f16, i32, i64 or bool")
  end
  return dtype
end

---@param input gpuhost.Input
---@return string
local function describe(input)
  if input.shape then
    return input.dtype .. tensor.shape_text(input.shape):gsub(" ", "")
  elseif input.items then
    return "[" .. table.concat(tables.map(input.items, describe), ",") .. "]"
  elseif input.range then
    return text.exact(input.range[1]) .. ".." .. text.exact(input.range[2])
  end
  return input.value == nil and "none" or (json.encode(input.value):gsub(", ", ","))
end

---Such as "f32[128,256] 3 alpha=2".
---@param given gpuhost.Inputs
---@return string
function inputs.describe(given)
  local words = tables.map(given.args, describe)
  for _, name in ipairs(tables.sorted_keys(given.kwargs)) do
    words[#words + 1] = name .. "=" .. describe(given.kwargs[name])
  end
  return text.printable(table.concat(words, " "))
end

---Without a range, floats lie in [0, 1) and integers in [-10, 10), as PARAM's do.
---@param shape integer[]
---@param dtype string
---@param range number[]?
---@return gpuhost.Tensor
local function draw(shape, dtype, range)
  if not tensor.DTYPE_CODES[dtype] then
    errors.raise("gpuhost has no %s tensors", dtype)
  elseif dtype == "bool" then
    return create.rand(shape):lt(0.5)
  elseif tensor.is_float(dtype) then
    return create.empty(shape, { dtype = dtype }):uniform_(unpack(range or { 0, 1 }))
  end
  return create.randint(range and range[1] or -10, range and range[2] + 1 or 10, shape, { dtype = dtype })
end

---@param input gpuhost.Input a tensor
---@return gpuhost.Tensor
local function lay_out(input)
  local shape, given = input.shape or {}, input.strides
  if not given then
    local made = draw(shape, input.dtype, input.range)
    return input.is_transposed and made:transpose(-1, -2):contiguous():transpose(-1, -2) or made
  elseif #given ~= #shape or not strides.can_make(shape, given) then
    errors.raise("no view of shape %s has the strides %s", tensor.shape_text(shape), tensor.shape_text(given))
  end
  return strides.make(shape, given, function(length)
    return draw({ length }, input.dtype, input.range)
  end)
end

---Makes the values, on the run's device.
---@param given gpuhost.Inputs
---@return gpuhost.Pack args
---@return table<string, any> kwargs
---@return gpuhost.Tensor[] differentiable the tensors among them that a backward pass gives a gradient
function inputs.make(given)
  local differentiable = {}
  local function make(input)
    if input.shape then
      local made = lay_out(input)
      differentiable[#differentiable + 1] = tensor.is_float(input.dtype) and input.requires_grad ~= false and made
        or nil
      return made
    elseif input.items then
      return tables.map(input.items, make)
    elseif input.range then
      return draw({}, input.dtype, input.range):item()
    end
    return input.value
  end
  local args, kwargs = tables.merge(tables.map(given.args, make), { n = #given.args }), {}
  for _, name in ipairs(tables.sorted_keys(given.kwargs)) do
    kwargs[name] = make(given.kwargs[name])
  end
  return args, kwargs, differentiable
end

return inputs
