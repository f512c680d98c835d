-- Tune a reduction kernel: sweep its block size, check each against :sum(), and compare the two.
-- On the cpu device the kernel is emulated, so its results are real and its times say nothing about a GPU.
local gh = require("gpuhost")

local opts = gh.options({
  elements = { type = "integer", min = 1, max = 2 ^ 30, help = "how many to add (default: 2^26; 2^16 on the CPU)" },
  blocks = { default = { 64, 128, 256, 512, 1024 }, choices = { 32, 64, 128, 256, 512, 1024 }, help = "block sizes" },
  per_thread = { default = { 16 }, type = "integer", min = 1, max = 1024, help = "elements that each thread adds" },
  budget_ms = { default = 300, min = 1, help = "time for each case" },
})
opts.elements = opts.elements or (gh.device().kind == "cpu" and 2 ^ 16 or 2 ^ 26)

local SOURCE = [[
__device__ float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_down_sync(0xffffffff, value, distance);
  return value;
}

// Each block leaves one sum.
template <int BLOCK>
__global__ void __launch_bounds__(BLOCK) reduce(const float *x, float *sums, int count) {
  __shared__ float partial[BLOCK / 32];
  float value = 0;
  for (unsigned i = blockIdx.x * BLOCK + threadIdx.x; i < count; i += gridDim.x * BLOCK)
    value += x[i];
  value = warp_sum(value);
  if (threadIdx.x % 32 == 0)
    partial[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x < 32) {
    value = warp_sum(threadIdx.x < BLOCK / 32 ? partial[threadIdx.x] : 0.0f);
    if (threadIdx.x == 0)
      sums[blockIdx.x] = value;
  }
}
]]

local x = gh.rand({ opts.elements })
local expected = x:sum():item()

for p in gh.sweep({ block = opts.blocks, per_thread = opts.per_thread }) do
  local reduce = gh.kernel(SOURCE, ("reduce<%d>"):format(p.block))
  local grid = math.ceil(opts.elements / (p.block * p.per_thread))
  local sums, total = gh.empty({ grid }), gh.empty({})
  gh.bench("sum", {
    params = p,
    flops = opts.elements,
    bytes = 4 * opts.elements,
    baseline = "built-in",
    budget_ms = opts.budget_ms,
    check = function(result)
      return math.abs(result:item() - expected) <= 1e-4 * expected
    end,
  }, {
    ["built-in"] = function()
      return x:sum()
    end,
    kernel = function()
      reduce:launch({ grid = grid, block = p.block }, x, sums, opts.elements)
      reduce:launch({ grid = 1, block = p.block }, sums, total, grid)
      return total
    end,
  })
end
