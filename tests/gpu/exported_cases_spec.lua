-- A run on the GPU, exported as a script that runs on the GPU again.
local t = require("tests.support")

describe("export --to lua on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  it("gives cases for replayed operators, with their types and FLOPs", function()
    folder
      :record([[
local x, w = gh.randn({ 8, 16 }, { dtype = "f16" }), gh.randn({ 16, 32 }, { dtype = "f16" })
local graph = gh.graph(function() return x:matmul(w):silu() end)
gh.profile(function() graph:replay() graph:replay() end)]])
      :close()
    t.contains(folder:ok("gpuhost export run.sqlite -o cases.lua --top 0").err, "2 cases cover 100.0%")
    local report = folder:json("gpuhost run cases.lua -d cuda --budget-ms 1 --cache warm --format json")
    local product = t.by_name(report.rows).matmul
    assert.same(
      { "f16[8,16] f16[16,32]", 2, 2 * 8 * 16 * 32 },
      { product.params.inputs, product.params.calls, product.flops }
    )
    t.contains(product.timer, "device events")
  end)
end)
