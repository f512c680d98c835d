-- What all optimizers share: parameter groups, state and the step's ranges.
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local create = require("gpuhost.tensor.create")
local errors = require("gpuhost.base.errors")
local json = require("gpuhost.base.json")
local module = require("gpuhost.nn.module")
local names = require("gpuhost.base.names")
local operator = require("gpuhost.tensor.operator")
local ranges = require("gpuhost.session.ranges")
local scope = require("gpuhost.tensor.scope")
local state_dicts = require("gpuhost.nn.state_dicts")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local optimizer = {}

---Parameters with their own options. Change `lr` between steps to follow a schedule.
---@class gpuhost.ParameterGroup
---@field params gpuhost.Tensor[]
---@field name? string the range that the group's work is shown under
---@field lr? number
---@field [string] any

---@class gpuhost.Method
---@field name string
---@field checkers table<string, function>
---@field defaults table
---@field new_state fun(parameter: gpuhost.Tensor, group: gpuhost.ParameterGroup): table<string, gpuhost.Tensor>
---@field update fun(parameters: gpuhost.Tensor[], state: table, group: gpuhost.ParameterGroup, lr: gpuhost.Tensor)

---@class gpuhost.Optimizer
---@field param_groups gpuhost.ParameterGroup[]
---@field state table<gpuhost.Tensor, table<string, gpuhost.Tensor>> by parameter
---@field methods table<gpuhost.ParameterGroup, gpuhost.Method> the library's own, like `rates`
---@field rates table<gpuhost.ParameterGroup, { value: number, tensor: gpuhost.Tensor }>
local Optimizer = {}
Optimizer.__index = Optimizer

function Optimizer.__newindex(self, key, value)
  if self.param_groups[1] and self.param_groups[1][key] ~= nil then
    errors.raise("an optimizer has no '%s'; set it in each of its param_groups", key)
  end
  rawset(self, key, value)
end

---@param self any
---@return gpuhost.ParameterGroup[]
local function groups_of(self)
  return check.that(getmetatable(self) == Optimizer, self, "what stands before the colon", "an optimizer").param_groups
end

---@param value any
---@param role string
---@return number
function optimizer.check_rate(value, role)
  return check.that(type(value) == "number" and value >= 0 and value < 1, value, role, "at least 0 and below 1")
end

---An operator that writes to parameters and state; scripts reach it only through an optimizer.
---@param name string
---@param forward function
---@return function
function optimizer.operator(name, forward)
  return operator.create(name, { has_temporaries = true, forward = forward })
end

local set_rate = optimizer.operator("set_lr", function(rate, value)
  rate:fill_(value)
end)

---The rate lives on the device, where a replayed step can still see it change.
---@param rate { value: number, tensor: gpuhost.Tensor }
---@param group gpuhost.ParameterGroup
local function update_rate(rate, group)
  if rate.value ~= group.lr then
    set_rate(rate.tensor, check.not_negative(group.lr, "lr"))
    rate.value = group.lr
  end
end

---What a graph must do before each replay of a group's step. Options other than lr are fixed in its kernels.
---@param self gpuhost.Optimizer
---@param group gpuhost.ParameterGroup
---@return function
local function replay_check(self, group)
  local captured = {}
  for key in pairs(self.methods[group].defaults) do
    captured[key] = key ~= "lr" and (type(group[key]) == "table" and tables.join(group[key]) or group[key])
  end
  captured.lr = nil
  return function()
    update_rate(self.rates[group], group)
    for key, value in pairs(captured) do
      local now = group[key]
      if
        now ~= value
        and not (type(value) == "table" and type(now) == "table" and now[1] == value[1] and now[2] == value[2])
      then
        errors.raise(
          "%s was %s when the graph was captured, and only lr can change between replays; capture it again",
          key,
          json.encode(value)
        )
      end
    end
  end
end

