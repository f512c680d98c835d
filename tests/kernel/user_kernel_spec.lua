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

  it("refuses by name, with the line, what the CPU cannot run", function()
    local x, here = gh.zeros({ 4 }), debug.getinfo(1, "l").currentline
    local source = [[
__global__ void lacking(float *x, cudaTextureObject_t texture) {
  x[0] = 1;
  if (x[1] > 0) %s;
}]]
    for expected, statement in pairs({
      ["wgmma.fence.sync.aligned (Hopper's warpgroup products)"] = 'asm volatile("wgmma.fence.sync.aligned;")',
      ["tex.1d.v4.f32.s32 (textures)"] = "x[2] = tex1Dfetch<float>(texture, 0)",
      ["cp.async.bulk.commit_group (TMA)"] = 'asm volatile("cp.async.bulk.commit_group;")',
      ["%cluster_ctarank"] = 'asm volatile("mov.u32 %0, %%cluster_ctarank;" : "=r"(*(int *)x))',
      ["a call of malloc, which is not in this module,"] = "*(void **)x = malloc(4)",
    }) do
      t.raises(("_spec.lua:%d: %s cannot be run on the CPU"):format(here + 4, expected), function()
        gh.kernel(source:format(statement), "lacking"):launch({ grid = 1, block = 1 }, x, 0)
      end)
    end
    assert.equal(0, x:sum():item())
    t.raises("clusters cannot be run on the CPU", function()
      gh.kernel("__global__ void k() {}", "k"):launch({ grid = 2, block = 4, cluster = 2 })
    end)
  end)

  it("takes a source's path for older GPUs where the CPU cannot run that for Hopper", function()
    local source = [[
__global__ void k(float *x) {
#if __CUDA_ARCH__ >= 900
  asm volatile("wgmma.fence.sync.aligned;");
#endif
  *x = __CUDA_ARCH__;
}]]
    local x = gh.zeros({ 1 })
    gh.kernel(source, "k"):launch({ grid = 1, block = 1 }, x)
    assert.equal(800, x:item())
  end)

  it("is named among overloads by its parameters, and a wrong name lists the kernels", function()
    local source = "__global__ void k(float *x) { *x = 1; }\n__global__ void k(float *x, int n) { *x = n; }\n"
    local x = gh.zeros({ 1 })
    gh.kernel(source, "k(float *, int)"):launch({ grid = 1, block = 1 }, x, 7)
    assert.equal(7, x:item())
    t.raises("it has k(float*), k(float*, int)", function()
      gh.kernel(source, "k"):compile()
    end)
    local debugged = { source = "#include <vector>\n" .. source, options = { "-G" } }
    gh.kernel(debugged, "k(float*)"):launch({ grid = 1, block = 1 }, x)
    assert.equal(1, x:item())
  end)

  it("is held to a GPU's registers", function()
    local source = [[
__global__ void hungry(volatile float *x) {
  float own[96];
  _Pragma("unroll") for (int i = 0; i < 96; i++) own[i] = x[i];
  _Pragma("unroll") for (int i = 0; i < 96; i++) x[i] = own[95 - i];
}]]
    t.raises("too few registers for 1024 threads", function()
      gh.kernel(source, "hungry"):launch({ grid = 1, block = 1024 }, gh.zeros({ 96 }))
    end)
  end)

  it("needs NVRTC alone, says how to get it, and survives a damaged cache", function()
    folder:script(
      "plain.lua",
      [=[
local source = "__global__ void k(float2 *x) { dim3 at = threadIdx; x[at.x] = make_float2(at.x, alignof(float4)); }"
local x = gh.zeros({ 4 })
gh.kernel((os.getenv("HOST_CODE") or "") .. source, "k"):launch({ grid = 1, block = 2 }, x)
print(unpack(x:tolist()))]=]
    )
    local word, nvrtc = require("gpuhost.base.text").shell_word, require("gpuhost.kernel.nvrtc").find()
    folder:ok("mkdir only && ln -s " .. word(files.folder_of(nvrtc)) .. "/libnvrtc*.so.* only")
    local run = " XDG_CACHE_HOME=$PWD/own PATH=/nonexistent " .. word(t.GPUHOST) .. " run plain.lua"
    t.contains(folder:shell("GPUHOST_CUDA_PATH=/nonexistent" .. run).err, "scripts/setup.sh compiler installs")
    assert.equal("0\t16\t1\t16\n", folder:ok("GPUHOST_CUDA_PATH=only" .. run).out)
    t.contains(folder:shell("HOST_CODE='#include <vector>\n' GPUHOST_CUDA_PATH=only" .. run).err, "need nvcc")

    local entries = files.list(folder:path("own/gpuhost/kernels"))
    local entry = "own/gpuhost/kernels/" .. entries[#entries]
    folder:write(entry, t.read(folder:path(entry)):gsub("\127ELF", "\127elf") .. "")
    assert.equal("0\t16\t1\t16\n", folder:ok("GPUHOST_CUDA_PATH=only" .. run).out)
  end)

  it("has examples in the docs that run", function()
    local count = 0
    for example in t.read("docs/guides/kernels.md"):gmatch("```lua\n(.-)```") do
      folder:write("example.lua", example)
      count = count + folder:json("gpuhost run example.lua --format json").totals.kernel_count
    end
    assert.equal(2, count)

    local examples = 0
    for example, shown in t.read("docs/guides/kernel-checks.md"):gmatch("```lua\n(.-)```\n\n```\n(.-)```") do
      folder:write("example.lua", example)
      t.contains(folder:ok("gpuhost run example.lua").out:gsub("%s+", " ") .. "", shown:gsub("%s+", " ") .. "")
      examples = examples + 1
    end
    assert.equal(2, examples)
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
      ["bad.ptx:4: bad PTX: '%r1' is not declared"] = {
        file = folder:write("bad.ptx", ".version 8.0\n.target sm_80\n.entry k() {\n mov.u32 %r1, 1; }"),
        signature = "",
      },
    }) do
      t.raises(expected, function()
        gh.kernel(spec, "k"):compile()
      end)
    end
  end)
end)
