-- The operator registry, and what happens around an operator's own code: the span, the scope and the tape.
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local errors = require("gpuhost.base.errors")
local layout = require("gpuhost.tensor.autograd.layout")
local lookups = require("gpuhost.base.lookups")
local missing = require("gpuhost.tensor.missing")
local native = require("gpuhost.base.native")
local scope = require("gpuhost.tensor.scope")
local span = require("gpuhost.tensor.span")
local tables = require("gpuhost.base.tables")
local tape = require("gpuhost.tensor.autograd.tape")
local tensor = require("gpuhost.tensor")
local text = require("gpuhost.base.text")

local operator = {}
-- Compiled code takes a local function as a constant, and looks any other up at each call.
local select, xpcall, locate, rethrow = select, xpcall, errors.locate, errors.rethrow
local needs_gradient, enter_scope, leave_scope = tape.needs_gradient, scope.enter, scope.leave

-- A recorded operator is compiled as one long trace, for which the default limits are too tight. Such a trace is slow
-- to compile, so a new branch must be taken often first, or the first traced step would pay for dozens of them.
jit.opt.start("maxrecord=8000", "maxirconst=2000", "maxsnap=1000", "loopunroll=40", "hotexit=200")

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
---@field may_fault? boolean its kernel may write to the error slot, so it always notes its line
---@field is_fixed? boolean a view, a write in place or the like, which cannot be overridden
---@field passes_gradient? boolean it has one input, whose gradient is the result's in another shape or type
---@field has_second_gradient? boolean a gradient flows through the second result too, so backward takes a table with
---`first`, `second` or both

---@class gpuhost.FusedSpec: gpuhost.OperatorSpec
---@field needs_parts fun(...: any): any whether the one kernel cannot serve a call, as when a part is overridden
---@field by_parts function computes the same with other operators

---@class gpuhost.Operator: gpuhost.OperatorSpec
---@field name string
---@field need_masks table<integer, integer> `needs`, with a bit for each position
---@field run_recorded function
---@field is_always_recorded boolean
---@field users_forward? function runs in place of forward; takes the span, whether it is taped, and the arguments
---@field users_backward? fun(about: gpuhost.Span, node: gpuhost.Node, grad: gpuhost.Tensor): gpuhost.Tensor[]

---@type table<string, gpuhost.Operator>
operator.registry = {}

---What scripts see as gh.ops. Only a test may look up a name that it lacks.
---@type table<string, function>
operator.functions = setmetatable({}, {
  __index = function(functions, name)
    if lookups.use_of(name) ~= "test" then
      missing.operator(tostring(name), functions)
    end
  end,
})

---"; did you mean ...?" if an operator has nearly this name, and otherwise "".
---@param name string
---@return string
function operator.suggestion(name)
  return text.suggestion(name, tables.sorted_keys(operator.functions))
end

