local t = require("tests.support")

describe("a replay's trace on the cpu", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  require("tests.support.graph_attribution")(it, assert, folder, "cpu")

  it("has no page faults of the graph's own memory in its kernels", function()
    folder:script(
      "pages.lua",
      [[
local ffi = require("ffi")
ffi.cdef("int mincore(void *start, size_t length, unsigned char *is_resident);")
local pages, page_bytes = 1024, 4096
local _, result = gh.graph(function() return gh.ones({ pages * page_bytes / 4 }) end)
local is_resident = ffi.new("unsigned char[?]", pages)
assert(ffi.C.mincore(result:data_ptr(), pages * page_bytes, is_resident) == 0)
io.write((select(2, ffi.string(is_resident, pages):gsub("\1", ""))))]]
    )
    -- Poison would touch the pages.
    assert.equal("1024", folder:ok("GPUHOST_POISON_MEMORY= gpuhost run pages.lua -d cpu --no-report").out)
  end)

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
