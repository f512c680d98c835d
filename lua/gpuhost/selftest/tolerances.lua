-- How far an operator case's results may lie from the exact ones.
local tolerances = {}

---An element may be off by atol + rtol * |itself| + scaled * |the largest|.
---@class gpuhost.Tolerance
---@field atol? number
---@field rtol? number
---@field scaled? number

local HALF_ULP = { f32 = 0, bf16 = 2 ^ -8, f16 = 2 ^ -11 }
local LARGEST_INPUT = 4

---A result is computed in f32 and rounded once. Tensor cores take attention's weights in the operands' type, so
---on a GPU each is rounded too; as they add up to 1, that costs at most half an ulp of the largest value.
---@param op string
---@param result gpuhost.Tensor
---@return gpuhost.Tolerance
function tolerances.result(op, result)
  local rounding = HALF_ULP[result.dtype]
  if not rounding then
    return {}
  end
  if op == "conv2d" and result.device ~= "cpu" then -- cuDNN rounds the sum before the bias is added.
    return { rtol = 2 * rounding + 2e-6, scaled = 2e-6, atol = rounding * LARGEST_INPUT }
  end
  local of_weights = op == "attention" and result.device ~= "cpu" and rounding * LARGEST_INPUT or 0
  return { rtol = rounding + 2e-6, scaled = 2e-6, atol = (result.dtype == "f16" and 2 ^ -25 or 0) + of_weights }
end

---The cost of rounding a result once more, before an input is added to it.
---@param dtype gpuhost.Dtype
---@return gpuhost.Tolerance
function tolerances.extra_rounding(dtype)
  return { rtol = HALF_ULP[dtype], atol = HALF_ULP[dtype] * LARGEST_INPUT }
end

---A gradient may pass through a few rounded values.
---@param ... gpuhost.Dtype the types that it meets
---@return gpuhost.Tolerance
function tolerances.gradient(...)
  local rounding = 0
  for _, dtype in ipairs({ ... }) do
    rounding = math.max(rounding, HALF_ULP[dtype] or 0)
  end
  return { scaled = 4 * rounding + 1e-5, atol = 4 * rounding + 1e-5 }
end

return tolerances
