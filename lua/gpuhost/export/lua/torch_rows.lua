-- PyTorch's operators as cases, one row each: the names, the parameters and the code, which call.lua explains. A name
-- without a namespace is aten's. Operators that only call others, such as aten::linear, have no row: under autocast
-- their arguments are not those of the work.
local adapters = require("gpuhost.export.lua.adapters")

local all, indexes, masked, with_bias = adapters.all, adapters.indexes, adapters.masked, adapters.with_bias
local convolution, norm, pooling, reduction = adapters.convolution, adapters.norm, adapters.pooling, adapters.reduction
local flat = adapters.flat
local by_heads = adapters.attention({})
local by_positions = adapters.attention({ heads_axis = 3, ends_align = true })

local SEVERAL = "runs as several operators"
local ATTENTION = "q:attention(k, v, { causal = $causal, window = $window, scale = $scale, mask = $bias, "
  .. "dropout = $dropout })"
local CONVOLUTION = "x:conv2d(weight, $bias, { stride = $stride, padding = $padding, dilation = $dilation, "
  .. "groups = $groups })"
local BATCH_NORM = "x:batch_norm($mean, $variance, $weight, $bias, { training = $training })"
local MAX_POOL = "x:max_pool2d($size, { stride = $stride, padding = $padding })"
local AVG_POOL = "x:avg_pool2d($size, { stride = $stride, padding = $padding })"
local SCATTERED, SCATTER = "x axis=0|1|2|3 index:i64 source#", "x:NAME($axis, index, $source)"
local WINDOWS = "stride=1 padding=0 dilation=1"
local POOL = "size=3|2 stride=2 padding=0"

---@param call gpuhost.TracedCall
local function guess_form(call)
  call:guess("the exact form over tanh's")
end

