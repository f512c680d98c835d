local ffi = require("ffi")
local gh = require("gpuhost")
local occupancy = require("gpuhost.kernel.occupancy")
local t = require("tests.support")
local text = require("gpuhost.base.text")
local toolchain = require("gpuhost.kernel.toolchain")

ffi.cdef([[
int setenv(const char *name, const char *value, int overwrite);
int nvrtcCreateProgram(void **program, const char *source, const char *name, int count, void *headers, void *names);
int nvrtcCompileProgram(void *program, int count, const char **options);
int nvrtcDestroyProgram(void **program);
int nvrtcGetPTXSize(void *program, size_t *size);
int nvrtcGetPTX(void *program, char *image);
int nvrtcGetCUBINSize(void *program, size_t *size);
int nvrtcGetCUBIN(void *program, char *image);
]])

local FILL = 'extern "C" __global__ void __launch_bounds__(64) fill(float *x, float v, void *) { x[blockIdx.x] = v; }'

-- As another tool would, such as Triton. With line information a cubin has its PTX, which the fake GPU runs.
local function compile_apart(source, form)
  local path = ffi.new("const char *[1]")
  assert(require("gpuhost.base.capi").gh_compiler_load(path, ffi.new("int32_t[1]")) == 0)
  local nvrtc, program, size = ffi.load(ffi.string(path[0])), ffi.new("void *[1]"), ffi.new("size_t[1]")
  assert(nvrtc.nvrtcCreateProgram(program, source, "apart.cu", 0, nil, nil) == 0)
  assert(nvrtc.nvrtcCompileProgram(program[0], 2, ffi.new("const char *[2]", { "-arch=sm_90", "-lineinfo" })) == 0)
  nvrtc["nvrtcGet" .. form .. "Size"](program[0], size)
  local image = ffi.new("char[?]", size[0])
  nvrtc["nvrtcGet" .. form](program[0], image)
  nvrtc.nvrtcDestroyProgram(program)
  return form == "PTX" and ffi.string(image) or ffi.string(image, size[0])
end

