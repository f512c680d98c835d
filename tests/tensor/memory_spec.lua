local gh = require("gpuhost")
local t = require("tests.support")

-- Runs `fn` with the collector stopped, and gives the growth of allocated memory.
local function growth(fn)
  collectgarbage()
  collectgarbage("stop")
  local before = gh.memory().allocated_bytes
  local ok, result = pcall(fn)
  collectgarbage("restart")
  assert(ok, result)
  return gh.memory().allocated_bytes - before
end

describe("a scope", function()
  it("frees its tensors at one time, after their last use and before any later event", function()
    local folder = t.folder()
    finally(function()
      folder:remove()
    end)
    folder:script(
      "s.lua",
      [[gh.trace.start()
      local kept = gh.ones({ 3 })
      gh.scope(function() local _ = gh.ones({ 1 }) + gh.ones({ 2 }) end)
      gh.mark("after")
      kept:free()]]
    )
    folder:ok("gpuhost run s.lua -d cpu -o run.sqlite")
    local query = "SELECT count(*) AS n, end_ns > (SELECT max(end_ns) FROM ops) AS is_after_use,"
      .. " end_ns > (SELECT time_ns FROM marks) AS is_after_mark FROM allocations GROUP BY end_ns ORDER BY end_ns"
    assert.same(
      { { n = 3, is_after_use = 1, is_after_mark = 0 }, { n = 1, is_after_use = 1, is_after_mark = 1 } },
      folder:json(("gpuhost sql run.sqlite '%s' --format json"):format(query))
    )
  end)

  it("releases what it made, except what is returned or kept", function()
    local kept, dropped, returned
    assert.equal(
      3 * 40,
      growth(function()
        returned = {
          gh.scope(function()
            kept, dropped = gh.ones({ 10 }):keep(), gh.ones({ 10 })
            local cycle = { deep = { gh.ones({ 10 }) } }
            cycle.again = cycle
            return gh.ones({ 10 }), cycle
          end),
        }
      end)
    )
    assert.equal(30, (kept + returned[1] + returned[2].deep[1]):sum():item())
    t.raises("released at the end of its scope", function()
      return dropped + 1
    end)
  end)

  it("passes them to its parent, and what persists to none", function()
    local kept, persistent
    assert.equal(
      4,
      growth(function()
        gh.scope(function()
          gh.scope(function()
            kept, persistent = gh.ones({ 10 }):keep(), gh.ones({}):persist()
          end)
          assert.equal(10, kept:sum():item())
        end)
      end)
    )
    assert.equal(1, persistent:item())
  end)

  it("does not keep an outer tensor that an inner scope returns", function()
    assert.equal(
      0,
      growth(function()
        gh.scope(function()
          local outer = gh.ones({ 10 })
          gh.scope(function()
            return outer
          end)
        end)
      end)
    )
  end)

  it("releases on an error, which it passes on unchanged", function()
    local raised = {}
    assert.equal(
      0,
      growth(function()
        assert.equal(
          raised,
          select(
            2,
            pcall(gh.scope, function()
              gh.ones({ 10 })
              error(raised)
            end)
          )
        )
      end)
    )
  end)

  it("releases a gradient graph that never ran", function()
    local w = gh.ones({ 100 }, { requires_grad = true })
    assert.equal(
      0,
      growth(function()
        gh.scope(function()
          local x = w
          for _ = 1, 30000 do
            x = gh.scope(gh.ops.tanh, x)
          end
        end)
      end)
    )
  end)
end)

describe("memory", function()
  it("lasts as long as any view of it", function()
    local view
    assert.equal(
      400,
      growth(function()
        local x = gh.ones({ 100 })
        view = x:slice(0, 0, 1)
        x:free()
        x:free()
        t.raises("freed by :free()", function()
          return (x:shape())
        end)
      end)
    )
    assert.equal(1, view:item())
  end)

  it("stays bounded when tensors are dropped outside any scope", function()
    collectgarbage()
    gh.reset_peak_memory()
    local before = gh.memory().allocated_bytes
    for _ = 1, 200 do
      gh.empty({ 2 ^ 22 })
    end
    assert.is_true(gh.memory().peak_bytes - before < 256 * 2 ^ 20)
  end)
end)
