-- Writes each target's first inputs under build/fuzz, with the specs' generators and gpuhost itself.
local C = require("gpuhost.base.capi")
local data = require("tests.support.data_fixtures")
local ffi = require("ffi")
local gh = require("gpuhost")
local json = require("gpuhost.base.json")
local kineto = require("tests.support.kineto_fixtures")
local nsight = require("tests.support.nsight_fixtures")
local t = require("tests.support")
local tokenizers = require("tests.support.tokenizer_fixtures")

local scratch, count = t.folder(), 0
local root = assert(t.absolute("build/fuzz"))

local function new_path(target, part)
  local folder = ("%s/%s/%s"):format(root, target, part or "seeds")
  assert(C.gh_folder_create(folder) == C.GH_OK)
  count = count + 1
  return ("%s/%02d"):format(folder, count)
end

local function seed(target, contents)
  return t.write(new_path(target), contents)
end

local function run(target, part, line)
  scratch:ok("rm -f made; gpuhost " .. line)
  t.write(new_path(target, part), t.read(scratch:path("made")))
end

local tensors = { empty = gh.zeros({ 0, 3 }), scalar = gh.zeros({}) }
for _, dtype in ipairs({ "f32", "bf16", "f16", "i32", "i64", "bool" }) do
  tensors[dtype] = gh.ones({ 2, 3 }, { dtype = dtype })
end
gh.save(new_path("safetensors"), tensors, { note = "text" })

seed("tokens", data.token_file(data.counting(0, 20)))
seed("tokens", data.token_file(data.counting(250, 20), 32))
seed("llmc_tokenizer", data.header({ 20240328, 2, 3, 2 }) .. "\2hi\1\255\3end")
seed(
  "bpe",
  table.concat({ data.vocabulary({ { "t", "h" }, { "th", "e" }, { " ", "the" }, { "\195", "\169" } }) }, "\0")
)
local digits = { type = "Digits", individual_digits = true }
local stages = {
  normalizer = { type = "NFC" },
  pre_tokenizer = tokenizers.steps(tokenizers.split(tokenizers.LLAMA3_PATTERN), tokenizers.BYTES, digits),
  added_tokens = { { content = "<s>", special = true, lstrip = true, rstrip = true, single_word = true } },
  post_processor = tokenizers.starting_with(0),
}
local model = { vocab = { t = 0, h = 1, th = 2, e = 3, the = 4 }, merges = { "t h", { "th", "e" } }, unk_token = "e" }
seed("tokenizer_json", json.encode(tokenizers.document({}, stages, model), 3))
for version, bytes in pairs({ [3] = 4, [5] = 2 }) do
  local header = ffi.string(ffi.new("int32_t[256]", { 20240326, version, 3, 5, 1, 2, 4, 8 }), 1024)
  seed("llmc_weights", header .. ("\0"):rep(bytes * 4 * (8 + 3 + 12 * 4 + 13 + 2)))
end

local TRAIN = "run train.lua --depth 1 --seq-len 4 --batch-size 1 --steps 1 --sample-tokens 0 --peak-tflops 1 "
run("checkpoint", "seeds", TRAIN .. "--checkpoint made --model gpt2 --aspect-ratio 2 --head-dim 2")
run("checkpoint", "seeds", TRAIN .. "--checkpoint made --aspect-ratio 24 --head-dim 12 --dtype bf16")

seed(
  "param",
  [=[{"torch.add": {"input_iterator": "RangeConfigIterator", "build_iterator": "RangeConfigIterator", "config": [{
  "build": [{"id": "b", "args": [{"type": "int", "value": [1, 2], "__range__": ["value"]}]}], "input": [{"args": [
  {"type": "tensor", "dtype": ["float", "long"], "shape": [[2, 6, 2], -1], "__range__": ["shape", "dtype"],
   "__copy__": [{"shape": [1, [1, 0]]}]}, {"type": "tensor", "dtype": "float", "shape": [4, 4], "requires_grad": true},
  {"type": "float", "value": 0.5}, {"type": "none"}, {"type": "int", "value_range": [1, 4]}],
  "kwargs": {"z": {"type": "bool", "value": [true, false], "__range__": ["value"]},
  "a": {"type": "tuple", "__range__": ["value"], "value": [{"type": "str", "value": "s"}]}}}]}]}}]=]
)
seed(
  "param",
  [[{"op_name": "aten::mm", "build_id": "0:0", "op_info": {"config": [{"input": [{"id": 3, "args": []}]}]}}]]
)
seed("param", [=[[{"op": ["add", "matmul"], "shape": ["2x2,2x2"], "dtype": "f32", "args": [1], "kwargs": {"a": 1}}]]=])

local SHAPES =
  '"Input Dims": [[2, 3], [3, 4]], "Input type": ["float", "float"], "Sequence number": 1, "Fwd thread id": 0'
