-- The kind of work that a kernel does. docs/reference/reports.md gives the rules.
local costs = require("gpuhost.costs")
local kernel_names = require("gpuhost.report.kernel_names")
local tables = require("gpuhost.base.tables")

local kinds = {}

kinds.NAMES =
  tables.words("matmul attention convolution norm elementwise reduction indexing optimizer communication copy other")

---@param rows [string, string][] a kind, and patterns with spaces between them
---@return fun(name: string): string? kind of the first row with a pattern that the name has
local function by_pattern(rows)
  local lists = tables.map(rows, function(row)
    return tables.words(row[2])
  end)
  return function(name)
    for i, patterns in ipairs(lists) do
      for _, pattern in ipairs(patterns) do
        if name:find(pattern) then
          return rows[i][1]
        end
      end
    end
    return nil
  end
end

-- For a kernel's name in lower case.
local kind_of_kernel = by_pattern({
  { "elementwise", "^triton_poi_" },
  { "reduction", "^triton_red_ ^triton_per_" },
  { "attention", "flash_fwd flash_bwd flashattn fmha attn_fwd attn_bwd attention sdpa" },
  {
    "convolution",
    "fprop dgrad wgrad winograd convolve conv[123]d conv_depthwise implicit_gemm scudnn miopensp3asmconv",
  },
  { "matmul", "gemm gemv cijk_ nvjet bmm_ matmul splitkreduce ^triton_tem_" },
  { "optimizer", "adam fusedsgd ^g?h?_?sgd_ ^g?h?_?muon_" },
  { "other", "pool" },
  { "norm", "layer_?norm rms_?norm batch_?norm group_?norm instance_?norm ::bn_[fb]w rowwisemoments gammabeta" },
  { "indexing", "^g?h?_?index_" },
  { "copy", "copy cache transpose nchwtonhwc nhwctonchw" },
  {
    "indexing",
    "index_?select index_elementwise indexfunc indexing_ index_put gather scatter "
      .. "embedding_?bag embedding_back split_embedding",
  },
  {
    "reduction",
    "reduce_kernel devicereduce softmax nll_loss cross_entropy scan argmax ^g?h?_?sum_ ^mean_ ^max_ ^min_ "
      .. "^g?h?_?sort_ ^topk_ ^g?h?_?cumsum_ ^g?h?_?var_ ^g?h?_?multinomial_ ^gh_extreme_",
  },
  {
    "elementwise",
    "elementwise multi_tensor_apply rotary rope silu gelu relu act_and_mul quant dropout ^gh_ _b?f%d%d$ _i%d%d$ _bool$",
  },
})

-- For the name of one of gpuhost's own operators.
local kind_of_own_operator = by_pattern({
  { "optimizer", "^muon_ ^adamw?_ ^sgd_" },
  { "attention", "^attention" },
  { "matmul", "^linear ^matmul" },
  { "convolution", "^conv2d" },
  { "norm", "rms_norm ^layer_norm ^batch_norm" },
  { "indexing", "^embedding ^index_ ^gather ^scatter ^sort_backward$ ^topk_backward$" },
  { "reduction", "^cross_entropy softmax ^sum ^mean ^var$ ^var_backward$ ^cumsum ^sort$ ^topk$ ^multinomial" },
})

-- What other operators do, only their kernels' names tell.
local FIRM =
  { matmul = true, convolution = true, attention = true, norm = true, copy = true, indexing = true, reduction = true }

---@param site gpuhost.Site?
---@param is_own boolean gpuhost ran the operators
---@return string?
local function kind_by_site(site, is_own)
  local operator
  while site do
    if site.name:find("^Optimizer%.step") then
      return "optimizer"
    end
    operator, site = operator or site.kind == "op" and site.name or nil, site.parent
  end
  if is_own then
    return operator and kind_of_own_operator(operator)
  end
  local kind = operator and operator:find("^aten::") and costs.kind_of(operator)
  return FIRM[kind] and kind or nil
end

---Gives a function that tells the kind of the kernels of one name that a site launched.
---@param run table<string, any>
---@return fun(name: string, site: gpuhost.Site?): string
function kinds.classifier(run)
  local is_own, by_name = not run.tool.unrecorded.operators, {}
  return function(name, site)
    by_name[name] = by_name[name]
      or kernel_names.is_communication(name) and "communication"
      or kind_of_kernel(name:sub(1, 4096):lower())
      or "other"
    return by_name[name] ~= "communication" and kind_by_site(site, is_own) or by_name[name]
  end
end

return kinds
