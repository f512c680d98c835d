-- What a launch on the CPU may reach, how it ends, and that it repeats.
local ffi = require("ffi")
local gh = require("gpuhost")
local t = require("tests.support")

local ONE = { grid = 1, block = 1 }

describe("a launch on the cpu", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  it("reaches another tensor only if the script has taken its address", function()
    local indirect = gh.kernel(
      [[
__global__ void indirect(volatile long long *slot, long long distance) {
  *slot = (long long)slot + distance;
  *(float *)*slot = 5;
}]],
      "indirect"
    )
    local slot, other = gh.zeros({ 1 }, { dtype = "i64" }), gh.zeros({ 4 })
    local function address(tensor)
      return ffi.cast("int64_t", require("gpuhost.tensor").handle(tensor).array.data)
    end
    local distance, heap = address(other) - address(slot), ffi.new("float[1]")
    for _, wild in ipairs({ distance, ffi.cast("int64_t", heap) - address(slot), 2 ^ 46, -address(slot) }) do
      t.raises("thread 0 of block 0 writes", function()
        indirect:launch(ONE, slot, wild)
      end)
    end
    assert.same({ 0, 0 }, { other:sum():item(), heap[0] })
    other:data_ptr()
    indirect:launch(ONE, slot, distance + 12)
    assert.same({ 0, 0, 0, 5 }, other:tolist())
    t.raises("at byte 16 of a tensor of 16 bytes that was passed by its address", function()
      indirect:launch(ONE, slot, distance + 16)
    end)
  end)

  it("takes FFI pointers, alone and in structs, and nil", function()
    local source = "struct Pair { float *to; const float *from; };\n"
      .. "__global__ void copy(Pair p, float *twice) { p.to[threadIdx.x] = *p.from; *twice = 2 * *p.from; }"
    local copy, to, from, twice =
      gh.kernel(source, "copy"), gh.zeros({ 3 }), ffi.new("float[1]", 4), ffi.new("float[1]")
    local pair = ffi.new("struct { void *to, *from; }", to:data_ptr(), from)
    copy:launch({ grid = 1, block = 3 }, pair, ffi.cast("float *", twice))
    assert.same({ 12, 8 }, { to:sum():item(), twice[0] })
    for expected, case in pairs({
      ["out of bounds: thread 3 of block 0"] = { { grid = 1, block = 4 }, pair, gh.zeros({ 1 }) },
      ["is an argument nil?"] = { ONE, pair },
      ["the address 0x7000000, which lies in none"] = { ONE, pair, ffi.cast("float *", 0x7000000) },
    }) do
      t.raises(expected, function()
        copy:launch(unpack(case, 1, 3))
      end)
    end
  end)

  it("keeps a view to its own part of a tensor, and sees a race between two views", function()
    local shift = gh.kernel("__global__ void k(const float *x, float *y) { y[threadIdx.x] = x[threadIdx.x]; }", "k")
    local whole = gh.arange(64):to("f32")
    t.raises("element 32 of argument 2 (f32 [32])", function()
      shift:launch({ grid = 1, block = 33 }, gh.zeros({ 33 }), whole:slice(0, 0, 32))
    end)
    t.raises("a race on global memory", function()
      shift:launch({ grid = 1, block = 32 }, whole:slice(0, 1, 33), whole:slice(0, 0, 32))
    end)
    shift:launch({ grid = 1, block = 64 }, whole, whole)
  end)

  it("checks the replay of a graph, with the tensors of its latest update", function()
    local fill = gh.kernel("__global__ void fill(float *y) { y[threadIdx.x] = 1; }", "fill")
    local graph, node = gh.graph(function()
      return fill:launch({ grid = 1, block = 8 }, gh.zeros({ 8 }))
    end)
    graph:replay()
    node:update(gh.zeros({ 7 }))
    t.raises("element 7 of argument 1 (f32 [7])", function()
      graph:replay()
    end)
  end)

  it("gives the same sums, counts and printed lines on any number of threads", function()
    folder:script(
      "order.lua",
      [=[
local kernel = gh.kernel([[
__global__ void k(const float *x, float *sum, int *tickets) {
  atomicAdd(sum, x[blockIdx.x * 64 + threadIdx.x]);
  if (threadIdx.x == 0)
    tickets[1 + blockIdx.x] = atomicAdd(tickets, 1);
  if (threadIdx.x == 1 && blockIdx.x % 1000 == 0)
    printf("%s %4d\n", "block", blockIdx.x);
}]], "k")
local sum, tickets = gh.zeros({ 1 }), gh.zeros({ 3001 }, { dtype = "i32" })
local totals = kernel:inspect({ grid = 3000, block = 64 }, gh.randn({ 3000 * 64 }), sum, tickets).totals
print(("%a"):format(sum:item()), tickets:slice(0, 1):eq(gh.arange(3000)):sum():item(), totals.instructions)]=]
    )
    local alone = folder:ok("gpuhost run order.lua --threads 1").out
    assert.matches("^block    0\nblock 1000\nblock 2000\n%S+\t3000\t", alone)
    assert.equal(alone, folder:ok("gpuhost run order.lua --threads 5").out)
  end)

  it("is an error if it can never end, and otherwise stops at a signal", function()
    for expected, body in pairs({
      ["is in a loop with no way out"] = 'asm volatile("again: bra again;");',
      ["the stack of thread 0 of block 0 overflows"] = "deep(y, 0);",
    }) do
      local source =
        "__device__ __noinline__ void deep(volatile int *y, int n) { if (n != *y - 1) deep(y, n + 1); *y = n; }\n"
      t.raises(expected, function()
        gh.kernel(source .. "__global__ void k(int *y) { " .. body .. " }", "k")
          :launch(ONE, gh.zeros({ 1 }, { dtype = "i32" }))
      end)
    end
    folder:script(
      "endless.lua",
      [=[
local kernel = gh.kernel("__global__ void k(unsigned *y) { for (;;) atomicAdd(y + blockIdx.x, 1); }", "k"):compile()
local y = gh.zeros({ 4 }, { dtype = "i32" })
os.execute("(sleep 0.2; kill -INT $PPID) &")
io.stderr:write(select(2, pcall(kernel.launch, kernel, { grid = 4, block = 64 }, y)))]=]
    )
    local stopped = folder:shell("timeout -s KILL 60 gpuhost run endless.lua")
    assert.equal(130, stopped.code)
    t.contains(stopped.err, "k: interrupted")
  end)

  it("finds headers in the folders that it is given, and notices when they change", function()
    folder:ok("mkdir -p lib/deep")
    folder:write("lib/deep/gain.cuh", "__device__ void set(float *y) {\n  y[threadIdx.x] = 3;\n}\n")
    folder:script(
      "gain.lua",
      [=[
local spec = os.getenv("BY_OPTION") and { options = { "-Ilib" } } or { include = "lib" }
spec.source = "#include <deep/gain.cuh>\n__global__ void k(float *y) { set(y); }"
local y = gh.zeros({ 1 })
gh.profile(function() gh.kernel(spec, "k"):launch({ grid = 1, block = 1 }, y) end)
print(y:item())]=]
    )
    local run = "gpuhost run gain.lua --no-report --force -o gain.sqlite"
    assert.equal("3\n3\n", folder:ok(run .. " && BY_OPTION=1 " .. run).out)
    folder:write("lib/deep/gain.cuh", "__device__ void set(float *y) {\n  y[threadIdx.x] = 4;\n}\n")
    assert.equal("4\n4\n", folder:ok("BY_OPTION=1 " .. run .. " && " .. run).out)
    assert.equal("4\n", folder:ok("rm -r lib && gpuhost rerun gain.sqlite --no-report").out:match("%d\n"))
    local rows = t.by_name(folder:json("gpuhost report gain.sqlite --by source --format json").rows)
    assert.equal("y[threadIdx.x] = 4;", rows["lib/deep/gain.cuh:2"].text)
  end)
end)
