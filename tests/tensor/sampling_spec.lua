local gh = require("gpuhost")
local t = require("tests.support")

local function shares(samples, count)
  return samples:view(-1, 1):eq(gh.arange(count)):mean(0)
end

describe("multinomial", function()
  it("draws each position as often as its weight says, and never one without weight", function()
    gh.manual_seed(1)
    local samples = gh.tensor({ { 0, 1, 3, 0, 4, 0 }, { 1e-40, 0, 0, 3e-40, 0, 0 }, { 0, 0, 3e38, 0, 0, 3e38 } })
      :multinomial(20000, { replacement = true })
    assert.same({ "i64", { 3, 20000 } }, { samples.dtype, samples:shape() })
    for row, expected in ipairs({ { 0, 1, 3, 0, 4, 0 }, { 2, 0, 0, 6, 0, 0 }, { 0, 0, 4, 0, 0, 4 } }) do
      t.all_close(shares(samples:select(0, row - 1), 6) * 8, expected, { rtol = 0.06 })
    end
  end)

  it("draws without replacement as one draw after another would", function()
    gh.manual_seed(2)
    local samples = gh.tensor({ 1, 0, 2, 5 }):expand(3000, 4):multinomial(4)
    t.all_close((samples:sort()), gh.arange(4):expand(3000, 4))
    t.all_close(shares(samples:select(1, 0), 4), { 1 / 8, 0, 2 / 8, 5 / 8 }, { rtol = 0.15 })
    local second = { 2 / 8 / 6 + 5 / 8 / 3, 0, 2 / 8 / 7 + 10 / 8 / 3, 5 / 8 / 7 + 10 / 8 / 6 }
    t.all_close(shares(samples:select(1, 1), 4), second, { rtol = 0.1 })
    t.all_close(samples:select(1, 3), gh.ones({ 3000 }))
  end)

  it("gives the same samples on every device, in every layout", function()
    local weights = gh.rand({ 2, 4099 }, { device = "cpu" }):pow(8)
    for _, dtype in ipairs({ "f32", "bf16" }) do
      local function samples(x)
        gh.manual_seed(3)
        return { x:multinomial(1):tolist(), x:multinomial(40):tolist(), x:multinomial(40, true):tolist() }
      end
      local there = weights:to({ dtype = dtype, device = gh.device().name })
      assert.same(samples(weights:to(dtype)), samples(there:t():contiguous():t()))
    end
  end)

  it("names weights that nothing can be drawn from", function()
    for _, options in ipairs({ { replacement = true }, { replacement = false } }) do
      for _, bad in ipairs({ -1, math.huge, 0 / 0 }) do
        t.raises("row 1 of the weights has one that is negative, infinite or NaN", function()
          gh.tensor({ { 1, 2, 3 }, { 1, bad, 3 } }):multinomial(2, options):tolist()
        end)
      end
      t.raises("the weights in row 0 are all zero", function()
        gh.zeros({ 3 }):multinomial(2, options):tolist()
      end)
    end
    t.raises("cannot draw 4 samples from 3 weights without replacement", function()
      gh.ones({ 3 }):multinomial(4)
    end)
    t.raises("the weights must be f32, bf16 or f16", function()
      gh.arange(3):multinomial(1)
    end)
  end)
end)

describe("dropout", function()
  it("keeps where a uniform draw is at least p, and its gradient keeps the same", function()
    for _, dtype in ipairs({ "f32", "bf16", "f16" }) do
      local padded = gh.randn({ 1 + 33 * 41 }, { dtype = dtype })
      for _, x in ipairs({ padded:slice(0, 1), padded:slice(0, 0, -1):view(33, 41):t(), padded:detach() }) do
        gh.manual_seed(4)
        local factors = gh.rand(x:shape()):ge(0.75) * 4
        gh.manual_seed(4)
        local dropped, grad = x:requires_grad_():dropout(0.75), gh.randn_like(x)
        dropped:backward({ grad = grad })
        assert.equal(dtype, dropped.dtype)
        t.all_close(dropped, x * factors)
        t.all_close(x.grad, grad * factors)
      end
    end
  end)

  it("keeps all for 0 and nothing for 1, and refuses other chances", function()
    local x = gh.ones({ 5 })
    assert.equal(x, x:dropout(0))
    t.all_close(x:dropout(1), { 0, 0, 0, 0, 0 })
    t.raises("the chance must be a number from 0 to 1, got 1.5", function()
      x:dropout(1.5)
    end)
  end)
end)

it("a graph's samples and dropouts go on from replay to replay as eager calls do", function()
  local x = gh.ones({ 2, 50 }):requires_grad_()
  local function step()
    local dropped = x:dropout(0.5)
    x.grad = nil
    dropped:sum():backward()
    return gh.cat({ dropped:detach(), x.grad, x:multinomial(1), x:multinomial(5) }, 1)
  end
  gh.manual_seed(5)
  local eager = { step():tolist(), step():tolist() }
  assert.are_not.same(eager[1], eager[2])
  local graph = gh.graph(step)
  gh.manual_seed(5)
  assert.same(eager, { graph:replay():tolist(), graph:replay():tolist() })
end)
