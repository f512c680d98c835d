-- What a trace lacks, and what its reader leaves out.
local f = require("tests.support.kineto_fixtures")
local gh = require("gpuhost")
local nsight = require("tests.support.nsight_fixtures")
local t = require("tests.support")
local trace_folder = require("tests.support.trace_folder")

describe("an incomplete trace", function()
  local folder = trace_folder(teardown)

  -- A kernel of 900 us each millisecond.
  local function launches(is_lost)
    local events = {}
    for i = 1, 50 do
      f.launch(events, { ts = 1000 * i, dur = not is_lost(i) and 900 or nil, op = "aten::mm" })
    end
    return events
  end

  it("counts launches without a kernel, draws no conclusion, and passes no gate", function()
    local whole = launches(function() end)
    folder.trace(whole, "whole")
    assert.is_table(folder.open(whole):report().findings[1])
    local report = folder
      .open(launches(function(i)
        return i > 10 and i <= 30
      end))
      :report()
    assert.same({ 50, 20, {} }, { report.totals.launch_count, report.totals.lost, report.findings })
    t.contains(folder.printed(), "20 of 50")
    assert.equal(4, folder:shell("gpuhost diff whole trace --fail-above 5%").code)
    assert.equal(4, folder:shell("gpuhost diff trace whole --fail-above 5%").code)
  end)

  it("counts nsys's too, but no launch that failed", function()
    local export = nsight.export()
    export:kernel({ process = 1, thread = 1, from = 10, to = 20, name = "a", start = 30, ns = 5 })
    export:call({ process = 1, thread = 1, from = 40, to = 50 })
    export:call({ process = 1, thread = 1, from = 60, to = 70 })
    export.tables.CUPTI_ACTIVITY_KIND_RUNTIME[3].returnValue = 9
    assert.equal(1, gh.open(export:write(folder:path("nsys"))):report().totals.lost)
  end)

  it("keeps kernels without a time out of the averages", function()
    local events = f.launch({ f.call("cudaLaunchKernel", 10, 1), f.kernel("k", 0, 0, 1) }, { ts = 50, dur = 90 })
    local report = folder.open(events):report({ by = "kernel" })
    assert.same({ 1, 90000, 1 }, { report.rows[1].calls, report.rows[1].avg_device_ns, report.totals.untimed })
  end)

  it("gives an operator whose end was lost nothing that came after it", function()
    local events = f.launch({ f.op("aten::add", 10, -1) }, { ts = 50, dur = 9, op = "aten::mm" })
    assert.same({ ["aten::mm"] = 9000 }, t.values(folder.open(events):report(), "total_device_ns"))
  end)

  it("names and counts each category that is skipped", function()
    local events = f.launch({}, { ts = 50, dur = 9, op = "aten::mm" })
    for _, category in ipairs({ "rare", "novel", "novel" }) do
      events[#events + 1] = f.span({ cat = category, name = "x", ts = 60, dur = 1 })
    end
    assert.same({ rare = 1, novel = 2 }, folder.open(events):facts().skipped)
    assert.matches("Skipped: +2 novel, 1 rare", folder.printed())

    local export = nsight.export()
    export:kernel({ process = 1, thread = 1, from = 10, to = 20, name = "a", start = 30, ns = 5 })
    export:add("OSRT_API", { start = 1, ["end"] = 2 })
    local loading = { start = 1, ["end"] = 9, globalTid = 2 ^ 24 + 1, nameId = export:string("Module loading") }
    export:add("CUPTI_ACTIVITY_KIND_OVERHEAD", loading)
    local file = gh.open(export:write(folder:path("nsys")))
    assert.same({ OSRT_API = 1 }, file:facts().skipped)
    assert.same({ "Module loading" }, t.column(file, "SELECT name FROM overheads"))
  end)
end)
