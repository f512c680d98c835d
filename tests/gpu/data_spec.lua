local t = require("tests.support")

describe("a loader on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local LOADER = [[
local ids = {}
for i = 1, 100 do ids[i] = i end
local loader = gh.data.loader(gh.data.tokens_of(ids), { batch_size = 2, sequence_len = 4 })
]]

  it("copies each batch ahead on another stream, and the host never waits", function()
    local file = folder:record(LOADER .. [[
gh.trace.start()
for _ = 1, 20 do gh.range("step", function() gh.scope(function() loader:next():to("f32") end) end) end
gh.trace.stop()]])
    assert.same(
      { 20 },
      t.column(
        file,
        [[SELECT count(*) FROM transfers JOIN ops ON ops.id = op_id
          WHERE ops.name = 'load_batch' AND stream NOT IN (SELECT stream FROM kernels)]]
      )
    )
    local calls = t.column(file, "SELECT DISTINCT name FROM api_calls WHERE range_id IS NOT NULL")
    t.contains(table.concat(calls, " "), "cuStreamWaitEvent")
    assert.is_nil(table.concat(calls, " "):match("%a*Synchronize"))
  end)

  it("keeps the streams in order when the host runs ahead, seeks or changes streams", function()
    folder:script("s.lua", LOADER .. [[
local batches, other = {}, gh.stream()
for i = 1, 8 do
  if i == 5 then loader:seek(10) end
  batches[i] = i % 3 == 0 and other:run(loader.next, loader) or loader:next()
end
gh.current_stream():wait(other) -- Not gh.sync, which would also wait for the copies.
for _, batch in ipairs(batches) do io.write(batch:tolist()[2][4], " ") end]])
    assert.equal("8 16 24 32 88 96 8 16 ", folder:ok("gpuhost run s.lua -d cuda").out)
  end)
end)
