-- Replayed graphs, and work that is older than the capture.
local f = require("tests.support.kineto_fixtures")
local gh = require("gpuhost")
local nsight = require("tests.support.nsight_fixtures")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")
local trace_folder = require("tests.support.trace_folder")

describe("a replayed graph", function()
  local folder = trace_folder(teardown)

  local function replay(names)
    local events = { f.op("aten::empty", 990, 1), f.call("cudaGraphLaunch", 1000, 50) }
    for i, name in ipairs(names) do
      events[#events + 1] = f.kernel(name, 1000 + 100 * i, 10 * i, 50)
    end
    return events
  end

  local function capture(ops, start)
    start = start or 10
    local events =
      { f.call("cudaStreamBeginCapture", start, start), f.call("cudaStreamEndCapture", start + 90, start + 9) }
    for i, op in ipairs(ops) do
      events[#events + 1] = f.op(op, start + 10 * i, 5)
      events[#events + 1] = f.call("cudaLaunchKernel", start + 10 * i + 1, start + i)
    end
    return events
  end

  local function times(file)
    return t.values(file:report({ by = "op" }), "self_device_ns")
  end

  it("is (graph launch), with its kernels, where nothing tells of its capture", function()
    assert.same({ ["(graph launch)"] = 30000 }, times(folder.open(replay({ "gemm", "relu" }))))
    assert.matches("%(graph launch%)[^\n]*\n  relu[^\n]*\n  gemm", folder.printed())
    t.contains(folder.printed(), "--capture FILE")
  end)

  it("gets the operators of a capture in the same file, whose launches are not lost", function()
    local file = folder.open(tables.join(capture({ "aten::mm", "aten::relu" }), replay({ "gemm", "relu" })))
    assert.same({ ["aten::mm"] = 10000, ["aten::relu"] = 20000 }, times(file))
    assert.equal(0, file:report().totals.lost)
    assert.is_nil(folder.printed():find("--capture", 1, true))
  end)

  it("gets those of --capture, if one fits", function()
    folder.trace(replay({ "gemm", "relu" }))
    folder.trace(capture({ "aten::mm", "aten::relu" }), "fits")
    folder.trace(capture({ "aten::mm", "aten::add", "aten::relu" }), "longer")
    local report = folder:json("gpuhost report trace --capture longer --capture fits --format json")
    assert.same({ ["aten::mm"] = 10000, ["aten::relu"] = 20000 }, t.values(report, "self_device_ns"))
    assert.same({ 2, 1 }, { report.totals.kernel_count, report.totals.op_count })
    t.contains(folder.printed("--capture longer"), "no capture in longer fits")
  end)

  it("gets only what all the captures that fit agree on", function()
    local captures = tables.join(capture({ "aten::mm", "aten::relu" }), capture({ "aten::mm", "aten::gelu" }, 200))
    local events = tables.join(captures, replay({ "gemm", "activation" }))
    events[#events - 2], events[#events - 1], events[#events] =
      f.call("cudaGraphLaunch", 1000, 500), f.kernel("gemm", 1100, 10, 500), f.kernel("activation", 1200, 20, 500)
    assert.same({ ["aten::mm"] = 10000, ["(graph launch)"] = 20000 }, times(folder.open(events)))
  end)

  it("gets the ranges of its capture from nsys's table of nodes", function()
    local export, thread = nsight.export(), 2 ^ 48 + 2 ^ 24 + 1
    local function node(time, id, original)
      export:add(
        "CUDA_GRAPH_NODE_EVENTS",
        { start = time, ["end"] = time, globalTid = thread, graphNodeId = id, originalGraphNodeId = original }
      )
    end
    export:call({ process = 1, thread = 1, from = 1, to = 2, call = "cudaStreamBeginCapture_v10000" })
    for i, name in ipairs({ "aten::mm, op_id = 1", "aten::relu, op_id = 2" }) do
      export:nvtx({ process = 1, thread = 1, name = name, from = 100 * i, to = 100 * i + 50 })
      node(100 * i + 10, i)
      node(500, 10 + i, i)
    end
    export:call({ process = 1, thread = 1, from = 400, to = 410, call = "cudaStreamEndCapture_v10000" })
    local launch = export:call({ process = 1, thread = 1, from = 1000, to = 1010, call = "cudaGraphLaunch_v10000" })
    export:kernel({ process = 1, correlation = launch, name = "relu", node = 12, start = 1100, ns = 20 })
    export:kernel({ process = 1, correlation = launch, name = "gemm", node = 11, start = 1200, ns = 10 })
    assert.same({ ["aten::mm"] = 10, ["aten::relu"] = 20 }, times(gh.open(export:write(folder:path("nsys")))))
  end)
end)

describe("a kernel without a launch", function()
  local folder = trace_folder(teardown)

  it("is from before the capture only if its id or its place in the stream shows that", function()
    local events = f.launch(
      { f.kernel("older", 20, 3, 5), f.kernel("stray", 900, 4, 7000) },
      { ts = 50, dur = 9, op = "aten::mm" }
    )
    assert.same(
      { ["(before the capture)"] = 3000, ["(unattributed)"] = 4000, ["aten::mm"] = 9000 },
      t.values(folder.open(events):report(), "self_device_ns")
    )
  end)
end)
