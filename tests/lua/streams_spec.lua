local gh = require("gpuhost")
local t = require("tests.support")

describe("streams", function()
  local main = gh.current_stream()

  it("are current inside run, and no longer after it, even if it fails", function()
    local side = gh.stream()
    assert.same({ side, 2 }, { side:run(function(value)
      return gh.current_stream(), value
    end, 2) })
    assert.is_false(pcall(side.run, side, error, "stop"))
    assert.equal(main, gh.current_stream())
    assert.equal(gh.device().kind == "cpu", side:handle() == main:handle())
  end)

  it("order their work through events and through each other", function()
    local side, x = gh.stream(), gh.full({ 9 }, 2)
    local y = side:wait(main):run(gh.ops.square, x)
    main:wait(gh.event():record(side))
    assert.equal(36, y:sum():item())
  end)

  it("do not give away memory that another still has to read", function()
    local side, x = gh.stream(), gh.full({ 1000 }, 2)
    local y = side:wait(main):run(gh.ops.square, x)
    x:free()
    gh.full({ 1000 }, 7):free()
    main:synchronize()
    side:synchronize()
    assert.equal(4000, y:sum():item())
  end)

  it("take such memory back without a wait for the whole device", function()
    local side = gh.stream()
    local function turn()
      local x = gh.ones({ 2 ^ 18 })
      side:wait(main):run(gh.ops.sum, x)
      side:synchronize()
    end
    local before = gh.memory().reserved_bytes
    for _ = 1, 30 do
      gh.scope(turn)
    end
    assert.is_true(gh.memory().reserved_bytes - before < 10 * 2 ^ 20)
  end)

  it("are all inside gh.sync and gh.time_ms", function()
    local side, done = gh.stream(), gh.event()
    local start = gh.event()
    local elapsed_ms = gh.time_ms(side.run, side, function()
      start:record()
      gh.ones({ 2 ^ 18 }):exp_()
      done:record()
    end)
    assert.is_true(done:query())
    assert.is_true(start:elapsed_ms(done) > 0 and start:elapsed_ms(done) <= elapsed_ms)
  end)

  it("can be made without end, but not held without end", function()
    for _ = 1, 200 do
      gh.stream()
    end
    t.raises("at most 64 streams at a time", function()
      local held = {}
      for i = 1, 64 do
        held[i] = gh.stream()
      end
      return held
    end)
  end)

  it("refuse what is no event, or an event that was never recorded", function()
    t.raises("must be an event or a stream, got 3", function()
      main:wait(3)
    end)
    t.raises("the event has not been recorded", function()
      gh.event():record():elapsed_ms(gh.event())
    end)
  end)
end)
