-- A mixture of experts that routes on the device, with no value read by the host.
local gh = require("gpuhost")
local t = require("tests.support")

local TOKENS, WIDTH, HIDDEN, EXPERTS, CHOSEN = 20, 8, 6, 4, 2

local function route(x, weights)
  local scores, experts = x:matmul(weights.router):topk(CHOSEN)
  return scores:softmax(-1), experts
end

-- Each expert has `capacity` slots. Choices that find none go to a spare slot, whose result is zero.
local function routed(x, weights, capacity)
  local gates, experts = route(x, weights)
  experts = experts:view(-1, 1)
  local is_chosen = gh.zeros({ TOKENS * CHOSEN, EXPERTS }, { dtype = "i64" }):scatter_(1, experts, 1)
  local place, spare = is_chosen:cumsum(0):gather(1, experts) - 1, EXPERTS * capacity
  local slots = place:lt(capacity):where(experts * capacity + place, spare):expand(-1, WIDTH)
  local tokens = gh.arange(TOKENS * CHOSEN):floor_divide(CHOSEN):view(-1, 1):expand(-1, WIDTH)

  local inputs = gh.zeros({ spare + 1, WIDTH }):scatter(0, slots, x:gather(0, tokens)):slice(0, 0, spare)
  local outputs = inputs:view(EXPERTS, capacity, WIDTH):matmul(weights.up):silu():matmul(weights.down)
  local weighted = outputs:view(spare, WIDTH):pad({ 0, 0, 0, 1 }):gather(0, slots) * gates:view(-1, 1)
  return gh.zeros_like(x):scatter_add(0, tokens, weighted)
end

-- Every expert on every token, with the choices made in Lua.
local function looped(x, weights, capacity)
  local logits, is_chosen, is_served, served = x:matmul(weights.router), {}, {}, { 0, 0, 0, 0 }
  for token, row in ipairs(logits:tolist()) do
    local order = { 1, 2, 3, 4 }
    table.sort(order, function(a, b)
      return row[a] > row[b]
    end)
    is_chosen[token], is_served[token] = { false, false, false, false }, { 0, 0, 0, 0 }
    for _, expert in ipairs({ unpack(order, 1, CHOSEN) }) do
      served[expert] = served[expert] + 1
      is_chosen[token][expert], is_served[token][expert] = true, served[expert] <= capacity and 1 or 0
    end
  end
  local gates, sum = gh.tensor(is_chosen):where(logits, -math.huge):softmax(-1) * gh.tensor(is_served), 0
  for expert = 0, EXPERTS - 1 do
    local output = x:matmul(weights.up:select(0, expert)):silu():matmul(weights.down:select(0, expert))
    sum = sum + output * gates:slice(1, expert, expert + 1)
  end
  return sum
end

describe("a top-2 mixture of experts", function()
  for name, capacity in pairs({ ["with room for every token"] = TOKENS, ["that drops tokens"] = 7 }) do
    it(name .. " equals a loop over experts, eager and replayed on new inputs", function()
      gh.manual_seed(1)
      local x = gh.randn({ TOKENS, WIDTH }):requires_grad_()
      local weights = {
        router = gh.randn({ WIDTH, EXPERTS }):requires_grad_(),
        up = gh.randn({ EXPERTS, WIDTH, HIDDEN }):requires_grad_(),
        down = gh.randn({ EXPERTS, HIDDEN, WIDTH }):requires_grad_(),
      }
      local function step(layer)
        x.grad, weights.router.grad, weights.up.grad, weights.down.grad = nil, nil, nil, nil
        local y = layer(x, weights, capacity)
        y:square():sum():backward()
        return {
          y:detach(),
          x.grad:clone(),
          weights.router.grad:clone(),
          weights.up.grad:clone(),
          weights.down.grad:clone(),
        }
      end
      local graph = gh.graph(function()
        return step(routed)
      end)
      for _ = 1, 2 do
        gh.no_grad(x.normal_, x)
        local expected, eager, replayed = step(looped), step(routed), graph:replay()
        for i, wanted in ipairs(expected) do
          t.all_close(eager[i], wanted, { scaled = 1e-5 }, "eager " .. i)
          t.all_close(replayed[i], eager[i], {}, "replayed " .. i)
        end
      end
    end)
  end
end)
