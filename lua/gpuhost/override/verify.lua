-- Compares a replacement with the built-in at its first call of each kind.
local C = require("gpuhost.base.capi")
local compare = require("gpuhost.override.compare")
local context = require("gpuhost.base.context")
local create = require("gpuhost.tensor.create")
local errors = require("gpuhost.base.errors")
local operands = require("gpuhost.override.operands")
local scope = require("gpuhost.tensor.scope")
local span = require("gpuhost.tensor.span")
local tables = require("gpuhost.base.tables")
local tape = require("gpuhost.tensor.autograd.tape")
local tensor = require("gpuhost.tensor")

local verify = {}

local SHAKES = 8

---One call of a replaced half, which can also be made with other values.
---@class gpuhost.ReplacedCall
---@field about gpuhost.Span
---@field kind gpuhost.CallKind
---@field values gpuhost.Pack the operands, and then what the forward computed from them
---@field operand_count integer
---@field builtin fun(values: gpuhost.Pack): table
---@field users fun(values: gpuhost.Pack, about: gpuhost.Span): table
---@field recompute? fun(values: gpuhost.Pack): gpuhost.Pack for a backward: the forward's results for other operands

---The span under which a trace shows the work of checking a call.
---@param about gpuhost.Span the call's
---@return gpuhost.Span
function verify.overhead_of(about)
  return { name = "(override check)", shapes = about.shapes, source = about.source }
end

---How far each element of a result moves when the values change by a rounding. Where terms cancel, that is far more
---than the element's own size suggests, and two right formulas differ by as much.
---@param call gpuhost.ReplacedCall
---@param values gpuhost.Pack
---@param expected gpuhost.Tensor
---@param number integer which result it is
---@return gpuhost.Tensor
local function sensitivity(call, values, expected, number)
  local most = create.zeros_like(expected, { dtype = "f32" })
  for _ = 1, SHAKES do
    scope.run(function()
      local moved = (call.builtin(operands.shaken(values))[number]:to("f32") - expected):abs_()
      most:maximum_(moved:lt(math.huge):where(moved, 0))
    end)
  end
  return most
end

---@alias gpuhost.KeptInput { input: gpuhost.Tensor, position: integer, version: integer, copy: gpuhost.Tensor }

---@param values gpuhost.Pack
---@return gpuhost.KeptInput[]
local function keep_inputs(values)
  local kept = {}
  tape.each_tensor(values, function(input, position)
    local version = C.gh_tensor_version(input.handle)
    kept[#kept + 1] = { input = input, position = position, version = version, copy = input:clone() }
  end)
  return kept
end

---A built-in forward leaves its inputs as they are, and returns new tensors.
---@param kept gpuhost.KeptInput[]
---@param results table
---@return string? problem
local function misuse_of(kept, results)
  for _, before in ipairs(kept) do
    local input = before.input
    -- A kernel's pointer that is not const counts as written, so the values decide.
    local may_differ = C.gh_tensor_version(tensor.handle(input)) ~= before.version and input:numel() > 0
    if may_differ and not compare.agreement(input, before.copy):min():item() then
      return ("it changes argument %d"):format(before.position)
    elseif tensor.is_tensor(results[1]) and tensor.handle(results[1]).storage == input.handle.storage then
      return ("result 1 shares its memory with argument %d; return a :clone()"):format(before.position)
    end
  end
end

---@param replacement gpuhost.Replacement
---@param call gpuhost.ReplacedCall
---@param values gpuhost.Pack
---@param about gpuhost.Span
---@return table results the replacement's
---@return string? problem
---@return boolean is_telling
local function run_both(replacement, call, values, about)
  local expected, kept = span.run(verify.overhead_of(call.about), function()
    return call.builtin(values), call.recompute and {} or keep_inputs(values)
  end)
  local results = call.users(values, about)
  return results,
    span.run(verify.overhead_of(call.about), function()
      local misuse = misuse_of(kept, results)
      if misuse then
        return misuse, false
      end
      return compare.results(results, expected, replacement.tolerance, function(number)
        return sensitivity(call, values, expected[number], number)
      end)
    end)
end

---Compares the two on made-up operands, if the real ones tell too little. A trace shows none of its operators.
---@param replacement gpuhost.Replacement
---@param call gpuhost.ReplacedCall
---@return string? problem
---@return boolean? is_telling
local function run_made_up(replacement, call)
  local values = operands.made_up(call.values, call.operand_count)
  if not values then
    return nil, false
  end
  local was_observed = context.observed
  context.observed = false
  local ok, problem, is_telling = xpcall(function()
    values = call.recompute and call.recompute(values) or values
    return select(2, run_both(replacement, call, values, tables.merge(call.about)))
  end, errors.locate)
  context.observed = was_observed
  errors.rethrow(ok, problem)
  return problem and problem .. " (with random values in place of tensors whose elements are all equal)", is_telling
end

---Makes the call. Results that are all zero prove nothing, so its kind is compared until it has given others.
---@param replacement gpuhost.Replacement
---@param call gpuhost.ReplacedCall
---@return table results the replacement's
function verify.call(replacement, call)
  if context.graph then
    errors.raise(
      "the %s cannot be compared with the built-in while a graph is being captured; first call it outside, "
        .. "on tensors of the same layouts, so that it gives something other than zeros",
      replacement.label
    )
  end
  context.may_consume_saved = false
  local results, problem, is_telling = run_both(replacement, call, call.values, call.about)
  local is_made_up_telling
  if not problem then
    problem, is_made_up_telling = scope.run(span.run, verify.overhead_of(call.about), run_made_up, replacement, call)
  end
  if problem then
    error(("%sthe %s differs from the built-in: %s"):format(replacement.location, replacement.label, problem), 0)
  elseif is_telling or is_made_up_telling then
    replacement.verified:add(call.kind)
  end
  return results
end

return verify
