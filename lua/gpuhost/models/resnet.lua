-- ResNet, with the stride in a bottleneck's 3 x 3 convolution. Its parameters have timm's and torchvision's names.
--
-- Reports name the lines of this file, which is why results stand in parentheses: see nanochat.lua.
local check = require("gpuhost.base.check")
local common = require("gpuhost.models.common")
local gh = require("gpuhost")
local resnet_weights = require("gpuhost.models.resnet_weights")
local state_dicts = require("gpuhost.nn.state_dicts")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local nn = gh.nn

local STEM_WIDTH = 64
-- A block's convolutions have these sizes. Its last one makes `expansion` times the stage's width.
local BASIC, BOTTLENECK = { sizes = { 3, 3 }, expansion = 1 }, { sizes = { 1, 3, 1 }, expansion = 4 }
local ARCHITECTURES = {
  resnet18 = { block = BASIC, counts = { 2, 2, 2, 2 } },
  resnet34 = { block = BASIC, counts = { 3, 4, 6, 3 } },
  resnet50 = { block = BOTTLENECK, counts = { 3, 4, 6, 3 } },
  resnet101 = { block = BOTTLENECK, counts = { 3, 4, 23, 3 } },
}

local resnet = { NAMES = { "resnet18", "resnet34", "resnet50", "resnet101" } }

---@class gpuhost.ResnetConfig
---@field architecture? string one of resnet.NAMES; resnet18 by default
---@field num_classes? integer 1000 by default
---@field dtype? "f32"|"bf16"|"f16" of the activations; by default that of the parameters, which start as f32

local CONFIG = {
  architecture = check.one_of(resnet.NAMES),
  num_classes = common.at_least(1),
  dtype = check.one_of({ "f32", "bf16", "f16" }),
}

---Checks the options and fills in the defaults.
---@param options? gpuhost.ResnetConfig
---@return gpuhost.ResnetConfig
function resnet.config(options)
  return check.options(options, CONFIG, { architecture = "resnet18", num_classes = 1000 })
end

---@alias gpuhost.Filters { inputs: integer, outputs: integer, size: integer, stride: integer }
---@alias gpuhost.BlockPlan { stage: integer, convolutions: gpuhost.Filters[], shortcut: gpuhost.Filters? }

---@type gpuhost.Filters
local STEM = { inputs = 3, outputs = STEM_WIDTH, size = 7, stride = 2 }

