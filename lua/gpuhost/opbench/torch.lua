-- PyTorch's functions and modules in terms of ours, where the name or the arguments differ.
local errors = require("gpuhost.base.errors")
local nn = require("gpuhost.nn")
local operator = require("gpuhost.tensor.operator")
local tables = require("gpuhost.base.tables")

local torch = {}

local ops = operator.functions

---The name without "torch.", "aten::" and the like, and without an overload; nil if it is not PyTorch's.
---@param name string
---@return string?
function torch.bare_name(name)
  return name:match("^aten::([%w_]+)%.?[%w_]*$")
    or name:match("^torch%.ops%.aten%.([%w_]+)%.?[%w_]*$")
    or name:match("^torch%.nn%.functional%.([%w_]+)$")
    or name:match("^torch%.Tensor%.([%w_]+)$")
    or name:match("^torch%.nn%.(%u[%w_]*)$")
    or name:match("^torch%.([%w_]+)$")
end

---@class gpuhost.Signature
---@field parameters string[] PyTorch's, in order
---@field defaults table<string, any> for those that we have in one setting only
---@field call function takes the parameters in order

---@type table<string, gpuhost.Signature>
torch.functions = {}

---Their `call` returns the module.
---@type table<string, gpuhost.Signature>
torch.modules = {}

