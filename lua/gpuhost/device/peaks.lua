-- NVIDIA's published peak rates, without sparsity, for the GPUs whose name settles them.
local peaks = {}

-- A pattern for the driver's name, then TFLOP/s in f32, TF32, and bf16 or f16 with f32 sums. The first match counts.
local GPUS = {
  { "H100 PCIe", 51, 378, 756 },
  { "H[12]00 NVL", 60, 417, 835 },
  { "H100 80GB HBM3", 67, 494, 989 },
  { "H100 SXM", 67, 494, 989 },
  { "H200", 67, 494, 989 },
  { "A100%f[%W]", 19.5, 156, 312 },
  { "%f[%w]B200", nil, 1125, 2250 },
  { "L40S", 91.6, 183, 362 },
  { "GeForce RTX 4090$", 82.6, 82.6, 165 },
}

---By "f32", "tf32", "bf16" and "f16"; empty for any other device, and for a slice of a GPU.
---@param model string
---@return table<string, number>
function peaks.of(model)
  for _, gpu in ipairs(model:match("^NVIDIA ") and not model:find("MIG") and GPUS or {}) do
    if model:find(gpu[1]) then
      return { f32 = gpu[2], tf32 = gpu[3], bf16 = gpu[4], f16 = gpu[4] }
    end
  end
  return {}
end

return peaks
