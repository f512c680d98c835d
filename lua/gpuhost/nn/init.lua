-- gh.nn: the common layers, and the means to write others.
local check = require("gpuhost.base.check")
local create = require("gpuhost.tensor.create")
local module = require("gpuhost.nn.module")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local vision = require("gpuhost.tensor.ops.vision")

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

---PyTorch's default initialisation of a layer that adds up this many products.
---@param terms integer
---@return fun(weight: gpuhost.Tensor)
local function uniform_for(terms)
  local bound = 1 / math.sqrt(math.max(terms, 1))
  return function(weight)
    weight:uniform_(-bound, bound)
  end
end

---A layer's weight and bias in the type of its input.
---@param layer gpuhost.Module
---@param x any
---@return gpuhost.Tensor weight
---@return gpuhost.Tensor? bias
local function weights_for(layer, x)
  local dtype = tensor.is_float(tensor.check(x).dtype) and x.dtype or layer.weight.dtype
  return layer.weight:to(dtype), layer.bias and layer.bias:to(dtype)
end

---nn.Linear(inputs, outputs, { bias, init, dtype, device }). `init` fills the weight in place. An input of
---another floating type meets a converted copy of the weights, as in mixed-precision training.
nn.Linear = module.class("Linear")

function nn.Linear:init(inputs, outputs, options)
  options = layer_options(options, { bias = check.boolean, init = check.callable }, { bias = true })
  local uniform = uniform_for(check.integer(inputs, "the number of inputs", 0))
  self.weight = new_parameter({ outputs, inputs }, options, options.init or uniform)
  self.bias = options.bias and new_parameter({ outputs }, options, uniform) or nil
end

---A table of options goes to `linear`. Any other second argument is ignored, as it may be a call's second result.
function nn.Linear:forward(x, options)
  local weight, bias = weights_for(self, x)
  return x:linear(weight, bias, check.is_plain_table(options) and options or nil)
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

local CONVOLUTION_OPTIONS = tables.merge(vision.CONVOLUTION_OPTIONS, { bias = check.boolean, init = check.callable })

---nn.Conv2d(inputs, outputs, size, { stride, padding, dilation, groups, bias, init, dtype, device }). It treats `init`
---and an input of another type as nn.Linear does.
nn.Conv2d = module.class("Conv2d")

function nn.Conv2d:init(inputs, outputs, size, options)
  size = vision.check_size(size, "the size")
  options = layer_options(options, CONVOLUTION_OPTIONS, { bias = true, groups = 1 })
  local groups = options.groups
  inputs, outputs = check.integer(inputs, "the number of inputs", 1), check.integer(outputs, "the number of outputs", 1)
  if inputs % groups ~= 0 or outputs % groups ~= 0 then
    check.fail("%d inputs and %d outputs cannot be divided into %d groups", inputs, outputs, groups)
  end
  local uniform = uniform_for(inputs / groups * size[1] * size[2])
  self.options = { stride = options.stride, padding = options.padding, dilation = options.dilation, groups = groups }
  self.weight = new_parameter({ outputs, inputs / groups, size[1], size[2] }, options, options.init or uniform)
  self.bias = options.bias and new_parameter({ outputs }, options, uniform) or nil
end

function nn.Conv2d:forward(x)
  local weight, bias = weights_for(self, x)
  return x:conv2d(weight, bias, self.options)
end

---@param class_name string
---@param method string
---@return gpuhost.Module
local function pooling(class_name, method)
  local class = module.class(class_name)
  function class:init(size, options)
    self.size, self.options = vision.check_size(size, "the size"), check.options(options, vision.POOL_OPTIONS)
  end
  function class:forward(x)
    return tensor.Tensor[method](x, self.size, self.options)
  end
  return class
end

---nn.MaxPool2d(size, { stride, padding }).
nn.MaxPool2d = pooling("MaxPool2d", "max_pool2d")
---nn.AvgPool2d(size, { stride, padding }).
nn.AvgPool2d = pooling("AvgPool2d", "avg_pool2d")

---nn.BatchNorm2d(channels, { eps, momentum, dtype, device }). After :eval() it uses its running statistics.
nn.BatchNorm2d = module.class("BatchNorm2d")

function nn.BatchNorm2d:init(channels, options)
  options = layer_options(options, vision.BATCH_NORM_OPTIONS)
  local shape = { check.integer(channels, "the number of channels", 1) }
  local placement = { dtype = options.dtype, device = options.device }
  self.eps, self.momentum = options.eps, options.momentum
  self.weight = new_parameter(shape, options, ones)
  self.bias = new_parameter(shape, options, tensor.Tensor.zero_)
  self.running_mean, self.running_var = create.zeros(shape, placement), create.ones(shape, placement)
  self.num_batches_tracked = create.zeros({}, { dtype = "i64", device = options.device })
end

function nn.BatchNorm2d:forward(x)
  if tensor.check(x):dim() ~= 4 or x:size(1) ~= self.weight:size(0) then
    local message = "BatchNorm2d takes [batch, %d, height, width], got shape %s"
    check.fail(message, self.weight:size(0), tensor.shape_text(x:shape()))
  end
  local options = { training = self.training, momentum = self.momentum, eps = self.eps }
  local result = x:batch_norm(self.running_mean, self.running_var, self.weight, self.bias, options)
  if self.training then
    self.num_batches_tracked:add_(1)
  end
  return result
end

---nn.Dropout(p), with p = 0.5 by default. After :eval() it returns its input.
nn.Dropout = module.class("Dropout")

function nn.Dropout:init(p)
  self.p = check.that(p == nil or type(p) == "number" and p >= 0 and p <= 1, p, "p", "a number from 0 to 1") or 0.5
end

function nn.Dropout:forward(x)
  return self.training and tensor.check(x):dropout(self.p) or tensor.check(x)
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
