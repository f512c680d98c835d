-- The operator registry, and what happens around an operator's own code: the span, the scope and the tape.
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local errors = require("gpuhost.base.errors")
local native = require("gpuhost.base.native")
local scope = require("gpuhost.tensor.scope")
local span = require("gpuhost.tensor.span")
local tables = require("gpuhost.base.tables")
local tape = require("gpuhost.tensor.autograd.tape")
local tensor = require("gpuhost.tensor")
local text = require("gpuhost.base.text")

local operator = {}

---@class gpuhost.OperatorSpec
---@field prepare? function checks the arguments and returns them in the one form that forward takes
---@field forward function returns the result, then anything else that backward wants
---@field backward? function takes the result's gradient, the arguments and the results; returns a gradient
---for each argument, which is then summed over broadcast axes and converted to the argument's type
---@field needs? table<integer, integer[]> for each argument, the positions among arguments and results whose
---elements its gradient reads; of other tensors, backward gets only the shape and type
---@field arity? integer the most arguments that it takes; by default, prepare's parameters
---@field result_count? integer how many results the caller gets, if not all
---@field has_temporaries? boolean makes other tensors than its results, so it always runs in a scope
---@field is_fixed? boolean a view, a write in place or the like, which cannot be overridden

---@class gpuhost.Operator: gpuhost.OperatorSpec
---@field name string
---@field users_forward? function runs in place of forward; takes the span, whether it is taped, and the arguments
---@field users_backward? fun(about: gpuhost.Span, node: gpuhost.Node, grad: gpuhost.Tensor): gpuhost.Tensor[]

---@type table<string, gpuhost.Operator>
operator.registry = {}

---What scripts see as gh.ops.
---@type table<string, function>
operator.functions = setmetatable({}, {
  __index = function(_, name)
    errors.raise("there is no operator %s%s", errors.describe(name), operator.suggestion(tostring(name)))
  end,
})

---"; did you mean ...?" if an operator has nearly this name, and otherwise "".
---@param name string
---@return string
function operator.suggestion(name)
  return text.suggestion(name, tables.sorted_keys(operator.functions))
end

---@param op gpuhost.Operator
---@param ... any
---@return any ...
local function visible_results(op, ...)
  if op.result_count == 1 then
    return (...)
  end
  return ...
end

