local gh = require("gpuhost")
local t = require("tests.support")

describe("a GPU's trace", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local SIXTY = "local x = gh.ones({ 64 })\ngh.trace.start()\nfor _ = 1, 60 do x:exp_() end\ngh.trace.stop()"

  it("has kernels, copies, memsets and API calls, each with its operator, range and line", function()
    local file = folder:record([[
local x = gh.ones({ 16, 512 })
x:exp() -- Still queued, and no part of the trace.
gh.trace.start()
gh.range("work", function()
  local index = gh.tensor({ 3, 1 }, { dtype = "i32" })
  x:softmax(-1)
  x:slice(1, 0, 16):matmul(x)
  x:index_add(0, index, x:slice(0, 0, 2)):select(0, 0):tolist()
end)
gh.trace.stop()
x:exp()]])
    local function owned(view, columns, condition)
      return t.column(
        file,
        ([[
        SELECT json_array(ops.name, source, ranges.name, calls.name, %s) FROM %s AS e
        JOIN ops ON ops.id = e.op_id JOIN ranges ON ranges.id = e.range_id
        JOIN api_calls AS calls ON calls.id = api_call_id
        WHERE %s ORDER BY e.start_ns]]):format(columns, view, condition)
      )
    end
    assert.same(
      { '["softmax","s.lua:7","work","cuLaunchKernel","gh_softmax_vec4","[2,1,1]","[32,8,1]",1,1,65536]' },
      owned(
        "kernels",
        "e.name, grid || '', block || '', registers > 0, shared_bytes > 0, e.bytes",
        "ops.name = 'softmax'"
      )
    )
    assert.same(
      { '["matmul","s.lua:8","work","cudaLaunchKernel",1,262144]' },
      owned("kernels", "e.name LIKE '%(%)' AND e.name NOT LIKE '\\_Z%' ESCAPE '\\', e.flops", "ops.name = 'matmul'")
    )
    assert.same({
      '["tensor","s.lua:6","work","cuMemcpyHtoDAsync","Memcpy HtoD",8]',
      '["index_add","s.lua:9","work","cuMemsetD8Async","Memset",136]',
      '["tolist","s.lua:9","work","cuMemcpyDtoHAsync","Memcpy DtoH",2048]',
    }, owned("transfers", "e.name, e.bytes", "1"))

    local totals = file:report().totals
    assert.same({ 7, 3, 10, 0 }, { totals.kernel_count, totals.transfer_count, totals.launch_count, totals.lost })
    assert.same(
      { 0 },
      t.column(
        file,
        "SELECT count(*) FROM kernels AS k, captures AS c WHERE k.start_ns < c.start_ns OR k.end_ns > c.end_ns"
      )
    )
    assert.same(
      { 0 },
      t.column(
        file,
        "SELECT count(*) FROM api_calls AS a JOIN ops ON ops.id = op_id WHERE a.thread <> ops.thread "
          .. "OR a.start_ns < ops.start_ns - 50000 OR a.end_ns > ops.end_ns + 50000"
      )
    )
    assert.is_true(t.column(file, "SELECT count(*) FROM overheads")[1] > 0)
    local calls = file:report({ by = "api" }).rows
    assert.same({ 6, totals.api_ns }, { t.by_name(calls).cuLaunchKernel.calls, t.sum(calls, "self_host_ns") })
    assert.equal("[32,8,1]", t.by_name(file:report({ by = "kernel" }).rows).gh_softmax_vec4.block)
  end)

  it("stays whole over many captures, buffers and streams", function()
    local file = folder:record([[
local x, y, side = gh.ones({ 1 }), gh.ones({ 1 }), gh.stream()
for _, count in ipairs({ 3, 20000, 5 }) do
  y:neg_()
  gh.profile(function()
    for _ = 1, count do x:neg_() end
    side:run(gh.ops.exp_, y)
  end)
end]])
    assert.same({ "4 0", "20001 0", "6 0" }, t.column(file, "SELECT launches || ' ' || lost FROM captures"))
    assert.same(
      { "exp_ 3", "neg_ 20008" },
      t.column(
        file,
        "SELECT ops.name || ' ' || count(*) FROM kernels LEFT JOIN ops ON ops.id = op_id GROUP BY ops.name, stream"
      )
    )
    assert.same({ 2 }, t.column(file, "SELECT count(DISTINCT stream) FROM kernels"))
  end)

  it("takes in a second GPU that is opened on the way", function()
    local file = folder:record(
      'gh.trace.start()\ngh.ones({ 4 }):to("cuda:1"):exp()\ngh.ones({ 4 }):exp()',
      "",
      "FAKE_CUDA=devices=2"
    )
    assert.same({ 0, 1 }, t.column(file, "SELECT device FROM kernels WHERE name = 'gh_exp_f32' ORDER BY device"))
  end)

  it("counts a user's operator as its kernels, not as host time", function()
    local file = folder:record([[
gh.define_op("idle", { forward = function(x) return x end })
gh.profile(gh.ops.idle, gh.ones({ 1 }))]])
    assert.same({ 0, 1 }, { file:report().totals.kernel_count, file:report().totals.op_count })
  end)

  for setting, expected in pairs({
    ["drop_every=10"] = { 54, 6, 0, 6, "6 of 60 GPU launches without a record" },
    ["lose_every=20"] = { 57, 3, 0, 0, "3 of 60 GPU launches without a record" },
    ["untimed_every=15"] = { 56, 0, 4, 0, "4 of 60 GPU launches without times" },
  }) do
    it("owns up to " .. setting .. ", and gives no rate that it would falsify", function()
      local file = folder:record(SIXTY, "", "FAKE_CUDA=" .. setting)
      t.contains(t.read(folder:path(".out")), expected[5])
      local report = file:report()
      local totals = report.totals
      assert.same({ unpack(expected, 1, 4) }, { totals.kernel_count, totals.lost, totals.untimed, totals.dropped })
      assert.is_nil(report.rows[1].gb_per_s)
      assert.is_number(file:report({ by = "kernel" }).rows[1].gb_per_s)
    end)
  end

  it("keeps copies between GPUs, which CUPTI records as another kind", function()
    local file = folder:record("gh.profile(function() gh.tensor({ 1, 2, 3 }) end)", "", "FAKE_CUDA=peer_copies=1")
    assert.same({ "Memcpy PtoP 12" }, t.column(file, "SELECT name || ' ' || bytes FROM transfers"))
    assert.equal(0, file:report().totals.lost)
  end)

  for _, step_ms in ipairs({ 5000, -5000 }) do
    it(("survives a clock that jumps by %d ms, and says so"):format(step_ms), function()
      local file = folder:record(SIXTY, "", "FAKE_CUDA=clock_step_ms=" .. step_ms)
      t.contains(t.read(folder:path(".out")), "the system clock jumped by 5.00 s")
      local totals = file:report().totals
      assert.is_true(totals.kernel_count + totals.untimed == 60 and totals.untimed <= 1)
      assert.same(
        { 0 },
        t.column(
          file,
          "SELECT count(*) FROM kernels AS k, captures AS c WHERE k.start_ns < c.start_ns OR k.end_ns > c.end_ns"
        )
      )
    end)
  end

  it("signals the profiler around the traced work alone, and leaves CUPTI to a tool that is attached", function()
    for _, tool in ipairs({ "NSYS_PROFILING_SESSION_ID=1", "NV_NSIGHT_INJECTION_PORT_BASE=1" }) do
      local variables = "FAKE_CUDA=log=calls " .. tool
      os.remove(folder:path("calls"))
      local file = folder:record("local x = gh.ones({ 4 })\ngh.profile(x.exp, x)\nx:log()", "", variables)
      local order = {}
      for name, kernel in t.read(folder:path("calls")):gmatch("(%S+) %S+ ?(%S*)\n") do
        order[#order + 1] = name == "cuLaunchKernel" and kernel
          or name:match("^cuProfiler.*")
          or name:match("^cuCtxSync")
      end
      assert.equal(
        "gh_copy_f32 cuCtxSync cuProfilerStart gh_exp_f32 cuCtxSync cuProfilerStop gh_log_f32",
        table.concat(order, " ", 1, 7)
      )
      t.contains(t.read(folder:path(".err")), "gpuhost: this trace has no GPU times: CUPTI is left to ")
      local report = file:report()
      assert.same({ 1 }, { report.rows[1].calls, report.rows[1].self_device_ns, report.totals.kernel_ns })
    end
  end)

  it("fails the run if a tool that nobody asked for has CUPTI", function()
    folder:script("s.lua", "gh.profile(gh.ones, { 4 })")
    local result = folder:shell("FAKE_CUDA=cupti_error=39 gpuhost run s.lua")
    assert.equal(1, result.code)
    t.contains(result.err, "already has CUPTI")
  end)

  it("of a killed run has what was collected until then", function()
    folder:script(
      "s.lua",
      'local x = gh.ones({ 4 })\ngh.trace.start()\nx:exp()\ngh.sync()\nos.execute("sleep 1.5; kill -9 $PPID")'
    )
    assert.equal(137, folder:shell("gpuhost run s.lua -o killed.sqlite").code)
    local report = gh.open(folder:path("killed.sqlite")):report()
    assert.same({ "unfinished", 1 }, { report.run.status, report.totals.kernel_count })
  end)
end)
