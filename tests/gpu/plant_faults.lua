-- Plants faults in the source, one at a time, and fails unless a check that passes without each catches it.
-- Run it in a built copy of the project, as slow_checks.sh does.
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")

local function selftest(only)
  return "LD_LIBRARY_PATH=build/fake_cuda build/gpuhost doctor --selftest --only " .. shell_word(only)
end

local function ctest(name)
  return ("ctest --test-dir build --no-tests=error -R '^%s$'"):format(name)
end

local CUDA = "host/device/cuda/"
-- The fault, the file, its text, the text put in its place, and the check.
local FAULTS = {
  {
    "a missing wait after a download",
    CUDA .. "transfers.c",
    "gh_cu.stream_synchronize(stream)",
    "CUDA_SUCCESS",
    selftest("transfers"),
  },
  {
    "pinned memory reused before its copy has run",
    CUDA .. "transfers.c",
    "gh_cu.event_synchronize(slab->idle)",
    "CUDA_SUCCESS",
    selftest("transfers"),
  },
  {
    "memory reused while another stream reads it",
    "host/tensor/allocator.c",
    "if (block->other_streams) {",
    "if (false) {",
    selftest("streams"),
  },
  {
    "a swapped leading dimension",
    CUDA .. "gemm.c",
    "by_rows ? matrices->row_stride : matrices->column_stride",
    "by_rows ? matrices->column_stride : matrices->row_stride",
    selftest("products in full f32"),
  },
  {
    "a row's length taken for the leading dimension",
    CUDA .. "gemm.c",
    "by_rows ? matrices->row_stride : matrices->column_stride",
    "by_rows ? columns : matrices->column_stride",
    selftest("operator matmul"),
  },
  {
    "operands' alignment kept from cuBLASLt",
    CUDA .. "gemm.c",
    "uint32_t, key->operands[i].alignment_bytes",
    "uint32_t, 256",
    selftest("products in full f32"),
  },
  {
    "a window off by one in cuDNN's graph",
    CUDA .. "cudnn_attention.c",
    "window + 1 - (keys",
    "window - (keys",
    selftest("attention fused"),
  },
  {
    "unordered additions in the plan that should repeat",
    CUDA .. "cudnn_attention.c",
    "make_plan(target, &part, true, out)",
    "make_plan(target, &part, false, out)",
    selftest("attention repeats"),
  },
  {
    "cuDNN given the gradients that it turns into NaN",
    CUDA .. "attention.c",
    "!reason && queue->gpu->is_hopper",
    "false",
    selftest("very low scores"),
  },
  {
    "an unsuffixed driver symbol",
    CUDA .. "driver.h",
    "cuMemAlloc_v2",
    "cuMemAlloc",
    selftest("transfers"),
  },
  {
    "a parameter struct of the wrong size",
    CUDA .. "modules.c",
    "CUfunction function;",
    "CUfunction function; size_bytes -= 8;",
    selftest("operator neg"),
  },
  {
    "an allocation that a capture forbids",
    CUDA .. "gpu.c",
    "= CU_STREAM_CAPTURE_MODE_RELAXED",
    "= CU_STREAM_CAPTURE_MODE_THREAD_LOCAL",
    selftest("graph replay"),
  },
  {
    "node ids not followed through instantiation",
    "host/trace/cupti/callbacks.c",
    "keep_note(graph->node, note_of(original));",
    "",
    selftest("launches against records"),
  },
  {
    "no flush at the end of a trace",
    "host/trace/cupti/collector.c",
    "collect(0);\n    collect(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);",
    "",
    selftest("launches against records"),
  },
  {
    "a needless wait for the GPU in a step",
    CUDA .. "launch_index.c",
    "static const char *const steps[]",
    "gh_cu.stream_synchronize(queue->stream); static const char *const steps[]",
    ctest("gpu/model"),
  },
  {
    "a 16-byte load from a misaligned row",
    CUDA .. "operands.c",
    "offsets % (uint64_t)pack_bytes == 0",
    "offsets % 8 == 0",
    selftest("operator softmax"),
  },
  {
    "a missing barrier",
    CUDA .. "kernels/teams.cuh",
    "__syncthreads();\n    value = of_warp[",
    "value = of_warp[",
    selftest("operator softmax"),
  },
}

local function succeeds(command)
  return os.execute("(" .. command .. ") >plant.log 2>&1") == 0
end

local function build()
  assert(succeeds('cmake --build build --parallel "$(nproc)" --target gpuhost fake_cuda'), t.read("plant.log"))
end

local has_passed, missed = {}, 0
for _, fault in ipairs(FAULTS) do
  has_passed[fault[5]] = has_passed[fault[5]] or assert(succeeds(fault[5]), fault[5] .. " fails with no fault")
end
for _, fault in ipairs(FAULTS) do
  local name, path, right, wrong, check = unpack(fault)
  local source = t.read(path)
  local first, last = source:find(right, 1, true)
  t.write(
    path,
    source:sub(1, assert(first, name .. ": its place in the source is gone") - 1) .. wrong .. source:sub(last + 1)
  )
  build()
  local is_caught = not succeeds(check)
  local evidence = t.read("plant.log"):match("FAILED[^\n]*\n%s*([^\n]*)")
    or t.read("plant.log"):match("PROBLEM: ([^\n]*)")
  print(("%-7s %s: %s"):format(is_caught and "caught" or "MISSED", name, (evidence or ""):sub(1, 150)))
  missed = missed + (is_caught and 0 or 1)
  t.write(path, source)
end
os.exit(missed == 0 and 0 or 1)
