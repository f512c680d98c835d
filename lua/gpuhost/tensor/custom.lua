-- Users' own operators, and how their code is run, which replacements for built-in ones share.
local C = require("gpuhost.base.capi")
local ffi = require("ffi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local operator = require("gpuhost.tensor.operator")
local positions = require("gpuhost.tensor.ops.positions")
local span = require("gpuhost.tensor.span")
local tables = require("gpuhost.base.tables")
local tape = require("gpuhost.tensor.autograd.tape")
local tensor = require("gpuhost.tensor")

local custom = {}

---@alias gpuhost.PerDevice function|{ cpu?: function, cuda?: function }

---@class gpuhost.OpDefinition
---@field forward? gpuhost.PerDevice takes the arguments; the gradient flows through its first result
---@field backward? gpuhost.PerDevice takes that result's gradient, the arguments and the results; returns a
---gradient, or nil, for each argument
---@field cost? fun(...: any): { flops?: number, bytes?: number } takes the arguments; the cost of forward
---@field tolerance? number override_op only: the relative difference allowed from the built-in

---@param value any
---@param role string
---@return table<string, function>
local function per_device(value, role)
  if check.is_plain_table(value) then
    return check.options(value, { cpu = check.callable, cuda = check.callable })
  end
  return { cpu = check.callable(value, role), cuda = value }
end

custom.DEFINITION = { forward = per_device, backward = per_device, cost = check.callable }

---The kind of device that the first tensor is on.
---@param values gpuhost.Pack
---@return string
local function device_kind(values)
  local name
  tape.each_tensor(values, function(found)
    name = name or found.device
  end)
  return (name or devices.get().name):match("^%a+")
end

---Puts an operator's declared cost in the place of what its launches added to a benchmark's tally.
---@param before any gh_tally
---@param about gpuhost.Span
local function tally_as_declared(before, about)
  local tally = assert(context.tally)
  local function add(key, declared)
    tally[key] = before[key] < 0 and -1 or before[key] + declared
  end
  tally.launches = math.max(tonumber(tally.launches) or 0, 1) -- It may compute by itself.
  if about.flops then
    local is_product = tally.product_flops ~= before.product_flops
    add("product_flops", is_product and about.flops or 0)
    add("other_flops", is_product and 0 or about.flops)
  end
  if about.bytes then
    add("bytes", about.bytes)
  end
end

---Runs a user's forward as the operator that `about` describes.
---@param about gpuhost.Span
---@param forward function
---@param cost function?
---@param is_taped boolean whether the call becomes one node; if not, what runs inside may go on the tape
---@param ... any
---@return gpuhost.Pack
local function run_forward(about, forward, cost, is_taped, ...)
  if cost and (context.observed or context.tally) then
    local declared = check.options(cost(...), { flops = check.not_negative, bytes = check.not_negative })
    about.flops, about.bytes = declared.flops, declared.bytes
  end
  about.is_users, about.keeps_grad_mode = true, not is_taped
  about.on_host = device_kind(tables.pack(...)) == "cpu"
  local before = cost and context.tally and ffi.new("gh_tally", context.tally)
  local results = tables.pack(span.run(about, forward, ...))
  if before then
    tally_as_declared(before, about)
  end
  if is_taped and tensor.is_tensor(results[1]) then
    results[1] = results[1]:detach() -- It may be an input, or a tensor that the user still holds.
  end
  return results
end

---@param grad gpuhost.Tensor
---@param shape integer[]
---@return boolean
local function sums_to(grad, shape)
  local own = grad:shape()
  for i, size in ipairs(shape) do
    if size ~= own[i + #own - #shape] and (size ~= 1 or #own < #shape) then
      return false
    end
  end
  return true
end

---Runs a user's backward as the operator that `about` describes.
---@param about gpuhost.Span
---@param backward function
---@param node gpuhost.Node
---@param grad gpuhost.Tensor
---@return (gpuhost.Tensor|false)[]
local function run_backward(about, backward, node, grad)
  about.is_users, about.on_host = true, grad.device == "cpu"
  return span.run(about, function()
    -- The incoming gradient may be shared or broadcast; the user's code gets one that it can index and change.
    context.folded = true
    local own = C.gh_tensor_is_exclusive(grad.handle) and grad or grad:clone()
    context.folded = false
    local grads = tables.pack(backward(own, tables.unpack(node)))
    context.folded, context.operator = true, about.name
    if grads.n == 0 then
      check.fail("it returned nothing; return a gradient, or nil, for each argument")
    end
    local edge = node.next_edge
    while edge do
      local given = grads[edge.position]
      given = given and edge.index and check.table(given, "the gradient of a list")[edge.index]
        or not edge.index and given
      if given and not sums_to(tensor.check(given, "each gradient"), edge.layout.sizes) then
        local message = "argument %d has shape %s, but its gradient has shape %s"
        check.fail(message, edge.position, tensor.shape_text(edge.layout.sizes), tensor.shape_text(given:shape()))
      end
      edge = edge.next_edge
    end
    return operator.fit_gradients(node, grads)
  end)
end

---@param name string
---@param half string
---@param functions table<string, function>
---@param values gpuhost.Pack
---@return function
local function required_for_device(name, half, functions, values)
  local kind = device_kind(values)
  if not functions[kind] then
    errors.raise("%s has no %s for the %s device", name, half, kind)
  end
  return functions[kind]
end

---A backward returns gradients by the arguments' places, so a tensor among the options could get none.
---@param options table
local function refuse_hidden_gradients(options)
  for key, value in pairs(options) do
    if tensor.is_tensor(value) and value.requires_grad then
      check.fail("the option %s requires a gradient; pass it as an argument, or :detach() it", errors.describe(key))
    end
  end
end

---Adds an operator, as gh.ops.NAME and as a tensor method. Without a backward, gradients flow through the
---operators that forward calls.
---@param name string
---@param definition gpuhost.OpDefinition
---@return function
function custom.define_op(name, definition)
  check.that(type(name) == "string" and name:match("^[%a_][%w_]*$"), name, "an operator's name", "an identifier")
  if rawget(operator.functions, name) then
    errors.raise("there is already an operator '%s'; gh.override_op replaces a built-in one", name)
  elseif tensor.Tensor[name] or tensor.FIELDS[name] then
    errors.raise("an operator cannot be named '%s', which tensors already use", name)
  end
  local given = check.options(check.table(definition, "the definition"), custom.DEFINITION)
  check.that(given.forward, nil, "forward", "a function")

  local op, parameter_count = { is_fixed = true }, 0 ---@type any, integer
  for _, forward in pairs(given.forward) do
    parameter_count = math.max(parameter_count, type(forward) == "function" and operator.arity(forward) or 0)
  end
  -- An argument that is left out still has its place, so that backward finds the results in theirs.
  function op.prepare(...)
    local arguments = { ... }
    for _, argument in pairs(arguments) do
      if check.is_plain_table(argument) then
        positions.refuse_at_end(argument)
        if given.backward and context.grad_enabled and not tensor.is_tensor(argument[1]) then
          refuse_hidden_gradients(argument)
        end
      end
    end
    return unpack(arguments, 1, math.max(select("#", ...), parameter_count))
  end
  function op.users_forward(about, is_taped, ...)
    local forward = required_for_device(name, "forward", given.forward, tables.pack(...))
    return tables.unpack(run_forward(about, forward, given.cost, is_taped, ...))
  end
  op.users_backward = given.backward
    and function(about, node, grad)
      return run_backward(about, required_for_device(name, "backward", given.backward, node), node, grad)
    end
  tensor.Tensor[name] = operator.define(name, op)
  return tensor.Tensor[name]
end

custom.device_kind, custom.run_forward, custom.run_backward = device_kind, run_forward, run_backward

return custom
