local gh = require("gpuhost")
local t = require("tests.support")

local nn = gh.nn

local Net = nn.module("Net")
function Net:init()
  self.embed = nn.Embedding(4, 8)
  self.blocks = { nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8, { bias = false })) }
  self.norm = nn.RMSNorm(8)
  self.tied = self.embed.weight
  self.offset, self._cache = gh.zeros({ 4 }), gh.zeros({ 1 })
end
function Net:forward(ids)
  local x = self.embed(ids)
  return self.norm(x + self.blocks[1](x)):linear(self.tied) + self.offset
end

describe("a module", function()
  it("names its parameters by their fields, a tied one once", function()
    local names = {}
    for name in Net():named_parameters() do
      names[#names + 1] = name
    end
    assert.same({
      "blocks.1.0.bias",
      "blocks.1.0.weight",
      "blocks.1.1.bias",
      "blocks.1.1.weight",
      "blocks.1.3.weight",
      "embed.weight",
      "norm.weight",
    }, names)
  end)

  it("keeps its tensors beyond the scope that built it, and drops those of a call", function()
    local net, ids = nil, gh.arange(4)
    gh.scope(function()
      net = Net()
    end)
    collectgarbage()
    local before = gh.memory().allocated_bytes
    local logits = gh.no_grad(net, ids)
    assert.equal(4 * logits:numel(), gh.memory().allocated_bytes - before)
  end)

  it("converts its floating tensors in place with :to, and frees the old ones", function()
    local net, ids = Net(), gh.arange(4)
    net.steps = gh.zeros({ 1 }, { dtype = "i64" })
    local weight, expected = net.embed.weight, net(ids):detach()
    gh.scope(function()
      net(ids):sum():backward()
    end)
    collectgarbage()
    local before = gh.memory().allocated_bytes
    assert.equal(net, net:to("f16"))
    assert.is_true(gh.memory().allocated_bytes < before)
    assert.equal(weight, net.tied)
    assert.is_true(weight.requires_grad)
    assert.same({ "f16", "f16", "f16", "i64" }, { weight.dtype, weight.grad.dtype, net._cache.dtype, net.steps.dtype })
    t.all_close(net(ids), expected, { scaled = 0.01 })
    assert.equal("cpu", net:to("cpu").norm.weight.device)
    assert.error_matches(function()
      net:to("i32")
    end, "only to f32, bf16 or f16, got i32")
  end)

  it("passes :eval and :train down to the modules below it", function()
    local net = Net()
    assert.is_true(net.blocks[1][0].training)
    assert.equal(net, net:eval())
    assert.same({ false, false, true }, { net.training, net.blocks[1][0].training, Net().training })
    assert.is_true(net:train().blocks[1][0].training)
  end)

  it("learns", function()
    gh.manual_seed(1)
    local net, ids, targets = Net(), gh.arange(4), gh.tensor({ 2, 0, 3, 1 }, { dtype = "i64" })
    local optimizer = gh.optim.AdamW(net:parameters(), { lr = 0.03 })
    for _ = 1, 60 do
      gh.scope(function()
        net(ids):cross_entropy(targets):backward()
        optimizer:step()
        net:zero_grad()
      end)
    end
    assert.same(targets:tolist(), net(ids):argmax(-1):tolist())
  end)

  it("takes another's state, or none of it", function()
    local source, target, ids = Net(), Net(), gh.arange(4)
    local state = source:state_dict()
    assert.is_true(state.offset ~= nil and state._cache == nil)
    local before = target(ids):tolist()
    state["norm.weight"] = gh.ones({ 9 })
    t.raises("'norm.weight' must have shape [8], got [9]", function()
      target:load_state_dict(state)
    end)
    state["norm.weight"] = nil
    t.raises("the state has no 'norm.weight'", function()
      target:load_state_dict(state)
    end)
    assert.same(before, target(ids):tolist())
    target:load_state_dict(source:state_dict())
    assert.same(source(ids):tolist(), target(ids):tolist())
  end)

  it("takes the weights that init returns, and layers that are inserted", function()
    local layers = nn.Sequential()
    table.insert(
      layers,
      nn.Linear(2, 1, {
        bias = false,
        init = function()
          return gh.full({ 1, 2 }, 7)
        end,
      })
    )
    assert.equal(14, layers(gh.ones({ 2 })):item())
  end)

  it("refuses what would silently never train or run", function()
    local Scaled = nn.module("Scaled")
    function Scaled:init()
      self.w = gh.ones({ 2 }, { requires_grad = true }) * 0.02
    end
    t.raises("Scaled.w was computed from a tensor with requires_grad", function()
      Scaled()
    end)
    t.raises("layer 0 is the class ReLU", function()
      nn.Sequential(nn.ReLU)
    end)
    t.raises("set it in each of its param_groups", function()
      gh.optim.SGD(Net():parameters()).lr = 0
    end)
  end)

  it("meets a bf16 input with a bf16 copy of its f32 weights", function()
    local layer = nn.Linear(3, 2)
    local y = layer(gh.ones({ 1, 3 }, { dtype = "bf16" }))
    y:sum():backward()
    assert.same(
      { "bf16", "f32", { { 1, 1, 1 }, { 1, 1, 1 } } },
      { y.dtype, layer.weight.grad.dtype, layer.weight.grad:tolist() }
    )
  end)
end)