---@param op gpuhost.Operator
---@param is_taped boolean
---@param ... any
---@return any ...
local function run_recorded(op, is_taped, ...)
  local arguments, inputs = tables.pack(...), {}
  tape.each_tensor(arguments, function(input)
    inputs[#inputs + 1] = input
  end)
  context.operator = nil
  local about = { name = op.name, shapes = span.shapes(inputs), source = native.source_line(true, true) }
  local results = op.users_forward and tables.pack(op.users_forward(about, is_taped, ...))
    or tables.pack(span.run(about, op.forward, ...))
  if is_taped and tensor.is_tensor(results[1]) and tensor.is_float(results[1].dtype) then
    tape.record(op, about, arguments, results)
  end
  return visible_results(op, tables.unpack(results))
end

---@param ok boolean
---@param ... any
---@return any ...
local function leave(ok, ...)
  context.operator = nil
  return errors.rethrow(ok, ...)
end

---@param op gpuhost.Operator
---@param ... any prepared arguments
---@return any ...
local function run(op, ...)
  if context.folded then
    return visible_results(op, op.forward(...))
  end
  local is_taped = context.grad_enabled and (op.backward or op.users_backward) ~= nil and tape.needs_gradient(...)
  if is_taped or context.observed or op.has_temporaries or op.users_forward then
    return scope.run(run_recorded, op, is_taped, ...)
  end
  return op.forward(...)
end

---@param op gpuhost.Operator
---@param ... any
---@return any ...
local function prepare_and_run(op, ...)
  if op.prepare then
    return run(op, op.prepare(...))
  end
  return run(op, ...)
end

---The number of a function's parameters, or nil if it takes any number.
---@param fn function?
---@return integer?
function operator.arity(fn)
  local about = fn and debug.getinfo(fn, "u") --[[@as any]]
  return about and not about.isvararg and about.nparams or nil
end

---Refuses surplus arguments, which PyTorch would often have given a meaning.
---@param op gpuhost.Operator
---@param ... any
local function check_arity(op, ...)
  for i = op.arity + 1, select("#", ...) do
    if select(i, ...) ~= nil then
      errors.raise("%s: argument %d, %s, is one too many", op.name, i, errors.describe((select(i, ...))))
    end
  end
end

---Makes the function that calls an operator, without offering it to scripts.
---@param name string
---@param spec gpuhost.OperatorSpec
---@return function
function operator.create(name, spec)
  local op = spec --[[@as gpuhost.Operator]]
  op.name, op.arity = name, op.arity or operator.arity(op.prepare)
  return function(...)
    if context.folded then
      return prepare_and_run(op, ...)
    elseif op.arity and select("#", ...) > op.arity then
      check_arity(op, ...)
    end
    context.operator = name
    return leave(xpcall(prepare_and_run, errors.locate, op, ...))
  end
end

---Makes an operator and offers it in gh.ops.
---@param name string
---@param spec gpuhost.OperatorSpec
---@return function
function operator.define(name, spec)
  operator.functions[name] = operator.create(name, spec)
  operator.registry[name] = spec --[[@as gpuhost.Operator]]
  return operator.functions[name]
end

---Lets an operator return its input itself, unrecorded, when `is_identity` says that there is nothing to do.
---@param name string
---@param is_identity fun(x: gpuhost.Tensor, ...: any): boolean
---@param spec gpuhost.OperatorSpec
---@return function
function operator.define_unless(name, is_identity, spec)
  local call = operator.define(name, spec)
  operator.functions[name] = function(x, ...)
    return select("#", ...) < spec.arity and is_identity(tensor.check(x), ...) and x or call(x, ...)
  end
  return operator.functions[name]
end

---Sums a gradient over the axes along which its input was broadcast, and gives it the input's type.
---@param grad gpuhost.Tensor
---@param edge gpuhost.Edge
---@return gpuhost.Tensor
local function fit(grad, edge)
  local shape, axes = grad:shape(), {}
  local added = #shape - #edge.shape
  for i, size in ipairs(shape) do
    if i <= added or size ~= edge.shape[i - added] then
      axes[#axes + 1] = i - 1
    end
  end
  if #axes == 0 then
    return grad:to(edge.dtype):detach()
  end
  return grad:sum(axes, { dtype = edge.dtype }):view(edge.shape)
end

---Picks from the gradients of all arguments that of each edge, as a new handle, or false for none.
---@param node gpuhost.Node
---@param grads gpuhost.Pack
---@return (gpuhost.Tensor|false)[]
function operator.fit_gradients(node, grads)
  local fitted = {}
  for i, edge in ipairs(node.edges) do
    local grad = grads[edge.position]
    if grad and edge.index then
      grad = grad[edge.index]
    end
    fitted[i] = grad and fit(grad, edge) or false
  end
  return fitted
end

---The built-in gradients of a node's edges. The caller provides the span.
---@param node gpuhost.Node
---@param grad gpuhost.Tensor
---@return (gpuhost.Tensor|false)[]
function operator.builtin_gradients(node, grad)
  local values = assert(node.values)
  return operator.fit_gradients(node, tables.pack(node.operator.backward(grad, tables.unpack(values))))
end

---Runs one node of the backward pass as the operator NAME_backward, which has its forward's shapes and line.
---@param node gpuhost.Node
---@param grad gpuhost.Tensor
---@return (gpuhost.Tensor|false)[] one for each edge
function operator.differentiate(node, grad)
  local op, origin = node.operator, node.origin
  local about =
    { name = op.name .. "_backward", shapes = origin.shapes, source = origin.source, forward_id = origin.id }
  if op.users_backward and node.saved_all then
    return op.users_backward(about, node, grad)
  end
  return span.run(about, operator.builtin_gradients, node, grad)
end

---Refuses a write in place that the tape would have to record.
---@param target any
---@param ... any the other operands
function operator.check_writable(target, ...)
  tensor.handle(target)
  if context.grad_enabled and tape.needs_gradient(target, ...) then
    check.fail(
      "cannot write in place %s a tensor that requires a gradient; use gh.no_grad or the form without _",
      target.requires_grad and "to" or "from"
    )
  end
end

return operator