---Runs and records a call of any form: one with a user's forward, or with more than five arguments.
---@param op gpuhost.Operator
---@param ... any
---@return any ...
local function run_any(op, ...)
  local arguments, inputs = tables.pack(...), {}
  tape.each_tensor(arguments, function(input)
    inputs[#inputs + 1] = input
  end)
  local is_taped = context.grad_enabled and (op.backward or op.users_backward) ~= nil and needs_gradient(inputs)
  context.operator = nil
  local about = { name = op.name, shapes = span.shapes(inputs), source = native.source_line(true, 1) }
  local results = op.users_forward and tables.pack(op.users_forward(about, is_taped, ...))
    or tables.pack(span.run(about, op.forward, ...))
  if is_taped and tensor.is_tensor(results[1]) and tensor.is_float(results[1].dtype) then
    local node = tape.new_node(op, about.shapes, about.source, about.id, arguments.n)
    table.move(arguments, 1, arguments.n, 1, node)
    table.move(results, 1, results.n, arguments.n + 1, node)
    node.n = arguments.n + results.n
    tape.record(node)
  end
  return unpack(results, 1, op.result_count or results.n)
end

-- The functions from here to call_fixed are most of an operator's cost on the host, so they keep to what the JIT
-- compiler can do. A trace that began inside a protected call cannot return from that call, and is thrown away if it
-- tries. It does end in order where a variadic function returns, unless by a tail call. So what xpcall runs is
-- variadic, and returns a surplus `true` that keeps its last call from being a tail call.

---Drops the surplus `true`. Its tail call lets a trace that began outside the protected call return from it.
---@param fn function
---@param ... any
---@return any ...
local function protected(fn, ...)
  return select(2, fn(...))
end

---@param op gpuhost.Operator
---@param ... any
---@return true, any ...
local function call_forward(op, ...)
  return true, op.forward(...)
end

local CALLERS_LEVEL = 7 -- after run_recorded, run, prepare_and_run, protected, xpcall and the operator's function

---Runs a built-in forward in a scope and a span, and puts the call on the tape.
---@param op gpuhost.Operator
---@param source integer|false the caller's interned line, if it has been found already
---@param is_taped boolean
---@param count integer of the arguments
---@return any first_result
---@return any second_result
local function run_recorded(op, source, is_taped, count, a, b, c, d, e)
  source = source or native.source_line(true, CALLERS_LEVEL)
  local shapes = span.shapes(a, b, c, d, e)
  local mark, depth = enter_scope()
  local level, id = span.enter(op.name, shapes, source, 0)
  local ok, x, y, z = xpcall(protected, locate, call_forward, op, a, b, c, d, e)
  span.leave(level, ok)
  leave_scope(mark, depth, ok and x, y, z)
  if not ok then
    error(x, 0)
  elseif is_taped and tensor.is_tensor(x) and tensor.is_float(x.dtype) then
    local node = tape.new_node(op, shapes, source, id, count, a, b, c, d, e)
    node[count + 1], node[count + 2], node[count + 3], node.n = x, y, z, count + (z and 3 or y and 2 or 1)
    tape.record(node)
    if op.has_second_gradient then
      tape.record_second(node, y)
    end
  end
  if op.result_count == 1 and y then
    scope.release(y, "not returned")
    scope.release(z or y, "not returned")
  end
  return x, y
end

local RUN_RECORDED = string.dump(run_recorded)

---Traces hang on bytecode. With its own copy, an operator stays compiled when another defeats the compiler.
---@return function
local function copy_run_recorded()
  local copy = assert(loadstring(RUN_RECORDED))
  for i = 1, debug.getinfo(copy, "u").nups do
    debug.upvaluejoin(copy, i, run_recorded, i)
  end
  return copy
end

---@param op gpuhost.Operator
---@param source integer|false
---@param ... any prepared arguments
---@return any ...
local function run(op, source, ...)
  local count, a, b, c, d, e = select("#", ...), ...
  if op.users_forward or count > 5 then
    return scope.run(run_any, op, ...)
  end
  local x, y
  local is_taped = context.grad_enabled and op.backward ~= nil and needs_gradient(a, b, c, d, e)
  if is_taped or context.observed or op.is_always_recorded then
    x, y = op.run_recorded(op, source, is_taped, count, a, b, c, d, e)
  else
    x, y = op.forward(a, b, c, d, e)
  end
  if y == nil or op.result_count == 1 then
    return x
  end
  return x, y
end

---@param op gpuhost.Operator
---@param source integer|false
---@param ... any
---@return true, any ...
local function prepare_and_run(op, source, ...)
  return true, run(op, source, op.prepare(...))
end

---@param ok boolean
---@param ... any
---@return any ...
local function leave(ok, ...)
  context.operator = nil
  return rethrow(ok, ...)
end

---Calls an operator that has at most five parameters. A trace ends where it asks for the caller's line, so that comes
---first, and the next trace holds all the rest. That one could not read `...`.
---@param op gpuhost.Operator
---@return true, any ...
local function call_fixed(op, a, b, c, d, e, ...) -- luacheck: no unused args
  local is_taped = context.grad_enabled and needs_gradient(a, b, c, d, e)
  local source = (is_taped or context.observed or op.is_always_recorded) and native.source_line(true, 3)
  return true, leave(xpcall(protected, locate, prepare_and_run, op, source, a, b, c, d, e))
end

---@param ... any
---@return any ...
local function unchanged(...)
  return ...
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
  op.prepare, op.run_recorded, op.need_masks = op.prepare or unchanged, copy_run_recorded(), {}
  op.is_always_recorded = op.has_temporaries or op.may_fault or false
  for argument, positions in pairs(op.needs or {}) do
    for _, position in ipairs(positions) do
      op.need_masks[argument] = bit.bor(op.need_masks[argument] or 0, bit.lshift(1, position))
    end
  end
  local has_few_parameters = (operator.arity(op.prepare) or math.huge) <= 5
  return function(...)
    if context.folded then
      local x, y = op.forward(op.prepare(...))
      if y == nil or op.result_count == 1 then
        return x
      end
      return x, y
    elseif op.arity and select("#", ...) > op.arity then
      check_arity(op, ...)
    end
    context.operator = name
    if has_few_parameters then
      return select(2, call_fixed(op, ...))
    end
    return leave(xpcall(protected, locate, prepare_and_run, op, false, ...))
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

---Whether neither half of an operator is overridden.
---@param name string
---@return boolean
function operator.is_builtin(name)
  local op = operator.registry[name]
  return not (op.users_forward or op.users_backward)
end

---Defines an operator that does the work of several in one kernel where it can, and otherwise calls those.
---@param name string
---@param spec gpuhost.FusedSpec
---@return function
function operator.define_fused(name, spec)
  local call, needs_parts, by_parts = operator.define(name, spec), spec.needs_parts, spec.by_parts
  operator.functions[name] = function(...)
    if select("#", ...) <= spec.arity and needs_parts(...) then
      return scope.run(by_parts, ...)
    end
    return call(...)
  end
  return operator.functions[name]
end

---Sums a gradient over the axes along which its input was broadcast, and gives it the input's type or `widest`.
---@param grad gpuhost.Tensor
---@param edge gpuhost.Edge
---@param widest gpuhost.Dtype
---@return gpuhost.Tensor
local function fit(grad, edge, widest)
  local wanted, shape, axes = edge.layout, layout.of(tensor.check(grad)).sizes, {}
  local added = #shape - #wanted.sizes
  for i, size in ipairs(shape) do
    if i <= added or size ~= wanted.sizes[i - added] then
      axes[#axes + 1] = i - 1
    end
  end
  if #axes == 0 then
    return grad:to(grad.dtype == widest and widest or wanted.dtype):detach()
  end
  return grad:sum(axes, { dtype = widest }):view(wanted.sizes)
end

---Picks from the gradients of all arguments that of each edge, as a new handle, or false for none.
---@param node gpuhost.Node
---@param grads table
---@return (gpuhost.Tensor|false)[]
function operator.fit_gradients(node, grads)
  local fitted, edge = {}, node.next_edge
  while edge do
    local grad = grads[edge.position]
    if grad and edge.index then
      grad = grad[edge.index]
    end
    fitted[#fitted + 1], edge = grad and fit(grad, edge, node:gradient_dtype(edge)) or false, edge.next_edge
  end
  return fitted
end

---The built-in gradients of a node's edges. The caller provides the span.
---@param node gpuhost.Node
---@param grad gpuhost.Tensor
---@return (gpuhost.Tensor|false)[]
function operator.builtin_gradients(node, grad)
  return operator.fit_gradients(node, { node.operator.backward(grad, unpack(node, 1, node.n)) })
end

---Runs one node of the backward pass as the operator NAME_backward, which has its forward's shapes and line.
---@param node gpuhost.Node
---@param grad gpuhost.Tensor
---@return (gpuhost.Tensor|false)[] one for each edge
function operator.differentiate(node, grad)
  local op = node.operator
  local about = { name = op.name .. "_backward", shapes = node.shapes, source = node.source, forward_id = node.id }
  if op.users_backward and node.saved_all then
    return op.users_backward(about, node, grad)
  end
  return span.run(about, operator.builtin_gradients, node, grad)
end

---Refuses a write in place that the tape would have to record.
---@param target any
function operator.check_writable(target, b, c, d)
  tensor.handle(target)
  if context.grad_enabled and needs_gradient(target, b, c, d) then
    local message = "cannot write in place %s a tensor that requires a gradient; use gh.no_grad or the form without _"
    check.fail(message, target.requires_grad and "to" or "from")
  end
end

return operator