local trace = seed(
  "kineto",
  kineto.trace({
    kineto.range("ProfilerStep#1", 0, 100),
    kineto.op("aten::mm", 10, 20.5, SHAPES),
    kineto.op(
      "aten::conv2d",
      31,
      2,
      '"Input Dims": [[1,2,8,8],[2,2,3,3],[]], "Concrete Inputs": ["","","","[1, 1]","[0, 0]","[1, 1]","1"]'
    ),
    kineto.op(
      "autograd::engine::evaluate_function: MmBackward0",
      40,
      20,
      '"Sequence number": 1, "Fwd thread id": 1',
      2
    ),
    kineto.call("cudaLaunchKernel", 12, 1),
    kineto.call("cudaGraphLaunch", 42, 2, 2),
    kineto.call("cudaMemcpyAsync", 70, 3),
    kineto.kernel("gemm", 15, 30, 1),
    kineto.kernel("ncclAllReduce", 50, 10, 2, 1),
    kineto.span({ cat = "gpu_memcpy", name = "Memcpy HtoD", ts = 72, dur = 3, args = '"correlation": 3, "bytes": 64' }),
    kineto.span({ cat = "python_function", name = "a.py(3): f", ts = 5, dur = 30 }),
    kineto.memory(11, '"Device Type": 1, "Device Id": 0, "Addr": 16, "Bytes": 512, "Total Allocated": 512'),
    kineto.memory(45, '"Device Type": 1, "Device Id": 0, "Addr": 16, "Bytes": -512, "Total Allocated": 0'),
  }, '"deviceProperties": [{"id": 0, "name": "GPU"}], "distributedInfo": {"rank": 1}, "baseTimeNanoseconds": 1000')
)

seed(
  "kineto",
  kineto.trace({
    kineto.span({ cat = "cpu_op", name = "aten::mm", ts = 10, dur = 5, pid = '"[TP01] 9"' }),
    kineto.call("hipLaunchKernel", 11, 1, 1, '"[TP01] 9"'),
    kineto.span({
      cat = "kernel",
      name = "void a::k<float, b::F<int> >(int)",
      ts = 20,
      dur = 9,
      pid = '"[TP01] 0"',
      args = '"correlation": 1',
    }),
    kineto.span({ cat = "mtia_ccp_events", name = "pe_exe", ts = 20, dur = 9, pid = 0, args = '"correlation": 2' }),
    kineto.kernel("_ZN5aiter4fmhaEv", 0, 0, 3),
  })
)
do
  local made = require("tests.support.timelines")()
  local typed = '"Input Dims": [[8, 15], [15, 8]], "Input type": ["c10::Half", "c10::Half"], "Input Strides": [[1, 8]]'
  local reduces = '"Collective name": "allreduce", "In msg nelems": 25, "dtype": "Float", "Group size": 2'
  for at = 0, 700, 100 do
    made:launch({ at = at, ts = at + 5, dur = 30, op = "aten::mm", op_args = typed, blocks = 2 })
    made:launch({ at = at + 2, ts = at + 35, dur = 9, op = "aten::relu" }):stream_wait(at + 4, 8, at < 400)
    made:launch({ at = at + 9, ts = at + 45, dur = 20, name = "ncclAllReduce", stream = 8, args = reduces })
    made:sync(at + 10, at + 67, "cudaStreamSynchronize")
  end
  seed("kineto", made:text(0))
end
seed(
  "chrome",
  [=[[{"ph": "B", "name": "outer", "pid": 1, "tid": "main", "ts": 0},
  {"ph": "B", "name": "inner", "pid": 1, "tid": "main", "ts": 2},
  {"ph": "E", "pid": 1, "tid": "main", "ts": 5}, {"ph": "E", "pid": 1, "tid": "main", "ts": 9.5},
  {"ph": "i", "name": "tick", "pid": 1, "tid": 2, "ts": 3}, {"ph": "C", "cat": "Memory", "name": "n", "ts": 4},
  {"ph": "M", "name": "process_name", "pid": 3, "args": {"name": "/device:GPU:0"}},
  {"ph": "M", "name": "thread_name", "pid": 3, "tid": 4, "args": {"name": "Stream #13"}},
  {"ph": "X", "name": "fusion", "pid": 3, "tid": 4, "ts": 6, "dur": 2}]]=]
)
for _, named in ipairs({ "", ', "kernel": "gemm"' }) do
  local events = {
    kineto.call("cudaStreamBeginCapture", 10, 1),
    kineto.range("layer", 15, 30),
    kineto.op("aten::mm", 20, 5),
    kineto.call("cudaLaunchKernel", 21, "2" .. named),
    kineto.call("cudaLaunchKernel", 31, "3" .. named),
    kineto.call("cudaStreamEndCapture", 50, 4),
    kineto.call("cudaGraphLaunch", 60, 5),
    kineto.kernel("gemm", 70, 3, 5),
    kineto.kernel("gemm", 80, 3, 5),
  }
  seed("graphs", table.concat(events, ",") .. "]")
