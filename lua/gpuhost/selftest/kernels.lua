-- Checks of users' kernels: NVRTC, the launch, and an update inside a graph.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local expect = require("gpuhost.selftest.expect")
local gh = require("gpuhost")

local SOURCE = [[
template <class T>
__global__ void reverse_rows(const T *x, T *y, int width, T scale) {
  extern __shared__ T row[];
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    row[i] = x[blockIdx.x * width + i];
  __syncthreads();
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    y[blockIdx.x * width + i] = scale * row[width - 1 - i];
}
]]
local ROWS, WIDTH = 3, 13001 -- A row takes more shared memory than a kernel gets without asking.
local LAUNCH = { grid = ROWS, block = 96, shared = 4 * WIDTH }

---@param x gpuhost.Tensor
---@return gpuhost.Tensor
local function reversed(x)
  return x:to("cpu"):index_select(1, WIDTH - 1 - gh.arange(WIDTH, { device = "cpu" }))
end

local function launch()
  local x, y = gh.randn({ ROWS, WIDTH }), gh.zeros({ ROWS, WIDTH })
  gh.kernel(SOURCE, "reverse_rows<float>"):launch(LAUNCH, x, y, WIDTH, 2)
  expect.close(y, 2 * reversed(x), {}, "the kernel's result")
end

local function update()
  local kernel, x = gh.kernel(SOURCE, "reverse_rows<float>"), gh.randn({ ROWS, WIDTH })
  local first, second = gh.zeros_like(x), gh.zeros_like(x)
  local graph, node = gh.graph(function()
    return kernel:launch(LAUNCH, x, first, WIDTH, 2)
  end)
  graph:replay()
  node:update(x, second, WIDTH, -4)
  graph:replay()
  expect.close(first, 2 * reversed(x), {}, "the replay queued before the update")
  expect.close(second, -4 * reversed(x), {}, "the replay after the update")
  graph:free()
end

---@return string?
local function without_nvrtc()
  local is_missing = C.gh_compiler_load(ffi.new("const char *[1]"), ffi.new("int32_t[1]")) ~= C.GH_OK
  return is_missing and errors.from_host() or nil
end

---@type gpuhost.SelfCheck[]
return {
  { name = "a user's kernel", parts = { launch }, skip_reason = without_nvrtc },
  { name = "a graph's update", parts = { update }, skip_reason = without_nvrtc },
}
