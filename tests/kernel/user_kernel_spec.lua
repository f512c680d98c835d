local ffi = require("ffi")
local files = require("gpuhost.files")
local gh = require("gpuhost")
local t = require("tests.support")

ffi.cdef("int setenv(const char *name, const char *value, int overwrite);")

describe("a user's kernel on the cpu", function()
  local folder = t.folder()
  ffi.C.setenv("XDG_CACHE_HOME", folder:path("cache"), 1)
  teardown(function()
    folder:remove()
  end)

  require("tests.support.user_kernels")(it, assert, folder, "cpu", pending)

  it("turns what would hang or crash into errors, and goes on", function()
    local here = debug.getinfo(1, "l").currentline
    local source = [[
__global__ void faulty(float *x, int fault) {
  __shared__ float tile[4];
  if (fault == 1 && threadIdx.x < 3) __syncthreads();
  if (fault == 2) tile[threadIdx.x + 1] = 1;
  if (fault == 3) *(float2 *)(x + 1) = make_float2(0, 0);
  if (fault == 4) __shfl_sync(0xffffffff, 1, 0);
  x[threadIdx.x] = 1;
}]]
    local kernel, x = gh.kernel(source, "faulty"), gh.zeros({ 4 })
    for fault, expected in ipairs({ "divergent barrier", "index 4 is outside", "0x", "the shuffle's mask" }) do
      t.raises(("_spec.lua:%d: %s"):format(here + 3 + fault, expected), function()
        kernel:launch({ grid = 1, block = 4 }, x, fault)
      end)
    end
    t.raises("illegal access", function()
      kernel:launch({ grid = 1, block = 4 }, nil, 0)
    end)
    t.raises("clusters cannot be emulated", function()
      kernel:launch({ grid = 2, block = 4, cluster = 2 }, x, 0)
    end)
    kernel:launch({ grid = 1, block = 4 }, x, 0)
    assert.same({ 1, 1, 1, 1 }, x:tolist())
  end)

  it("refuses by name what cannot be emulated", function()
    for expected, source in pairs({
      ["inline PTX (asm) cannot be emulated"] = '__global__ void k() { asm("exit;"); }',
      ["tensor cores (mma.h) cannot be emulated"] = "#include <mma.h>",
      ["cooperative groups cannot be emulated"] = "#include <cooperative_groups.h>",
    }) do
      t.raises(expected, function()
        gh.kernel(source, "k"):compile()
      end)
    end
  end)

  it("needs no toolkit, and no compiler once it is cached", function()
    folder:script(
      "plain.lua",
      [=[
local source = "__global__ void k(float2 *x) { dim3 at = threadIdx; x[at.x] = make_float2(at.x, alignof(float4)); }"
local x = gh.zeros({ 4 })
gh.kernel(source, "k"):launch({ grid = 1, block = 2 }, x)
print(unpack(x:tolist()))]=]
    )
    local bare = "GPUHOST_CUDA_PATH=/nonexistent XDG_CACHE_HOME=$PWD/own "
    local without_compiler = bare .. "PATH=/nonexistent " .. require("gpuhost.base.text").shell_word(t.GPUHOST)
    t.contains(folder:shell(without_compiler .. " run plain.lua").err, "apt install g++")
    assert.equal("0\t16\t1\t16\n", folder:ok(bare .. "gpuhost run plain.lua").out)
    assert.equal("0\t16\t1\t16\n", folder:ok(without_compiler .. " run plain.lua").out)

    local entries = files.list(folder:path("own/gpuhost/kernels"))
    local entry = "own/gpuhost/kernels/" .. entries[#entries]
    folder:write(entry, t.read(folder:path(entry)):gsub("\127ELF", "\127elf") .. "")
    assert.equal("0\t16\t1\t16\n", folder:ok(bare .. "gpuhost run plain.lua").out)
  end)

  it("has examples in the docs that run", function()
    local count = 0
    for example in t.read("docs/guides/kernels.md"):gmatch("```lua\n(.-)```") do
      folder:write("example.lua", example)
      count = count + folder:json("gpuhost run example.lua --format json").totals.kernel_count
    end
    assert.equal(2, count)
  end)

  it("takes macros from NVRTC's options", function()
    local source = "#ifndef LAST\n#define LAST 0\n#endif\n__global__ void k(float *x) { *x = A + B + LAST; }"
    local x, options = gh.zeros({ 1 }), { "-DA=1", "--use_fast_math", "--define-macro=B=20", "-D", "LAST=300" }
    gh.kernel({ source = source, options = options }, "k"):launch({ grid = 1, block = 1 }, x)
    assert.equal(321, x:item())
  end)

  it("refuses a definition that makes no sense", function()
    local ptx = folder:write("k.ptx", ".version 8.0\n.target sm_80\n.entry k(.param .u64 x, .param .u32 n) { ret; }")
    for expected, spec in pairs({
      ["either a source or a file"] = {},
      ["cannot read the kernel file 'absent.cu'"] = { file = "absent.cu" },
      ["the define N must be"] = { source = "", defines = { N = "1\n2" } },
      ["needs a signature"] = { file = ptx },
      ["whose parameters have [8, 4] bytes"] = { file = ptx, signature = "float *x, size_t n" },
      ["the signature has 'flaot x'"] = { file = ptx, signature = "flaot x" },
      ["not a whole cubin"] = { file = folder:write("k.cubin", "\127ELF\2\1"), signature = "" },
      ["ready PTX and cubins cannot be emulated"] = { file = ptx, signature = { "*fp32", "i32" } },
    }) do
      t.raises(expected, function()
        gh.kernel(spec, "k"):compile()
      end)
    end
  end)
end)