end

local metrics = {
  { "gpu__time_duration.sum", "us", "1234.5" },
  { "sm__warps_active.avg.pct_of_peak_sustained_active", "%", "50.00" },
  { "dram__bytes.sum", "Kbyte", "1234.56" },
  { "launch__registers_per_thread", "register/thread", "40" },
}
local launches = { { name = "a", metrics = metrics, ranges = { "step", "mul" } }, { name = "b", metrics = metrics } }
local counters = nsight.ncu_csv(new_path("ncu_csv"), "raw", "en_US", launches)
nsight.ncu_csv(new_path("ncu_csv"), "details", "de_DE", launches)
local rules = { { "Rule", "OPT", "It is slow. Consider a cache.", "global", "12.5" } }
nsight.ncu_rules(new_path("ncu_csv"), { { name = "a", ns = 10, rules = rules } })
local source_lines = { { file = "a.cu", number = 3, text = 'puts("a");', { 16, 8, 256, 32 }, { 32, 8 } } }
for _, view in ipairs({ "sass", "cuda,sass" }) do
  nsight.ncu_source(new_path("ncu_csv"), view, { { name = "a", lines = source_lines } })
end
nsight.ncu_text(new_path("ncu_text"), "C", launches)
nsight.ncu_text(new_path("ncu_text"), "de_DE", launches)

local export = nsight.export()
for i = 1, 2 do
  local function event(fields)
    fields.process, fields.thread = i, 1
    return fields
  end
  export:nvtx(event({ name = "step", from = 0, to = 1000 }))
  export:nvtx(event({ name = "domain", from = 0, type = 75, domain = 1 }))
  export:nvtx(event({ name = "inner", from = 10, to = 500, domain = 1, is_registered = true }))
  export:nvtx(event({ name = "loose", from = 400, to = 700, type = 60 }))
  export:nvtx(event({ name = "aten::mm, seq = 1, op_id = 2, sizes = [[2, 3], []]", from = 25, to = 45 }))
  export:nvtx(event({ name = "MmBackward0, seq = 1, op_id = 3", from = 800, to = 900 }))
  export:nvtx(event({ name = "mark", from = 20, type = 34 }))
  export:kernel(event({ name = "gemm", from = 30, to = 40, start = 50, ns = 100 }))
  export:kernel(
    event({ name = "node", from = 600, to = 610, start = 650, ns = 10, node = 5, call = "cudaGraphLaunch" })
  )
end
export:add(
  "CUPTI_ACTIVITY_KIND_MEMCPY",
  { start = 5, ["end"] = 9, deviceId = 0, globalPid = 2 ^ 24, bytes = 8, copyKind = 1 }
)
export:add("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", { start = 5, ["end"] = 9 })
export:add("CUDA_GRAPH_NODE_EVENTS", { start = 26, globalTid = 2 ^ 24 + 1, graphNodeId = 4 })
export:add("CUDA_GRAPH_NODE_EVENTS", { start = 99, globalTid = 2 ^ 24 + 1, graphNodeId = 5, originalGraphNodeId = 4 })
export:add("PROFILER_OVERHEAD", { start = 5, ["end"] = 9, globalTid = 2 ^ 24 + 1, nameId = 2 })
export:add("TARGET_INFO_GPU", { id = 0, name = "GPU", smCount = 4, cuDevice = 0 })
export:add("TARGET_INFO_CUDA_DEVICE", { pid = 1, cudaId = 0, gpuId = 0 })
export:add("TARGET_INFO_SESSION_START_TIME", { utcEpochNs = 1e18 })
export:write(new_path("nsys", "originals"))
seed("nsys", "\0")

scratch:write("helper.lua", "return 2")
scratch:script(
  "s.lua",
  [[local x = gh.randn({ gh.options({ size = { default = 4, help = "size" } }).size, require("helper") })
  gh.save("x.safetensors", { x = x })
  gh.load("]]
    .. t.absolute("tests/fixtures/gpt2.safetensors")
    .. [[")
  x:requires_grad_()
  gh.profile(function()
    for step = 1, 3 do
      gh.range("step", function() gh.range("forward", function() return (x * x):sum() end):backward() end)
      gh.metric("loss", step)
    end
  end)]]
)
run("run_file", "originals", "run s.lua --size 3 --stacks lua --seed 2 -o made")
run("run_file", "originals", "run bench_ops.lua --op add --shape 2,2 -w 1 -i 5 -o made")
run("run_file", "originals", ("import %s -o made"):format(require("gpuhost.base.text").shell_word(trace)))
run("run_file", "originals", ("import %s -o made"):format(require("gpuhost.base.text").shell_word(counters)))
for i = 0, 3 do
  seed("run_file", string.char(i))
end
scratch:remove()
