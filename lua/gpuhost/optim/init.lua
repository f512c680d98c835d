-- gh.optim. SGD, Adam and AdamW have PyTorch's formulas and defaults.
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local create = require("gpuhost.tensor.create")
local dispatch = require("gpuhost.tensor.dispatch")
local optimizer = require("gpuhost.optim.optimizer")

local optim = { combine = optimizer.combine }

local sgd_step = optimizer.operator("sgd_step", function(parameter, state, group, lr)
  local attributes = { beta1 = group.momentum, weight_decay = group.weight_decay, nesterov = group.nesterov }
  if group.momentum > 0 and not state.momentum_buffer then
    if context.graph then
      check.fail("SGD cannot gain momentum while a graph is being captured; take one step before")
    end
    state.momentum_buffer = create.zeros_like(parameter):persist()
  end
  dispatch.update("sgd", attributes, { parameter, state.momentum_buffer }, parameter.grad, lr)
end)

---Stochastic gradient descent. Options: lr (0.001), momentum (0), nesterov (false), weight_decay (0).
---@type gpuhost.OptimizerClass
optim.SGD = optimizer.constructor({
  name = "SGD",
  checkers = { momentum = check.not_negative, nesterov = check.boolean },
  defaults = { lr = 1e-3, momentum = 0, nesterov = false, weight_decay = 0 },
  new_state = function(parameter, group)
    return { momentum_buffer = group.momentum > 0 and create.zeros_like(parameter) or nil }
  end,
  update = function(parameters, state, group, lr)
    for _, parameter in ipairs(parameters) do
      sgd_step(parameter, state[parameter], group, lr)
    end
  end,
})

---@param value any
---@param role string
---@return number[]
local function check_betas(value, role)
  check.that(check.is_plain_table(value) and #value == 2, value, role, "a list of two numbers")
  return { optimizer.check_rate(value[1], "each beta"), optimizer.check_rate(value[2], "each beta") }
end

---@param name string
---@param decoupled boolean
---@param default_decay number
---@return gpuhost.OptimizerClass
local function adam(name, decoupled, default_decay)
  local step = optimizer.operator(name:lower() .. "_step", function(parameter, state, group, lr)
    dispatch.update("adam", {
      beta1 = group.betas[1],
      beta2 = group.betas[2],
      eps = group.eps,
      weight_decay = group.weight_decay,
      decoupled = decoupled,
    }, { parameter, state.exp_avg, state.exp_avg_sq }, parameter.grad, lr, state.step:add_(1))
  end)
  return optimizer.constructor({
    name = name,
    checkers = { betas = check_betas, eps = check.not_negative },
    defaults = { lr = 1e-3, betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = default_decay },
    new_state = function(parameter)
      -- The square of a small gradient is zero in f16, and the update would then be huge.
      local options = { dtype = parameter.dtype == "f16" and "f32" or parameter.dtype }
      return {
        step = create.zeros({}, { dtype = "i64", device = parameter.device }),
        exp_avg = create.zeros_like(parameter, options),
        exp_avg_sq = create.zeros_like(parameter, options),
      }
    end,
    update = function(parameters, state, group, lr)
      for _, parameter in ipairs(parameters) do
        step(parameter, state[parameter], group, lr)
      end
    end,
  })
end

---Options: lr (0.001), betas ({ 0.9, 0.999 }), eps (1e-8), weight_decay (0, added to the gradient).
optim.Adam = adam("Adam", false, 0)
---Options: as Adam's, but weight_decay (0.01) shrinks the weights directly.
optim.AdamW = adam("AdamW", true, 0.01)
---nanochat's Muon, for matrices. Options: lr (0.02), momentum (0.95), beta2 (0.9), weight_decay (0), and
---dtype (f32), the type in which updates are orthogonalised.
---@type gpuhost.OptimizerClass
optim.Muon = optimizer.constructor(require("gpuhost.optim.muon"))

return optim