---@param parameters string such as "input inplace=false", where = marks the one value that we support
---@param call function
---@return gpuhost.Signature
local function signature(parameters, call)
  local made = { parameters = {}, defaults = {}, call = call }
  for name, default in parameters:gmatch("([%w_]+)=?(%S*)") do
    made.parameters[#made.parameters + 1] = name
    made.defaults[name] = default ~= "" and default or nil
  end
  return made
end

---Puts keyword arguments in their places, and refuses what would be measured as something else.
---@param name string
---@param about gpuhost.Signature
---@param args gpuhost.Pack
---@param kwargs table<string, any>
---@return gpuhost.Pack
function torch.bind(name, about, args, kwargs)
  local bound, unused = { n = #about.parameters }, tables.merge(kwargs)
  for i = bound.n + 1, args.n do
    if args[i] ~= nil then
      errors.raise("%s takes %s; got %d arguments", name, table.concat(about.parameters, ", "), args.n)
    end
  end
  for i, parameter in ipairs(about.parameters) do
    bound[i] = args[i]
    if kwargs[parameter] ~= nil then
      if args[i] ~= nil then
        errors.raise("%s got '%s' twice", name, parameter)
      end
      bound[i], unused[parameter] = kwargs[parameter], nil
    end
    local supported = about.defaults[parameter]
    if supported and bound[i] ~= nil and tostring(bound[i]) ~= supported then
      errors.raise("%s is supported only with %s = %s", name, parameter, supported)
    end
  end
  if next(unused) then
    local message = "%s has no '%s'; it takes %s"
    errors.raise(message, name, tables.sorted_keys(unused)[1], table.concat(about.parameters, ", "))
  end
  return bound
end

---@param names string
---@param parameters string
---@param adapt? fun(op: function, ...: any): any gets our operator of the same name; by default, that is called
local function define(names, parameters, adapt)
  for name in names:gmatch("%S+") do
    torch.functions[name] = signature(parameters, function(...)
      if adapt then
        return adapt(rawget(ops, name), ...)
      end
      return ops[name](...)
    end)
  end
end

---@param value any
---@param factor number?
---@return any
local function scaled(value, factor)
  return (factor == nil or factor == 1) and value or value * factor
end

---@param normalized_shape integer|integer[]
---@return integer
local function width_of(normalized_shape)
  if type(normalized_shape) == "table" and #normalized_shape ~= 1 then
    errors.raise("gpuhost normalizes over the last axis only, not over %d", #normalized_shape)
  end
  return type(normalized_shape) == "table" and normalized_shape[1] or normalized_shape --[[@as integer]]
end

define("add add_ sub sub_", "input other alpha", function(op, x, other, alpha)
  return op(x, scaled(other, alpha))
end)
define("mul mul_ remainder floor_divide minimum maximum eq ne lt le gt ge logical_and logical_or matmul", "input other")
define("div div_", "input other rounding_mode=none")
define("pow pow_", "input exponent")
define("clamp clamp_", "input min max")
define("where", "condition input other")
define("masked_fill", "input mask value")
define("relu silu", "input inplace=false", function(op, x)
  return op(x)
end)
define("gelu", "input approximate", function(op, x, approximate)
  return op(x, { approximate = approximate ~= "none" and approximate or nil })
end)
define("mm bmm", "input mat2", function(_, a, b)
  return ops.matmul(a, b)
end)
for name, parameters in pairs({ addmm = "input mat1 mat2 beta alpha", baddbmm = "input batch1 batch2 beta alpha" }) do
  define(name, parameters, function(_, bias, a, b, beta, alpha)
    local result = scaled(ops.matmul(a, b), alpha)
    return beta == 0 and result or result + scaled(bias, beta)
  end)
end
define("linear", "input weight bias")
define("sum mean", "input dim keepdim dtype=none", function(op, x, dim, keepdim)
  return op(x, not (type(dim) == "table" and #dim == 0) and dim or nil, { keepdim = keepdim })
end)
define("max min argmax argmin", "input dim keepdim", function(op, x, dim, keepdim)
  return op(x, dim, { keepdim = keepdim })
end)
define("softmax log_softmax", "input dim dtype=none")
define("cat stack", "tensors dim")
define("reshape", "input shape")
define("flatten", "input start_dim end_dim")
define("squeeze unsqueeze", "input dim")
define("transpose", "input dim0 dim1")
define("index_select gather", "input dim index")
define("scatter scatter_ scatter_add scatter_add_", "input dim index src")
define("index_copy index_copy_", "input dim index source")
define("cumsum", "input dim dtype=none")
define("topk", "input k dim largest sorted=true", function(op, x, k, dim, largest)
  return op(x, k, dim, { largest = largest })
end)
define("sort", "input dim descending stable", function(op, x, dim, descending)
  return op(x, dim, { descending = descending })
end)
define("multinomial", "input num_samples replacement", function(op, x, count, replacement)
  return op(x, count, { replacement = replacement })
end)
define("var", "input dim unbiased=true keepdim correction", function(op, x, dim, _, keepdim, correction)
  return op(x, dim, { keepdim = keepdim, correction = correction })
end)
define("pad", "input pad mode=constant value", function(op, x, amounts, _, value)
  return op(x, amounts, value)
end)
define("dropout", "input p training=true inplace=false", function(op, x, p)
  return op(x, p)
end)
define("conv2d", "input weight bias stride padding dilation groups", function(op, x, weight, bias, ...)
  local stride, padding, dilation, groups = ...
  return op(x, weight, bias, { stride = stride, padding = padding, dilation = dilation, groups = groups })
end)
local function pool(op, x, size, stride, padding)
  return op(x, size, { stride = stride, padding = padding })
end
define("max_pool2d", "input kernel_size stride padding dilation=1 ceil_mode=false return_indices=false", pool)
define("avg_pool2d", "input kernel_size stride padding ceil_mode=false count_include_pad=true", pool)
define("batch_norm", "input running_mean running_var weight bias training momentum eps", function(op, x, ...)
  local mean, variance, weight, bias, training, momentum, eps = ...
  mean, variance = mean and mean:detach(), variance and variance:detach()
  return op(x, mean, variance, weight, bias, { training = training, momentum = momentum, eps = eps })
end)
define("index_add index_add_", "input dim index source alpha", function(op, x, dim, index, source, alpha)
  return op(x, dim, index, scaled(source, alpha))
end)
define("layer_norm", "input normalized_shape weight bias eps cudnn_enable", function(op, x, shape, weight, bias, eps)
  width_of(shape)
  return op(x, weight, bias, { eps = eps })
end)
define("rms_norm", "input normalized_shape weight eps", function(op, x, shape, weight, eps)
  width_of(shape)
  return op(x, weight, { eps = eps })
end)
-- aten::embedding takes the weight first, and torch.nn.functional.embedding the ids.
define("embedding", "input weight padding_idx=-1 scale_grad_by_freq=false sparse=false", function(op, a, b)
  if a.dtype == "i32" or a.dtype == "i64" then
    return op(a, b)
  end
  return op(b, a)
end)
define(
  "cross_entropy",
  "input target weight=none size_average=none ignore_index reduce=none reduction label_smoothing=0",
  function(op, logits, targets, _, _, ignore_index, _, reduction)
    if logits:dim() > 2 then
      errors.raise("PyTorch's cross_entropy is supported for up to 2 axes; ours has the classes on the last")
    end
    return op(logits, targets, { ignore_index = ignore_index, reduction = reduction })
  end
)
define(
  "scaled_dot_product_attention",
  "query key value attn_mask dropout_p is_causal scale enable_gqa",
  function(_, q, k, v, mask, dropout, is_causal, scale)
    if is_causal and q:size(-2) ~= k:size(-2) then
      errors.raise("is_causal needs as many queries as keys: PyTorch aligns them at the start, gpuhost at the end")
    end
    return ops.attention(q, k, v, { causal = is_causal, scale = scale, mask = mask, dropout = dropout })
  end
)

torch.modules.Linear = signature("in_features out_features bias", function(inputs, outputs, bias)
  return nn.Linear(inputs, outputs, { bias = bias })
end)
torch.modules.Embedding = signature("num_embeddings embedding_dim", function(rows, width)
  return nn.Embedding(rows, width)
end)
torch.modules.LayerNorm = signature("normalized_shape eps elementwise_affine=true bias", function(shape, eps, _, bias)
  return nn.LayerNorm(width_of(shape), { eps = eps, bias = bias })
end)
torch.modules.RMSNorm = signature("normalized_shape eps elementwise_affine=true", function(shape, eps)
  return nn.RMSNorm(width_of(shape), { eps = eps })
end)
torch.modules.GELU = signature("approximate", function(approximate)
  return nn.GELU({ approximate = approximate ~= "none" and approximate or nil })
end)
torch.modules.Softmax = signature("dim", function(dim)
  return nn.Sequential(function(x)
    return ops.softmax(x, dim)
  end)
end)
for name, parameters in pairs({ ReLU = "inplace=false", SiLU = "inplace=false", Tanh = "", Sigmoid = "" }) do
  local class = nn[name] ---@type any
  torch.modules[name] = signature(parameters, function()
    return class()
  end)
end

return torch
