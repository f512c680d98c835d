-- Functions that make tensors.
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local operator = require("gpuhost.tensor.operator")
local random = require("gpuhost.tensor.random")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local transfer = require("gpuhost.tensor.ops.transfer")

local create = {}

---@class gpuhost.TensorOptions
---@field dtype? gpuhost.Dtype
---@field device? string by default, the one that --device chose
---@field requires_grad? boolean

---@alias gpuhost.Factory fun(shape: integer[], options?: gpuhost.TensorOptions): gpuhost.Tensor
---@alias gpuhost.LikeFactory fun(like: gpuhost.Tensor, options?: gpuhost.TensorOptions): gpuhost.Tensor

local OPTIONS = { dtype = tensor.check_dtype, device = check.text, requires_grad = check.boolean }

---Makes an operator of a function that builds a tensor from checked options and further values.
---@param name string
---@param prepare function returns the options, then the values
---@param build fun(options: gpuhost.TensorOptions, ...: any): gpuhost.Tensor
---@return function
local function factory(name, prepare, build)
  return operator.create(name, {
    has_temporaries = true,
    prepare = prepare,
    forward = function(options, ...)
      return build(options, ...):requires_grad_(options.requires_grad == true)
    end,
  })
end

---Defines NAME, which takes a shape, and NAME_like, which takes a tensor in its place.
---@param name string
---@param parse function gives the shape or tensor, the options, and values for `fill`
---@param fill fun(x: gpuhost.Tensor, ...: any): gpuhost.Tensor
---@param default_dtype? fun(...: any): gpuhost.Dtype of those values; otherwise f32
---@param parse_like? function if the _like form orders its arguments differently
---@return function, function
local function shaped(name, parse, fill, default_dtype, parse_like)
  local function build(options, shape, ...)
    return fill(dispatch.allocate(shape, options.dtype, options.device), ...)
  end
  local function from_shape(shape, options, ...)
    local dtype = default_dtype and default_dtype(...) or "f32"
    return check.options(options, OPTIONS, { dtype = dtype }), arguments.integers("the shape", shape), ...
  end
  local function from_tensor(like, options, ...)
    return check.options(options, OPTIONS, { dtype = tensor.check(like).dtype, device = like.device }),
      like:shape(),
      ...
  end
  return factory(name, function(...)
    return from_shape(parse(...))
  end, build),
    factory(name .. "_like", function(...)
      return from_tensor((parse_like or parse)(...))
    end, build)
end

---Accepts ({ 2, 3 }, options) and (2, 3, options).
---@param ... any
---@return any shape
---@return any options
local function shape_then_options(...)
  if type((...)) ~= "number" then
    local shape, options = ...
    return shape, options
  end
  local sizes = { ... }
  return sizes, check.is_plain_table(sizes[#sizes]) and table.remove(sizes) or nil
end

---@param name string
---@param fill fun(x: gpuhost.Tensor): gpuhost.Tensor
---@return gpuhost.Factory, gpuhost.LikeFactory
local function simple(name, fill)
  return shaped(name, shape_then_options, fill)
end

---Uninitialised.
create.empty, create.empty_like = simple("empty", check.anything)
---All zeros.
create.zeros, create.zeros_like = simple("zeros", tensor.Tensor.zero_)
---All ones.
create.ones, create.ones_like = simple("ones", function(x)
  return x:fill_(1)
end)
---Uniform in [0, 1).
create.rand, create.rand_like = simple("rand", tensor.Tensor.uniform_)
---Standard normal.
create.randn, create.randn_like = simple("randn", tensor.Tensor.normal_)

---@alias gpuhost.Full fun(shape: integer[], value: number|boolean, options?: gpuhost.TensorOptions): gpuhost.Tensor
---@alias gpuhost.FullLike fun(like: gpuhost.Tensor, value: number|boolean, options?: gpuhost.TensorOptions): gpuhost.Tensor
---One value everywhere.
---@type gpuhost.Full, gpuhost.FullLike
create.full, create.full_like = shaped(
  "full",
  function(shape, value, options)
    return shape, options, type(value) == "boolean" and value or value ~= false and check.number(value, "the value")
  end,
  tensor.Tensor.fill_,
  function(value)
    return type(value) == "boolean" and "bool" or "f32"
  end
)

---Splits ([low,] high, ...) into low, high and the rest.
---@return integer, integer, any, any
local function bounds(low, high, ...)
  if type(high) ~= "number" then
    return 0, check.integer(low, "high"), high, ...
  end
  return check.integer(low, "low"), check.integer(high, "high"), ...
end

---@alias gpuhost.Randint fun(low: integer, high: integer, shape: integer[], options?: gpuhost.TensorOptions): gpuhost.Tensor
---@alias gpuhost.RandintLike fun(like: gpuhost.Tensor, low: integer, high: integer, options?: gpuhost.TensorOptions): gpuhost.Tensor
---Integers from low, which may be left out for 0, to below high; i64 by default.
---@type gpuhost.Randint, gpuhost.RandintLike
create.randint, create.randint_like = shaped("randint", function(...)
  local low, high, shape, options = bounds(...)
  return shape, options, low, high
end, function(x, low, high)
  return random.fill("randint", x, high - low, low)
end, function()
  return "i64"
end, function(like, ...)
  local low, high, options = bounds(...)
  return like, options, low, high
end)

---arange([start,] stop [, step] [, options]): from start (0) in steps (1) to before stop. Whole numbers give i64.
---@type fun(...: number|gpuhost.TensorOptions): gpuhost.Tensor
create.arange = factory("arange", function(...)
  local given = { ... }
  local options = check.is_plain_table(given[#given]) and table.remove(given) or nil
  if #given == 1 then
    table.insert(given, 1, 0)
  end
  local start, stop = check.number(given[1], "the start"), check.number(given[2], "the stop")
  local step = check.number(given[3] or 1, "the step")
  local count = math.ceil((stop - start) / step)
  if step == 0 or not check.is_integer(count) then
    check.fail("there is no end to steps of %g from %g to %g", step, start, stop)
  end
  local is_whole = not tables.contains(tables.map(given, check.is_integer), false)
  return check.options(options, OPTIONS, { dtype = is_whole and "i64" or "f32" }), math.max(count, 0), start, step
end, function(options, count, start, step)
  local result = dispatch.allocate({ count }, options.dtype or "f32", options.device)
  return dispatch.update("arange", { alpha = step, beta = start }, { result })
end)

---A tensor from a number, a boolean or nested lists of them. Numbers give f32 unless the options say otherwise.
---@type fun(data: any, options?: gpuhost.TensorOptions): gpuhost.Tensor
create.tensor = factory("tensor", function(data, options)
  return check.options(options, OPTIONS), data
end, function(options, data)
  return transfer.from_lua(data, options.dtype, options.device)
end)

return create
