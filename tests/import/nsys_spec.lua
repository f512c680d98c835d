local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")

describe("an Nsight Systems export", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  local function open(export)
    return gh.open(export:write(folder:path("trace.sqlite")))
  end

  local function by_path(file, options)
    return t.by_name(file:report(options).rows, "path")
  end

  -- Two processes with the same thread ids, correlation ids and CUDA device number, on different GPUs.
  local function two_processes()
    local export = fixtures.export()
    for process, gpu in pairs({ [10] = 0, [20] = 1 }) do
      export:add("TARGET_INFO_CUDA_DEVICE", { pid = process, cudaId = 0, gpuId = gpu })
      export:add("TARGET_INFO_GPU", { id = gpu, name = "GPU " .. gpu, cuDevice = 0, smCount = 80 })
      export:nvtx({ process = process, thread = 1, type = 75, domain = 1, name = "lib" .. gpu, from = 0 })
      export:nvtx({ process = process, thread = 1, name = "step" .. gpu, from = -100, to = 900 })
      export:nvtx({ process = process, thread = 1, name = "f", domain = 1, is_registered = true, from = 0, to = 100 })
      export:kernel({ process = process, thread = 1, from = 10, to = 20, name = "a", start = 1000, ns = 5 * process })
      export:kernel({ process = process, thread = 2, from = 200, to = 210, name = "b", start = 1010, ns = process })
    end
    export:kernel({ process = 10, correlation = 99, name = "no launch", start = 50, ns = 7 })
    return export
  end

  it("keeps processes and GPUs apart", function()
    local file = open(two_processes())
    local report, tree = file:report({ attribute = "thread" }), by_path(file, { by = "range", attribute = "thread" })
    assert.same({ "nsys", "finished" }, { report.run.source, report.run.status })
    assert.same({ "cuda:0, cuda:1", "GPU 0, GPU 1" }, { report.run.device, report.run.device_model })
    local totals = report.totals
    assert.same({ 5, 187, 4, 1200 }, { totals.kernel_count, totals.kernel_ns, totals.range_count, totals.wall_ns })
    assert.same({ 50 + 7 + 100, 30 }, { totals.busy_ns, totals.unattributed_ns })
    assert.is_nil(totals.peak_bytes or totals.dropped or tree.step0.flops or tree.step0.allocated_bytes)
    local top = report.rows[1]
    assert.same(
      { "a", 2, 150, "[8,2,1]", 128 },
      { top.name, top.calls, top.self_device_ns, top.grid, top.shared_bytes }
    )
    assert.same({ 50, 100 }, { tree["step0/lib0:f"].self_device_ns, tree["step1/lib1:f"].self_device_ns })
    assert.same({ 50, 1000, 900 }, { tree.step0.total_device_ns, tree.step0.total_host_ns, tree.step0.self_host_ns })
  end)

  it("gives a range the work of its process's threads that have no range, unless told --attribute thread", function()
    two_processes():write(folder:path("trace"))
    for _, flag in ipairs({ "", " --attribute process" }) do
      local report = folder:json("gpuhost report trace --by range --format json" .. flag)
      local tree = t.by_name(report.rows, "path")
      assert.same(
        { 60, 10, 120 },
        { tree.step0.total_device_ns, tree.step0.self_device_ns, tree.step1.total_device_ns }
      )
      assert.same({ 7, 187 }, { tree["(before the capture)"].self_device_ns, t.sum(report.rows, "self_device_ns") })
      local within = folder:json("gpuhost report trace --in step1 --format json" .. flag)
      assert.same({ 120, 2 }, { within.totals.kernel_ns, within.totals.api_call_count })
    end
    assert.equal(100, folder:json("gpuhost report trace --in step1 --attribute thread --format json").totals.kernel_ns)
  end)

  it("agrees with a search of every pair, on ranges that overlap in any way", function()
    local export, ranges, kernels, state = fixtures.export(), {}, {}, 1
    local function random(n)
      state = state * 48271 % 2147483647
      return state % n + 1
    end
    local function event(length)
      local from = random(600)
      return { process = random(3), thread = random(3), from = from, to = from + random(length) - 1 }
    end
    for i = 1, 200 do
      ranges[i] = event(150)
      ranges[i].name, ranges[i].type = "r" .. random(12), random(4) == 1 and 60 or 59
      export:nvtx(ranges[i])
    end
    for i = 1, 1500 do
      kernels[i] = event(6)
      kernels[i].name, kernels[i].start, kernels[i].ns, kernels[i].device = "k", random(2000), random(999), random(2)
      export:kernel(kernels[i])
    end
    local file = open(export)
    for _, attribute in ipairs({ "thread", "process" }) do
      local expected, got, report = {}, {}, file:report({ by = "range", attribute = attribute })
      for _, kernel in ipairs(kernels) do
        local is_counted = {}
        for _, range in ipairs(ranges) do
          local is_near = range.process == kernel.process and (attribute == "process" or range.thread == kernel.thread)
          if is_near and range.from <= kernel.from and kernel.to <= range.to and not is_counted[range.name] then
            expected[range.name], is_counted[range.name] = (expected[range.name] or 0) + kernel.ns, true
          end
        end
      end
      for _, row in ipairs(report.rows) do
        got[row.name] = row.name_device_ns
      end
      assert.same(expected, got)
      assert.same({ t.sum(kernels, "ns"), 200 }, { t.sum(report.rows, "self_device_ns"), report.totals.range_count })
      local within = file:report({ by = "kernel", attribute = attribute, ["in"] = "r1" })
      assert.equal(expected.r1, within.totals.kernel_ns)
    end
  end)

  it("counts a call that is stored twice once, and gives a graph's kernels to its launch", function()
    local export = fixtures.export()
    export:nvtx({ process = 1, thread = 1, name = "replay", from = 0, to = 100 })
    export:nvtx({ process = 1, thread = 1, name = "here", type = 34, from = 5 })
    export:nvtx({ process = 1, thread = 1, name = "never ends", from = 200 })
    for _, name in ipairs({ "cudaGraphLaunch", "cudaGraphLaunch_v10000" }) do
      export:call({ process = 1, thread = 1, from = 10, to = 20, call = name, correlation = 1 })
    end
    export:kernel({ process = 1, correlation = 1, name = "b", node = 2 ^ 32 + 1, start = 300, ns = 30 })
    export:kernel({ process = 1, correlation = 1, name = "a", node = 2 ^ 32 + 2, start = 310, ns = 30 })
    export:add("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", { start = 400, ["end"] = 450 })
    local file = open(export)
    local tree, report = by_path(file, { by = "range" }), file:report()
    assert.same({ "cudaGraphLaunch" }, t.column(file, "SELECT name FROM api_calls"))
    assert.same({ "replay" }, t.column(file, "SELECT r.name FROM marks JOIN ranges AS r ON r.id = range_id"))
    assert.same({ 60, 40, "a" }, { tree.replay.total_device_ns, report.totals.busy_ns, report.rows[1].name })
    assert.same({ 1, nil }, { tree["never ends"].calls, tree["never ends"].total_host_ns })
    assert.is_nil(file:report({ ["in"] = "never ends" }).totals.wall_ns)
    t.contains(folder:ok("gpuhost report trace.sqlite").out, "graph launches (1, 50 ns) are in no figure")
  end)

  it("gives the five times of --by latency", function()
    local export = fixtures.export()
    local function on_thread(e)
      e.process, e.thread = 1, e.thread or 1
      return e
    end
    for at, ns in pairs({ [0] = 100, [10000] = 300 }) do
      export:nvtx(on_thread({ name = "op", type = 60, from = at, to = at + 1000 }))
      export:kernel(on_thread({ from = at + 10, to = at + 20, name = "long", start = at + 50, ns = 700 }))
      export:kernel(on_thread({ from = at + 30, to = at + 40, name = "short", start = at + 200, ns = ns }))
      export:call(on_thread({ from = at + 41, to = at + 45, call = "cudaDeviceSynchronize_v3020" }))
      export:call(on_thread({ from = at + 60, to = at + 860, call = "cudaDeviceSynchronize_v3020" }))
      export:call(on_thread({ from = at + 900, to = at + 901, call = "cudaStreamSynchronize_v3020" }))
      export:kernel(on_thread({ thread = 2, from = at + 1, to = at + 2, name = "aside", start = at + 5, ns = 1 }))
    end
    export:nvtx(on_thread({ name = "idle", from = 5000, to = 5100 }))
    export:write(folder:path("trace"))
    local header = "name,path,calls,kernel_count,range_ns,wait_ns,kernel_ns,tail_ns,sync_ns\n"
    local command, idle = "gpuhost report trace --by latency --format csv", "idle,idle,1,0,100,,,,\n"
    assert.equal(header .. "op,op,2,4,1000,50,900,600,800\n" .. idle, folder:ok(command .. " --attribute thread").out)
    assert.equal(header .. "op,op,2,6,1000,5,901,600,800\n" .. idle, folder:ok(command).out)
    assert.equal(1800, folder:json("gpuhost report trace --in op --attribute thread --format json").totals.kernel_ns)
  end)

  it("may have more rows than one transaction takes", function()
    local export = fixtures.export()
    export:nvtx({ process = 1, thread = 1, name = "all", from = 0, to = 1e7 })
    export:kernel({ process = 1, thread = 1, from = 1, to = 2, name = "k", start = 5, ns = 3 })
    local path, copies =
      export:write(folder:path("trace")), [[
      WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 139999)
      INSERT INTO CUPTI_ACTIVITY_KIND_%s (start, end, correlationId, %s)
      SELECT start + 10 * i, end + 10 * i, correlationId + i, %s FROM n, CUPTI_ACTIVITY_KIND_%s]]
    for name, rest in pairs({ KERNEL = "globalPid, demangledName", RUNTIME = "globalTid, nameId" }) do
      fixtures.sqlite(path, copies:format(name, rest, rest, name))
    end
    assert.same({ 420000 }, t.column(gh.open(path), "SELECT sum(end_ns - start_ns) FROM kernels WHERE range_id = 1"))
  end)

  it("is read without a trace left, and without its environment", function()
    folder:ok('mkdir tmp "it\'s 100% ?#"')
    local path = two_processes():write(folder:path("it's 100% ?#/a b.csv"))
    fixtures.sqlite(path, "PRAGMA journal_mode = WAL")
    local before, source = t.read(path), '"it\'s 100% ?#/a b.csv"'
    folder:ok(
      "chmod -R a-w it*; export TMPDIR=$PWD/tmp; gpuhost report " .. source .. " && gpuhost import -o run " .. source
    )
    folder:ok("chmod -R u+w it*")
    assert.equal("it's 100% ?#:\na b.csv\n\ntmp:\n", folder:ok("ls -A it* tmp").out)
    assert.equal(".code\n.err\n.out\nit's 100% ?#\nrun\ntmp\n", folder:ok("LC_ALL=C ls -A").out)
    assert.is_true(before == t.read(path))
    assert.is_nil(t.read(folder:path("run")):find(fixtures.SECRET, 1, true))
    assert.equal("n\n5\n", folder:ok("gpuhost sql run 'SELECT count(*) AS n FROM kernels' --format csv").out)
  end)

  it("replaces a file only with --force, and only by a whole one", function()
    local whole = t.read(two_processes():write(folder:path("trace")))
    folder:write("cut", whole:sub(1, #whole / 2))
    folder:write("run", "precious")
    fixtures.sqlite(folder:path("nvprof"), "CREATE TABLE StringTable (a); CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (a)")
    fixtures.sqlite(folder:path("other"), "CREATE TABLE people (name)")
    folder:ok("ln -s trace link; cp trace late; gpuhost import trace -o own")
    fixtures.sqlite(folder:path("late"), "UPDATE NVTX_EVENTS SET start = 'soon'")
    for arguments, expected in pairs({
      ["trace -o run"] = "'run' exists; --force replaces it",
      ["link -o trace --force"] = "is the file to import",
      ["cut -o run --force"] = "malformed",
      ["late -o run --force"] = "the time 'soon'",
      ["nvprof -o run --force"] = "nvprof database",
      ["other -o run --force"] = "not a gpuhost run file, nor a report",
      ["own -o run --force"] = "a run file already",
      ["missing -o run --force"] = "No such file",
      ["trace -o nowhere/run"] = "cannot write in 'nowhere'",
    }) do
      local result = folder:shell("gpuhost import " .. arguments)
      assert.equal(1, result.code, arguments)
      t.contains(result.err, expected)
    end
    assert.same({ "precious", "" }, { t.read(folder:path("run")), folder:ok("find . -name '.gpuhost*'").out })
    assert.equal(2, folder:shell("gpuhost import trace").code)
    folder:ok("cp own run; gpuhost import trace -o run --force")
    assert.equal(187, gh.open(folder:path("run")):report().totals.kernel_ns)
  end)

  it("comes from a binary report through nsys, whose failure is reported", function()
    two_processes():write(folder:path("export"))
    folder:write("my 'report'", "NVIDIA Tegra Profiler Report 1.\n")
    folder:write("the nsys", '#!/bin/sh\necho spoiled >"$6"; touch "$TMPDIR/litter"; cp export "$5"\n')
    folder:write("broken", "#!/bin/sh\necho 'version too new'; exit 7\n")
    folder:ok("mkdir tmp; chmod +x 'the nsys' broken")
    local command = "TMPDIR=$PWD/tmp GPUHOST_NSYS='./%s' gpuhost report my* --format json"
    assert.equal(187, folder:json(command:format("the nsys")).totals.kernel_ns)
    t.contains(folder:shell(command:format("broken")).err, "exited with 7: version too new")
    t.contains(folder:shell(command:format("absent")).err, "only nsys can read it")
    assert.equal("NVIDIA Tegra Profiler Report 1.\n", folder:ok("ls -A tmp; cat my*").out)
  end)
end)

describe("--by latency on gpuhost's own run", function()
  it("agrees with the run's kernels", function()
    local folder = t.folder()
    finally(function()
      folder:remove()
    end)
    local file = folder:record([[
      local x = gh.ones({ 16, 16 })
      gh.trace.start()
      local id = gh.trace.range_start("around")
      gh.range("work", function() x:matmul(x):exp() end)
      gh.trace.range_end(id)
      x:neg()
      gh.trace.stop()]])
    local expected = file:sql([[
      SELECT r.end_ns - r.start_ns AS range_ns, min(k.start_ns) - r.start_ns AS wait_ns, count(*) AS kernel_count,
             sum(k.end_ns - k.start_ns) AS kernel_ns, r.end_ns - max(k.end_ns) AS tail_ns
      FROM ranges AS r JOIN kernels AS k ON k.range_id = r.id]])[1]
    local rows = t.by_name(file:report({ by = "latency" }).rows)
    assert.is_true(expected.kernel_count >= 2)
    for key, value in pairs(expected) do
      assert.equal(value, rows.work[key], key)
    end
    assert.equal(expected.kernel_ns, rows.around.kernel_ns)
    local by_process = t.by_name(file:report({ by = "range", attribute = "process" }).rows)
    assert.same(
      { expected.kernel_ns, expected.kernel_ns },
      { by_process.work.total_device_ns, by_process.around.total_device_ns }
    )
  end)
end)
