local gh = require("gpuhost")
local t = require("tests.support")

-- Three steps on one number, by the optimizer and by `formula(value, grad, state, lr, step)`.
local function check_steps(constructor, options, formula)
  local parameter = gh.full({ 5, 7 }, 1.5):t():requires_grad_()
  local optimizer, expected, state = constructor({ parameter }, options), 1.5, { m = 0, v = 0 }
  for step, grad in ipairs({ 0.5, -2, 0.25 }) do
    optimizer.param_groups[1].lr = 0.1 * step
    parameter.grad = gh.full_like(parameter, grad)
    optimizer:step()
    optimizer:zero_grad()
    optimizer:step() -- Without a gradient nothing happens.
    expected = formula(expected, grad, state, 0.1 * step, step)
    t.all_close(parameter, gh.full_like(parameter, expected), { rtol = 1e-5 })
  end
end

local function adam_update(grad, state, step)
  state.m, state.v = 0.8 * state.m + 0.2 * grad, 0.9 * state.v + 0.1 * grad ^ 2
  return state.m / (1 - 0.8 ^ step) / (math.sqrt(state.v / (1 - 0.9 ^ step)) + 0.01)
end

-- One Muon step from zero state, written with ordinary operators and one round at a time. Cautious decay jumps
-- where the update changes sign, so the second result marks the elements that rounding could put on either side.
local function muon_step(w, grad, lr, decay)
  local function norm(x)
    return x:square():sum():sqrt()
  end
  local is_tall, x = w:size(0) > w:size(1), (0.05 + 0.95 * 0.05) * grad
  x = x / (1.01 * norm(x) + 1e-6)
  for _, k in ipairs({
    { 8.156554524902461, -22.48329292557795, 15.878769915207462 },
    { 4.042929935166739, -2.808917465908714, 0.5000178451051316 },
    { 3.8916678022926607, -2.772484153217685, 0.5060648178503393 },
    { 3.285753657755655, -2.3681294933425376, 0.46449024233003106 },
    { 2.3465413258596377, -1.7097828382687081, 0.42323551169305323 },
  }) do
    local a = is_tall and x:t():matmul(x) or x:matmul(x:t())
    local b = k[2] * a + k[3] * a:matmul(a)
    x = k[1] * x + (is_tall and x:matmul(b) or b:matmul(x))
  end
  local y = x / (0.1 * x:square():mean(w:size(0) >= w:size(1) and 1 or 0, true)):clamp(1e-10):sqrt()
  local z = y * norm(x) / norm(y):clamp(1e-10)
  return w - lr * math.sqrt(math.max(1, w:size(0) / w:size(1))) * (z + decay * w * (z * w):ge(0)),
    z:abs():lt(1e-3 * z:abs():mean())
end

describe("optimizers", function()
  it("SGD follows its formula", function()
    check_steps(gh.optim.SGD, {}, function(value, grad, _, lr)
      return value - lr * grad
    end)
    for _, nesterov in ipairs({ false, true }) do
      check_steps(
        gh.optim.SGD,
        { momentum = 0.9, weight_decay = 0.1, nesterov = nesterov },
        function(value, grad, state, lr)
          grad = grad + 0.1 * value
          state.m = 0.9 * state.m + grad
          return value - lr * (nesterov and grad + 0.9 * state.m or state.m)
        end
      )
    end
  end)

  it("Adam adds its decay to the gradient, and AdamW takes it from the weights", function()
    local options = { betas = { 0.8, 0.9 }, eps = 0.01, weight_decay = 0.2 }
    check_steps(gh.optim.Adam, options, function(value, grad, state, lr, step)
      return value - lr * adam_update(grad + 0.2 * value, state, step)
    end)
    check_steps(gh.optim.AdamW, options, function(value, grad, state, lr, step)
      return value * (1 - lr * 0.2) - lr * adam_update(grad, state, step)
    end)
  end)

  it("Muon treats each matrix of a stack alone, whatever its shape and rank", function()
    gh.manual_seed(2)
    for _, shape in ipairs({ { 101, 101 }, { 210, 99 }, { 99, 210 }, { 70, 50 }, { 1, 12 } }) do
      local parameters, expected, is_borderline, starts = {}, {}, {}, {}
      for i = 1, 4 * math.max(gh.device().threads, 1) do
        local rank = i == 1 and 2 or shape[1]
        starts[i] = gh.randn(shape)
        parameters[i] = starts[i]:clone():requires_grad_()
        parameters[i].grad = gh.randn({ shape[1], rank }):matmul(gh.randn({ rank, shape[2] })) * (i == 2 and 0 or i)
        expected[i], is_borderline[i] = muon_step(starts[i], parameters[i].grad, 0.1, 0.01)
      end
      gh.optim.Muon(parameters, { lr = 0.1, weight_decay = 0.01 }):step()
      for i, parameter in ipairs(parameters) do
        local error_energy = (parameter - expected[i]):masked_fill(is_borderline[i], 0):square():sum():item()
        local ratio = math.sqrt(error_energy / (expected[i] - starts[i]):square():sum():item())
        assert(ratio <= 1e-3, ("%s, matrix %d: off by %g of the update"):format(table.concat(shape, "x"), i, ratio))
      end
    end
  end)

  it("Muon updates more matrices than a kernel takes, of any type and layout, as it would each alone", function()
    gh.manual_seed(3)
    local together, alone = {}, {}
    for i = 1, 69 do
      local start, grad = gh.randn({ 8, 4 }, { dtype = i == 2 and "bf16" or "f32" }), gh.randn({ 4, 8 }):t()
      for _, list in ipairs({ together, alone }) do
        list[i] = (i == 3 and start:t():clone():t() or start:clone()):requires_grad_()
        list[i].grad = i == 4 and grad or grad:clone()
      end
    end
    local saved = together[60]:square():sum()
    gh.optim.Muon(together):step()
    for _, i in ipairs({ 1, 2, 3, 4, 5, 67, 68, 69 }) do
      gh.optim.Muon({ alone[i] }):step()
      t.all_close(together[i], alone[i], { atol = 1e-5 }, "matrix " .. i)
    end
    t.raises("changed in place", function()
      saved:backward()
    end)
  end)

  it("take groups, and refuse what they cannot update", function()
    local a, b = gh.ones({ 1 }, { requires_grad = true }), gh.ones({ 1 }, { requires_grad = true })
    a.grad, b.grad = gh.ones({ 1 }), gh.ones({ 1 })
    gh.optim.SGD({ { params = { a } }, { params = { b }, lr = 0.5 } }, { lr = 0.25 }):step()
    assert.same({ 0.75, 0.5 }, { a:item(), b:item() })
    for expected, arguments in pairs({
      ["given to the optimizer twice"] = { gh.optim.SGD, { a, a } },
      ["that no operator computed"] = { gh.optim.SGD, { a * 2 } },
      ["lr must be a number, at least 0, got -1"] = { gh.optim.Adam, { a }, { lr = -1 } },
      ["unknown option 'learning_rate'"] = { gh.optim.Adam, { a }, { learning_rate = 1 } },
      ["Muon takes only matrices, got shape [1]"] = { gh.optim.Muon, { a } },
    }) do
      t.raises(expected, function()
        arguments[1](arguments[2], arguments[3])
      end)
    end
  end)
end)
