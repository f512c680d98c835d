local f = require("tests.support.kineto_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")

describe("a PyTorch trace", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  local function open(events, after)
    folder:write("trace", f.trace(events, after))
    return gh.open(folder:path("trace"))
  end

  local function rows(file, options, key)
    return t.by_name(file:report(options).rows, key)
  end

  local function refusal(name)
    local result = folder:shell("gpuhost report " .. name)
    assert.equal(1, result.code, result.err)
    return result.err
  end

  local function node(sequence, thread)
    return ('"Sequence number": %d, "Fwd thread id": %d'):format(sequence, thread)
  end

  -- One step: a product in the range "mlp", and its gradient on another thread.
  local STEP = {
    f.kernel("gemm", 100, 5, 1),
    f.kernel("gemm_t", 110, 11, 2),
    f.kernel("no launch", 130, 0, 99),
    f.call("cudaLaunchKernel", 52, 2, 2),
    f.op("aten::mm", 51, 5, "", 2),
    f.op("MmBackward0", 50.5, 8, node(7, 1), 2),
    f.op("autograd::engine::evaluate_function: MmBackward0", 50, 10, node(7, 1), 2),
    (f.call("cuLaunchKernel", 14, 1):gsub("cuda_runtime", "cuda_driver")),
    f.op("aten::mm", 13, 4, node(7, 0) .. ', "Input Dims": [[2, 3], [3, 5]]'),
    f.op("aten::matmul", 12, 6, node(7, 0)),
    f.span({ cat = "python_function", name = "torch/nn/linear.py(3): forward", ts = 11.5, dur = 8 }),
    f.span({ cat = "python_function", name = "model.py(20): mlp", ts = 11, dur = 9 }),
    f.span({ cat = "gpu_user_annotation", name = "mlp", ts = 100, dur = 5 }),
    f.range("mlp", 10, 20),
    f.range("backward", 40, 30),
    f.range("ProfilerStep#3", 5, 80),
  }

  it("keeps every nanosecond of times since 1970, and reads only harmless metadata", function()
    local file = open(
      {
        f.kernel("k", "1712195495505582.988", "0.001", 1, 1),
        f.kernel("k", "1.712195495505583e15", "2.0004999", 1, 1),
        f.call("cudaGraphLaunch", "1712195495505580.001", 1),
      },
      [["distributedInfo": {"rank": 3, "world_size": 8}, "host_name": "node7", "token": "SECRET",
         "deviceProperties": [{"id": 0, "name": "unused"}, {"id": 1, "name": "Some GPU"}] ]]
    )
    assert.same({ 2987, 2999 }, t.column(file, "SELECT start_ns FROM kernels"))
    local report = file:report()
    local run = report.run
    assert.same({ 2, 2001 }, { report.totals.kernel_count, report.totals.kernel_ns })
    assert.same({ "1712195495505580001", 3, 8 }, { run.start_epoch_ns, tonumber(run.rank), tonumber(run.world_size) })
    assert.same({ "node7", "cuda:1", "Some GPU" }, { run.host, run.device, run.device_model })
    folder:ok("gpuhost import trace -o run")
    assert.is_nil(t.read(folder:path("run")):find("SECRET"))
    local based = open({ f.op("a", 2.5, 1) }, '"baseTimeNanoseconds": 1719853884000000001')
    assert.equal("1719853884000002501", based:facts().start_epoch_ns)
  end)

  it("gives kernels to the operators, ranges and steps around their launches", function()
    local file = open(STEP)
    local ops, tree = rows(file, { by = "op" }), rows(file, { by = "range", attribute = "thread" })
    assert.same({ 16000, 5000 }, { ops["aten::mm"].self_device_ns, ops["aten::matmul"].total_device_ns })
    assert.same({ 60, 2000 }, { ops["aten::matmul"].flops, ops["aten::matmul"].self_host_ns })
    assert.is_nil(ops["aten::mm"].allocated_bytes)
    assert.same(
      { 5000, 0, 5000 },
      { tree.mlp.self_device_ns, tree.backward.total_device_ns, tree["ProfilerStep#3"].total_device_ns }
    )
    for _, options in ipairs({ { by = "range" }, { by = "range", attribute = "process" } }) do
      tree = rows(file, options)
      assert.same({ 11000, 16000 }, { tree.backward.self_device_ns, tree["ProfilerStep#3"].total_device_ns })
      assert.equal(16000, t.sum(file:report(options).rows, "self_device_ns"))
    end
    assert.equal(3, file:report().totals.range_count)
  end)

  it("shows a rate in a readable unit, and no column for a device that did nothing", function()
    local product = f.op("aten::mm", 10, 5, '"Input Dims": [[1000, 1000], [1000, 316000]]')
    open({ product, f.call("cudaLaunchKernel", 11, 1), f.kernel("gemm", 20, 1000, 1) })
    t.contains(folder:ok("gpuhost report trace").out, "632 TFLOP/s")
    open({ product })
    assert.is_nil(folder:ok("gpuhost report trace").out:match("\nOperator [^\n]*"):find("device"))
  end)

  it("puts backward work under its forward operator, range and line", function()
    local file = open(STEP)
    local all = file:report({ by = "forward" }).rows
    assert.same({ 1, "aten::mm", "mlp", 1 }, { #all, all[1].name, all[1].range, all[1].calls })
    assert.same(
      { 5000, 11000, 10000 },
      { all[1].forward_device_ns, all[1].backward_device_ns, all[1].backward_host_ns }
    )
    assert.equal(11000, file:report({ by = "forward", ["in"] = "ProfilerStep#3" }).rows[1].backward_device_ns)
    assert.equal(16000, rows(file, { by = "line" })["model.py:20"].self_device_ns)
    local sql = "SELECT kind || ' ' || function FROM kernels JOIN stacks USING (stack_id) ORDER BY depth"
    assert.same({ "python forward", "python mlp" }, t.column(file, sql))
  end)

  it("tells two threads' sequence numbers apart", function()
    local file = open({
      f.op("only", 1, 1, node(9, 0)),
      f.op("mine", 2, 1, node(4, 0)),
      f.op("recomputed", 3, 1, node(4, 0), 2),
      f.op("B1", 4, 1, node(9, 1), 2),
      f.op("B2", 5, 1, node(4, 2), 2),
      f.op("B3", 6, 1, node(4, 1), 2),
    })
    local sql = "SELECT f.name FROM ops AS b JOIN ops AS f ON f.id = b.forward_id ORDER BY b.name"
    assert.same({ "only", "recomputed", "mine" }, t.column(file, sql))
  end)

  it("gives a range exactly the launches within it, however operators overlap it", function()
    local file = open({
      f.range("short", 0, 10),
      f.op("outlasts", 5, 20),
      f.range("async", 30, 30),
      f.op("starts it", 28, 5),
      f.call("cudaLaunchKernel", 6, 1),
      f.call("cudaLaunchKernel", 9.5, 2),
      f.call("cudaLaunchKernel", 50, 3),
      f.kernel("k", 100, 1, 1),
      f.kernel("k", 101, 2, 2),
      f.kernel("k", 103, 4, 3),
    })
    local tree = rows(file, { by = "range" })
    assert.same({ 1000, 4000 }, { tree.short.total_device_ns, tree.async.total_device_ns })
  end)

  it("keeps merged processes apart, though their correlation ids are the same", function()
    local events = {}
    for pid = 1, 2 do
      table.insert(events, f.range("rank" .. pid, 0, 10, pid))
      table.insert(events, f.call("cudaLaunchKernel", pid, 1, 1, pid))
      table.insert(events, f.kernel("k", 20, pid, 1, pid))
    end
    local tree = rows(open(events), { by = "range" })
    assert.same({ 1000, 2000 }, { tree.rank1.total_device_ns, tree.rank2.total_device_ns })
  end)

  it("gives a replayed graph's kernels the ranges and operators of its capture", function()
    local file = open({
      f.range("setup", 0, 50),
      f.call("cudaStreamBeginCapture", 1, 1),
      f.range("attention", 5, 10),
      f.op("aten::bmm", 6, 4),
      f.call("cudaLaunchKernel", 7, 2),
      f.range("mlp", 20, 10),
      f.call("cuLaunchKernelEx", 21, 3),
      f.call("cudaStreamEndCapture", 40, 4),
      f.range("ProfilerStep#1", 55, 20),
      f.range("replay", 60, 10),
      f.call("cudaGraphLaunch", 61, 5),
      f.kernel("second", 90, 7, 5),
      f.kernel("first", 80, 3, 5),
      f.call("cudaGraphLaunch", 63, 6),
      f.kernel("of another graph", 100, 20, 6),
    })
    local tree = rows(file, { by = "range" }, "path")
    assert.same(
      { 30000, 20000, 0 },
      { tree.replay.total_device_ns, tree.replay.self_device_ns, tree.setup.total_device_ns }
    )
    assert.equal(3000, tree["replay/attention (captured)"].self_device_ns)
    assert.equal(7000, tree["replay/mlp (captured)"].self_device_ns)
    assert.equal(3000, rows(file, { by = "op" })["aten::bmm"].self_device_ns)
    assert.equal(3000, rows(file, { by = "op", ["in"] = "ProfilerStep#1" })["aten::bmm"].self_device_ns)
  end)

  it("pairs releases with allocations, with or without addresses", function()
    local gpu = '"Device Type": 1, "Device Id": 0, "Addr": %d, "Bytes": %d, "Total Allocated": %d'
    local file = open({
      f.op("aten::empty", 0, 5),
      f.memory(1, gpu:format(16, 100, 1100)),
      f.memory(6, gpu:format(512, -1000, 100)),
      f.memory(7, gpu:format(16, -100, 0)),
      f.memory(2, '"Device Type": 0, "Device Id": -1, "Bytes": 9000'),
      f.memory(8, '"Device Type": 0, "Device Id": -1, "Bytes": -9000'),
    })
    local sql = "SELECT printf('%s %d %s %s', device, bytes, quote(start_ns), end_ns) FROM allocations ORDER BY id"
    assert.same({ "cuda:0 100 1000 7000", "cpu 9000 2000 8000", "cuda:0 1000 NULL 6000" }, t.column(file, sql))
    local report = file:report()
    assert.same({ 1100, 100 }, { report.totals.peak_bytes, report.rows[1].allocated_bytes })
  end)

  it("may be an old bare list, with labels for threads", function()
    local old = {
      f.span({
        cat = "Operator",
        name = "aten::add",
        ts = 1,
        dur = 9,
        tid = '"4093687616"',
        args = '"Input dims": [[2], []]',
      }),
      f.span({
        cat = "Runtime",
        name = "cudaLaunchKernel",
        ts = 2,
        dur = 1,
        tid = 4093687616,
        args = '"correlation": 5',
      }),
      f.span({ cat = "Kernel", name = "k", ts = 5, dur = 2, pid = 0, tid = '"stream 7"', args = '"correlation": 5' }),
      f.span({ cat = "Trace", name = "PyTorch Profiler (0)", ts = 0, dur = 99, pid = '"Traces"', tid = '"Spans"' }),
    }
    folder:write("old", "\239\187\191[" .. table.concat(old, ",\r\n") .. ",]")
    local file = gh.open(folder:path("old"))
    local row = file:report().rows[1]
    assert.same({ "aten::add", "[[2],[]]", 2000 }, { row.name, row.shapes, row.self_device_ns })
    assert.same({ 7 }, t.column(file, "SELECT stream FROM kernels"))
  end)

  it("is read though its JSON is invalid in the ways that PyTorch's has been", function()
    local names = { [[C:\new\Users\a.py]], [[C:\dir\]], 'say "hi", {"a": "b"}', 'f<"x"}>', "bad \255\1 bytes", "a\nb" }
    local events = { f.op([[\u00e9\ud83d\ude00\"\\]], 0, 1, '"Process Group Ranks": N/A, "x": "a "b" c", "y": nan') }
    for i, name in ipairs(names) do
      events[i + 1] = f.op(name, i, 1)
    end
    local file = open(events, [["traceName": "C:\traces\"]])
    assert.same({ 'é😀"\\', unpack(names) }, t.column(file, "SELECT name FROM ops ORDER BY id"))
    assert.is_nil(file:facts().source_damage)
  end)

  it("keeps its events when another value stands where a list belongs", function()
    for _, value in ipairs({ "{}", "{ }", "[{}]", "[[{}], {}]", '{"id": 0}', '["a"}"]', "3" }) do
      local events = { f.op("aten::mm", 1, 2, '"Input Dims": ' .. value), f.kernel("k", 3, 4, 1) }
      folder:write("trace", f.trace(events, '"deviceProperties": ' .. value))
      folder:ok("timeout -s KILL 20 gpuhost import trace -o run --force")
      assert.same({ 4000 }, t.column(gh.open(folder:path("run")), "SELECT end_ns - start_ns FROM kernels"))
    end
  end)

  it("gives its whole events wherever it is cut off", function()
    local events = { f.kernel("a", 1, 1, 1), f.kernel("b", 2, 10, 2) }
    local whole = f.trace(events, '"traceName": "x"')
    local _, first_end = whole:find(events[1], 1, true)
    local _, second_end = whole:find(events[2], 1, true)
    local log = require("gpuhost.base.log")
    log.set_level("error")
    finally(function()
      log.set_level("info")
    end)
    for size = first_end, #whole - 2, 5 do
      folder:write("cut", whole:sub(1, size) .. ("\0"):rep(size % 2 * 100))
      local file = gh.open(folder:path("cut"))
      assert.same(
        { size < second_end and 1000 or 11000 },
        t.column(file, "SELECT sum(end_ns - start_ns) FROM kernels"),
        size
      )
      assert.equal("unfinished", file:facts().status, size)
      file:close()
    end
    folder:write("cut", whole:sub(1, first_end - 5))
    t.contains(refusal("cut"), "it is cut off, and it has no whole event")
  end)

  it("is sorted on disk when large, and warns of a cut gzip stream or a broken event", function()
    local events, count = {}, 45000
    for i = 1, count do
      local place = i * 7919 % count
      events[i] = f.call("cudaLaunchKernel", 2 * place, place) .. "," .. f.kernel("k", 2 * place + 5, 1, place)
    end
    folder:write("big", f.trace(events))
    folder:ok("gzip -1 big && head -c 20000 big.gz > cut")
    local sql = "SELECT count(*) FROM kernels AS k JOIN api_calls AS c ON c.id = api_call_id "
      .. "WHERE k.start_ns = c.start_ns + 5000 AND c.start_ns = 2000 * (c.id - 1)"
    assert.same({ count }, t.column(gh.open(folder:path("big.gz")), sql))
    local result = folder:shell("gpuhost report cut")
    assert.equal(0, result.code)
    t.contains(result.err, "warning: 'cut' is incomplete: it is cut off")
    t.contains(result.out, "the trace is incomplete")

    folder:write("broken", f.trace({ events[1], '{"ph": "X", "na\0\0', events[2], f.kernel("k", "N/A", 1, 1) }))
    result = folder:shell("gpuhost report broken")
    t.contains(result.err, "2 events could not be read")
    t.contains(result.out, "in 2 kernels")
  end)

  it("is refused beyond the limits", function()
    folder:write("deep", f.trace({ f.op("a", 1, 1, '"x": ' .. ("["):rep(100000)) }))
    t.contains(refusal("deep"), "nests more than 64 deep")
    folder:write("name", f.trace({ f.op(("x"):rep(2 ^ 20 + 1), 1, 1) }))
    t.contains(refusal("name"), "a name of more than 1 MiB")
    folder:write("start", '{"traceEvents": [')
    folder:ok("head -c 4000000 /dev/zero | tr '\\0' ' ' | gzip > spaces && gzip start")
    folder:ok("cat start.gz " .. ("spaces "):rep(2000) .. "> bomb")
    t.contains(refusal("bomb"), "as a gzip bomb does")
  end)

  it("may be empty", function()
    assert.equal(0, open({}):report().totals.kernel_count)
  end)

  it("comes back from an export with every kernel and nanosecond", function()
    folder:write("trace", f.trace(STEP))
    folder:script(
      "own.lua",
      [[local x = gh.randn({ 8, 8 }, { requires_grad = true })
        gh.profile(function() gh.range("r", function() return x:matmul(x):sum() end):backward() end)]]
    )
    folder:ok("gpuhost run own.lua --device cpu -o own")
    for _, name in ipairs({ "trace", "own" }) do
      folder:ok(("gpuhost export %s --to chrome -o %s.json"):format(name, name))
      local before, after = gh.open(folder:path(name)), gh.open(folder:path(name .. ".json"))
      for _, sql in ipairs({
        "SELECT k.name, k.start_ns, k.end_ns, k.flops, ops.name, ranges.name FROM kernels AS k "
          .. "LEFT JOIN ops ON ops.id = op_id LEFT JOIN ranges ON ranges.id = k.range_id ORDER BY 2",
        "SELECT b.name, b.start_ns, b.end_ns, b.shapes, b.source, b.flops, f.name FROM ops AS b "
          .. "LEFT JOIN ops AS f ON f.id = b.forward_id ORDER BY 2",
        "SELECT name, start_ns, end_ns FROM ranges ORDER BY 2",
        "SELECT start_ns, end_ns, peak_bytes FROM captures",
      }) do
        assert.is_true(#before:sql(sql) > 0)
        assert.same(before:sql(sql), (after:sql(sql)), name)
      end
    end
  end)

  it("is told from other files, which get advice if there is any", function()
    for contents, guess in pairs({
      [""] = "it is empty",
      ["PK\3\4\0\0a.txt"] = "it is a zip archive; unpack it first",
      ["\255\254{\0}\0"] = "it is UTF-16; save it as UTF-8",
      ["version https://git-lfs.github.com/spec/v1\n"] = "git lfs pull",
      ['local gh = require("gpuhost")\n'] = "a Lua script",
      ["\31\139\8"] = "a gzip file that is empty or damaged",
    }) do
      folder:write("file", contents)
      t.raises(guess, function()
        gh.open(folder:path("file"))
      end)
    end
    folder:ok("echo text | gzip | gzip > packed")
    t.contains(refusal("packed"), "after gunzip, it is compressed with gzip; unpack it first")
    for _, contents in ipairs({ "%PDF-1.7\n", "\2\0\0\0\0\0\0\0{}", '{"a": [1, 2]}', '[{"a": 1}]', "Dear reader" }) do
      folder:write("file", contents)
      assert.matches("'file' is not a gpuhost run file, [^;]* nor a trace in Chrome's format\n$", refusal("file"))
    end
  end)
end)
