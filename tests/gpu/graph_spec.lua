local t = require("tests.support")

describe("a replay's trace on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  require("tests.support.graph_attribution")(it, assert, folder, "cuda")

  it("has kernels without an operator if the capture asked for no attribution", function()
    local report = folder
      :record([[
local x = gh.ones({ 8 })
local graph = gh.graph(function() x:exp() end, { attribution = false })
gh.profile(graph.replay, graph)]])
      :report()
    assert.same({ 1, 0 }, { report.totals.kernel_count, report.totals.lost })
    assert.same({ "(graph launch)", report.totals.kernel_ns }, { report.rows[1].name, report.rows[1].self_device_ns })
  end)

  it("is whole when the capture is the first use of every library", function()
    local command =
      "gpuhost run profile_step.lua --depth 1 --seq-len 16 --batch-size 1 --vocab-size 50 --format json --warmup 0"
    local eager, replayed = folder:json(command), folder:json(command .. " --graph --trace")
    assert.same(
      { eager.metrics.loss, "fused", 0 },
      { replayed.metrics.loss, replayed.run.attention, replayed.totals.lost }
    )
    assert.equal(2, t.by_name(replayed.rows)["(attention check)"].calls)
  end)
end)
