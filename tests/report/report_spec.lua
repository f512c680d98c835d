local t = require("tests.support")

local NASTY = '=a,"b" <i>|\27[31m é\255'

describe("the run file and its reports", function()
  local folder, file = t.folder(), nil
  teardown(function()
    folder:remove()
  end)
  setup(function()
    file = folder:record([[
      local a, b = gh.ones({ 8, 4 }), gh.ones({ 4, 2 })
      gh.define_op("twice", { forward = function(x) return gh.range("inside", gh.ops.add, x, x) end })
      gh.define_op("opaque", { forward = function(x) return x end })
      gh.define_op("priced", { forward = function(x) return x + 1 end, cost = function() return { flops = 5 } end })
      gh.trace.push("early")
      gh.trace.start()
      a:matmul(b)
      gh.trace.pop()
      local id = gh.trace.range_start("async")
      for i = 1, 20 do gh.range("loop", gh.range, "turn " .. i, gh.ops.twice, a) end
      gh.trace.range_end(id)
      pcall(gh.range, "failing", function() gh.trace.push("left open") a:matmul(a) end)
      b:opaque():priced():t():matmul(b)
      gh.range("\61a,\"b\" <i>|\27[31m é\255", gh.mark, "moment")
      gh.trace.stop()
      a:exp()
      gh.profile(gh.ops.neg, a)
      gh.metric("loss", 3) gh.trace.step() gh.metric("loss", 1) gh.metric("broken", 0 / 0)]])
  end)

  local function rows(options)
    return t.by_name(file:report(options).rows, options and options.by == "range" and "path" or "name")
  end

  it("has the public views and columns", function()
    for view, columns in pairs({
      run = "key, value",
      ranges = "id, parent_id, name, process, thread, start_ns, end_ns",
      ops = "id, range_id, name, shapes, source, forward_id, flops, bytes, start_ns, end_ns",
      kernels = "id, op_id, range_id, api_call_id, name, process, device, stream, grid, block, registers, "
        .. "graph_node, start_ns, end_ns",
      transfers = "id, op_id, bytes",
      api_calls = "id, name",
      allocations = "id, op_id, bytes, start_ns, end_ns",
      samples = "name, duration_ns",
      metrics = "name, value, step",
      counters = "kernel_id, name, value",
    }) do
      assert.equal(columns, table.concat(select(2, file:sql(("SELECT %s FROM %s"):format(columns, view))), ", "))
    end
    assert.same(
      { { name = "matmul", shapes = "[[8,4],[4,2]]", source = "s.lua:8", flops = 128, bytes = 224 } },
      (file:sql("SELECT name, shapes, source, flops, bytes FROM ops WHERE id = ?", 1))
    )
    assert.same({}, (file:sql([[SELECT 1 FROM kernels AS k JOIN ops AS o ON o.id = k.op_id
      WHERE k.start_ns < o.start_ns OR k.end_ns > o.end_ns OR k.range_id IS NOT o.range_id]])))
  end)

  it("hold only what was captured, with unknown costs blank", function()
    local by_op = rows()
    assert.same({ nil, 1, 2 }, { by_op.exp, by_op.neg.calls, by_op.matmul.calls })
    assert.same(
      { 20 * 32, 0, by_op.twice.total_device_ns },
      { by_op.twice.flops, by_op.twice.self_device_ns, rows({ ["in"] = "inside" }).add.self_device_ns }
    )
    assert.same({ 5, 64 }, { by_op.priced.flops, by_op.priced.bytes })
    assert.is_true(by_op.opaque.self_device_ns > 0 and by_op.opaque.flops == nil and by_op.opaque.gflop_per_s == nil)
    assert.equal(2, #file:report({ by = "shape", match = "MATMUL" }).rows)
  end)

  it("show ranges as a tree whose self times add up", function()
    local report, tree = file:report({ by = "range" }), rows({ by = "range" })
    assert.same({ 20, 2, 1 }, { tree.loop.calls, tree["loop/turn 7/inside"].depth, tree["failing/left open"].calls })
    assert.same({ tree.loop.total_device_ns, nil }, { tree.async.total_device_ns, tree.async.self_device_ns })
    assert.equal(report.totals.kernel_ns, t.sum(report.rows, "self_device_ns"))
    assert.equal(tree.loop.total_host_ns, t.sum(file:report({ by = "range", ["in"] = "loop" }).rows, "self_host_ns"))
    assert.is_true(tree.early.total_device_ns > 0 and tree["(no range)"].self_device_ns > 0)
    assert.equal(rows({ by = "line" })["s.lua:11"].total_device_ns, tree.loop.total_device_ns)
  end)

  it("narrow, sort and cut", function()
    local within = file:report({ ["in"] = "loop/turn 1" })
    assert.same({ 1, 2, 2 }, { within.totals.kernel_count, within.totals.range_count, #within.rows })
    assert.equal(within.totals.kernel_ns, within.totals.busy_ns)
    assert.same(
      { "add", "matmul" },
      { file:report({ sort = "calls" }).rows[1].name, file:report({ sort = "name", top = 2 }).rows[2].name }
    )
    assert.matches("\n  %(5 more%) ", folder:ok("gpuhost report run.sqlite --by range").out)
    assert.matches("\n%(6 more%) ", folder:ok("gpuhost report run.sqlite --top 1").out)
    local missing = folder:shell("gpuhost report run.sqlite --in lopp")
    assert.same({ 2, "gpuhost: this run has no range 'lopp'; did you mean 'loop'?\n" }, { missing.code, missing.err })
  end)

  it("give each metric's last value", function()
    assert.same({ loss = 1 }, folder:json("gpuhost report run.sqlite --format json").metrics)
    assert.same({ name = "loss", calls = 2, value = 1, min = 1, mean = 2, max = 3 }, rows({ by = "metric" }).loss)
    assert.same({ {}, { step = 0 } }, (file:sql("SELECT step FROM metrics WHERE name = 'loss'")))
    t.contains(folder:ok("gpuhost report run.sqlite").out, "broken = nan")
  end)

  it("keep names as text in every format", function()
    local command = "gpuhost report run.sqlite --by range --match '<i>' --format "
    assert.equal(1, #file:sql("SELECT 1 FROM ranges WHERE name = ?", NASTY))
    assert.equal(NASTY:gsub("\255", "\239\191\189"), folder:json(command .. "json").rows[1].name)
    t.contains(folder:ok(command .. "csv").out, '\n"\'=a,""b"" <i>|\\x1b[31m é')
    t.contains(folder:ok(command .. "markdown").out, '| =a,"b" \\<i\\>\\|\\\\x1b\\[31m é')
    t.contains(folder:ok(command .. "table").out, '\n=a,"b" <i>|\\x1b[31m é')
  end)

  it("warn when the run's threads had to wait for a core", function()
    local report, render = file:report(), require("gpuhost.report.render")
    report.run.cpu_wait_share = 0.02
    assert.is_nil(render.report(report, "markdown"):find("waited for a core"))
    report.run.cpu_wait_share = 0.4
    t.contains(render.report(report, "markdown"), "waited for a core 40.0% of the time")
  end)

  it("fit a narrow terminal", function()
    for _, by in ipairs({ "op", "shape", "kernel", "range", "line", "metric" }) do
      for line in folder:ok("COLUMNS=72 gpuhost report run.sqlite --by " .. by).out:gmatch("[^\n]+") do
        assert(require("gpuhost.base.text").width(line) <= 72, line)
      end
    end
  end)

  it("answer SQL exactly, and refuse to write", function()
    local before = t.read(folder:path("run.sqlite"))
    assert.equal(
      "n,n:2,x,blank\n9007199254740993,-1,0.1,\n",
      folder:ok("gpuhost sql run.sqlite 'SELECT 9007199254740993 n, -1 n, 0.1 x, NULL blank' --format csv").out
    )
    for query, expected in pairs({
      ["DELETE FROM names"] = "read-only",
      ["ATTACH 'other' AS other"] = "read-only",
      ["VACUUM INTO 'other'"] = "read-only",
      ["SELECT 1; SELECT 2"] = "one statement",
      ["SELECT nothing FROM ops"] = "syntax error",
    }) do
      local result = folder:shell(('gpuhost sql run.sqlite "%s"'):format(query))
      assert.equal(1, result.code)
      t.contains(result.err, expected)
    end
    assert.is_true(before == t.read(folder:path("run.sqlite")) and not t.exists(folder:path("other")))
  end)

  it("is one file that needs no log beside it, and other files are refused", function()
    local whole = t.read(folder:path("run.sqlite"))
    assert.same({ 1, "run.sqlite\n" }, { whole:byte(19), folder:ok("ls run.sqlite*").out })
    for expected, contents in pairs({
      ["not a gpuhost run file"] = "name,calls\n",
      ["format 8, and this gpuhost reads up to 7"] = whole:sub(1, 63) .. "\8" .. whole:sub(65),
      ["malformed"] = whole:sub(1, 20000),
    }) do
      folder:write("other.sqlite", contents)
      local result = folder:shell("gpuhost report other.sqlite")
      assert.equal(1, result.code)
      t.contains(result.err, expected)
    end
  end)

  it("loses no event of a long capture", function()
    local long = t.folder()
    finally(function()
      long:remove()
    end)
    local totals =
      long:record('gh.trace.start() for _ = 1, 1e5 do gh.trace.push("r") gh.trace.pop() end'):report().totals
    assert.same({ 1e5, 0 }, { totals.range_count, totals.dropped })
  end)
end)
