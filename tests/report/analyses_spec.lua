local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local render = require("gpuhost.report.render")
local report = require("gpuhost.report")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")
local trace = require("tests.support.made_up_trace")

local NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)"

describe("the analyses", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  local function open(made)
    return gh.open(made:write(folder:path("trace.json")))
  end
  -- Some keys of a table, with times in microseconds.
  local function pick(row, keys)
    local values = {}
    for key in keys:gmatch("%S+") do
      values[#values + 1] = row[key] == nil and "nil" or key:find("_ns$") and row[key] / 1000 or row[key]
    end
    return values
  end
  local function each(rows, keys)
    return tables.map(rows, function(row)
      return pick(row, keys)
    end)
  end

  it("find busy and idle time and overlap, on each device", function()
    local made = trace():range("all", 0, 1000)
    made:work("a", 100, 300):work("b", 200, 400, { stream = 8 }):work("c", 250, 260, { stream = 9 }):work("d", 600, 650)
    made:work("Memcpy HtoD", 50, 120, { stream = 1 }):work("Memcpy DtoH", 390, 450, { stream = 1 })
    made:work(NCCL, 350, 700, { stream = 2 }):work(NCCL, 380, 610, { stream = 3 }):work("Memset", 800, 810)
    made:work("e", 0, 250, { device = 1 }):work("Memcpy HtoD", 300, 400, { device = 1 })
    local built = open(made):report()
    local KEYS = "busy_ns idle_ns compute_ns copy_ns copy_overlap_ns communication_ns communication_overlap_ns"
    assert.same(
      { { "cuda:0", 660, 340, 350, 130, 30, 350, 100 }, { "cuda:1", 350, 650, 250, 100, 0, 0, 0 } },
      each(built.devices, "name " .. KEYS)
    )
    assert.same({ 1010, 990, 600, 230, 30, 350, 100 }, pick(built.totals, KEYS))
    t.contains(render.report(built, "table"), "cuda:1:   busy for 350 us, idle for 650 us (65.0%)")
  end)

  it("agree with a count of every microsecond, on random work", function()
    math.randomseed(7)
    for _ = 1, 10 do
      local made, covered = trace():range("all", 0, 300):range("part", 100, 200), { {}, {}, {} }
      for _ = 1, 30 do
        local kind, from = math.random(3), math.random(0, 270)
        local to = from + math.random(0, 25)
        made:work(({ "k", "Memcpy DtoD", NCCL })[kind], from, to)
        for us = from, to - 1 do
          covered[kind][us] = true
        end
      end
      local idle, idle_in_part, copy_overlap, nccl_overlap = 0, 0, 0, 0
      for us = 0, 299 do
        local is_idle = not (covered[1][us] or covered[2][us] or covered[3][us])
        idle, idle_in_part = idle + (is_idle and 1 or 0), idle_in_part + (is_idle and us >= 100 and us < 200 and 1 or 0)
        copy_overlap = copy_overlap + (covered[1][us] and covered[2][us] and 1 or 0)
        nccl_overlap = nccl_overlap + (covered[1][us] and covered[3][us] and 1 or 0)
      end
      local file = open(made)
      local built = file:report({ by = "gap" })
      assert.same(
        { 300 - idle, idle, copy_overlap, nccl_overlap },
        pick(built.totals, "busy_ns idle_ns copy_overlap_ns communication_overlap_ns")
      )
      assert.equal(idle * 1000, t.sum(built.rows, "idle_ns"))
      assert.equal(idle_in_part * 1000, file:report({ ["in"] = "part" }).totals.idle_ns)
    end
  end)

  it("tell launch latency from queueing", function()
    local made = trace():range("first", 0, 50)
    made:work("prompt", 10, 100, { launch = 3 }):work("queued", 101, 200, { launch = 20 })
    made:work("beside", 150, 160, { launch = 60, stream = 8 })
    made:work("prompt", 309, 310, { launch = 300 }):work("prompt", 500, 510, { launch = 400 })
    made:work("no launch", 600, 610):work("skewed", 690, 700, { launch = 695 })
    local file, KEYS = open(made), "prompt_launch_count launch_latency_ns queued_launch_count queue_ns"
    assert.same({ 3, 9, 1, 80, 10 }, pick(file:report().totals, KEYS .. " median_kernel_ns"))
    assert.same({ 1, 7, 1, 80, 189 }, pick(file:report({ ["in"] = "first" }).totals, KEYS .. " busy_ns"))
    assert.same({ "nil", "nil", "nil", "nil" }, pick(open(trace():work("k", 0, 5)):report().totals, KEYS))
  end)

  it("say what the host did in each gap", function()
    local made = trace():range("ProfilerStep#1", 0, 1000):range("load", 15, 400):range("background", 0, 900, 2)
    made:work("a", 10, 20, { launch = 0 }):work("b", 420, 430, { launch = 410 })
    made:op("aten::empty", 440, 690):call("cudaMalloc", 450, 680):work("c", 700, 710, { launch = 692 })
    made:work("d", 800, 950, { launch = 695, stream = 8 })
    local file, KEYS = open(made), "name start_ns idle_ns range operator api_call api_ns after before"
    assert.same({
      { "load", 20, 400, "load", "nil", "cudaLaunchKernel", 1, "a", "b" },
      { "cudaMalloc", 430, 270, "nil", "aten::empty", "cudaMalloc", 230, "b", "c" },
      { "(work was already queued)", 710, 90, "background", "nil", "nil", "nil", "c", "d" },
    }, each(file:report({ by = "gap", top = 3 }).rows, KEYS))
    local last = "\n%(2 more%) +7.3%% +60.0 us\n"
    assert.truthy(render.report(file:report({ by = "gap", top = 3 }), "table"):find(last))
    assert.same(
      { { "load", 20, 380 } },
      each(file:report({ by = "gap", ["in"] = "load" }).rows, "name start_ns idle_ns")
    )
    assert.equal(820000, t.sum(file:report({ by = "gap", ["in"] = "step 1" }).rows, "idle_ns"))
  end)

  it("keep the longest of more gaps than they list", function()
    local made, now = trace(), 0
    for i = 0, 2500 do
      now = now + i * 7 % 2501
      made:work("k", now, now + 1)
      now = now + 1
    end
    local rows = open(made):report({ by = "gap" }).rows
    assert.same({ 1000, 2500000, 1501000 }, { #rows, rows[1].idle_ns, rows[1000].idle_ns })
  end)

  it("say what was live at a trace's peak", function()
    local made = trace():range("fwd", 0, 100):op("aten::mm", 10, 30):op("aten::empty", 11, 15):range("bwd", 200, 300)
    made:memory(12, 1, 400, 1400):memory(20, 2, 50, 1450):memory(25, 2, -50, 1400):memory(40, 3, 100, 1500)
    made:memory(150, 1, -400, 1100):memory(160, 9, -600, 500):memory(210, 4, 30, 530)
    local file, KEYS = open(made), "name range live_bytes allocation_count"
    assert.same({
      { "(before the capture)", "nil", 1000, "nil" },
      { "aten::mm", "fwd", 400, 1 },
      { "(no operator)", "fwd", 100, 1 },
    }, each(file:report({ by = "memory" }).rows, KEYS))
    local part = file:report({ by = "memory", ["in"] = "bwd" })
    assert.same({ 530, 530 }, { part.totals.peak_bytes, t.sum(part.rows, "live_bytes") })
  end)

  it("say what was live at a run's peak, in whichever capture it was", function()
    local file = folder:record([[
      local old = gh.ones({ 100 })
      local early = gh.profile(function() return gh.range("early", gh.ops.exp, old) end)
      early:free()
      local between = gh.ones({ 10 })
      gh.profile(gh.range, "late", function()
        gh.ones({ 500 }):free()
        local big = gh.zeros({ 1000 })
        gh.range("inner", gh.ops.neg, old)
        big:free() between:free()
      end)]])
    local built = file:report({ by = "memory" })
    assert.same({
      { "zeros", "late", "s.lua:8", 4000 },
      { "(before the capture)", "nil", "nil", 440 },
      { "neg", "late/inner", "s.lua:9", 400 },
    }, each(built.rows, "name range line live_bytes"))
    assert.equal(4840, built.totals.peak_bytes)
    assert.equal(800, t.sum(file:report({ by = "memory", ["in"] = "early" }).rows, "live_bytes"))
    assert.equal(built.totals.wall_ns, built.totals.busy_ns + built.totals.idle_ns)
  end)

  describe("state findings", function()
    local function launch_bound(count)
      local made = trace()
      for i = 0, count - 1 do
        made:work("tiny", 10 * i, 10 * i + 4, { launch = 10 * i - 1 })
      end
      return made
    end
    local function ids(made, options)
      return tables.map(open(made):report(options).findings, function(finding)
        return finding.id
      end)
    end

    it("with their evidence", function()
      local path = launch_bound(100):write(folder:path("trace.json"))
      local found = folder:json("gpuhost report --format json " .. path).findings
      assert.same({ 1, "launch_bound" }, { #found, found[1].id })
      assert.equal("the GPU was idle 60% of the time and the median kernel lasts 4.00 us: launch-bound", found[1].text)
      assert.same({ 594, 594, 994, 4 }, pick(found[1].evidence, "idle_ns starved_ns span_ns median_kernel_ns"))
      t.contains(folder:ok("gpuhost report " .. path).out, "Finding:  " .. found[1].text)
    end)

    it("of each kind, the weightiest first", function()
      local made = trace()
      for i = 0, 19 do
        made:work(i < 3 and "gemm" or "k" .. i, i == 0 and 0 or 3000 + i, 3001 + i)
      end
      assert.same({ "dominant_kernel", "compute_bound" }, ids(made))
      made:work(NCCL, 3020, 5000):work("Memcpy DtoH", 5000, 6500):range("save", 6500, 10000):work("k", 10000, 10001)
      local found = open(made):report().findings
      assert.same({ "long_gaps", "dominant_kernel", "exposed_communication", "exposed_copies" }, ids(made))
      t.contains(found[1].text, "idle 35% of the time; for 3.50 ms of that, in 1 gap, the host was in save")
    end)

    it("with the cause that has the most time over all gaps", function()
      local made = trace()
      for i = 0, 19 do
        made:work("k" .. i, 2000 * i, 2000 * i + 100):range("load", 2000 * i + 100, 2000 * i + 2000)
      end
      made:work("k", 40000, 40100):range("save", 40100, 50000):work("k", 50000, 50100)
      t.contains(open(made):report().findings[1].text, "for 38.0 ms of that, in 20 gaps, the host was in load")
    end)

    it("unless the evidence is thin", function()
      assert.same({}, ids(launch_bound(19)))
      assert.same({}, ids(launch_bound(100):range("few", 0, 150), { ["in"] = "few" }))
      local run = folder:path("thin.sqlite")
      for _, damage in ipairs({
        "",
        "UPDATE capture_events SET untimed = 1",
        "UPDATE capture_events SET lost = 1",
        "UPDATE capture_events SET dropped = 1",
        'INSERT INTO facts VALUES (\'tool\', \'{"title": "ncu", "unrecorded": "timeline"}\')',
        "INSERT INTO facts VALUES ('graph_launch_count', 1)",
        [[INSERT INTO facts VALUES ('emulated', '["tiny"]')]],
        "INSERT INTO facts VALUES ('source_damage', 'it is cut off')",
      }) do
        require("gpuhost.import").convert(launch_bound(100):write(folder:path("trace.json")), run, { force = true })
        local as_our_own = "DELETE FROM facts WHERE key IN ('source', 'tool');"
        assert.equal(
          damage == "" and 1 or 0,
          #gh.open(fixtures.sqlite(run, as_our_own .. damage)):report().findings,
          damage
        )
      end
    end)

    it("that do not speak of a GPU on the CPU", function()
      folder
        :record("local x = gh.ones({ 1 }) gh.profile(function() for _ = 1, 30 do x:exp() end end)", "-d cpu")
        :close()
      local steady = [[UPDATE kernel_events SET start_ns = id * 10000, end_ns = id * 10000 + 1000;
        UPDATE capture_events SET start_ns = 10000, end_ns = 301000, stall_ns = 0]]
      local built = gh.open(fixtures.sqlite(folder:path("run.sqlite"), steady)):report({ by = "gap" })
      assert.equal("overhead_bound", built.findings[1].id)
      t.contains(built.findings[1].text, "kernels ran 10% of the time and the median one lasts 1.00 us")
      assert.is_nil(render.report(built, "table"):find("GPU"))
    end)
  end)

  it("work in every report and format on an empty run, on copies alone and on one kernel", function()
    local cases = {
      { folder:record("gh.trace.start() gh.trace.stop()"), 0, 0 },
      { open(trace()), 0, 0 },
      { open(trace():work("Memcpy HtoD", 5, 9, { launch = 0 }):work("Memcpy DtoH", 20, 21)), 0, 5000 },
      { open(trace():work("k", 5, 9, { launch = 0 })), 1, 4000 },
      { open(trace():work("k", 5, 5)), 1, 0 },
    }
    for _, case in ipairs(cases) do
      for _, by in ipairs(require("gpuhost.report.by").NAMES) do
        local built = case[1]:report({ by = by })
        assert.same({ case[2], case[3], {} }, { built.totals.kernel_count, built.totals.busy_ns, built.findings })
        for _, format in ipairs(render.FORMATS) do
          for _, printed in ipairs({
            render.report(built, format),
            render.report(report.empty({ overrides = {} }, { by = by }), format),
          }) do
            assert.is_nil(
              printed:find("%f[%w]nan%f[%W]") or printed:find("%f[%w]inf%f[%W]") or printed:find("%f[%w]nil%f[%W]"),
              printed
            )
            assert.truthy(format ~= "json" or require("dkjson").decode(printed).rows)
          end
        end
      end
    end
    assert.is_nil(cases[1][1]:report().totals.idle_ns)
  end)
end)
