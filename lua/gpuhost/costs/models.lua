-- The cost models of imported operators, one row each: the kind of work, the operators' names, and the formula.
-- A name without a namespace is aten's, and also stands for its form in place. Positions count from 1.
-- Operators that only call others, such as aten::linear, have no row: they cost what those do.
local attention = require("gpuhost.costs.attention")
local products = require("gpuhost.costs.products")
local traffic = require("gpuhost.costs.traffic")

---What a formula may need beyond its operator's arguments. The functions are absent while a trace is imported.
---@class gpuhost.CostContext
---@field name string
---@field are_types_assumed boolean
---@field outer? fun(): gpuhost.Arguments? those of the operator around this one
---@field step? fun(): gpuhost.ServingStep?

---Gives the FLOPs and bytes of one call, each NaN if it is unknown, and the type that a product multiplies in.
---@alias gpuhost.Formula fun(given: gpuhost.Arguments, context: gpuhost.CostContext): number, number, gpuhost.ElementType?

local matrices, convolution, fused = products.matrices, products.convolution, attention.fused
local elementwise, reads_all, reduction = traffic.elementwise, traffic.reads_all, traffic.reduction

local NORM_FLOPS, NORM_BACKWARD_FLOPS = 5, 10

---@return number
local function four_bytes()
  return 4
end

