local gh = require("gpuhost")
local schedule = require("gpuhost.optim.schedule")
local t = require("tests.support")

describe("what training needs", function()
  it("clips the gradients' joint norm, and leaves a small one alone", function()
    local a, b = gh.nn.parameter(gh.zeros({ 2 })), gh.nn.parameter(gh.zeros({ 1 }, { dtype = "bf16" }))
    local optimizer = gh.optim.SGD({ a, b, gh.nn.parameter(gh.zeros({ 1 })) })
    assert.equal(0, optimizer:clip_grad_norm_(1):item())
    a.grad, b.grad = gh.tensor({ 3, -4 }), gh.tensor({ 12 }, { dtype = "bf16" })
    for _, max_norm in ipairs({ math.huge, 14, 6.5 }) do
      assert.equal(13, optimizer:clip_grad_norm_(max_norm):item())
    end
    t.all_close({ a.grad:tolist(), b.grad:tolist() }, { 1.5, -2, 6 }, { rtol = 1e-6 })
  end)

  it("moves an optimizer's state by the parameters' names", function()
    local function stepped(count)
      local layer = gh.nn.Linear(2, 1)
      local optimizer = gh.optim.AdamW(layer:parameters())
      for _ = 1, count do
        layer(gh.ones({ 2 })):backward()
        optimizer:step()
      end
      return layer, optimizer
    end
    local layer, optimizer = stepped(2)
    local fresh_layer, fresh = stepped(0)
    local state = optimizer:state_dict(layer)
    fresh:load_state_dict(fresh_layer, state)
    assert.equal(2, fresh.state[fresh_layer.bias].step:item())
    t.all_close(fresh.state[fresh_layer.weight].exp_avg, { 0.29, 0.29 }, { rtol = 1e-6 })
    state["bias.step"] = nil
    t.raises("the state has no 'bias.step'", function()
      fresh:load_state_dict(fresh_layer, state)
    end)
    t.raises("that the model lacks", function()
      fresh:state_dict(layer)
    end)
  end)

  it("warms the rate up and lets it fall", function()
    local quarter = 0.2 + 0.8 * (1 + math.sqrt(0.5)) / 2
    for shape, expected in pairs({
      constant = { 0.5, 1, 1, 1, 1, 1, 1, 1 },
      linear = { 0.5, 1, 1, 0.8, 0.6, 0.4, 0.2, 0.2 },
      cosine = { 0.5, 1, 1, quarter, 0.6, 1.2 - quarter, 0.2, 0.2 },
    }) do
      local optimizer, rates = gh.optim.SGD({ gh.zeros({ 1 }) }, { lr = 4 }), {}
      local set_rates = schedule.new(optimizer, { shape = shape, warmup_steps = 2, decay_steps = 6, final_share = 0.2 })
      for step = 0, 7 do
        set_rates(step)
        rates[step + 1] = optimizer.param_groups[1].lr / 4
      end
      t.all_close(rates, expected, { rtol = 1e-12 }, shape)
    end
  end)

  it("leaves padded classes out of a loss and of its gradient", function()
    for _, dtype in ipairs({ "f32", "bf16" }) do
      local values, targets, results = gh.randn({ 3, 40 }, { dtype = dtype }), gh.randint(33, { 3 }), {}
      for i, loss_of in ipairs({
        function(x)
          return x:slice(-1, 0, 33):cross_entropy(targets)
        end,
        function(x) -- The gradient takes the place of these logits.
          return x:clone():cross_entropy(targets, { vocab_size = 33 })
        end,
        function(x)
          return x:cross_entropy(targets, { vocab_size = 33 })
        end,
      }) do
        local x = values:clone():requires_grad_()
        local loss = gh.scope(loss_of, x)
        loss:backward()
        results[i] = { loss:item(), x.grad:tolist() }
        t.all_close(results[i], results[1], { rtol = 1e-6 })
      end
    end
  end)
end)
