-- gh.nn: the common layers, and the means to write others.
local check = require("gpuhost.base.check")
local create = require("gpuhost.tensor.create")
local module = require("gpuhost.nn.module")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local nn = { module = module.class, parameter = module.parameter }

local PLACEMENT = { dtype = tensor.check_dtype, device = check.text }

---@param options any
---@param own table the checkers besides dtype and device
---@param defaults table?
---@return table
local function layer_options(options, own, defaults)
  return check.options(options, tables.merge(PLACEMENT, own), defaults)
end

---@param shape integer[]
---@param options table
---@param fill fun(weight: gpuhost.Tensor): any fills it in place, or returns its values
---@return gpuhost.Tensor
local function new_parameter(shape, options, fill)
  local weight = create.empty(shape, { dtype = options.dtype, device = options.device })
  local returned = fill(weight)
  if tensor.is_tensor(returned) and returned ~= weight then
    weight:copy_(returned:detach())
  end
  return module.parameter(weight)
end

---@param weight gpuhost.Tensor
local function ones(weight)
  weight:fill_(1)
end

---nn.Linear(inputs, outputs, { bias, init, dtype, device }). `init` fills the weight in place. An input of
---another floating type meets a converted copy of the weights, as in mixed-precision training.
nn.Linear = module.class("Linear")

function nn.Linear:init(inputs, outputs, options)
  options = layer_options(options, { bias = check.boolean, init = check.callable }, { bias = true })
  local bound = 1 / math.sqrt(math.max(check.integer(inputs, "the number of inputs", 0), 1))
  local function uniform(weight)
    weight:uniform_(-bound, bound)
  end
  self.weight = new_parameter({ outputs, inputs }, options, options.init or uniform)
  self.bias = options.bias and new_parameter({ outputs }, options, uniform) or nil
end

function nn.Linear:forward(x)
  local dtype = tensor.is_float(tensor.check(x).dtype) and x.dtype or self.weight.dtype
  return x:linear(self.weight:to(dtype), self.bias and self.bias:to(dtype))
end

---nn.Embedding(rows, width, { vocab_size, init, dtype, device }). Rows from vocab_size on are padding.
nn.Embedding = module.class("Embedding")

function nn.Embedding:init(rows, width, options)
  options = layer_options(options, { init = check.callable, vocab_size = check.count })
  self.vocab_size = options.vocab_size
  self.weight = new_parameter({ rows, width }, options, options.init or tensor.Tensor.normal_)
end

function nn.Embedding:forward(ids)
  return tensor.check(ids, "the ids"):embedding(self.weight, { vocab_size = self.vocab_size })
end

---nn.LayerNorm(width, { eps, bias, dtype, device }).
nn.LayerNorm = module.class("LayerNorm")

function nn.LayerNorm:init(width, options)
  options = layer_options(options, { eps = check.not_negative, bias = check.boolean }, { bias = true })
  self.eps = options.eps
  self.weight = new_parameter({ width }, options, ones)
  self.bias = options.bias and new_parameter({ width }, options, tensor.Tensor.zero_) or nil
end

function nn.LayerNorm:forward(x)
  return tensor.check(x):layer_norm(self.weight, self.bias, { eps = self.eps })
end

---nn.RMSNorm(width, { eps, dtype, device }).
nn.RMSNorm = module.class("RMSNorm")

function nn.RMSNorm:init(width, options)
  options = layer_options(options, { eps = check.not_negative })
  self.eps = options.eps
  self.weight = new_parameter({ width }, options, ones)
end

function nn.RMSNorm:forward(x)
  return tensor.check(x):rms_norm(self.weight, { eps = self.eps })
end

---nn.Sequential(layer, ...), or a list of them: modules or plain functions, named 0, 1, 2, ...
nn.Sequential = module.class("Sequential")

function nn.Sequential:init(...)
  local layers = check.is_plain_table((...)) and ... or tables.pack(...)
  for i = 1, layers.n or #layers do
    if type(layers[i]) == "table" and rawget(layers[i], "class_name") then
      check.fail("layer %d is the class %s; call it to make a layer", i - 1, layers[i].class_name)
    end
    self[i - 1] = check.callable(layers[i], "each layer")
  end
end

function nn.Sequential:forward(x)
  local position = self[0] and 0 or 1 -- table.insert starts an empty one at 1.
  while self[position] do
    x, position = self[position](x), position + 1
  end
  return x
end

---@param class_name string
---@param method string
---@return gpuhost.Module
local function activation(class_name, method)
  local class = module.class(class_name)
  function class:init(options)
    self.options = options
  end
  function class:forward(x)
    return tensor.Tensor[method](x, self.options)
  end
  return class
end

nn.ReLU = activation("ReLU", "relu")
nn.GELU = activation("GELU", "gelu")
nn.SiLU = activation("SiLU", "silu")
nn.Tanh = activation("Tanh", "tanh")
nn.Sigmoid = activation("Sigmoid", "sigmoid")

return nn
