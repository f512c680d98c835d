local gh = require("gpuhost")
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")

describe("gpuhost record on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local PROGRAM = shell_word(t.GPUHOST:match("(.*)/") .. "/tests/fake_cuda/cuda_program")

  local function record(line, variables)
    local result = folder:ok((variables or "") .. " timeout 100 gpuhost record -o run.sqlite --force " .. line)
    return gh.open(folder:path("run.sqlite")), result
  end
  local function kernels(file)
    return t.column(
      file,
      [[SELECT k.name || ' in ' || r.name || ' by ' || c.name || ' ' || count(*) FROM kernels AS k
        JOIN ranges AS r ON r.id = k.range_id AND r.process = k.process
        JOIN api_calls AS c ON c.id = k.api_call_id AND c.process = k.process GROUP BY k.name ORDER BY 1]]
    )
  end
  local function steps(count)
    return {
      "first in step by cudaGraphLaunch " .. count,
      "scale(float*) in eager by cudaLaunchKernel " .. count,
      "second in step by cudaGraphLaunch " .. count,
    }
  end

  it("joins kernels to their calls and ranges, and a graph's to the ranges of its capture", function()
    local file, result = record(PROGRAM)
    assert.same(steps(5), kernels(file))
    assert.same({ 256 }, t.column(file, "SELECT bytes FROM transfers"))
    local totals = file:report().totals
    assert.same({ 0, 0, 0 }, { totals.lost, totals.dropped, totals.unattributed_ns })
    for range, expected in pairs({ ["loop/step/layer 1"] = { "first" }, capture = {} }) do
      local found = {}
      for i, row in ipairs(file:report({ by = "kernel", ["in"] = range }).rows) do
        found[i] = row.name
      end
      assert.same(expected, found)
    end
    assert.is_nil(result.err:find("fake cuda:", 1, true) or result.err:find("warning", 1, true), result.err)
  end)

  it("keeps apart processes whose correlation ids are the same", function()
    assert.same(steps(10), kernels(record("sh -c " .. shell_word(PROGRAM .. " & " .. PROGRAM .. " fork; wait"))))
  end)

  it("takes only the windows on request, with the work that finishes after them", function()
    local file = record("--window " .. PROGRAM .. " linger")
    assert.same(steps(2), kernels(file))
    assert.same({ 6 }, t.column(file, "SELECT count(*) FROM kernels"))
    assert.same(
      { "loop step eager", "loop step eager" },
      t.column(
        file,
        [[SELECT group_concat(name, ' ') FROM (SELECT c.id, name FROM captures AS c JOIN ranges AS r
          ON r.start_ns >= c.start_ns AND r.end_ns <= c.end_ns ORDER BY r.id) GROUP BY id]]
      )
    )
    assert.equal(6, file:report().totals.range_count)
    t.contains(select(2, record("--window true")).err, "--window captured nothing")
  end)

  it("keeps native stacks on request", function()
    local QUERY = [[SELECT DISTINCT function FROM kernels JOIN stacks USING (stack_id)
      WHERE name = 'scale(float*)' AND file LIKE '%cuda_program.c' ORDER BY depth]]
    assert.same({ "launch_in", "step", "main" }, t.column(record("--stacks native " .. PROGRAM), QUERY))
    assert.same({}, t.column(record(PROGRAM), QUERY))
  end)

  it("counts the kernels that a sudden exit takes along", function()
    local file, result = record(PROGRAM .. " _exit")
    t.contains(result.err, "its last GPU work may be missing")
    local kept = t.column(file, "SELECT count(DISTINCT api_call_id) FROM kernels")[1]
    kept = kept + t.column(file, "SELECT count(*) FROM transfers")[1]
    assert.equal(11, kept + file:report().totals.lost)
  end)

  it("says that a kernel was unfinished at exit, and counts it as no loss", function()
    local file, result = record(PROGRAM .. " busy")
    local totals = file:report().totals
    assert.same({ 1, 0, 0 }, { file:facts().unfinished_launches, totals.lost, totals.untimed })
    t.contains(result.err, "exited before 1 of its GPU launches had finished")
  end)

  it("says why the trace ends early when CUPTI gives up, and passes no gate", function()
    local file, result = record(PROGRAM, "FAKE_CUDA=fatal_after=4")
    t.contains(result.err, "the GPU's trace ends early: CUPTI stopped with CUPTI_ERROR_OUT_OF_MEMORY")
    assert.equal(1, file:report().totals.dropped)
    assert.equal(4, folder:shell("gpuhost diff run.sqlite run.sqlite --fail-above 5%").code)
  end)

  it("gives the autograd thread's kernels to its operator, and to the range that waits", function()
    local file = record(PROGRAM .. " backward")
    local ns = t.column(file, "SELECT end_ns - start_ns FROM kernels WHERE name = 'gradient'")[1]
    assert.is_true(ns > 0)
    assert.equal(ns, t.values(file:report(), "self_device_ns")["autograd::engine::evaluate_function: MmBackward0"])
    assert.equal(ns, t.values(file:report({ by = "range" }), "self_device_ns").backward)
    assert.is_nil(t.values(file:report({ by = "range", attribute = "thread" }), "self_device_ns").backward)
  end)

  it("leaves out trivial calls", function()
    local names = t.by_name(record(PROGRAM):report({ by = "api" }).rows)
    assert.is_table(names.cudaGraphLaunch)
    assert.is_nil(names.cudaGetDevice or names.cuCtxSetCurrent)
  end)

  it("keeps apart the GPUs of workers that each see one", function()
    local workers = ("for gpu in 1 0 1; do CUDA_VISIBLE_DEVICES=$gpu %s; done"):format(PROGRAM)
    local file = record("sh -c " .. shell_word(workers), "FAKE_CUDA=devices=2")
    assert.same({ 15, 30 }, t.column(file, "SELECT count(*) FROM kernels GROUP BY device ORDER BY device"))
  end)

  it("awaits no record of a copy or memset of no bytes", function()
    local totals = record(PROGRAM .. " empty"):report().totals
    assert.same({ 12, 1 }, { totals.launch_count, totals.lost })
  end)

  it("keeps the ranges when CUPTI refuses, fails, and says why there are no kernels", function()
    local result = folder:shell("FAKE_CUDA=cupti_error=43 gpuhost record -o refused.sqlite " .. PROGRAM)
    local file = gh.open(folder:path("refused.sqlite"))
    assert.same({ 1, "failed" }, { result.code, file:facts().status })
    t.contains(result.err, "this is a MIG instance")
    t.contains(file:facts().untimed_reason, "MIG")
    assert.same({ 5 }, t.column(file, "SELECT count(*) FROM ranges WHERE name = 'step'"))
  end)

  it("finds the kernels that gpuhost's own tracing finds, in a program with its own SQLite and recorder", function()
    folder:script("s.lua", "local x = gh.ones({ 32, 32 }); gh.graph(function() x:matmul(x):relu() end):replay()")
    local QUERY = "SELECT name || count(*) FROM kernels GROUP BY name ORDER BY 1"
    folder:ok("gpuhost run s.lua -d cuda --trace -o own.sqlite")
    local own = t.column(gh.open(folder:path("own.sqlite")), QUERY)
    assert.is_true(#own >= 3)
    assert.same(own, t.column(record("gpuhost run s.lua -d cuda --trace"), QUERY))
  end)

  it("narrows the program's GPUs only on request", function()
    local variables = "FAKE_CUDA=devices=2 CUDA_VISIBLE_DEVICES=4,GPU-6a RANK=1 LOCAL_RANK=1 WORLD_SIZE=2 "
    for options, expected in pairs({ [""] = "4,GPU-6a\n", ["-d cuda"] = "GPU-6a\n", ["-d cuda:0"] = "4\n" }) do
      assert.equal(
        expected,
        folder:ok(variables .. "gpuhost record " .. options .. " printenv CUDA_VISIBLE_DEVICES").out
      )
    end
    t.contains(folder:shell(variables .. "gpuhost record -d cuda:2 true").err, "this process sees 2 GPUs")
  end)
end)
