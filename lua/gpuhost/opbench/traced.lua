-- What the scripts of `gpuhost export --to lua` use to make their cases' inputs.
local check = require("gpuhost.base.check")
local inputs = require("gpuhost.opbench.inputs")
local measure = require("gpuhost.opbench.measure")
local operator = require("gpuhost.tensor.operator")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local traced = {}

---@class gpuhost.TracedCase
---@field name string of the operator in the trace
---@field calls integer how often the trace has it
---@field inputs (gpuhost.Input|gpuhost.Input[])[] tensors, and lists of them
---@field run fun(...: any): any takes the inputs
---@field gradient? gpuhost.Input what is timed is the backward pass of `run`, from this gradient
---@field in_place? boolean `run` changes its first input, which is restored before each call
---@field flops? number
---@field approximate? string how it may differ from the trace's operator

-- Both signs, so that the check of a replacement sees all of an activation. No integer is zero, for divisions.
local FLOAT_RANGE, INTEGER_RANGE = { -2, 2 }, { 1, 9 }
local MOST_DESCRIBED = 3

local TENSOR_OPTIONS = { strides = check.table, range = check.table, requires_grad = check.boolean }

---Describes a tensor of random values, which is made when its case runs.
---@param dtype gpuhost.Dtype
---@param shape integer[]
---@param options? { strides?: integer[], range?: number[], requires_grad?: boolean } range has the least and the greatest value
---@return gpuhost.Input
function traced.tensor(dtype, shape, options)
  local range = tensor.is_float(tensor.check_dtype(dtype, "the type")) and FLOAT_RANGE or INTEGER_RANGE
  local given = check.options(options, TENSOR_OPTIONS, { range = range, requires_grad = false })
  return tables.merge(given, { dtype = dtype, shape = check.table(shape, "the shape") })
end

---@param case gpuhost.TracedCase
---@return gpuhost.Inputs
local function inputs_of(case)
  local args = tables.map(case.inputs, function(input)
    return input.shape and input or { items = input }
  end)
  return { args = args, kwargs = {} }
end

---The `params` of a case's benchmark.
---@param case gpuhost.TracedCase
---@param number integer
---@return table
function traced.params(case, number)
  local described = tables.map(inputs_of(case).args, function(input)
    local items = input.items or {}
    return #items > MOST_DESCRIBED and { items = { items[1], { value = #items - 1 .. " more" } } } or input
  end)
  local listing = inputs.describe({ args = described, kwargs = {} }):gsub('"', "")
  return { case = number, calls = case.calls, inputs = listing, approximate = case.approximate and true }
end

-- A view at which the backward pass ends. An input itself would get a copy of its gradient, which is no part of the
-- traced operator.
local dead_end = operator.create("input", {
  forward = function(x)
    return x:detach()
  end,
  backward = function() end,
})

---@param value any a tensor or a list of them
---@return any
local function with_dead_ends(value)
  if not tensor.is_tensor(value) then
    return tables.map(value, with_dead_ends)
  end
  return value.requires_grad and dead_end(value) or value
end

---Makes a case's inputs, and gives what gh.bench needs to time it.
---@param case gpuhost.TracedCase
---@return function body
---@return function? setup
function traced.prepare(case)
  local args, _, differentiable = inputs.make(inputs_of(case))
  if not case.gradient then
    return measure.caller(case.run, args), case.in_place and measure.restorer(args[1]) or nil
  end
  local gradient = inputs.make({ args = { case.gradient }, kwargs = {} })[1]
  for _, input in ipairs(differentiable) do
    input:requires_grad_()
  end
  local function forward()
    local result = case.run(unpack(with_dead_ends(args)))
    local wanted, shape = tensor.shape_text(result:shape()), tensor.shape_text(gradient:shape())
    if wanted ~= shape then
      check.fail("the gradient has shape %s, the result %s", shape, wanted)
    end
    return measure.seeded(result, gradient)
  end
  return tensor.Tensor.backward, forward
end

return traced