---@param config gpuhost.ResnetConfig
---@return gpuhost.BlockPlan[] blocks
---@return integer features
local function plan_blocks(config)
  local architecture, blocks, channels = ARCHITECTURES[config.architecture], {}, STEM_WIDTH
  local sizes, expansion = architecture.block.sizes, architecture.block.expansion
  for stage, count in ipairs(architecture.counts) do
    local width = STEM_WIDTH * 2 ^ (stage - 1)
    for position = 1, count do
      local block, stride = { stage = stage, convolutions = {} }, position == 1 and stage > 1 and 2 or 1
      if stride > 1 or channels ~= width * expansion then
        block.shortcut = { inputs = channels, outputs = width * expansion, size = 1, stride = stride }
      end
      for i, size in ipairs(sizes) do
        local outputs = i == #sizes and width * expansion or width
        block.convolutions[i] = { inputs = channels, outputs = outputs, size = size, stride = size > 1 and stride or 1 }
        channels, stride = outputs, size > 1 and 1 or stride
      end
      blocks[#blocks + 1] = block
    end
  end
  return blocks, channels
end

---The FLOPs of the products in training on one square image.
---@param config gpuhost.ResnetConfig
---@param image_size integer
---@return number
function resnet.flops_per_image(config, image_size)
  local function products(filters, side)
    return side ^ 2 * filters.inputs * filters.outputs * filters.size ^ 2
  end
  local blocks, features = plan_blocks(config)
  local side, total = math.ceil(image_size / 4), features * config.num_classes
  for _, block in ipairs(blocks) do
    for _, filters in ipairs(block.convolutions) do
      side = math.ceil(side / filters.stride)
      total = total + products(filters, side)
    end
    total = total + (block.shortcut and products(block.shortcut, side) or 0)
  end
  return 6 * total + 4 * products(STEM, math.ceil(image_size / 2)) -- The images need no gradient.
end

---@param filters gpuhost.Filters
---@return gpuhost.Module convolution
---@return gpuhost.Module norm
local function convolution_and_norm(filters)
  local size = filters.size
  local init = common.normal(math.sqrt(2 / (filters.outputs * size ^ 2)))
  local options = { stride = filters.stride, padding = (size - 1) / 2, bias = false, init = init }
  return nn.Conv2d(filters.inputs, filters.outputs, size, options), nn.BatchNorm2d(filters.outputs)
end

local Block = nn.module("Block")

---@param plan gpuhost.BlockPlan
function Block:init(plan)
  for i, filters in ipairs(plan.convolutions) do
    self["conv" .. i], self["bn" .. i] = convolution_and_norm(filters)
  end
  self.downsample = plan.shortcut and nn.Sequential(convolution_and_norm(plan.shortcut))
end

function Block:forward(x)
  local y = self.bn1(self.conv1(x)):relu()
  y = self.bn2(self.conv2(y))
  if self.conv3 then
    y = self.bn3(self.conv3(y:relu()))
  end
  return ((y + (self.downsample and self.downsample(x) or x)):relu())
end

---resnet.Model(config), with the result of resnet.config, has random weights. model(images) gives the f32 logits, and
---model(images, labels) the loss. The images are [batch, 3, height, width], and already normalised.
local Model = nn.module("resnet")
resnet.Model = Model

function Model:init(config)
  self.config = resnet.config(config)
  self.conv1, self.bn1 = convolution_and_norm(STEM)
  self.maxpool = nn.MaxPool2d(3, { stride = 2, padding = 1 })
  local stages, blocks, features = { {}, {}, {}, {} }, plan_blocks(self.config)
  for _, plan in ipairs(blocks) do
    table.insert(stages[plan.stage], Block(plan))
  end
  for i, stage in ipairs(stages) do
    self["layer" .. i] = nn.Sequential(stage)
  end
  self.fc = nn.Linear(features, self.config.num_classes)
end

function Model:forward(images, labels)
  if tensor.check(images, "the images"):dim() ~= 4 or images:size(1) ~= 3 or not tensor.is_float(images.dtype) then
    local message = "resnet takes floating images of shape [batch, 3, height, width], got %s %s"
    check.fail(message, images.dtype, tensor.shape_text(images:shape()))
  end
  local x = images:to(self.config.dtype or self.conv1.weight.dtype):channels_last()
  x = self.maxpool(self.bn1(self.conv1(x)):relu())
  x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
  local logits = self.fc(x:mean({ 2, 3 }))
  if labels then
    return (logits:cross_entropy(labels))
  end
  return (logits:to("f32"))
end

---SGD. The defaults are those of torchvision's recipe: lr 0.1, momentum 0.9 and a weight decay of 1e-4.
---@param model gpuhost.Module
---@param options? { lr?: number, momentum?: number, weight_decay?: number, nesterov?: boolean }
---@return gpuhost.Optimizer
function resnet.optimizer(model, options)
  local defaults = { lr = 0.1, momentum = 0.9, weight_decay = 1e-4 }
  return gh.optim.SGD(model:parameters(), tables.merge(defaults, options and check.table(options, "the options")))
end

---A model with the weights of a timm folder or a safetensors file, in evaluation mode.
---@param path string
---@param options? { dtype?: "f32"|"bf16"|"f16" } of the activations
---@return gpuhost.Module
function resnet.load(path, options)
  local given = check.options(options, { dtype = CONFIG.dtype })
  return gh.scope(function()
    local weights = resnet_weights.read(check.text(path, "the path"), resnet.NAMES)
    local model = Model(tables.merge(given, weights.config))
    local state = model:state_dict()
    for name, counter in pairs(state) do -- Older files lack the counters.
      weights.tensors[name] = weights.tensors[name] or name:match("%.num_batches_tracked$") and counter
    end
    local mismatch = state_dicts.mismatch(state, weights.tensors)
    if mismatch then
      check.fail("'%s' %s", weights.path, mismatch)
    end
    model:load_state_dict(weights.tensors)
    return model:eval()
  end)
end

return resnet
