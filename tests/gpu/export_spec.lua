local events = require("tests.support.chrome_events")
local t = require("tests.support")

describe("a GPU's exported trace", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local file = folder:record(
    [[
local x = gh.ones({ 64 })
local graph = gh.graph(function()
  gh.range("inner", function() x:exp_() x:mul_(0) end)
  x:add_(1)
end)
for _ = 0, 3 do
  gh.trace.step()
  graph:replay()
  x:sum():item()
end]],
    "--profile-start 1 --profile-stop 2 --profile-dir d"
  )

  local function assert_launched(trace, count)
    local calls, kernels = {}, events.having(trace, { cat = "kernel" })
    for _, call in ipairs(events.having(trace, { cat = "cuda_driver" })) do
      calls[call.args.correlation] = call.name
    end
    for _, kernel in ipairs(kernels) do
      assert.equal(kernel.args["graph node id"] and "cuGraphLaunch" or "cuLaunchKernel", calls[kernel.args.correlation])
      assert.same({ 3, 3, kernel.tid }, { #kernel.args.grid, #kernel.args.block, kernel.args.stream })
    end
    assert.equal(count, #kernels)
    events.are_well_formed(trace)
  end

  it("has all that the run has, and each kernel's launch", function()
    local trace = folder:json("cat d/*.pt.trace.json")
    events.match_view(trace, "kernel", file, "kernels")
    events.match_view(trace, "gpu_memcpy", file, "transfers")
    events.match_view(trace, "cuda_driver", file, "api_calls")
    assert_launched(trace, 8)
    assert.equal(file:facts().device_model, trace.deviceProperties[1].name)
    assert.is_true(trace.deviceProperties[1].numSms > 0)
  end)

  it("keeps a graph's launch with a range inside the graph", function()
    assert_launched(folder:json("gpuhost export run.sqlite --in inner -o inner.json && cat inner.json"), 4)
  end)

  it("puts kernels that overlap on one stream in lanes", function()
    folder:ok("cp run.sqlite long.sqlite && sqlite3 long.sqlite 'UPDATE kernel_events SET end_ns = start_ns + 1e9'")
    local trace = folder:json("gpuhost export long.sqlite -o long.json && cat long.json")
    events.are_well_formed(trace)
    assert.equal(8, #events.having(trace, { cat = "kernel" }))
  end)
end)
