-- What some rows do to a call's arguments before their code is filled in.
local arguments = require("gpuhost.costs.arguments")
local strides = require("gpuhost.opbench.strides")
local tables = require("gpuhost.base.tables")

local adapters = {}

---@alias gpuhost.CallAdapter fun(call: gpuhost.TracedCall)

---@param input gpuhost.Input
---@param rank integer
---@param call gpuhost.TracedCall
local function require_rank(input, rank, call)
  if #input.shape ~= rank then
    call.refuse("gpuhost has it only for tensors of %d axes", rank)
  end
end

---Describes the same memory with two axes exchanged.
---@param input gpuhost.Input
---@param a integer counted from 1
---@param b integer
local function swap_axes(input, a, b)
  local shape, given, step = assert(input.shape), input.strides or {}, 1
  for axis = #shape, 1, -1 do
    given[axis], step = given[axis] or step, step * shape[axis]
  end
  shape[a], shape[b], given[a], given[b] = shape[b], shape[a], given[b], given[a]
  input.strides = not strides.are_contiguous(shape, given) and given or nil
end

---Lets `index` range over an axis of another tensor.
---@param indexed string
---@param axis integer? by default, the argument `axis`
---@return gpuhost.CallAdapter
function adapters.indexes(indexed, axis)
  return function(call)
    local shape, along = call.args[indexed].shape, tonumber(axis or call.args.axis) or 0
    call.args.index.range = { 0, (shape[along % math.max(#shape, 1) + 1] or 1) - 1 }
  end
end

---PyTorch's empty list of axes means all of them.
---@type gpuhost.CallAdapter
function adapters.reduction(call)
  local axes = call.args.axes
  if type(axes) == "table" and #axes <= 1 then
    call.args.axes = axes[1]
  end
  call.args.keepdim = call.args.keepdim or nil
  if type(call.args.correction) == "boolean" then -- In one overload, it says whether the variance is unbiased.
    call.args.correction = call.args.correction and 1 or 0
  end
end

---Where the trace has no strides, the right factor of a product inside aten::linear is a weight's transpose.
---@type gpuhost.CallAdapter
function adapters.product(call)
  local b = call.args.b
  if call.operator.is_in_linear and #b.shape == 2 and not (call.operator.details or ""):find("strides ") then
    b.strides = { 1, b.shape[1] }
  end
end

---addmm's right factor is the transpose of linear's weight.
---@type gpuhost.CallAdapter
function adapters.linear(call)
  local b = call.args.b
  require_rank(b, 2, call)
  adapters.product(call)
  swap_axes(b, 1, 2)
  call:set("weight", b)
end

---The types of a conversion. Its kernel is named after the type that it writes.
---@type gpuhost.CallAdapter
function adapters.conversion(call)
  local written, read = unpack(call.operator.dtypes)
  local is_backward = call.operator.name:find("_backward$")
  call.args.x.dtype = is_backward and written or read
  call:set("dtype", is_backward and read or written)
end

---Our norms are over the last axis, so several axes become one.
---@type gpuhost.CallAdapter
function adapters.norm(call)
  local args = call.args
  local count = type(args.normalized) == "table" and #args.normalized or 1
  count = args.weight and #args.weight.shape or count
  for _, name in ipairs(count > 1 and { "x", "weight", "bias", "grad" } or {}) do
    local shape = (args[name] or {}).shape
    if shape and args[name].strides then
      args[name].strides = nil
      call:differ("has contiguous tensors")
    end
    for _ = 2, shape and count or 0 do
      local last = table.remove(shape)
      shape[#shape] = shape[#shape] * last
    end
  end
end

---Keeps those of a backward operator's gradients that its argument `mask` asks for.
---@type gpuhost.CallAdapter
function adapters.masked(call)
  local mask, wanted = call.args.mask, {}
  for i, name in ipairs(call.wanted or {}) do
    if type(mask) ~= "table" or mask[i] then
      wanted[#wanted + 1] = name
    end
  end
  call.wanted = wanted
end

---@param ... gpuhost.CallAdapter
---@return gpuhost.CallAdapter
function adapters.all(...)
  local list = { ... }
  return function(call)
    for _, adapt in ipairs(list) do
      adapt(call)
    end
  end
end

---The backward operators of convolutions and batch norms are not given the bias, which has a value for each channel.
---@type gpuhost.CallAdapter
function adapters.with_bias(call)
  local like = call.args.weight
  if like and tables.contains(call.wanted or {}, "bias") then
    call:set("bias", { dtype = like.dtype, shape = { like.shape[1] } })
  end
end

---@param call gpuhost.TracedCall
---@param keys string[]
local function as_short_options(call, keys)
  for _, key in ipairs(keys) do
    local value = call.args[key]
    if type(value) == "table" and (value[2] == nil or value[2] == value[1]) then
      value = value[1]
    end
    call.args[key] = not (key == "padding" and value == 0 or key == "dilation" and value == 1) and value or nil
  end
end

---The stride and padding with which a window gives a result of this length; of several, the most usual.
---@param length integer
---@param window integer
---@param result integer
---@return integer? stride
---@return integer? padding
local function fit_window(length, window, result)
  local paddings = { math.floor((window - 1) / 2), 0, 1, 2, 3 }
  for stride = 1, math.min(length, 64) do
    for _, padding in ipairs(paddings) do
      if padding < window and math.floor((length + 2 * padding - window) / stride) + 1 == result then
        return stride, padding
      end
    end
  end
  return nil, nil
end

---The shape of an image operator's result: that of its gradient, or else of a fitting tensor that was used next.
---@param call gpuhost.TracedCall
---@param channels integer
---@return integer[]?
local function result_shape(call, channels)
  return call.args.grad and call.args.grad.shape
    or tables.find(call.operator.later_shapes(), function(shape)
      return #shape == 4 and shape[1] == call.args.x.shape[1] and shape[2] == channels
    end)
end

---Where the trace lacks the stride, takes it and the padding from the result's shape.
---@param call gpuhost.TracedCall
---@param window integer[]
---@param channels integer of the result
local function fit_windows(call, window, channels)
  local result, stride, padding = result_shape(call, channels) or {}, {}, {}
  for i = 1, 2 do
    local length = call.args.x.shape[2 + i]
    stride[i], padding[i] = fit_window(length, window[i], result[2 + i] or length)
  end
  -- A backward operator of ours has no result to go by, but its recorded FLOPs choose among the usual strides.
  local usual = call.operator.is_own and call.choose({ false, 2, 1, 3, 4 })
  if usual then
    local is_padded = call.choose({ true, false })
    for i = 1, 2 do
      stride[i], padding[i] = usual, is_padded and math.floor((window[i] - 1) / 2) or 0
    end
  end
  if stride[1] and stride[2] then
    call.args.stride, call.args.padding = stride, padding
  end
end

---@type gpuhost.CallAdapter
function adapters.convolution(call)
  local x, weight = call.args.x, call.args.weight
  require_rank(x, 4, call)
  require_rank(weight, 4, call)
  if call.is_guessed.stride then
    fit_windows(call, { weight.shape[3], weight.shape[4] }, weight.shape[1])
  end
  if call.is_guessed.mask then -- A model's first layer needs no gradient for its images.
    call.args.mask = { x.shape[2] > 3, true }
  end
  local groups = weight.shape[2] > 0 and math.floor(x.shape[2] / weight.shape[2]) or 1
  call:set("groups", groups > 1 and groups or nil)
  as_short_options(call, { "stride", "padding", "dilation" })
  call.args.stride = call.args.stride ~= 1 and call.args.stride or nil
end

---@type gpuhost.CallAdapter
function adapters.pooling(call)
  require_rank(call.args.x, 4, call)
  if call.is_guessed.size then
    fit_windows(call, { call.args.size, call.args.size }, call.args.x.shape[2])
  end
  as_short_options(call, { "size", "stride", "padding" })
end

---@class gpuhost.AttentionLayout
---@field heads_axis? 3 where the heads come after the positions
---@field ends_align? boolean under a causal mask the last query sees all keys, as ours does

---@param layout gpuhost.AttentionLayout
---@return gpuhost.CallAdapter
function adapters.attention(layout)
  return function(call)
    local args = call.args
    for _, input in ipairs({ args.q, args.k, args.v, args.grad }) do
      if #input.shape ~= 4 then
        call.refuse("its sequences are packed, and their lengths are not in the trace")
      elseif layout.heads_axis then
        swap_axes(input, 2, 3)
      end
    end
    if args.causal and args.q.shape[3] ~= args.k.shape[3] and not layout.ends_align then
      call.refuse("its causal mask starts at the first key, and gpuhost's ends at the last")
    end
    args.window = type(args.window) == "number" and args.window >= 0 and args.window or nil
    if args.window and not args.causal then
      call.refuse("gpuhost has only causal windows")
    end
    args.causal, args.dropout = args.causal or nil, args.dropout ~= 0 and args.dropout or nil
  end
end

---@type gpuhost.CallAdapter
function adapters.embedding_backward(call)
  local grad = call.args.grad
  call:set("weight", { dtype = grad.dtype, shape = { call.args.rows, grad.shape[#grad.shape] } })
  adapters.indexes("weight", 0)(call)
end

---A _foreach_ operator goes through its lists as if each were one tensor.
---@type gpuhost.CallAdapter
function adapters.flat(call)
  for name, list in pairs(call.args) do
    if type(list) == "table" and list.items then
      local count = 0
      for _, item in ipairs(list.items) do
        count = count + arguments.count(item.shape)
      end
      call.args[name] = { dtype = list.items[1].dtype, shape = { count }, range = call.POSITIVE }
    end
  end
  call:differ("has one tensor for each list")
end

---A function of the input's two halves.
---@type gpuhost.CallAdapter
function adapters.halves(call)
  local shape = call.args.x.shape
  call:set("half", math.floor((shape[#shape] or 0) / 2))
end

return adapters
