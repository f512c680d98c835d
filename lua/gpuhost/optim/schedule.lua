-- Learning-rate schedules. A rate depends on the step's number alone, so a schedule has no state to save.
local check = require("gpuhost.base.check")
local tables = require("gpuhost.base.tables")

local schedule = { SHAPES = { "constant", "linear", "cosine" } }

-- From 1 to 0 as the progress goes from 0 to 1, except for the first.
local DECAYS = {
  constant = function()
    return 1
  end,
  linear = function(progress)
    return 1 - progress
  end,
  cosine = function(progress)
    return (1 + math.cos(math.pi * progress)) / 2
  end,
}

---@class gpuhost.ScheduleOptions
---@field shape? "constant"|"linear"|"cosine"
---@field warmup_steps? integer step i of them has (i + 1) / warmup_steps of the rate
---@field decay_steps? integer the step, counted from 0 with the warm-up, at which the decay ends
---@field final_share? number of the rate, from then on

local OPTIONS = {
  shape = check.one_of(schedule.SHAPES),
  warmup_steps = check.count,
  decay_steps = check.count,
  final_share = check.not_negative,
}

---Gives a function that sets each group's rate for a step, in proportion to the rate that it has now.
---@param optimizer gpuhost.Optimizer
---@param options gpuhost.ScheduleOptions
---@return fun(step: integer): number set_rates it returns the share of the full rate
function schedule.new(optimizer, options)
  local plan = check.options(options, OPTIONS, { shape = "constant", warmup_steps = 0, final_share = 0 })
  local end_step = plan.shape == "constant" and 0 or check.count(plan.decay_steps, "decay_steps")
  local full_rates = tables.pluck(optimizer.param_groups, "lr")
  return function(step)
    local share
    if check.count(step, "the step") < plan.warmup_steps then
      share = (step + 1) / plan.warmup_steps
    else
      local progress = step >= end_step and 1 or (step - plan.warmup_steps) / (end_step - plan.warmup_steps)
      local decay = DECAYS[plan.shape](progress)
      share = decay + (1 - decay) * plan.final_share
    end
    for i, group in ipairs(optimizer.param_groups) do
      group.lr = full_rates[i] * share
    end
    return share
  end
end

return schedule