---@type gpuhost.CaseRow[]
return {
  { "mm bmm mv dot", "a b", "a:matmul(b)", adapters.product },
  { "addmm", "bias x b beta~1 alpha~1", "x:linear(weight, bias)", adapters.linear },
  { "baddbmm addmv", "bias a b beta~1 alpha~1", "a:matmul(b):add_(bias)", differs = SEVERAL },

  { "convolution _convolution", "x weight bias? " .. WINDOWS .. " transposed!False", CONVOLUTION, convolution },
  {
    "convolution_backward",
    "grad x weight _ " .. WINDOWS .. " transposed!False _ _ mask=None",
    CONVOLUTION,
    all(convolution, masked, with_bias),
    backward = "x weight bias",
  },
  {
    "cudnn_convolution_backward",
    "x grad weight padding=0 stride=1 dilation=1 _ _ _ _ mask=None",
    CONVOLUTION,
    all(convolution, masked),
    backward = "x weight",
  },

  { "_scaled_dot_product_flash_attention", "q k v dropout=0 causal=False _ scale=None", ATTENTION, by_heads },
  {
    "_scaled_dot_product_flash_attention_for_cpu",
    "q k v dropout=0 causal=False bias? scale=None",
    ATTENTION,
    by_heads,
  },
  {
    "_scaled_dot_product_efficient_attention",
    "q k v bias? _ dropout=0 causal=False scale=None",
    ATTENTION,
    by_heads,
  },
  { "_scaled_dot_product_cudnn_attention", "q k v bias? _ dropout=0 causal=False _ scale=None", ATTENTION, by_heads },
  {
    "_flash_attention_forward",
    "q k v _ _ _ _ dropout=0 causal=False _ scale=None window=None",
    ATTENTION,
    by_positions,
  },
  {
    "flash_attn::_flash_attn_forward",
    "q k v dropout=0 scale=None causal=False window=None _ softcap~0",
    ATTENTION,
    by_positions,
  },
  {
    "_scaled_dot_product_flash_attention_backward",
    "grad q k v _ _ _ _ _ _ dropout=0 causal=False _ _ scale=None",
    ATTENTION,
    by_heads,
    backward = "q k v",
  },
  {
    "_scaled_dot_product_flash_attention_for_cpu_backward",
    "grad q k v _ _ dropout=0 causal=False bias? scale=None",
    ATTENTION,
    by_heads,
    backward = "q k v",
  },
  {
    "_scaled_dot_product_efficient_attention_backward",
    "grad q k v bias? _ _ _ _ dropout=0 mask=None causal=False scale=None",
    ATTENTION,
    all(by_heads, masked),
    backward = "q k v bias",
  },
  {
    "_scaled_dot_product_cudnn_attention_backward",
    "grad q k v _ _ _ _ bias? _ _ _ _ dropout=0 causal=False scale=None",
    ATTENTION,
    by_heads,
    backward = "q k v",
  },
  {
    "flash_attn::_flash_attn_backward",
    "grad q k v _ _ _ _ _ dropout=0 scale=None causal=False window=None _ softcap~0",
    ATTENTION,
    by_positions,
    backward = "q k v",
  },

  {
    "native_layer_norm",
    "x normalized=None weight? bias? eps=None",
    "x:layer_norm($weight, $bias, { eps = $eps })",
    norm,
  },
  {
    "native_layer_norm_backward",
    "grad x normalized=None _ _ weight? bias? mask=None",
    "x:layer_norm($weight, $bias)",
    all(norm, masked),
    backward = "x weight bias",
  },
  { "_fused_rms_norm", "x normalized=None weight? eps=None", "x:rms_norm($weight, { eps = $eps })", norm },
  {
    "_fused_rms_norm_backward",
    "grad x normalized=None _ weight? mask=None",
    "x:rms_norm($weight)",
    all(norm, masked),
    backward = "x weight",
  },
  { "_C::rms_norm sgl_kernel::rmsnorm", "_ x weight eps=None", "x:rms_norm(weight, { eps = $eps })" },
  {
    "_C::fused_add_rms_norm sgl_kernel::fused_add_rmsnorm",
    "x residual weight eps=None",
    "(x + residual):rms_norm(weight, { eps = $eps })",
    differs = SEVERAL,
  },
  {
    "native_batch_norm cudnn_batch_norm miopen_batch_norm",
    "x weight? bias? mean? variance?+ training=True momentum~0.1 eps~1e-05",
    BATCH_NORM,
  },
  {
    "native_batch_norm_backward",
    "grad x weight? mean? variance?+ _ _ training=True _ mask=None",
    BATCH_NORM,
    all(masked, with_bias),
    backward = "x weight bias",
  },
  {
    "cudnn_batch_norm_backward miopen_batch_norm_backward",
    "x grad weight mean? variance?+",
    (BATCH_NORM:gsub("$training", "true")),
    with_bias,
    backward = "x weight bias",
  },

  { "abs neg exp sin cos tanh sigmoid relu silu logical_not", "x", "x:NAME()" },
  { "abs_ neg_ exp_ sin_ cos_ tanh_ sigmoid_ relu_ silu_ logical_not_", "x", "x:NAME()" },
  { "sqrt rsqrt log sqrt_ rsqrt_ log_", "x+", "x:NAME()" },
  { "reciprocal", "x+", "1 / x" },
  { "gelu gelu_", "x", "x:NAME()", guess_form },
  { "add sub add_ sub_", "x y# alpha~1", "x:NAME($y)" },
  { "rsub", "x y# alpha~1", "$y - x" },
  { "mul mul_ maximum minimum eq ne lt le gt ge logical_and logical_or", "x y#", "x:NAME($y)" },
  { "div div_", "x y#+", "x:NAME($y)", arity = 3, differs = "leaves out any rounding mode" },
  { "div div_ remainder remainder_ floor_divide floor_divide_", "x y#+", "x:NAME($y)" },
  { "pow pow_", "x+ y#", "x:NAME($y)" },
  { "clamp clamp_", "x low=None|0 high=None", "x:NAME($low, $high)" },
  { "clamp_min", "x y#", "x:maximum($y)" },
  { "clamp_max", "x y#", "x:minimum($y)" },
  { "where", "condition:bool x# y#", "gh.where(condition, $x, $y)" },
  { "masked_fill", "x mask:bool value=0", "x:masked_fill(mask, $value)" },
  { "masked_fill_", "x mask:bool value=0", "x:masked_fill(mask, $value)", differs = "makes a new tensor" },
  { "addcmul_", "x a b factor~1", "x:add_(a * b)", differs = SEVERAL },
  { "addcdiv_", "x a b+ factor~1", "x:add_(a / b)", differs = SEVERAL },
  { "lerp_", "x y weight#", "x:add_((y - x):mul_($weight))", differs = SEVERAL },
  {
    "_C::silu_and_mul sgl_kernel::silu_and_mul",
    "_ x",
    "x:slice(-1, 0, $half):silu():mul_(x:slice(-1, $half))",
    adapters.halves,
    differs = SEVERAL,
  },
  { "native_dropout", "x p=0.1", "x:dropout($p)" },
  { "native_dropout_backward", "x mask:bool scale~1", "x:mul(mask)" },
  { "threshold_backward", "grad x threshold!0", "x:relu()", backward = "x" },
  { "silu_backward sigmoid_backward tanh_backward", "grad x", "x:NAME()", backward = "x" },
  { "gelu_backward", "grad x", "x:gelu()", guess_form, backward = "x" },

  { "_foreach_add_ _foreach_sub_", "x* y*# alpha~1", "x:NAME($y)", flat, is_fused = true },
  {
    "_foreach_mul_ _foreach_div_ _foreach_add _foreach_mul _foreach_div",
    "x* y*#",
    "x:NAME($y)",
    flat,
    is_fused = true,
  },
  { "_foreach_sqrt _foreach_sqrt_", "x*", "x:NAME()", flat, is_fused = true },
  { "_foreach_addcmul_", "x* a* b*", "x:add_(a * b)", flat, differs = SEVERAL, is_fused = true },
  { "_foreach_addcdiv_", "x* a* b*", "x:add_(a / b)", flat, differs = SEVERAL, is_fused = true },
  { "_foreach_lerp_", "x* y* weight#", "x:add_((y - x):mul_($weight))", flat, differs = SEVERAL, is_fused = true },

  { "copy_", "target source", "target:copy_(source)", overwrites = true },
  { "fill_", "x y#", "x:fill_($y)", overwrites = true },
  { "zero_ uniform_ normal_", "x", "x:NAME()", overwrites = true },
  { "bernoulli_", "x p=0.5", "x:uniform_():lt_($p)", differs = SEVERAL, overwrites = true },
  { "constant_pad_nd", "x amounts= value=0", "x:pad($amounts, $value)" },
  { "cat _cat", "parts* axis=-1|0|1|2|3|4", "gh.cat(parts, $axis)" },

  { "sum mean", "x", "x:NAME()", arity = 2 },
  { "max min", "x", "x:NAME()", arity = 1 },
  { "max min", "x axis=-1 keepdim=False", "x:NAME($axis, { keepdim = $keepdim })", reduction, arity = 3 },
  { "sum mean", "x axes=None keepdim=False dtype~None", "x:NAME($axes, { keepdim = $keepdim })", reduction },
  { "argmax argmin", "x axes=None keepdim=False", "x:NAME($axes, { keepdim = $keepdim })", reduction },
  {
    "var",
    "x axes=None correction=None keepdim=False",
    "x:var($axes, { correction = $correction, keepdim = $keepdim })",
    reduction,
    arity = 4,
  },
  { "_softmax", "x axis=-1 half_to_float~False", "x:softmax($axis)" },
  { "_log_softmax", "x axis=-1 half_to_float~False", "x:log_softmax($axis)" },
  { "_softmax_backward_data", "grad x axis=-1", "x:softmax($axis)", backward = "x" },
  { "_log_softmax_backward_data", "grad x axis=-1", "x:log_softmax($axis)", backward = "x" },
  { "cumsum", "x axis=-1 dtype~None", "x:cumsum($axis)" },
  { "topk", "x k= axis=-1 largest=True", "x:topk($k, $axis, { largest = $largest })" },
  { "sort", "x axis=-1 descending=False", "x:sort($axis, { descending = $descending })", arity = 3 },
  { "sort", "x _ axis=-1 descending=False", "x:sort($axis, { descending = $descending })", arity = 4 },
  { "multinomial", "x+ count=1 replacement=False", "x:multinomial($count, { replacement = $replacement })" },

  { "embedding", "weight index:i64", "index:embedding(weight)", indexes("weight", 0) },
  {
    "embedding_dense_backward",
    "grad index:i64 rows=",
    "index:embedding(weight)",
    adapters.embedding_backward,
    backward = "weight",
  },
  { "index_select gather", "x axis=0|1|2|3 index:i64", "x:NAME($axis, index)", indexes("x") },
  { "index_add index_add_ index_copy index_copy_", SCATTERED .. " alpha~1", SCATTER, indexes("x") },
  { "scatter scatter_ scatter_add scatter_add_", SCATTERED, SCATTER, indexes("x"), arity = 4 },

  { "max_pool2d_with_indices", "x " .. POOL .. " dilation!1 ceil_mode!False", MAX_POOL, pooling },
  { "avg_pool2d", "x " .. POOL .. " ceil_mode!False", AVG_POOL, pooling },
  {
    "max_pool2d_with_indices_backward",
    "grad x " .. POOL .. " dilation!1 ceil_mode!False",
    MAX_POOL,
    pooling,
    backward = "x",
  },
  { "avg_pool2d_backward", "grad x " .. POOL .. " ceil_mode!False", AVG_POOL, pooling, backward = "x" },
}
