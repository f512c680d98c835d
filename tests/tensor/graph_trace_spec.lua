local t = require("tests.support")

describe("a replay's trace on the cpu", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  require("tests.support.graph_attribution")(it, assert, folder, "cpu")

  it("closes what a failed replay had open", function()
    local file = folder:record([[
local index, weights = gh.tensor({ 9 }, { dtype = "i64" }), gh.ones({ 2, 2 })
local graph = gh.graph(function() gh.range("inner", gh.ops.embedding, index, weights) end)
gh.trace.start()
assert(not pcall(graph.replay, graph))
weights:exp()]])
    assert.same(
      { "null null" },
      t.column(file, "SELECT json_quote(range_id) || ' ' || json_quote(parent_id) FROM ops WHERE name = 'exp'")
    )
  end)
end)