describe("a user's kernel on a GPU", function()
  local folder, CUDA = t.folder(), { device = "cuda" }
  ffi.C.setenv("XDG_CACHE_HOME", folder:path("cache"), 1)
  teardown(function()
    folder:remove()
  end)

  require("tests.support.user_kernels")(it, assert, folder, "cuda", pending)

  it("may not repeat if it is a ready cubin, and the run says so", function()
    folder:write("fill.cubin", compile_apart(FILL, "CUBIN"))
    local file = folder:record([[
local kernel = gh.kernel({ file = "fill.cubin", signature = "float *x, float v, void *unused" }, "fill")
gh.profile(kernel.launch, kernel, { grid = 1, block = 1 }, gh.zeros({ 1 }), 7, nil)]])
    t.contains(file:facts().nondeterministic, "the kernel fill, a ready cubin")
  end)

  it("comes from ready PTX or a cubin, with a signature", function()
    local registers = gh.kernel(FILL, "fill"):info({ arch = "sm_90" }).registers
    for form, signature in pairs({ PTX = { "*fp32", "fp32", "*i8" }, CUBIN = "float *x, float v, void *unused" }) do
      local file, x = folder:write("fill." .. form:lower(), compile_apart(FILL, form)), gh.zeros({ 3 }, CUDA)
      local kernel = gh.kernel({ file = file, signature = signature }, "fill")
      kernel:launch({ grid = 2, block = 1 }, x, 7, nil)
      assert.same({ 7, 7, 0 }, x:tolist())
      assert.same({ registers, 64 }, { kernel:info().registers, kernel:info().threads })
      for expected, attempt in pairs({
        ["whose parameters have [8, 4, 8] bytes"] = { { file = file, signature = "*fp32, fp32" }, "fill" },
        ["has no kernel named 'full'; it has fill"] = { { file = file, signature = signature }, "full" },
      }) do
        t.raises(expected, function()
          gh.kernel(unpack(attempt))
        end)
      end
    end
    t.raises("not a whole cubin", function()
      gh.kernel(
        { file = folder:write("cut.cubin", t.read(folder:path("fill.cubin")):sub(1, 900)), signature = "" },
        "fill"
      )
    end)
  end)

  it("takes clusters, and is held to its launch bound and its device", function()
    local kernel, x = gh.kernel(FILL, "fill"), gh.zeros({ 4 }, CUDA)
    kernel:launch({ grid = 4, block = 1, cluster = 2 }, x, 5, nil)
    assert.same({ 5, 5, 5, 5 }, x:tolist())
    for expected, case in pairs({
      ["a multiple of the cluster"] = { { grid = 3, block = 1, cluster = 2 } },
      ["its launch bound is 64 threads"] = { { grid = 1, block = 65 } },
      ["argument 3 (void *) is on cpu, and the launch on cuda:0"] = { { grid = 1, block = 1 }, gh.zeros({ 1 }) },
    }) do
      t.raises(expected, function()
        kernel:launch(case[1], x, 1, case[2])
      end)
    end
  end)

  it("is traced and benchmarked when another library launches it", function()
    folder:write("fill.cubin", compile_apart(FILL, "CUBIN"))
    local file = folder:record(
      [=[
local ffi = require("ffi")
ffi.cdef([[
int cuModuleLoadData(void **module, const char *image);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuLaunchKernel(void *function, int, int, int, int, int, int, int shared, void *stream, void **values, void *extra);
]])
local x, cuda, found = gh.zeros({ 4 }), ffi.load("libcuda.so.1"), ffi.new("void *[2]")
assert(cuda.cuModuleLoadData(found, io.open("fill.cubin", "rb"):read("*a")) == 0)
assert(cuda.cuModuleGetFunction(found + 1, found[0], "fill") == 0)
local address, value = ffi.new("void *[1]"), ffi.new("float[1]", 3)
gh.define_op("foreign", { forward = function(target)
  address[0] = target:data_ptr()
  local values = ffi.new("void *[3]", { address, value, address })
  assert(cuda.cuLaunchKernel(found[1], 4, 1, 1, 1, 1, 1, 0, gh.current_stream():handle(), values, nil) == 0)
end })
gh.profile(x.foreign, x)
gh.bench("foreign", { budget_ms = 20, cache = "warm" }, function() x:foreign() end)
assert(x:sum():item() == 12)]=],
      "-d cuda"
    )
    local owners = t.column(file, "SELECT ops.name FROM kernels JOIN ops ON ops.id = op_id WHERE kernels.name = 'fill'")
    assert.equal("foreign", owners[1])
    assert.is_true(file:report({ by = "bench" }).rows[1].samples > 0)
    file:close()
  end)

  it("gives its figures with no driver, from the cache too", function()
    folder:script(
      "info.lua",
      [=[
local source = [[
__global__ void __launch_bounds__(BOUND, 2) hungry(float *x) {
  __shared__ float tile[3000];
  float own[96];
  tile[threadIdx.x] = x[0];
  asm volatile("bar.sync 0;" ::: "memory");
  _Pragma("unroll") for (int i = 0; i < 96; i++) own[i] = ((volatile float *)x)[i];
  _Pragma("unroll") for (int i = 0; i < 96; i++) ((volatile float *)x)[i] = own[95 - i] + tile[i];
}]]
for _, arch in ipairs({ "sm_90", "sm_86" }) do
  local kernel = gh.kernel({ source = source, defines = { BOUND = arch == "sm_86" and 768 or 1024 } }, "hungry")
  local info = kernel:info({ arch = arch, block = 128, shared = 20000 })
  print(info.registers, info.spill_bytes > 0, info.shared_bytes, info.blocks_per_sm, info.occupancy, info.limited_by)
end]=]
    )
    for _ = 1, 2 do
      assert.equal(
        "32\ttrue\t12000\t7\t0.4375\tshared memory\n40\ttrue\t12000\t3\t0.25\tshared memory\n",
        folder:ok("env -u LD_LIBRARY_PATH gpuhost run info.lua -d cpu").out
      )
    end
  end)

  it("has the occupancy that the toolkit's calculator gives", function()
    folder:write(
      "occupancy.c",
      [[
#include <cuda_occupancy.h>
#include <stdio.h>
int main(void) {
  int gpus[][3] = {{75, 1024, 64}, {80, 2048, 164}, {86, 1536, 100}, {89, 1536, 100}, {90, 2048, 228},
                   {100, 2048, 228}, {120, 1536, 100}};
  for (int g = 0; g < 7; g++) for (int registers = 10; registers < 256; registers += 27)
    for (int threads = 32; threads <= 1024; threads += 124) for (int shared = 0; shared < 49000; shared += 6961) {
      size_t room = gpus[g][2] * 1024, reserved = gpus[g][0] >= 80 ? 1024 : 0;
      cudaOccDeviceProp gpu = {gpus[g][0] / 10, gpus[g][0] % 10, 1024, gpus[g][1], 65536, 65536, 32, 49152, room, 1,
                               room - reserved, reserved};
      cudaOccFuncAttributes kernel = {.maxThreadsPerBlock = 1024, .numRegs = registers, .sharedSizeBytes = shared};
      cudaOccDeviceState state = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};
      cudaOccResult result;
      if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, 0) == CUDA_OCC_SUCCESS)
        printf("%d %d %d %d %d\n", gpus[g][0], registers, threads, shared, result.activeBlocksPerMultiprocessor);
    }
}]]
    )
    local headers, count = text.shell_word(assert(toolchain.find_headers())), 0
    local out = folder:ok("cc -I" .. headers .. " occupancy.c -o occupancy && ./occupancy").out
    for line in out:gmatch("[^\n]+") do
      local numbers = require("gpuhost.base.tables").map({ line:match("(%d+) (%d+) (%d+) (%d+) (%d+)") }, tonumber)
      assert.equal(numbers[5], occupancy.of(unpack(numbers, 1, 4)).blocks_per_sm, line)
      count = count + 1
    end
    assert.is_true(count > 3000)
  end)

  it("is part of the self-test", function()
    local checks =
      folder:json('gpuhost doctor --selftest --only "user\'s kernel" --only "update" --format json').selftest
    local by_name = t.by_name(checks)
    assert.same({ "ok", "ok" }, { by_name["a user's kernel"].status, by_name["a graph's update"].status })
  end)
end)
