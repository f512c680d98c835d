-- --attribute auto: which range gets the launches of another thread.
local f = require("tests.support.kineto_fixtures")
local t = require("tests.support")
local trace_folder = require("tests.support.trace_folder")

describe("another thread's launch", function()
  local folder = trace_folder(teardown)
  local BACKWARD = "autograd::engine::evaluate_function: MmBackward0"

  local function range(name, ts, dur, tid)
    return f.span({ cat = "user_annotation", name = name, ts = ts, dur = dur, tid = tid })
  end

  local function training()
    local events = { range("ProfilerStep#0", 10, 900), range("forward", 20, 100), range("backward", 200, 500) }
    events[#events + 1] = f.op("aten::mm", 30, 20, '"Sequence number": 1, "Fwd thread id": 0')
    events[#events + 1] = f.op(BACKWARD, 300, 20, '"Sequence number": 1, "Fwd thread id": 1', 2)
    f.launch(events, { ts = 35, dur = 1 })
    return f.launch(events, { ts = 305, dur = 10, tid = 2 })
  end

  it("goes to the range that waits for the backward pass, and not to a loader's", function()
    local events = training()
    events[#events + 1] = range("load", 290, 100, 3)
    local file = folder.open(f.launch(events, { ts = 295, dur = 100, tid = 3, op = "aten::copy_" }))
    local report = file:report({ by = "range" })
    assert.same({ forward = 1000, backward = 10000, load = 100000 }, t.values(report, "self_device_ns"))
    assert.equal(10000, file:report({ ["in"] = "backward" }).totals.kernel_ns)
    local step = t.by_name(report.rows)["ProfilerStep#0"]
    assert.equal(step.total_device_ns, file:report({ ["in"] = step.name }).totals.kernel_ns)
  end)

  it("takes no host time from the range that waits", function()
    local backward = t.by_name(folder.open(training()):report({ by = "range" }).rows).backward
    assert.same({ 1, 500000, 500000 }, { backward.calls, backward.total_host_ns, backward.self_host_ns })
  end)

  it("never goes to a range of another process", function()
    local events = f.launch({ range("other", 10, 900) }, { ts = 50, dur = 7, tid = 2, pid = 8, op = BACKWARD })
    assert.is_nil(t.values(folder.open(events):report({ by = "range" }), "total_device_ns").other)
  end)

  it("brings the hint at --attribute process only if that would change the answer", function()
    local function events(ts)
      return f.launch({ range("a", 10, 100), range("b", 900, 10, 2) }, { ts = ts, dur = 7, tid = 2 })
    end
    folder.trace(events(50))
    t.contains(folder.printed("--by range"), "--attribute process")
    folder.trace(events(500))
    assert.is_nil(folder.printed("--by range"):find("--attribute", 1, true))
  end)
end)
