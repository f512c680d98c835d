-- Traces in Chrome's format from other tools than PyTorch.
local gh = require("gpuhost")
local t = require("tests.support")
local trace_folder = require("tests.support.trace_folder")

describe("a Chrome trace", function()
  local folder = trace_folder(teardown)

  local function event(phase, name, ts, more)
    return ('{"ph": "%s", "name": "%s", "ts": %s, %s}'):format(phase, name, ts, more or '"pid": 1, "tid": 1')
  end

  local function open(events)
    return gh.open(folder:write("trace", "[" .. table.concat(events, ",") .. "]"))
  end

  it("pairs B with E on each thread, in order of time", function()
    local file = open({
      event("E", "", 100),
      event("B", "outer", 0),
      event("B", "inner", 20),
      event("B", "aside", 30, '"pid": 1, "tid": 2'),
      event("E", "inner", 50),
      event("E", "", 35, '"pid": 1, "tid": 2'),
      event("E", "stray", 200),
      event("B", "never ended", 300),
    })
    local report = file:report()
    assert.same({ outer = 70000, inner = 30000, aside = 5000 }, t.values(report, "self_host_ns"))
    assert.same({ "chrome", { ["E without B"] = 1 } }, { report.run.source, report.run.skipped })
    assert.same({ "never ended" }, t.column(file, "SELECT name FROM ranges WHERE end_ns IS NULL"))
  end)

  it("has ranges and marks whatever their categories, and counts the rest", function()
    local file = open({
      event("X", "Conv2D", 10, '"pid": 1, "tid": 1, "dur": 40, "cat": "Op"'),
      event("X", "session", 5, '"pid": 1, "tid": 1, "dur": 90, "cat": "runtime"'),
      event("i", "tick", 20),
      event("C", "bytes", 20, '"pid": 1, "cat": "Memory"'),
    })
    assert.same({ session = 50000, Conv2D = 40000 }, t.values(file:report(), "self_host_ns"))
    assert.same({ { "tick" }, { Memory = 1 } }, { t.column(file, "SELECT name FROM marks"), file:facts().skipped })
  end)

  it("has kernels where JAX and TensorFlow name a GPU's stream", function()
    local totals = open({
      event("M", "process_name", 0, '"pid": 3, "args": {"name": "/device:GPU:0"}'),
      event("M", "thread_name", 0, '"pid": 3, "tid": 4, "args": {"name": "Stream #13(Compute)"}'),
      event("X", "fusion", 10, '"pid": 3, "tid": 4, "dur": 40'),
      event("X", "MemcpyH2D", 60, '"pid": 3, "tid": 4, "dur": 2'),
      event("X", "XLA Ops", 10, '"pid": 3, "tid": 5, "dur": 40'),
    }):report().totals
    assert.same({ 1, 40000, 2000 }, { totals.kernel_count, totals.kernel_ns, totals.transfer_ns })
  end)
end)