---@param self gpuhost.Optimizer
---@param group gpuhost.ParameterGroup
local function step_group(self, group)
  local ready = {}
  for _, parameter in ipairs(group.params) do
    ready[#ready + 1] = parameter.grad and parameter or nil
  end
  if #ready == 0 then
    return
  elseif context.graph then
    table.insert(context.graph.before_replay, replay_check(self, group))
  else
    update_rate(self.rates[group], group)
  end
  self.methods[group].update(ready, self.state, group, self.rates[group].tensor)
end

---Updates every parameter that has a gradient.
---@param surplus? nil
function Optimizer:step(surplus)
  check.that(surplus == nil, surplus, "the argument of step", "absent")
  for _, group in ipairs(groups_of(self)) do
    if not self.methods[group] then
      errors.raise("a group cannot be added to param_groups; gh.optim.combine joins optimizers")
    end
    local method = self.methods[group].name
    ranges.run(names.intern(group.name and method .. " " .. group.name or method), scope.run, step_group, self, group)
  end
end

local clip = optimizer.operator("clip_grad_norm", function(grads, max_norm)
  local squares = tables.map(grads, function(grad)
    return scope.run(function()
      return grad:to("f32"):square():sum()
    end)
  end)
  local norm = operator.functions.stack(squares):sum():sqrt()
  if max_norm < math.huge then
    local scale = (max_norm / (norm + 1e-6)):clamp(nil, 1)
    for _, grad in ipairs(grads) do
      grad:mul_(scale)
    end
  end
  return norm
end)

---Scales all gradients so that their joint L2 norm is at most `max_norm`; math.huge only measures it. It does not
---wait for the device, so a graph can hold it.
---@param max_norm number
---@return gpuhost.Tensor norm before the scaling
function Optimizer:clip_grad_norm_(max_norm)
  local grads = {}
  for _, group in ipairs(groups_of(self)) do
    for _, parameter in ipairs(group.params) do
      grads[#grads + 1] = parameter.grad
    end
  end
  check.not_negative(max_norm, "max_norm")
  return #grads > 0 and clip(grads, max_norm) or create.zeros({})
end

---The state's own tensors by name, such as "up.weight.exp_avg", ready for gh.save.
---@param model gpuhost.Module gives the parameters their names
---@return table<string, gpuhost.Tensor>
function Optimizer:state_dict(model)
  groups_of(self)
  local names_of, state = {}, {}
  for name, parameter in module.check(model, "the model"):named_parameters() do
    names_of[parameter] = name
  end
  for parameter, parts in pairs(self.state) do
    if not names_of[parameter] then
      local message = "the optimizer has a parameter of shape %s that the model lacks"
      errors.raise(message, tensor.shape_text(parameter:shape()))
    end
    for key, part in pairs(parts) do
      state[names_of[parameter] .. "." .. key] = part
    end
  end
  return state
end

---Copies in what state_dict gave. Nothing changes unless all names and shapes match.
---@param model gpuhost.Module
---@param tensors table<string, gpuhost.Tensor>
function Optimizer:load_state_dict(model, tensors)
  state_dicts.load(Optimizer.state_dict(self, model), check.table(tensors, "the state"), "optimizer")
end

---Releases the gradients.
function Optimizer:zero_grad()
  for _, group in ipairs(groups_of(self)) do
    module.release_gradients(group.params)
  end
end

---@return gpuhost.Optimizer
local function empty()
  return setmetatable({ param_groups = {}, state = {}, methods = {}, rates = {} }, Optimizer)
end

---@param self gpuhost.Optimizer
---@param parameter gpuhost.Tensor
---@param state table<string, gpuhost.Tensor>
local function add_state(self, parameter, state)
  if self.state[parameter] then
    errors.raise("a parameter of shape %s is given to the optimizer twice", tensor.shape_text(parameter:shape()))
  end
  self.state[parameter] = state
end

---@param self gpuhost.Optimizer
---@param method gpuhost.Method
---@param group gpuhost.ParameterGroup
local function add_group(self, method, group)
  group.params = tables.join(check.table(group.params, "params"))
  for _, parameter in ipairs(group.params) do
    if tensor.check(parameter, "each parameter").node or not tensor.is_float(parameter.dtype) then
      errors.raise("%s: a parameter must be a floating tensor that no operator computed", method.name)
    end
    add_state(self, parameter:persist(), method.new_state(parameter, group))
    for _, part in pairs(self.state[parameter]) do
      part:persist()
    end
  end
  local rate = create.full({}, group.lr, { device = group.params[1] and group.params[1].device }):persist()
  self.param_groups[#self.param_groups + 1] = group
  self.methods[group], self.rates[group] = method, { value = group.lr, tensor = rate }
end

---@alias gpuhost.Parameters gpuhost.Tensor[]|gpuhost.ParameterGroup[]
---@alias gpuhost.OptimizerClass fun(params: gpuhost.Parameters, options?: table): gpuhost.Optimizer

---Makes the constructor of an optimizer. All state is allocated there, so every step has the same peak.
---@param method gpuhost.Method
---@return gpuhost.OptimizerClass
function optimizer.constructor(method)
  local checkers = tables.merge(method.checkers, { lr = check.not_negative, weight_decay = check.not_negative })
  local group_checkers = tables.merge(checkers, { params = check.table, name = check.text })
  return function(params, options)
    local defaults, self = check.options(options, checkers, method.defaults), empty()
    check.that(check.is_plain_table(params) and #params > 0, params, "the parameters", "a list that is not empty")
    for _, group in ipairs(tensor.is_tensor(params[1]) and { { params = params } } or params) do
      add_group(self, method, check.options(group, group_checkers, defaults))
    end
    return self
  end
end

---One optimizer that steps several, in order.
---@param parts gpuhost.Optimizer[]
---@return gpuhost.Optimizer
function optimizer.combine(parts)
  local self = empty()
  for _, part in ipairs(check.table(parts, "the optimizers")) do
    check.that(getmetatable(part) == Optimizer, part, "each item", "an optimizer")
    self.param_groups = tables.join(self.param_groups, part.param_groups)
    self.methods, self.rates = tables.merge(self.methods, part.methods), tables.merge(self.rates, part.rates)
    for parameter, state in pairs(part.state) do
      add_state(self, parameter, state)
    end
  end
  return self
end

return optimizer
