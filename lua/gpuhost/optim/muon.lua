-- Muon as nanochat has it: Nesterov momentum, Polar Express orthogonalisation, NorMuon's evening out of rows
-- or columns, and cautious weight decay.
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local create = require("gpuhost.tensor.create")
local dispatch = require("gpuhost.tensor.dispatch")
local optimizer = require("gpuhost.optim.optimizer")
local scope = require("gpuhost.tensor.scope")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local POLAR_EXPRESS = {
  { 8.156554524902461, -22.48329292557795, 15.878769915207462 },
  { 4.042929935166739, -2.808917465908714, 0.5000178451051316 },
  { 3.8916678022926607, -2.772484153217685, 0.5060648178503393 },
  { 3.285753657755655, -2.3681294933425376, 0.46449024233003106 },
  { 2.3465413258596377, -1.7097828382687081, 0.42323551169305323 },
}

---Matrices that are alike, with what belongs to each. They share their kernels, but no statistic.
---@class gpuhost.MuonStack
---@field parameters gpuhost.Tensor[]
---@field grads gpuhost.Tensor[]
---@field momenta gpuhost.Tensor[]
---@field moments gpuhost.Tensor[]

local add_momentum = optimizer.operator("muon_momentum", function(directions, stack, group)
  dispatch.update_lists("muon_momentum", { beta1 = group.momentum }, { stack.momenta, directions }, stack.grads)
end)

---alpha * a @ b + beta * c on stacks of matrices, for a result that is known to be symmetric.
---@param a gpuhost.Tensor
---@param b gpuhost.Tensor
---@param c? gpuhost.Tensor
---@param alpha? number
---@param beta? number
---@return gpuhost.Tensor
local function symmetric(a, b, c, alpha, beta)
  return (dispatch.launch("matmul", { alpha = alpha or 1, beta = beta, symmetric = true }, a, b, c))
end

---Rounds `first` to `last` on a stack of matrices. A round is X <- P X, with P = a + b A + c A^2 and A = X X',
---or the transpose of all that if X is tall. The next round's A is P A P, and all these commute, so several
---rounds need the large X only at their start and their end.
---@param x gpuhost.Tensor
---@param first integer
---@param last integer
---@return gpuhost.Tensor
local function polar_rounds(x, first, last)
  local is_tall, flipped = x:size(1) > x:size(2), x:transpose(1, 2)
  local gram = is_tall and symmetric(flipped, x) or symmetric(x, flipped)
  local scale, rest -- The product of the Ps so far is scale + rest.
  for round = first, last do
    local a, b, c = unpack(POLAR_EXPRESS[round])
    local z = symmetric(gram, gram, gram, c, b)
    if round < last then
      local half = symmetric(z, gram, gram, 1, a)
      gram = symmetric(half, z, half, 1, a)
    end
    scale, rest = (scale or 1) * a, rest and symmetric(z, rest, rest, 1, a):add_(z:mul_(scale)) or z
  end
  return (dispatch.launch("matmul", { alpha = 1, beta = scale }, is_tall and x or rest, is_tall and rest or x, x))
end

-- Joining rounds saves work on oblong matrices, but squares the growth of rounding errors. f32 can afford that
-- for up to three rounds, and 16-bit types not at all.
local SINGLE_ROUNDS, JOINED_ROUNDS = { 1, 2, 3, 4, 5 }, { 2, 5 }

-- Frees its argument.
local orthogonalize = optimizer.operator("muon_orthogonalize", function(x)
  local is_oblong = math.max(x:size(1), x:size(2)) >= 2 * math.min(x:size(1), x:size(2))
  local first = 1
  for _, last in ipairs(is_oblong and x.dtype == "f32" and JOINED_ROUNDS or SINGLE_ROUNDS) do
    local previous = x
    x, first = scope.run(polar_rounds, x, first, last), last + 1
    previous:free()
  end
  return x
end)

local apply = optimizer.operator("muon_update", function(directions, stack, group, lr)
  dispatch.update_lists("muon_update", {
    beta2 = group.beta2,
    weight_decay = group.weight_decay,
    lr_scale = math.sqrt(math.max(1, directions:size(1) / directions:size(2))),
  }, { stack.parameters, stack.moments }, directions, lr)
end)

---@param x gpuhost.Tensor
---@return string
local function layout_text(x)
  local parts = { x.dtype }
  for axis = 0, x:dim() - 1 do
    parts[#parts + 1] = x:size(axis) .. ":" .. x:stride(axis)
  end
  return table.concat(parts, " ")
end

---@param parameters gpuhost.Tensor[]
---@param state table
---@return gpuhost.MuonStack[]
local function stacks_of(parameters, state)
  local stacks, open = {}, {}
  for _, parameter in ipairs(parameters) do
    local own = { parameter, parameter.grad, state[parameter].momentum_buffer, state[parameter].second_moment }
    local key = table.concat(tables.map(own, layout_text), ", ")
    if not open[key] or #open[key].parameters == C.GH_MAX_LISTED then
      open[key] = { parameters = {}, grads = {}, momenta = {}, moments = {} }
      stacks[#stacks + 1] = open[key]
    end
    local stack, last = open[key], #open[key].parameters + 1
    stack.parameters[last], stack.grads[last], stack.momenta[last], stack.moments[last] = unpack(own)
  end
  return stacks
end

---@type gpuhost.Method
return {
  name = "Muon",
  checkers = {
    momentum = optimizer.check_rate,
    beta2 = optimizer.check_rate,
    dtype = check.one_of({ "f32", "bf16", "f16" }),
  },
  defaults = { lr = 0.02, momentum = 0.95, beta2 = 0.9, weight_decay = 0, dtype = "f32" },
  new_state = function(parameter)
    if parameter:dim() ~= 2 then
      check.fail("Muon takes only matrices, got shape %s", tensor.shape_text(parameter:shape()))
    end
    return {
      momentum_buffer = create.zeros_like(parameter, { dtype = "f32" }),
      second_moment = create.zeros({ math.max(unpack(parameter:shape())) }, { device = parameter.device }),
    }
  end,
  update = function(parameters, state, group, lr)
    for _, stack in ipairs(stacks_of(parameters, state)) do
      local first = stack.parameters[1]
      local directions = dispatch.allocate({ #stack.parameters, unpack(first:shape()) }, group.dtype, first.device)
      add_momentum(directions, stack, group)
      directions = orthogonalize(directions)
      apply(directions, stack, group, lr)
      directions:free()
    end
  end,
}
