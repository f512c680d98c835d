-- What users' kernels must do on every device. The caller's folder holds the kernel cache.
local ffi = require("ffi")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local gh = require("gpuhost")
local t = require("tests.support")

local AXPY = [[
__global__ void axpy(const float *x, float *y, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
]]
local TRIPLE = "__global__ void triple(const float *x, float *y) { y[threadIdx.x] = gain * x[threadIdx.x]; }"
local ONE = { grid = 1, block = 4 }

local function textbook(name)
  return gh.kernel({ file = "textbook_kernels.cu", defines = { TILE = 32 } }, name)
end

local function refuses(expected, fn, ...)
  local ok, message = pcall(fn, ...)
  assert(not ok, "expected an error with: " .. expected)
  t.contains(message, expected)
  assert(message:match("^[^:]*user_kernels%.lua:%d+: "), message)
end

return function(busted_it, assert, folder, device, pending)
  local function it(name, fn)
    busted_it(name, function()
      devices.with_default(device, fn)
    end)
  end
  local axpy = gh.kernel(AXPY, "axpy")

  it("multiplies matrices by tiles", function()
    local a, b, c = gh.randn({ 37, 50 }), gh.randn({ 50, 19 }), gh.empty({ 37, 19 })
    textbook("textbook::matmul<float, 16>"):launch({ grid = { 2, 3 }, block = { 16, 16 } }, a, b, c, 37, 19, 50)
    t.all_close(c, a:to("cpu"):matmul(b:to("cpu")), { scaled = 1e-5 })
  end)

  it("transposes through shared memory", function()
    local x, y = gh.randn({ 45, 70 }), gh.empty({ 70, 45 })
    textbook("transpose"):launch({ grid = { 3, 2 }, block = { 32, 8 } }, x, y, 45, 70)
    t.all_close(y, x:t())
  end)

  it("computes softmax with shuffles and vectors, which must be aligned", function()
    local softmax, x, y = textbook("softmax"), 30 * gh.randn({ 5, 196 }), gh.empty({ 5, 196 })
    softmax:launch({ grid = 5, block = 32 }, x, y, 49)
    t.all_close(y, x:to("cpu"):softmax(-1), { atol = 1e-6 })
    refuses("multiple of 16 bytes", softmax.launch, softmax, ONE, x:flatten():slice(0, 1), y, 1)
  end)

  it("makes a histogram with atomics and votes", function()
    local values, bins, expected = gh.randint(10, { 1001 }), gh.zeros({ 11 }, { dtype = "i32" }), {}
    textbook("histogram"):launch({ grid = 8, block = 128, shared = 44 }, values, 1001, bins, 10)
    for i = 1, 11 do
      expected[i] = 0
    end
    for _, value in ipairs(values:tolist()) do
      expected[value + 1], expected[11] = expected[value + 1] + 1, expected[11] + value % 2
    end
    assert.same(expected, bins:tolist())
  end)

  it("checks a launch against the signature", function()
    local x = gh.ones({ 4 })
    for expected, case in pairs({
      ["axpy: it takes 4 arguments (const float *, float *, float, int), got 3"] = { ONE, x, x, 1 },
      ["argument 2 (float *) cannot take a tensor of i64"] = { ONE, x, gh.arange(4), 1, 4 },
      ["argument 1 (const float *) must be a tensor"] = { ONE, 7, x, 1, 4 },
      ["argument 3 (float) must be a number, got a tensor"] = { ONE, x, x, x, 4 },
      ["argument 4 (int) must be an integer, got 1.5"] = { ONE, x, x, 1, 1.5 },
      ["argument 4 (int) cannot hold 2147483648"] = { ONE, x, x, 1, 2 ^ 31 },
      ["is not contiguous"] = { ONE, x:slice(0, 0, 4, 2), x, 1, 2 },
      ["needs a grid and a block"] = { { grid = 1 }, x, x, 1, 4 },
      ["grid must be at least 1, got 0"] = { { grid = 0, block = 1 }, x, x, 1, 4 },
      ["at most 1024 threads, got 2048"] = { { grid = 1, block = { 64, 32 } }, x, x, 1, 4 },
      ["1000000"] = { { grid = 1, block = 1, shared = 1e6 }, x, x, 1, 4 },
      ["unknown option 'blocks'"] = { { blocks = 1 }, x, x, 1, 4 },
    }) do
      refuses(expected, axpy.launch, axpy, unpack(case))
    end
    assert.same({ 1, 1, 1, 1 }, x:tolist())
  end)

  it("passes numbers of every kind, and structs", function()
    if not require("gpuhost.kernel.toolchain").find_headers() then
      return t.skip(pending, "the CUDA toolkit's headers are not installed")
    end
    local kernel = gh.kernel(
      [[
#include <cuda_bf16.h>
#include <cuda_fp16.h>
struct Pair { char tag; double value; };
__global__ void spread(float *out, bool a, signed char b, __half c, __nv_bfloat16 d, Pair e, unsigned long long f,
                       double g, const __nv_bfloat16 *h, const int *absent) {
  float all[] = {float(a), float(b), float(c), float(d), float(e.tag + e.value), float(f >> 60), float(g), float(*h),
                 float(absent == nullptr)};
  out[threadIdx.x] = all[threadIdx.x];
}]],
      "spread"
    )
    local out, pair = gh.zeros({ 9 }), ffi.new("struct { char tag; double value; }", 2, 0.5)
    local large, held = ffi.new("uint64_t", 2 ^ 63), gh.full({ 1 }, 7, { dtype = "bf16" })
    for _, value in ipairs({ 0.1, -3e-6, 2049, 2051, 65520, 0 }) do
      kernel:launch({ grid = 1, block = 9 }, out, true, -128, value, value, pair, large, 0.25, held, nil)
      local half, brain = gh.tensor(value):to("f16"):item(), gh.tensor(value):to("bf16"):item()
      assert.same({ 1, -128, half, brain, 2.5, 8, 0.25, 7, 1 }, out:tolist())
    end
    refuses("argument 6 (16-byte struct)", kernel.launch, kernel, ONE, out, true, 0, 0, 0, large, 0, 0, held, nil)
  end)

  it("declares shared memory in any of the usual ways", function()
    local source = [[
extern __shared__ __align__(16) unsigned char raw[];
__global__ void forms(int *out) {
  __shared__ alignas(float4) int fixed[2], single;
  volatile __shared__ int flag;
  extern __shared__ int first[], second[];
  *(int *)raw = __dp4a(0x01ff0203, 0x02020202, 1), fixed[1] = __mul24(-3, 5);
  single = __funnelshift_l(~0u, 1, 2), flag = 4;
  __syncthreads();
  out[0] = first[0], out[1] = second[0], out[2] = fixed[1], out[3] = single, out[4] = flag;
}]]
    local out = gh.zeros({ 5 }, { dtype = "i32" })
    gh.kernel(source, "forms"):launch({ grid = 1, block = 1, shared = 16 }, out)
    assert.same({ 11, 11, -15, 7, 4 }, out:tolist())
  end)

  it("has variables that the script can set", function()
    local source = [[
namespace filter { __constant__ float taps[3]; }
__device__ int offset;
__global__ void apply(float *y) { y[threadIdx.x] = filter::taps[threadIdx.x] + offset; }]]
    local kernel, y = gh.kernel(source, "apply"), gh.zeros({ 3 })
    kernel:set("filter::taps", gh.tensor({ 1.5, 2.5 }))
    kernel:set("offset", gh.full({}, 10, { dtype = "i32" }))
    kernel:launch({ grid = 1, block = 3 }, y)
    assert.same({ 11.5, 12.5, 10 }, y:tolist())
    refuses("'offset' has 4 bytes, and the value has 12", kernel.set, kernel, "offset", y)
    refuses("no __constant__ or __device__ variable 'tap'", kernel.set, kernel, "tap", y)
  end)

  it("counts as a write only where the pointer is not const", function()
    local w, x = gh.ones({ 4 }, { requires_grad = true }), gh.ones({ 4 })
    local loss = (w * x):sum()
    axpy:launch(ONE, x, gh.zeros({ 4 }), 1, 4)
    loss:backward({ retain_graph = true })
    axpy:launch(ONE, gh.ones({ 4 }), x, 1, 4)
    refuses("in place", loss.backward, loss)
  end)

  it("runs on another stream, and keeps its memory from reuse", function()
    local side, x, y = gh.stream(), gh.full({ 4 }, 3), gh.zeros({ 4 })
    side:wait(gh.current_stream())
    axpy:launch({ grid = 1, block = 4, stream = side }, x, y, 2, 4)
    x:free()
    gh.full({ 4 }, -1):tolist()
    gh.current_stream():wait(side)
    assert.same({ 6, 6, 6, 6 }, y:tolist())
  end)

  it("is captured without running, and updated between replays", function()
    local y, other, before = gh.zeros({ 4 }), gh.zeros({ 4 }), context.emulated_launches
    local graph, node = gh.graph(function()
      return axpy:launch(ONE, gh.ones({ 4 }), y, 2, 4)
    end)
    assert.same({ 0, 0, 0, 0 }, y:tolist())
    graph:replay()
    local held_bytes = gh.memory().allocated_bytes
    for _ = 1, 3 do
      local x = gh.full({ 4 }, 5)
      node:update({ block = 3 }, x, other, 3, 4)
      x:free()
    end
    assert.is_true(gh.memory().allocated_bytes <= held_bytes + 16)
    gh.full({ 4 }, -1)
    refuses("must be a number", node.update, node, y, y, "a", 4)
    graph:replay()
    assert.same({ { 2, 2, 2, 2 }, { 15, 15, 15, 0 } }, { y:tolist(), other:tolist() })
    assert.equal(device == "cpu" and 2 or 0, context.emulated_launches - before)
    graph:free()
    refuses("has been freed", node.update, node, y, y, 1, 4)
  end)

  it("has the cost that its latest update gave it", function()
    folder:script(
      "cost.lua",
      [[
local y, kernel = gh.zeros({ 4 }), gh.kernel("__global__ void one(float *y) { y[threadIdx.x] = 1; }", "one")
local graph, node = gh.graph(function() return kernel:launch({ grid = 1, block = 4, flops = 4, bytes = 16 }, y) end)
for _, changes in ipairs({ {}, { bytes = 8 }, { block = 1, flops = 1 } }) do
  node:update(changes, y)
  gh.profile(function() graph:replay() end)
end]]
    )
    folder:ok("gpuhost run cost.lua -o cost.sqlite --force -d " .. device)
    assert.same(
      { { flops = 4, bytes = 16 }, { flops = 4, bytes = 8 }, { flops = 1 } },
      (gh.open(folder:path("cost.sqlite")):sql("SELECT flops, bytes FROM kernels ORDER BY start_ns"))
    )
  end)

  it("has the standard headers' usual names, with host code too", function()
    local source = [[
#include <cmath>
#include <cstdint>
__global__ void usual(float *y) {
  std::size_t i = threadIdx.x;
  y[i] = std::exp(0.f) * M_LOG2E * M_LN2 + std::uint32_t(UINT32_MAX - INT32_MAX > 0) + ushort(SIZE_MAX > 0);
}]]
    local y = gh.zeros({ 1 })
    gh.kernel(source, "usual"):launch({ grid = 1, block = 1 }, y)
    t.all_close(y, { 3 }, { rtol = 1e-6 })
    local whole =
      gh.kernel(source .. "\nvoid start(float *y) { usual<<<1, 1>>>(y); cudaDeviceSynchronize(); }", "usual")
    whole:launch({ grid = 1, block = 1 }, y:zero_())
    t.all_close(y, { 3 }, { rtol = 1e-6 })
  end)

  it("can work on another library's memory", function()
    local owner, allocated = gh.arange(6):to("f32"), gh.memory().allocations
    local view = gh.from_pointer(owner:data_ptr(), { 2, 2 }, { strides = { 1, 3 } })
    assert.equal(allocated, gh.memory().allocations)
    assert.same({ { 0, 3 }, { 1, 4 } }, view:tolist())
    local head = gh.from_pointer(ffi.cast("uintptr_t", owner:data_ptr()), { 2 })
    local graph = gh.graph(function()
      head:add_(1)
      axpy:launch(ONE, head, head, 9, 2)
    end)
    graph:replay()
    graph:free()
    view:free()
    head:free()
    assert.same({ 10, 20, 2, 3, 4, 5 }, owner:tolist())
    refuses("cannot lie at the address 0x3", gh.from_pointer, 3, { 1 })
    refuses("must be an FFI pointer", gh.from_pointer, "text", { 1 })
    refuses("needs 1 strides, got 2", gh.from_pointer, owner:data_ptr(), { 1 }, { strides = { 1, 1 } })
  end)

  it("is traced like an operator, with its compilation apart and its files kept", function()
    folder:write("gain.cuh", "constexpr float gain = 3;\n")
    folder:write("it's here.cu", '#include "gain.cuh"\n' .. TRIPLE)
    local body = [[
local kernel = gh.kernel({ file = "it's here.cu" }, "triple")
local function apply(x)
  local y = gh.empty_like(x)
  kernel:launch({ grid = 1, block = 4, flops = 4, bytes = 32 }, x, y)
  return y
end
gh.define_op("thrice", { forward = apply, backward = apply })
local x = gh.ones({ 4 }, { requires_grad = true })
gh.profile(function()
  apply(x)
  x:thrice():sum():backward()
  gh.graph(function() gh.range("captured", apply, x) end):replay()
end)
gh.metric("grad", x.grad:sum():item())]]
    local file = folder:record(body, "-d " .. device)
    local rows = file:sql([[SELECT ops.name AS op, ops.source, ops.flops, kernels.name, graph_node > 0 AS is_replayed
      FROM kernels JOIN ops ON ops.id = op_id WHERE kernels.name LIKE 'triple%' ORDER BY kernels.start_ns]])
    local seen = {}
    for i, row in ipairs(rows) do
      seen[i] = ("%s %s %d %d"):format(row.op, row.source, row.flops, row.is_replayed or 0)
      assert.equal(device == "cpu", row.name:find("(emulated)", 1, true) ~= nil)
    end
    assert.same(
      { "triple s.lua:5 4 0", "thrice s.lua:12 4 0", "thrice_backward s.lua:12 4 0", "triple s.lua:5 4 1" },
      seen
    )
    local report = file:report()
    local compilation = t.by_name(report.rows)["(kernel compilation)"]
    assert.same({ 1, 0, 12 }, { compilation.calls, compilation.self_device_ns, report.metrics.grad })
    assert.same(
      { device == "cpu" and '["triple"]' or nil },
      t.column(file, "SELECT value FROM run WHERE key = 'emulated'")
    )
    assert.same(
      { "gain.cuh", "it's here.cu" },
      t.column(file, "SELECT path FROM sources WHERE role = 'kernel' ORDER BY 1")
    )
    file:close()

    folder:write("gain.cuh", "constexpr float gain = 5;\n")
    assert.equal(20, folder:json("gpuhost run s.lua --format json -d " .. device).metrics.grad)
  end)

  it("blames compiler errors on the script's own lines", function()
    local x, here = gh.ones({ 4 }), debug.getinfo(1, "l").currentline
    local broken = [[
__global__ void broken(float *x) {
  x[0] = %s;
}]]
    local kernel = gh.kernel(broken:format("undeclared_name"), "broken")
    refuses(("user_kernels.lua:%d: the kernel broken does not compile"):format(here + 3), kernel.launch, kernel, ONE, x)
    refuses("undeclared_name", kernel.compile, kernel)
    kernel = gh.kernel(AXPY, "misspelt")
    refuses(("user_kernels.lua:%d: the kernel misspelt"):format(here + 8), kernel.compile, kernel)
    kernel = gh.kernel("template <class T> __global__ void open(T *) {}", "open")
    refuses("a template needs its arguments", kernel.compile, kernel)
  end)

  it("serves the ready scripts", function()
    local run = "gpuhost run --format json -d " .. device
    local rows = folder:json(run .. " tune_kernel.lua --elements 3001 --blocks 64 --budget-ms 20").rows
    assert.equal(2, #rows)
    assert.is_true(t.by_name(rows, "variant").kernel.samples > 0)

    local updated = folder:json(run .. " graph_update.lua --rounds 2")
    assert.is_true(updated.metrics.update_us_per_node > 0)

    local step = run .. " profile_step.lua --depth 1 --seq-len 8 --batch-size 1 --vocab-size 50 --warmup 1 --by kernel"
    folder:write("swap.lua", t.read("scripts/swap_kernel.lua"))
    local plain, swapped = folder:json(step), folder:json(step .. " --with swap.lua")
    t.all_close(swapped.metrics.loss, plain.metrics.loss, { rtol = 1e-2 })
    local calls = 0
    for _, row in ipairs(swapped.rows) do
      calls = calls + (row.name:find("^rms_norm_rows") and row.calls or 0)
    end
    assert.equal(6, calls)
  end)
end
