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

  it("run a backward on the forward's stream, and have the gradient ready for the caller's", function()
    local w, side, seen = gh.ones({ 4, 4 }, { requires_grad = true }), gh.stream(), nil
    gh.define_op("spec_note_stream", {
      forward = gh.ops.clone,
      backward = function(grad)
        seen = gh.current_stream()
        return grad
      end,
    })
    local loss = side:wait(main):run(function()
      return w:spec_note_stream():exp():sum()
    end)
    loss:backward()
    assert.equal(side, seen)
    assert.equal(main, gh.current_stream())
    t.all_close(w.grad, gh.full({ 16 }, math.exp(1)), { rtol = 1e-6 })
  end)

  it("give the gradients of one stream, however a model is spread over them", function()
    local function gradients(pick)
      gh.manual_seed(3)
      local w, v = gh.randn({ 6 }, { requires_grad = true }), gh.randn({ 6 }, { requires_grad = true })
      for _ = 1, 2 do -- The second pass adds to gradients that exist.
        local values, homes = { w, v }, { main, main }
        for i = 3, 12 do
          local a, b, stream = i - 1, 1 + i * 7 % (i - 1), pick()
          homes[i] = stream:wait(homes[a]):wait(homes[b])
          values[i] = stream:run(i % 3 == 0 and gh.ops.mul or gh.ops.add, values[a], values[b])
          values[i] = i % 4 == 0 and stream:run(gh.ops.tanh, values[i]) or values[i]
        end
        local loss, caller = homes[12]:run(gh.ops.sum, values[12]), pick()
        caller:wait(main):run(loss.backward, loss)
        main:wait(caller)
        w.grad:mul_(0.5)
      end
      return { w.grad:tolist(), v.grad:tolist() }
    end
    local expected, all = gradients(gh.current_stream), { main, gh.stream(), gh.stream() }
    for seed = 1, 30 do
      math.randomseed(seed)
      local got = gradients(function()
        return all[math.random(#all)]
      end)
      t.all_close(got, expected, { rtol = 1e-5 }, "seed " .. seed)
    end
  end)

  it("are put back when a backward fails", function()
    gh.define_op("spec_fail_backward", { forward = gh.ops.clone, backward = error })
    local y = gh.stream():wait(main):run(gh.ops.spec_fail_backward, gh.ones({}, { requires_grad = true }))
    assert.is_false(pcall(y.backward, y))
    assert.equal(main, gh.current_stream())
  end)

  it("draw random numbers in the order of the calls, whichever runs first", function()
    local side = gh.stream()
    local graph = gh.graph(function()
      return gh.rand({ 3 }), gh.randint(100, { 3 })
    end)
    gh.manual_seed(1)
    local expected = {}
    for i = 1, 7 do
      expected[i] = ((i == 4 or i == 7) and gh.randint(100, { 3 }) or gh.rand({ 3 })):tolist()
    end
    gh.manual_seed(1)
    local drawn = { gh.rand({ 3 }), side:run(gh.rand, { 3 }), graph:replay() }
    drawn[3], drawn[4], drawn[5] = drawn[3]:clone(), drawn[4]:clone(), side:run(gh.rand, { 3 })
    drawn[6], drawn[7] = side:run(graph.replay, graph)
    side:synchronize()
    gh.sync()
    for i, values in ipairs(expected) do
      assert.same(values, drawn[i]:tolist())
    end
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
