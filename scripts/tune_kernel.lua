-- The whole loop on a kernel of your own, here a sum: write, check, inspect, fix, time, and swap it into a step.
-- With no GPU all of that works but the timing: the results and the counts are real, and the times mean nothing.
local gh = require("gpuhost")

local opts = gh.options({
  elements = { type = "integer", min = 1, max = 2 ^ 30, help = "how many to add (default: 2^26; 2^16 on the CPU)" },
  blocks = { default = { 64, 128, 256, 512, 1024 }, choices = { 32, 64, 128, 256, 512, 1024 }, help = "block sizes" },
  per_thread = { default = { 16 }, type = "integer", min = 1, max = 1024, help = "elements that each thread adds" },
  budget_ms = { default = 300, min = 1, help = "time for each case" },
})
opts.elements = opts.elements or (gh.device().kind == "cpu" and 2 ^ 16 or 2 ^ 26)

-- 1. Write. The first draft has a bug and a flaw, and each define mends one.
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
  unsigned thread = blockIdx.x * BLOCK + threadIdx.x, threads = gridDim.x * BLOCK;
  float value = 0;
#if INTERLEAVES
  for (unsigned i = thread; i < count; i += threads)
    value += x[i];
#else
  unsigned share = (count + threads - 1) / threads;
  for (unsigned i = thread * share; i < min(count, (thread + 1) * share); i++)
    value += x[i];
#endif
  value = warp_sum(value);
  if (threadIdx.x % 32 == 0)
    partial[threadIdx.x / 32] = value;
#if WAITS
  __syncthreads();
#endif
  if (threadIdx.x < 32) {
    value = warp_sum(threadIdx.x < BLOCK / 32 ? partial[threadIdx.x] : 0.0f);
    if (threadIdx.x == 0)
      sums[blockIdx.x] = value;
  }
}
]]

---@param block integer
---@param waits boolean
---@param interleaves boolean
---@return gpuhost.Kernel
local function version(block, waits, interleaves)
  local defines = { WAITS = waits, INTERLEAVES = interleaves }
  return gh.kernel({ source = SOURCE, defines = defines }, ("reduce<%d>"):format(block))
end

---@param kernel gpuhost.Kernel
---@return gpuhost.Inspection
local function inspect(kernel)
  local on_cpu = { device = "cpu" }
  return kernel:inspect({ grid = 16, block = 256 }, gh.rand({ 2 ^ 16 }, on_cpu), gh.empty({ 16 }, on_cpu), 2 ^ 16)
end

local function say(heading, text)
  io.stderr:write(heading, "\n", tostring(text), "\n\n")
end

if not gh.device().dry_run then -- A dry run runs no kernel.
  -- 2. Check. Whatever runs a kernel on the CPU looks for bugs.
  say("The first draft has a bug:", select(2, pcall(inspect, version(256, false, false))))

  -- 3. Inspect.
  say("With a barrier it is right, but slow:", inspect(version(256, true, false)))

  -- 4. Fix.
  local totals = inspect(version(256, true, true)).totals
  say(
    "With neighbouring threads on neighbouring elements:",
    ("%d sectors, and the ideal is %d"):format(totals.sectors, totals.ideal_sectors)
  )
end

---@param kernel gpuhost.Kernel
---@param p { block: integer, per_thread: integer }
---@param x gpuhost.Tensor
---@return gpuhost.Tensor
local function sum_with(kernel, p, x)
  local grid = math.ceil(x:numel() / (p.block * p.per_thread))
  local sums, total = gh.empty({ grid }), gh.empty({})
  kernel:launch({ grid = grid, block = p.block }, x, sums, x:numel())
  kernel:launch({ grid = 1, block = p.block }, sums, total, grid)
  return total
end

-- 5. Time each block size against the built-in.
local x = gh.rand({ opts.elements })
local expected = x:sum():item()

for p in gh.sweep({ block = opts.blocks, per_thread = opts.per_thread }) do
  local reduce = version(p.block, true, true)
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
      return sum_with(reduce, p, x)
    end,
  })
end

-- 6. Swap it into a step, whose code stays as it is. The replacement is compared with the built-in at its first use.
-- For a script such as profile_step.lua, put this part in a file for --with, as swap_kernel.lua does.
local chosen = { block = 256, per_thread = 16 }
local reduce, launched = version(chosen.block, true, true), 0
gh.override_op("sum", {
  forward = function(input, axes, options)
    if input.dtype ~= "f32" or input:numel() == 0 or axes or options.keepdim then
      return input:sum(axes, options) -- In here, this is the built-in.
    end
    launched = launched + 1
    return sum_with(reduce, chosen, input:contiguous())
  end,
})
local weights = gh.randn({ 64, 64 }, { requires_grad = true })
local loss = gh.randn({ 32, 64 }):matmul(weights):square():sum()
loss:backward()
if not gh.device().dry_run then
  assert(launched > 0)
  say("In a training step it gives the built-in's loss:", ("%.1f"):format(loss:item()))
end
