-- Merged traces, other makers' devices, and whose memory a peak is.
local f = require("tests.support.kineto_fixtures")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")
local trace_folder = require("tests.support.trace_folder")

describe("a merged trace", function()
  local folder = trace_folder(teardown)

  -- Both ranks have the same pid, GPU and correlation id, apart from their labels.
  local function rank(label, op, dur)
    local host, gpu = ('"[%s] 9"'):format(label), ('"[%s] 0"'):format(label)
    return {
      f.span({ cat = "cpu_op", name = op, ts = 10, dur = 5, pid = host }),
      f.call("cudaLaunchKernel", 11, 1, 1, host),
      f.span({
        cat = "kernel",
        name = "k",
        ts = 20,
        dur = dur,
        pid = gpu,
        args = '"device": 0, "stream": 7, "correlation": 1',
      }),
    }
  end

  it("keeps its ranks' GPUs, launches and names apart, in any order of events", function()
    local a, b = rank("TP00", "aten::mm", 30), rank("TP01", "aten::bmm", 60)
    for _, events in ipairs({ tables.join(a, b), { a[1], b[1], a[2], b[2], b[3], a[3] } }) do
      local file = folder.open(events)
      local report = file:report()
      assert.same({ ["aten::mm"] = 30000, ["aten::bmm"] = 60000 }, t.values(report, "self_device_ns"))
      assert.same({ 2, 90000 }, { #report.devices, t.sum(report.devices, "busy_ns") })
      assert.same({ "TP00", "TP01" }, tables.pluck(file:report({ by = "rank" }).rows, "name"))
    end
  end)
end)

describe("another maker's device", function()
  local folder = trace_folder(teardown)

  it("is read, and is not called cuda", function()
    for device, parts in pairs({
      ["rocm:0"] = { "cuda_runtime", "hipLaunchKernel", "kernel" },
      ["xpu:0"] = { "xpu_runtime", "urEnqueueKernelLaunch", "kernel" },
      ["mtia:0"] = { "mtia_runtime", "enqueueCommand", "mtia_ccp_events" },
    }) do
      local report = folder
        .open({
          f.op("aten::mm", 10, 5),
          f.span({ cat = parts[1], name = parts[2], ts = 11, dur = 1, args = '"correlation": 1' }),
          f.span({ cat = parts[3], name = "work", ts = 20, dur = 9, pid = 0, args = '"device": 0, "correlation": 1' }),
        })
        :report()
      assert.same(
        { device, device, 9000 },
        { report.run.device, report.devices[1].name, report.rows[1].self_device_ns }
      )
      assert.is_nil(folder.printed():find("cuda"))
    end
  end)
end)

describe("a trace's peak of memory", function()
  local folder = trace_folder(teardown)
  local GPU = '"Device Type": 1, "Device Id": 1, "Addr": 16, "Bytes": 1024, "Total Allocated": 5120'
  local CPU = '"Device Type": 0, "Device Id": -1, "Addr": 32, "Bytes": 16, "Total Allocated": 16'

  it("says whose it is, and has what is older than the capture, from either of PyTorch's exporters", function()
    local as_span = f.span({ cat = "cpu_instant_event", name = "[memory]", ts = 11, dur = 0, args = GPU })
    for _, event in ipairs({ f.memory(11, GPU), as_span }) do
      local file = folder.open({ f.op("aten::empty", 10, 5), event, f.memory(12, CPU) })
      for _, by in ipairs({ "op", "memory" }) do
        local totals = file:report({ by = by }).totals
        assert.same({ 5120, "cuda:1" }, { totals.peak_bytes, totals.peak_device })
      end
      t.contains(folder.printed(), "peak memory 5.00 KiB on cuda:1")
    end
  end)
end)
