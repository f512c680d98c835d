-- What reports make of the names of kernels.
local f = require("tests.support.kineto_fixtures")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")
local trace_folder = require("tests.support.trace_folder")
local kernel_names = require("gpuhost.report.kernel_names")

local function elementwise(functor)
  return (
    "void at::native::vectorized_elementwise_kernel<4, at::native::%s, std::array<char*, 3ul> >(int, "
    .. "at::native::%s, std::array<char*, 3ul>)"
  ):format(functor, functor)
end

describe("a kernel's name", function()
  local folder = trace_folder(teardown)

  it("keeps its functor and its type when it is made short", function()
    for name, short in pairs({
      [elementwise("CUDAFunctor_add<c10::BFloat16>")] = "vectorized_elementwise_kernel<CUDAFunctor_add, BFloat16>",
      ["void (anonymous namespace)::softmax_warp_forward<float, 7>(float*, int)"] = "softmax_warp_forward<float>",
      ["_ZN5aiter11fmha_kernelIDF16bEEvv"] = "fmha_kernel",
      ["ampere_sgemm_128x64_nn"] = "ampere_sgemm_128x64_nn",
      ["fused op #3"] = "fused op #3",
    }) do
      assert.equal(short, kernel_names.short(name))
    end
  end)

  it("is never equal to another in a table", function()
    local events = {}
    local names = { "void k<float, 1>(float*)", "void k<float, 2>(float*)", "void a::k<float, 2>(float*)" }
    for _, functor in ipairs({ "MulFunctor", "DivFunctor" }) do
      names[#names + 1] =
        elementwise(("BinaryFunctor<float, float, float, binary_internal::%s<float> >"):format(functor))
    end
    for i, name in ipairs(names) do
      f.launch(events, { ts = 100 * i, dur = 9, name = name })
    end
    local shorts = t.by_name(folder.open(events):report({ by = "kernel" }).rows, "short_name")
    assert.equal(5, #tables.sorted_keys(shorts))
    for short in pairs(shorts) do
      t.contains(folder.printed("--by kernel"), "\n" .. short .. "  ")
    end
  end)

  it("is told from another mangled one by the argument in which they differ", function()
    local rows = { { name = "_ZN5aiter4normIDF16bLi8ELb1EEEvv" }, { name = "_ZN5aiter4normIDF16bLi16ELb1EEEvv" } }
    kernel_names.shorten_all(rows)
    assert.same({ "norm Li8", "norm Li16" }, tables.pluck(rows, "short_name"))
  end)

  it("tells communication from computing", function()
    for name, expected in pairs({
      ["ncclDevKernel_AllGather_RING_LL(ncclDevComm*)"] = true,
      ["void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(int)"] = true,
      ["void vllm::cross_device_reduce_1stage<__nv_bfloat16, 8>(vllm::RankData*)"] = true,
      ["void deep_ep::intranode::dispatch<8, 768>(int4*)"] = true,
      ["void deep_ep::layout::get_dispatch_layout<256>(long*)"] = false,
      ["void at::native::reduce_kernel<512, 1>(AllReduceParams)"] = false,
      ["void at::native::vectorized_gather_kernel<16, long>(char*)"] = false,
      ["triton_poi_fused_all_reduce_add_0"] = false,
    }) do
      local events = f.launch(f.launch({}, { ts = 10, dur = 30, name = name }), { ts = 100, dur = 9 })
      assert.equal(expected and 30000 or 0, folder.open(events):report().totals.communication_ns, name)
    end
  end)

  it("shows the straggler of a job without NCCL", function()
    folder:ok("mkdir job")
    for rank = 0, 3 do
      local events, late = {}, rank == 2 and 500 or 0
      for step = 1, 10 do
        f.launch(events, { ts = 1000 * step, dur = 200 + late, name = "gemm" })
        f.launch(events, { ts = 1000 * step + 200 + late, dur = 600 - late, name = "vllm::cross_device_reduce_2stage" })
      end
      folder.trace(
        events,
        ("job/%d.json"):format(rank),
        ('"distributedInfo": {"rank": %d, "world_size": 4}'):format(rank)
      )
    end
    t.contains(folder:ok("gpuhost report job").out, "rank 2 is the straggler")
  end)

  it("matches in a diff when only a path or a counter differs", function()
    local function write(file, names)
      local events = {}
      for i, name in ipairs(names) do
        f.launch(events, { ts = 100 * i, dur = 9, name = name })
      end
      folder.trace(events, file)
    end
    write("a", { "triton_poi_fused_add_3", "jit /tmp/ab12/k.py:10", "gemm_128x64" })
    write("b", { "triton_poi_fused_add_7", "jit /tmp/cd34/k.py:12", "gemm_256x64" })
    local names = tables.pluck(folder:json("gpuhost diff a b --by kernel --format json").rows, "name")
    for _, name in ipairs({ "triton_poi_fused_add_*", "jit */k.py:*", "gemm_128x64", "gemm_256x64" }) do
      assert(tables.contains(names, name), table.concat(names, "; "))
    end
  end)
end)
