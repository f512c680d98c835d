-- Operators on images, whose axes are batch, channel, height and width: convolution, pooling and batch norm.
local C = require("gpuhost.base.capi")
local arguments = require("gpuhost.tensor.ops.arguments")
local check = require("gpuhost.base.check")
local dispatch = require("gpuhost.tensor.dispatch")
local layout = require("gpuhost.tensor.autograd.layout")
local operator = require("gpuhost.tensor.operator")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local vision = {}

---@class gpuhost.Tensor
local Tensor = tensor.Tensor
local launch, wants = dispatch.launch, arguments.wants_grad

---@alias gpuhost.Pair integer|integer[] one number for both, or { height, width }

-- oneDNN's time to plan grows with the padding and the dilation.
local LARGEST_SIZE, LARGEST_GAP = 2 ^ 30, 2 ^ 14

---A checker that gives { height, width }.
---@param least integer
---@param most integer
---@return fun(value: any, role: string): integer[]
local function pair_from(least, most)
  return function(value, role)
    local is_list = check.is_plain_table(value) and (#value == 1 or #value == 2)
    check.that(is_list or type(value) == "number", value, role, "an integer or a list of two")
    local pair = is_list and { value[1], value[#value] } or { value, value }
    for _, size in ipairs(pair) do
      check.that(check.integer(size, role, least) <= most, size, role, "at most " .. most)
    end
    return pair
  end
end

---Checks the size of a window.
vision.check_size = pair_from(1, LARGEST_SIZE)

vision.POOL_OPTIONS = { stride = vision.check_size, padding = pair_from(0, LARGEST_GAP) }
vision.CONVOLUTION_OPTIONS = tables.merge(vision.POOL_OPTIONS, {
  dilation = pair_from(1, LARGEST_GAP),
  groups = function(value, role)
    return check.integer(value, role, 1)
  end,
})
local CONVOLUTION_DEFAULTS = { stride = { 1, 1 }, padding = { 0, 0 }, dilation = { 1, 1 }, groups = 1 }

---@param value any
---@param role string
---@return gpuhost.Tensor?
local function optional_tensor(value, role)
  return value ~= nil and tensor.check(value, role) or nil
end

---The attributes of a kernel that computes the gradient of `target`.
---@param options table
---@param target any a tensor, or the layout that the tape kept of it
---@return table
local function for_gradient_of(options, target)
  local form = tensor.is_tensor(target) and layout.of(target) or target
  local extent = { form.sizes[#form.sizes - 1], form.sizes[#form.sizes] }
  return tables.merge(options, { gradient = { extent = extent, channels_last = form.is_channels_last } })
end

---The same values with each pixel's channels side by side in memory; the tensor itself if they lie so already.
---Convolutions are fastest that way, and they, pooling, batch norm and elementwise operators keep the layout.
---@type fun(x: gpuhost.Tensor): gpuhost.Tensor
Tensor.channels_last = operator.define_unless("channels_last", function(x)
  return C.gh_tensor_is_channels_last(x.handle)
end, {
  has_temporaries = true,
  prepare = function(x)
    if tensor.check(x):dim() ~= 4 then
      check.fail("the input must be [batch, channels, height, width], got shape %s", tensor.shape_text(x:shape()))
    end
    return x
  end,
  forward = function(x)
    local pixels = dispatch.allocate({ x:size(0), x:size(2), x:size(3), x:size(1) }, x.dtype, x.device)
    return dispatch.update("copy", nil, { pixels:permute(0, 3, 1, 2) }, x)
  end,
  backward = function(grad)
    return grad
  end,
})

---@alias gpuhost.ConvolutionOptions { stride?: gpuhost.Pair, padding?: gpuhost.Pair, dilation?: gpuhost.Pair, groups?: integer }

---Slides the filters of a weight [outputs, inputs / groups, height, width] over images that are padded with zeros.
---The options may come in the place of the bias.
---@type fun(x: gpuhost.Tensor, weight: gpuhost.Tensor, bias?: table, options?: gpuhost.ConvolutionOptions): gpuhost.Tensor
Tensor.conv2d = operator.define("conv2d", {
  prepare = function(x, weight, bias, options)
    if options == nil and check.is_plain_table(bias) then
      bias, options = nil, bias
    end
    options = check.options(options, vision.CONVOLUTION_OPTIONS, CONVOLUTION_DEFAULTS)
    return tensor.check(x), tensor.check(weight, "the weight"), optional_tensor(bias, "the bias"), options
  end,
  forward = function(x, weight, bias, options)
    return (launch("conv2d", options, x, weight, bias))
  end,
  needs = { { 2 }, { 1 } },
  backward = function(grad, x, weight, bias, options)
    return x.requires_grad and launch("conv2d_backward_input", for_gradient_of(options, x), grad, weight),
      weight.requires_grad and launch("conv2d_backward_weight", for_gradient_of(options, weight), grad, x),
      wants(bias) and grad:sum(grad:dim() == 4 and { 0, 2, 3 } or { 1, 2 })
  end,
})

---@alias gpuhost.PoolOptions { stride?: gpuhost.Pair, padding?: gpuhost.Pair }
---@alias gpuhost.Pool fun(x: gpuhost.Tensor, size: gpuhost.Pair, options?: gpuhost.PoolOptions): gpuhost.Tensor

---@param name string
---@param needs_input boolean whether the gradient reads the input
---@return gpuhost.Pool
local function pooling(name, needs_input)
  return operator.define(name, {
    prepare = function(x, size, options)
      size = vision.check_size(size, "the size")
      return tensor.check(x), size, check.options(options, vision.POOL_OPTIONS, { stride = size, padding = { 0, 0 } })
    end,
    forward = function(x, size, options)
      return (launch(name, tables.merge(options, { size = size }), x))
    end,
    needs = needs_input and { { 1 } } or nil,
    backward = function(grad, x, size, options)
      local attributes = for_gradient_of(tables.merge(options, { size = size }), x)
      return (launch(name .. "_backward", attributes, grad, needs_input and x or nil))
    end,
  })
end

---The largest value of each window. The stride is the window's size by default, and the padding never wins.
Tensor.max_pool2d = pooling("max_pool2d", true)
---The mean of each window. The stride is the window's size by default, and the padding counts as zeros.
Tensor.avg_pool2d = pooling("avg_pool2d", false)

vision.BATCH_NORM_OPTIONS = {
  eps = check.not_negative,
  momentum = function(value, role)
    return check.that(type(value) == "number" and value >= 0 and value <= 1, value, role, "a number from 0 to 1")
  end,
}
local BATCH_NORM_OPTIONS = tables.merge(vision.BATCH_NORM_OPTIONS, { training = check.boolean })
local BATCH_NORM_DEFAULTS = { training = false, momentum = 0.1, eps = 1e-5 }
local BATCH_NORM_ROLES = { "the running mean", "the running variance", "the weight", "the bias" }

---The options may come in the place of any tensor after x.
---@param x any
---@param ... any
---@return any ...
local function prepare_batch_norm(x, ...)
  local given, options = {}, select(5, ...)
  for i, role in ipairs(BATCH_NORM_ROLES) do
    local value = select(i, ...)
    if options == nil and check.is_plain_table(value) then
      options = value
    else
      given[i] = optional_tensor(value, role)
    end
  end
  options = check.options(options, BATCH_NORM_OPTIONS, BATCH_NORM_DEFAULTS)
  local mean, variance = given[1], given[2]
  if not (mean and variance) and (mean or variance or not options.training) then
    check.fail("give a running mean and a running variance, or neither and { training = true }")
  elseif wants(mean) or wants(variance) then
    check.fail("the running mean and variance cannot require a gradient; the weight and the bias come after them")
  end
  return tensor.check(x), mean, variance, given[3], given[4], options
end

---@alias gpuhost.BatchNormOptions { training?: boolean, momentum?: number, eps?: number }

---x:batch_norm(running_mean, running_var, weight, bias, options).
---Centres and scales each channel (axis 1), then applies a weight and a bias if given. In training it uses the batch's
---own mean and variance, and moves the running ones towards them in place; otherwise it uses the running ones.
---@type fun(x: gpuhost.Tensor, ...: gpuhost.Tensor|gpuhost.BatchNormOptions|nil): gpuhost.Tensor
Tensor.batch_norm = operator.define("batch_norm", {
  arity = 6,
  is_fixed = true,
  result_count = 1,
  prepare = prepare_batch_norm,
  forward = function(x, mean, variance, weight, bias, options)
    if options.training then
      local moments = dispatch.allocate({ 2, x:dim() > 1 and x:size(1) or 0 }, "f32", x.device)
      dispatch.update("batch_norm_moments", options, { moments, mean, variance }, x, weight, bias)
      mean, variance = moments:select(0, 0), moments:select(0, 1)
    end
    return launch("batch_norm", options, x, mean, variance, weight, bias)
  end,
  needs = { [1] = { 1, 4, 8 }, [4] = { 1, 4, 8 }, [5] = { 1, 4, 8 } },
  backward = function(grad, x, _, _, weight, _, options, _, scaling)
    local x_grad, weight_grad, bias_grad = launch("batch_norm_backward", options, grad, x, scaling, weight)
    return x_grad, nil, nil, weight_grad, bias_grad
  end,
})

return vision
