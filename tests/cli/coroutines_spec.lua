local gh = require("gpuhost")
local ranges = require("gpuhost.session.ranges")
local scope = require("gpuhost.tensor.scope")
local t = require("tests.support")

describe("a yield", function()
  local function pause()
    coroutine.yield()
  end

  for name, call in pairs({
    ["a range"] = { gh.range, "loader", pause },
    ["a range or a module's call"] = { gh.nn.Sequential(pause), gh.ones({ 1 }) },
    ["a scope"] = { gh.scope, pause },
    ["gh.no_grad"] = { gh.no_grad, pause },
    ["gh.no_grad, gh.enable_grad or stream:run"] = { gh.stream().run, gh.stream(), pause },
    ["gh.graph"] = { gh.graph, pause },
  }) do
    it("is refused inside " .. name .. ", which then ends", function()
      local before = { ranges.depth(), scope.depth(), gh.current_stream() }
      t.raises("cannot yield from inside " .. name, function()
        coroutine.wrap(function()
          call[1](unpack(call, 2))
        end)()
      end)
      assert.same(before, { ranges.depth(), scope.depth(), gh.current_stream() })
      assert.is_true((gh.ones({}, { requires_grad = true }) * 2).requires_grad)
    end)
  end

  it("is refused between a push and its pop, and inside a sweep's loop", function()
    coroutine.wrap(function()
      gh.trace.push("loader")
      t.raises("cannot yield from inside a range", pause)
      gh.trace.pop()
      for _ in gh.sweep({ size = { 1 } }) do
        t.raises("cannot yield from inside a scope, a sweep", pause)
      end
    end)()
  end)

  it("works between ranges, whatever is open where the coroutine is resumed", function()
    local count_up = coroutine.wrap(function(step)
      for i = 1, 3 do
        step = coroutine.yield(gh.range("load", gh.full, {}, i * step):item(), nil)
      end
    end)
    assert.equal(1, (count_up(1)))
    assert.equal(20, (gh.range("outer", gh.scope, gh.no_grad, count_up, 10)))
    assert.equal(2, select("#", count_up(100)))
  end)
end)
