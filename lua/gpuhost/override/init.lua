-- gh.override_op: users' replacements for the halves of built-in operators.
local check = require("gpuhost.base.check")
local custom = require("gpuhost.tensor.custom")
local errors = require("gpuhost.base.errors")
local kinds = require("gpuhost.override.kinds")
local host = require("gpuhost.base.host")
local operator = require("gpuhost.tensor.operator")
local random = require("gpuhost.tensor.random")
local recording = require("gpuhost.session.recording")
local scope = require("gpuhost.tensor.scope")
local span = require("gpuhost.tensor.span")
local tables = require("gpuhost.base.tables")
local verify = require("gpuhost.override.verify")

local override = {}

local DEFINITION = tables.merge(custom.DEFINITION, { tolerance = check.not_negative })

---One half of a built-in operator, replaced.
---@class gpuhost.Replacement
---@field label string
---@field location string where it was given
---@field functions table<string, function>
---@field tolerance number?
---@field name string as the run notes it
---@field verified gpuhost.CallKinds the kinds of call that have been compared

-- While a replacement runs, its operator's name means the built-in.
local is_replacing = {}

---@param op gpuhost.Operator
---@param fn function
---@param ... any
---@return any
local function with_builtin_visible(op, fn, ...)
  is_replacing[op] = true
  local ok, result = xpcall(fn, errors.locate, ...)
  is_replacing[op] = nil
  return errors.rethrow(ok, result)
end

---A dry run has no values to compare.
---@param replacement gpuhost.Replacement
---@param kind any of call
---@return boolean
local function is_trusted(replacement, kind)
  return replacement.verified:has(kind) or host.settings().dry_run
end

---@param op gpuhost.Operator
---@param replacement gpuhost.Replacement
---@param cost function?
local function replace_forward(op, replacement, cost)
  local function builtin(values)
    return { unpack({ op.forward(tables.unpack(values)) }, 1, op.result_count) }
  end
  op.users_forward = function(about, is_taped, ...)
    local arguments = tables.pack(...)
    local forward = not is_replacing[op] and replacement.functions[custom.device_kind(arguments)]
    if not forward then
      return span.run(about, op.forward, ...)
    end
    local function run_users(values, its_span)
      return with_builtin_visible(op, custom.run_forward, its_span, forward, cost, is_taped, tables.unpack(values))
    end
    local function users(values, its_span)
      local last = values[values.n]
      return random.is_draw(last) and random.redo(last, run_users, values, its_span) or run_users(values, its_span)
    end
    recording.unused_overrides[replacement.name] = nil
    local kind = replacement.verified:of(arguments)
    local results = is_trusted(replacement, kind) and users(arguments, about)
      or verify.call(replacement, {
        about = about,
        kind = kind,
        values = arguments,
        operand_count = arguments.n,
        builtin = builtin,
        users = users,
      })
    return unpack(results, 1, op.result_count or results.n)
  end
end

---A node's backward as a call whose values are the gradient, the arguments and the results.
---@param backward function
---@param about gpuhost.Span
---@param kind gpuhost.CallKind
---@param node gpuhost.Node
---@param grad gpuhost.Tensor
---@return gpuhost.ReplacedCall
local function backward_call(backward, about, kind, node, grad)
  local op, operand_count = node.operator, 1 + node.argument_count
  -- Made-up values for a broadcast gradient would be all equal again.
  grad = span.run(verify.overhead_of(about), grad.contiguous, grad)
  local function node_with(values)
    return setmetatable(tables.pack(unpack(values, 2, values.n)), { __index = node }) --[[@as gpuhost.Node]]
  end
  return {
    about = about,
    kind = kind,
    values = tables.pack(grad, tables.unpack(node)),
    operand_count = operand_count,
    builtin = function(values)
      return operator.builtin_gradients(node_with(values), values[1])
    end,
    users = function(values, its_span)
      return scope.run(function() -- With a second handle, run_backward gives the replacement a copy to change.
        return custom.run_backward(its_span, backward, node_with(values), values[1]:detach())
      end)
    end,
    recompute = function(values)
      local arguments = tables.pack(unpack(values, 2, operand_count))
      local origin = { name = op.name, shapes = node.shapes, source = node.source }
      local results = op.users_forward and tables.pack(op.users_forward(origin, true, tables.unpack(arguments)))
        or tables.pack(op.forward(tables.unpack(arguments)))
      for i = 1, results.n do
        values[operand_count + i] = results[i]
      end
      return values
    end,
  }
end

---@param op gpuhost.Operator
---@param replacement gpuhost.Replacement
local function replace_backward(op, replacement)
  op.users_backward = function(about, node, grad)
    local backward = replacement.functions[custom.device_kind(tables.pack(grad))]
    if not backward then
      return span.run(about, operator.builtin_gradients, node, grad)
    end
    recording.unused_overrides[replacement.name] = nil
    local kind = replacement.verified:of(node)
    if is_trusted(replacement, kind) then
      return scope.run(custom.run_backward, about, backward, node, grad)
    end
    return verify.call(replacement, backward_call(backward, about, kind, node, grad))
  end
end

---Replaces the forward, the backward or both of a built-in operator, wherever scripts and models call it. Each
---half is compared with the built-in at first use, and the run notes the replacement. Options reach the
---replacement as a table with the defaults filled in.
---@param name string
---@param definition gpuhost.OpDefinition
function override.define(name, definition)
  local op = operator.registry[check.text(name, "the operator's name")]
  if not op and not rawget(operator.functions, name) then
    errors.raise("there is no operator '%s' to override%s", name, operator.suggestion(name))
  elseif op and op.has_second_gradient then
    errors.raise("'%s' cannot be overridden; override its parts, which it then calls", name)
  elseif not op or op.is_fixed then
    errors.raise("'%s' cannot be overridden: only built-in operators that compute a new tensor can", name)
  end
  local given = check.options(check.table(definition, "the definition"), DEFINITION)
  if not given.forward and not given.backward then
    errors.raise("to override '%s', give a forward, a backward or both", name)
  elseif given.backward and not op.backward then
    errors.raise("'%s' has no backward to override", name)
  end
  for half, replace in pairs({ forward = replace_forward, backward = replace_backward }) do
    if given[half] then
      if op["users_" .. half] then
        errors.raise("the %s of '%s' is already overridden", half, name)
      end
      local replacement = {
        name = half == "forward" and name or name .. "_backward",
        label = ("%s given for '%s'"):format(half, name),
        location = errors.location(),
        functions = given[half],
        tolerance = given.tolerance,
        verified = kinds.new(half == "backward"),
      }
      replace(op, replacement, given.cost)
      recording.note_override(replacement.name)
    end
  end
end

return override
