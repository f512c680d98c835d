-- gpuhost's own operators as cases, in the form that call.lua explains. A run file has only the shapes of their
-- tensors, so a row lists guesses for the rest, and the guess with the recorded FLOPs and bytes is taken. A row also
-- serves its operator's backward pass and its form in place.
local adapters = require("gpuhost.export.lua.adapters")

local indexes = adapters.indexes

local AXES = "axis=-1|0|1|2|3"
local REDUCED = "axes=None|-1|0|1|2|3|[2,3]|[0,1]"
local WINDOWS = "window=None|16|32|64|127|128|255|256|384|511|512|768|1023|1024|2047|2048|4095|4096|8191|8192"
local POOL = "x size=3|2|4|7 stride=2 padding=0"

---The mean number of keys that gives attention its recorded FLOPs.
---@param call gpuhost.TracedCall
---@return number
local function mean_key_length(call)
  local batch, heads, queries, channels = unpack(call.args.q.shape)
  local products = call.operator.name:find("_backward$") and 2 or 1
  local pair_count = call.operator.flops / (2 * products * batch * heads * (channels + call.args.v.shape[4]))
  return pair_count / queries + (call.args.causal and (queries - 1) / 2 or 0)
end

---After q, k and v, the file has the shape of a mask, of the keys' lengths or of dropout's seed, if there was one.
---@param call gpuhost.TracedCall
local function attention(call)
  call.args.causal = call.args.causal or nil
  local given = call.arguments_of(call.operator)
  for i = 4, #given do
    local shape = given[i].shape
    local role = #shape > 1 and "mask" or call.choose({ "lengths", "dropout", "mask" })
    call:guess(role)
    if role == "mask" then
      call:set("mask", { shape = shape, dtype = call.choose({ "bool", call.args.q.dtype }) })
    elseif role == "lengths" then
      local length = math.max(1, math.min(math.floor(mean_key_length(call) + 0.5), call.args.k.shape[3]))
      call:set("lengths", { shape = shape, dtype = call.choose({ "i32", "i64" }), range = { length, length } })
      call:set("mean", length)
      call.slack = 1 / length
    else
      call:set("dropout", 0.1)
    end
  end
end

---@param call gpuhost.TracedCall
local function gelu(call)
  call.args.tanh = call.args.tanh and "tanh" or nil
end

---A third tensor with the result's axes was the option `add`.
---@param call gpuhost.TracedCall
local function linear(call)
  if call.args.bias and #call.args.bias.shape > 1 and not call.args.added then
    call.args.added, call.args.bias = call.args.bias, nil
    call.code = "x:linear(weight, { add = added })"
  end
end

---The file leaves out a weight that is a number. A weight that is a tensor has rows of at most one element.
---@param call gpuhost.TracedCall
local function weighted_sum(call)
  local given, position = call.arguments_of(call.operator), 1
  for _, names in ipairs({ { "a", "x" }, { "b", "y" } }) do
    local shape, dtype = given[position].shape, call.args.first.dtype
    if (shape[#shape] or 1) == 1 and position < #given then
      call:set(names[1], { shape = shape, dtype = shape[1] and dtype or "f32" })
      position = position + 1
    else
      call:guess("the number " .. names[1])
      call:set(names[1], call.choose({ 1, 2 }))
    end
    call:set(names[2], { shape = given[position].shape, dtype = dtype })
    position = position + 1
  end
end

---@type gpuhost.CaseRow[]
return {
  { "matmul", "a b", "a:matmul(b)" },
  { "linear", "x weight bias? added?", "x:linear(weight, $bias, { add = $added })", linear },
  {
    "attention",
    "q k v causal=True|False " .. WINDOWS,
    "q:attention(k, v, { causal = $causal, window = $window, mask = $mask, key_lengths = $lengths, "
      .. "mean_key_length = $mean, dropout = $dropout })",
    attention,
  },
  {
    "conv2d",
    "x weight bias? stride=1 padding=0",
    "x:conv2d(weight, $bias, { stride = $stride, padding = $padding, groups = $groups })",
    adapters.convolution,
  },
  { "max_pool2d avg_pool2d", POOL, "x:NAME($size, { stride = $stride, padding = $padding })", adapters.pooling },

  { "layer_norm", "x weight? bias?", "x:layer_norm($weight, $bias)" },
  { "rms_norm", "x weight?", "x:rms_norm($weight)" },
  {
    "batch_norm",
    "x mean? variance?+ weight? bias? training=True|False",
    "x:batch_norm($mean, $variance, $weight, $bias, { training = $training })",
  },
  { "rotary rotary_rms_norm", "x cos sin", "x:NAME(cos, sin)" },
  { "weighted_sum", "first", "gh.weighted_sum($a, x, $b, y)", weighted_sum },
  { "weighted_sum_rms_norm", "first", "({ gh.weighted_sum_rms_norm($a, x, $b, y) })[2]", weighted_sum },
  { "softmax log_softmax cumsum sort", "x axis=-1", "x:NAME($axis)" },
  {
    "cross_entropy",
    "logits index:i64 softcap=None|15",
    "logits:cross_entropy(index, { softcap = $softcap })",
    indexes("logits", -1),
  },

  { "neg abs square exp sin cos tanh sigmoid relu relu_squared silu logical_not clone", "x", "x:NAME()" },
  { "gelu", "x tanh=False|True", "x:gelu({ approximate = $tanh })", gelu },
  { "to", "x", "x:to($dtype)", adapters.conversion },
  { "sqrt rsqrt log", "x+", "x:NAME()" },
  { "add sub mul maximum minimum eq ne lt le gt ge logical_and logical_or", "x y#", "x:NAME($y)" },
  { "div pow remainder floor_divide", "x+ y#+", "x:NAME($y)" },
  { "clamp", "x low=-1 high=1", "x:NAME($low, $high)" },
  { "where", "condition:bool x# y#", "gh.where(condition, $x, $y)" },
  { "masked_fill", "x mask:bool y#", "x:masked_fill(mask, $y)" },
  { "dropout", "x p=0.1", "x:dropout($p)" },
  { "copy fill", "x y#", "x:NAME($y)", overwrites = true },
  { "zero uniform normal", "x", "x:NAME()", overwrites = true },
  { "contiguous", "x", "x:clone()", differs = "copies a tensor that is contiguous already" },
  { "cat stack", "parts* " .. AXES, "gh.NAME(parts, $axis)" },

  { "sum mean var max min argmax argmin", "x " .. REDUCED, "x:NAME($axes)" },
  { "topk", "x k=1|2|4|5|6|8|10|16|20|32|40|50|64|100|128|200|256", "x:topk($k)" },
  { "multinomial", "x+ count=1|2|4|8", "x:multinomial($count)" },
  { "embedding", "index:i64 weight", "index:embedding(weight)", indexes("weight", 0) },
  { "index_select gather", "x index:i64 " .. AXES, "x:NAME($axis, index)", indexes("x") },
  {
    "scatter scatter_add index_add index_copy",
    "x index:i64 source# " .. AXES,
    "x:NAME($axis, index, $source)",
    indexes("x"),
  },
}
