-- Replace the forward of rms_norm with a CUDA kernel, in a script that stays unchanged:
--   gpuhost run profile_step.lua --with swap_kernel.lua
-- The kernel is compared with the built-in at its first use with each shape. On the cpu device it is emulated.
local gh = require("gpuhost")

local SOURCE = [[
#if IS_BF16
#include <cuda_bf16.h>
typedef __nv_bfloat16 T;
#elif IS_F16
#include <cuda_fp16.h>
typedef __half T;
#else
typedef float T;
#endif

// One warp for each row.
__global__ void rms_norm_rows(const T *x, T *y, int64_t rows, int width, float eps) {
  int64_t row = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
  if (row >= rows)
    return;
  x += row * width;
  y += row * width;
  float squares = 0;
  for (int i = threadIdx.x; i < width; i += 32)
    squares += float(x[i]) * float(x[i]);
  for (int distance = 16; distance > 0; distance /= 2)
    squares += __shfl_xor_sync(0xffffffff, squares, distance);
  float scale = rsqrtf(squares / width + eps);
  for (int i = threadIdx.x; i < width; i += 32)
    y[i] = T(float(x[i]) * scale);
}
]]
local ROWS_PER_BLOCK = 8

local kernels = {} -- Each is compiled only if it is launched.
for _, dtype in ipairs({ "f32", "bf16", "f16" }) do
  local defines = { IS_BF16 = dtype == "bf16", IS_F16 = dtype == "f16" }
  kernels[dtype] = gh.kernel({ source = SOURCE, defines = defines }, "rms_norm_rows")
end

gh.override_op("rms_norm", {
  forward = function(x, weight, options)
    if weight or x:numel() == 0 or not kernels[x.dtype] then
      return x:rms_norm(weight, options) -- In here, this is the built-in.
    end
    local y, width = gh.empty(x:shape(), { dtype = x.dtype, device = x.device }), x:size(-1)
    local rows = x:numel() / width
    kernels[x.dtype]:launch({
      grid = math.ceil(rows / ROWS_PER_BLOCK),
      block = { 32, ROWS_PER_BLOCK },
      flops = 3 * x:numel(),
      bytes = 2 * x:numel() * x:element_size(),
    }, x:contiguous(), y, rows, width, options.eps)
    return y
  end,
})