---@type [string, string, gpuhost.Formula?][]
return {
  { "matmul", "mm bmm mv dot vdot _grouped_mm", matrices({ first = 1 }) },
  { "matmul", "addmm baddbmm addmv _addmm_activation", matrices({ first = 2 }) },
  { "matmul", "addbmm", matrices({ first = 2, sums_batches = true }) },
  { "matmul", "_int_mm", matrices({ first = 1, out_size = four_bytes }) },
  { "matmul", "_scaled_mm", matrices({ first = 1, out_size = products.out_type_at(7) }) },
  { "matmul", "_scaled_grouped_mm", matrices({ first = 1, out_size = products.out_type_at(8) }) },
  { "matmul", "_scaled_mm_v2", matrices({ first = 1, out_size = products.out_type_at(10) }) },

  {
    "convolution",
    "convolution _convolution convolution_overrideable",
    convolution({ stride = 4, padding = 5, dilation = 6, transposed = 7 }),
  },
  { "convolution", "cudnn_convolution", convolution({ padding = 3, stride = 4, dilation = 5 }) },
  {
    "convolution",
    "miopen_convolution miopen_depthwise_convolution mkldnn_convolution",
    convolution({ padding = 4, stride = 5, dilation = 6 }),
  },
  { "convolution", "_conv_depthwise2d", convolution({ stride = 5, padding = 6, dilation = 7 }) },
  { "convolution", "_slow_conv2d_forward", convolution({ stride = 5, padding = 6 }) },
  { "convolution", "convolution_backward", products.convolution_backward },
  {
    "convolution",
    "cudnn_convolution_backward_input cudnn_convolution_backward_weight",
    products.convolution_gradient,
  },
  { "convolution", "cudnn_convolution_transpose miopen_convolution_transpose" },

  {
    "attention",
    "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu",
    fused({ length_axis = 3, causal = 5 }),
  },
  {
    "attention",
    "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention",
    fused({ length_axis = 3, causal = 7 }),
  },
  { "attention", "_scaled_dot_product_fused_attention_overrideable", fused({ length_axis = 3, causal = 6 }) },
  { "attention", "_cudnn_attention_forward", fused({ length_axis = 3, causal = 11 }) },
  { "attention", "_flash_attention_forward", fused({ length_axis = 2, causal = 9, window = 12, ends_align = true }) },
  { "attention", "_efficient_attention_forward", fused({ length_axis = 2, causal = 10 }) },
  {
    "attention",
    "flash_attn::_flash_attn_forward",
    fused({ length_axis = 2, causal = 6, window = 7, ends_align = true }),
  },
  {
    "attention",
    "_scaled_dot_product_flash_attention_backward _scaled_dot_product_efficient_attention_backward",
    fused({ is_backward = true, length_axis = 3, causal = 12 }),
  },
  {
    "attention",
    "_scaled_dot_product_flash_attention_for_cpu_backward",
    fused({ is_backward = true, length_axis = 3, causal = 8 }),
  },
  {
    "attention",
    "_scaled_dot_product_cudnn_attention_backward _cudnn_attention_backward",
    fused({ is_backward = true, length_axis = 3, causal = 15 }),
  },
  {
    "attention",
    "_flash_attention_backward",
    fused({ is_backward = true, length_axis = 2, causal = 12, window = 16, ends_align = true }),
  },
  { "attention", "_efficient_attention_backward", fused({ is_backward = true, length_axis = 2, causal = 15 }) },
  {
    "attention",
    "flash_attn::_flash_attn_backward",
    fused({ is_backward = true, length_axis = 2, causal = 12, window = 13, ends_align = true }),
  },
  { "attention", "vllm::unified_attention vllm::unified_attention_with_output", attention.paged(1, 2) },
  { "attention", "sglang_profiler::attention_paged_attention_ragged", attention.paged(3, 4) },

  {
    "norm",
    "native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit cudnn_batch_norm "
      .. "_native_batch_norm_legit_no_training miopen_batch_norm _fused_rms_norm",
    reads_all({ 1 }, NORM_FLOPS),
  },
  {
    "norm",
    "native_layer_norm_backward native_group_norm_backward native_batch_norm_backward cudnn_batch_norm_backward "
      .. "miopen_batch_norm_backward _fused_rms_norm_backward",
    reads_all({ 1 }, NORM_BACKWARD_FLOPS),
  },
  { "norm", "_C::rms_norm aiter::rmsnorm aiter::add_rmsnorm sgl_kernel::rmsnorm", reads_all({}, NORM_FLOPS) },
  { "norm", "_C::fused_add_rms_norm sgl_kernel::fused_add_rmsnorm", reads_all({ 1, 2 }, NORM_FLOPS) },

  {
    "elementwise",
    "abs neg reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf "
      .. "erfinv sigmoid silu gelu mish elu softplus leaky_relu hardtanh hardswish hardsigmoid threshold sign sgn "
      .. "floor ceil round trunc bitwise_not nan_to_num tril triu",
    elementwise(1),
  },
  {
    "elementwise",
    "add sub mul div pow maximum minimum remainder fmod floor_divide atan2 clamp_min clamp_max bitwise_and "
      .. "bitwise_or bitwise_xor masked_fill threshold_backward gelu_backward silu_backward sigmoid_backward "
      .. "tanh_backward leaky_relu_backward hardtanh_backward hardswish_backward native_dropout_backward",
    elementwise(2),
  },
  { "elementwise", "where clamp addcmul addcdiv lerp mse_loss_backward", elementwise(3) },
  { "elementwise", "eq ne lt le gt ge logical_and logical_or logical_xor", elementwise(2, 1) },
  { "elementwise", "logical_not isnan", elementwise(1, 1) },
  { "elementwise", "native_dropout", elementwise(1, nil, 1) },
  { "elementwise", "fill_ zero_ normal_ uniform_ bernoulli_ exponential_ random_", traffic.overwrite },
  { "elementwise", "arange", traffic.arange },
  {
    "elementwise",
    "_foreach_add _foreach_sub _foreach_mul _foreach_div _foreach_sqrt _foreach_neg _foreach_reciprocal "
      .. "_foreach_lerp _foreach_addcmul _foreach_addcdiv _foreach_maximum",
    reads_all({ 1 }, 1),
  },
  { "elementwise", "_C::silu_and_mul _C::gelu_and_mul sgl_kernel::silu_and_mul", reads_all({}, 1) },
  { "elementwise", "_C::rotary_embedding sgl_kernel::rotary_embedding", traffic.moves({ 2, 3 }) },
  { "elementwise", "_C::static_scaled_fp8_quant", reads_all({}, 1) },
  { "elementwise", "triton_poi_*", traffic.triton },

  { "reduction", "sum mean prod amax amin max min nansum var std", reduction() },
  { "reduction", "argmax argmin", reduction(8) },
  { "reduction", "all any", reduction(1) },
  { "reduction", "linalg_vector_norm norm _foreach_norm topk", reduction(nil, 1) },
  { "elementwise", "mse_loss", reduction(nil, 2) },
  { "reduction", "_softmax _log_softmax cumsum cumprod", reads_all({ 1 }, 1, 1) },
  { "reduction", "_softmax_backward_data _log_softmax_backward_data", reads_all({ 1 }, 1, 2) },
  { "reduction", "nll_loss_forward nll_loss2d_forward", traffic.picked_loss },
  { "reduction", "nll_loss_backward nll_loss2d_backward", traffic.spread_gradient },
  { "reduction", "triton_red_* triton_per_*", traffic.triton },

  { "indexing", "index_select", traffic.index_select },
  { "indexing", "embedding", traffic.embedding },
  { "indexing", "gather", traffic.gather },
  { "indexing", "scatter_ scatter_add_ scatter_reduce_ index_add_ index_copy_", traffic.scatter },
  { "indexing", "_index_put_impl_", traffic.moves({ 3 }) },
  { "indexing", "embedding_dense_backward", traffic.embedding_backward },
  { "indexing", "index scatter scatter_add index_add masked_select nonzero _embedding_bag _embedding_bag_backward" },

  { "copy", "copy_ _foreach_copy_", traffic.overwrite },
  { "copy", "cat _cat flip roll", reads_all({ 1 }, 0, 1) },
  { "copy", "_C_cache_ops::reshape_and_cache_flash sglang::store_cache", traffic.moves({ 1, 2 }) },

  { "optimizer", "_fused_adam_ _fused_adamw_", reads_all({ 1, 3, 4 }, nil, 4) },

  { "other", "max_pool2d_with_indices", traffic.pooling(true) },
  { "other", "avg_pool2d", traffic.pooling(false) },
  {
    "other",
    "max_pool2d_with_indices_backward avg_pool2d_backward _adaptive_avg_pool2d_backward",
    traffic.spread_gradient,
  },
  { "other", "triton_tem_* triton_for_*", traffic.triton },
}
