-- The specs of a replay's trace, which are the same on every device.
local t = require("tests.support")

local OWNERS = [[
  WITH RECURSIVE paths(id, path) AS (
    SELECT id, name FROM ranges WHERE parent_id IS NULL
    UNION ALL
    SELECT ranges.id, path || '/' || name FROM ranges JOIN paths ON paths.id = ranges.parent_id
  )
  SELECT path || ' ' || ops.name || ' ' || source || ' ' || kernels.flops || ' x' || count(*)
  FROM kernels JOIN ops ON ops.id = op_id JOIN paths ON paths.id = kernels.range_id
  WHERE graph_node IS NOT NULL GROUP BY path, ops.name ORDER BY min(ops.id)
]]

return function(it, assert, folder, device)
  it("gives each replayed kernel its operator, line and ranges, and the range of its replay", function()
    local file = folder:record(
      [[
local x = gh.ones({ 8 })
local function body()
  gh.range("inner", function() x:exp() end)
  gh.mark("between")
  x:add_(1)
end
local early = gh.range("setup", gh.graph, body)
gh.trace.start()
gh.range("first", function() early:replay(); early:replay() end)
gh.range("loop", function()
  local late = gh.graph(body)
  gh.range("second", late.replay, late)
end)
gh.trace.stop()]],
      "-d " .. device
    )
    assert.same({
      "first/setup/inner exp s.lua:4 8 x2",
      "first/setup add_ s.lua:6 8 x2",
      "loop/second/inner exp s.lua:4 8 x1",
      "loop/second add_ s.lua:6 8 x1",
    }, t.column(file, OWNERS))
    local report = file:report()
    assert.same({ 6, 0, 0 }, { report.totals.kernel_count, report.totals.unattributed_ns, report.totals.lost })
    assert.equal(3 * 8, t.by_name(report.rows).exp.flops) -- The traced capture itself did no work.
    assert.same({ 4 }, t.column(file, "SELECT count(*) FROM marks"))
  end)

  it("links a replayed backward operator to the latest replay of its forward", function()
    local file = folder:record(
      [[
local w, loss = gh.ones({ 4 }, { requires_grad = true }), nil
local forward = gh.graph(function() loss = w:exp():sum() end)
local backward = gh.graph(function() loss:backward() end)
forward:replay()
gh.trace.start()
backward:replay()
for _ = 1, 2 do forward:replay(); backward:replay() end]],
      "-d " .. device
    )
    local forwards = t.column(file, "SELECT id FROM ops WHERE name = 'exp' ORDER BY id")
    assert.same(
      { 0, forwards[1], forwards[2] },
      t.column(file, "SELECT coalesce(forward_id, 0) FROM ops WHERE name = 'exp_backward' ORDER BY id")
    )
  end)

  it("is shown by graph_projection.lua", function()
    local out = folder:ok("gpuhost run graph_projection.lua --width 16 --replays 2 -d " .. device).out
    t.contains(out, "by at most 0\n")
    assert(out:match("replay of the early graph / normalize +rms_norm +2 +graph_projection.lua:%d+"), out)
    assert(out:match("replay of the late graph / capture / project +matmul +2 +graph_projection.lua:%d+"), out)
  end)

  it("of profile_step.lua --graph has the eager step's loss and kernels, in every phase", function()
    for _, phase in ipairs({ "all", "fwd", "bwd", "opt" }) do
      local command = "gpuhost run profile_step.lua --depth 1 --seq-len 16 --batch-size 2 --vocab-size 50 "
        .. ("--head-dim 16 --format json --by line --steps 2 -d %s --phase %s"):format(device, phase)
      local eager, replayed = folder:json(command), folder:json(command .. " --graph")
      assert.equal(eager.metrics.loss, replayed.metrics.loss)
      assert.equal(eager.totals.kernel_count, replayed.totals.kernel_count)
      assert.is_true(eager.totals.kernel_count > 0)
      assert.equal(t.sum(eager.rows, "flops"), t.sum(replayed.rows, "flops"))
      assert.same(
        { 0, 0, 0, 0 },
        { eager.totals.lost, eager.totals.unattributed_ns, replayed.totals.lost, replayed.totals.unattributed_ns }
      )
    end
  end)
end
