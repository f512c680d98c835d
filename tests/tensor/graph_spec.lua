local gh = require("gpuhost")
local t = require("tests.support")

describe("a graph", function()
  it("runs nothing until it is replayed, and then reads its inputs anew each time", function()
    local x, total = gh.tensor({ 1, 2 }), gh.zeros({ 2 })
    local outside
    local graph, doubled, word = gh.graph(function()
      total:add_(x)
      outside = x + 10
      return x * 2, "also"
    end)
    assert.same({ { 0, 0 }, "also" }, { total:tolist(), word })
    assert.equal(doubled, (graph:replay()))
    x:fill_(5)
    graph:replay()
    assert.same({ { 6, 7 }, { 10, 10 }, { 15, 15 } }, { total:tolist(), doubled:tolist(), outside:tolist() })
  end)

  it("keeps what it reads alive, and its own memory to itself", function()
    local graph, result = gh.scope(function()
      local x = gh.full({ 64 }, 3)
      return gh.graph(function()
        return gh.scope(function()
          return (x + 1) * (x - 1)
        end)
      end)
    end)
    local others = {}
    for i = 1, 8 do
      others[i] = gh.full({ 64 }, -i)
    end
    graph:replay()
    assert.equal(8 * 64, result:sum():item())
    assert.equal(-36 * 64, gh.stack(others):sum():item())
    assert.is_true(graph:pool_bytes() > 0)

    local before = gh.memory().allocated_bytes
    graph:free()
    assert.equal(before - 64 * 4, gh.memory().allocated_bytes)
    assert.equal(8, result:max():item())
    t.raises("this graph has been freed", function()
      graph:replay()
    end)
  end)

  it("counts its temporaries in the peak of each replay", function()
    local x = gh.ones({ 1000 })
    local graph = gh.graph(function()
      gh.scope(function()
        x:add_(x * 2)
      end)
    end)
    gh.reset_peak_memory()
    graph:replay()
    assert.equal(4000, gh.memory().peak_bytes - gh.memory().allocated_bytes)
  end)

  it("draws the random numbers that eager calls would", function()
    local graph, drawn = gh.graph(function()
      return gh.randn({ 5 })
    end)
    gh.manual_seed(9)
    local expected = { gh.randn({ 5 }):tolist(), gh.randn({ 5 }):tolist() }
    gh.manual_seed(9)
    assert.same(expected, { graph:replay():tolist(), graph:replay():tolist() })
    assert.same(expected[2], drawn:tolist())
  end)

  it("trains as eager steps do, follows lr, and refuses to ignore another option", function()
    local function make()
      local w = gh.tensor({ { 1, -2 }, { 0.5, 3 } }, { requires_grad = true })
      local optimizer, targets = gh.optim.AdamW({ w }, { lr = 0.1 }), gh.tensor({ 1, 0 }, { dtype = "i64" })
      return w,
        optimizer,
        function()
          w:matmul(w):cross_entropy(targets):backward()
          optimizer:step()
          optimizer:zero_grad()
        end
    end
    local expected, eager, eager_step = make()
    local w, optimizer, step = make()
    optimizer.param_groups[1].lr = 7
    local graph = gh.graph(step)
    for _, lr in ipairs({ 0.1, 0.5, 0.5, 0.02 }) do
      eager.param_groups[1].lr, optimizer.param_groups[1].lr = lr, lr
      eager_step()
      graph:replay()
      assert.same(expected:tolist(), w:tolist())
    end
    optimizer.param_groups[1].betas[2] = 0.5
    t.raises("betas was [0.9, 0.999] when the graph was captured", function()
      graph:replay()
    end)
  end)

  it("of a backward pass alone can be replayed again and again", function()
    local w = gh.tensor({ { 1, 2, 3 } }, { requires_grad = true })
    local targets = gh.tensor({ 2 }, { dtype = "i64" })
    local loss = gh.scope(function()
      return (w * 2):cross_entropy(targets)
    end)
    local graph = gh.graph(function()
      loss:backward()
    end)
    graph:replay()
    local first = w.grad:tolist()
    graph:replay()
    assert.same(first, w.grad:tolist())
    t.all_close(first, ((w * 2):softmax(-1) - gh.tensor({ 0, 0, 1 })) * 2, { atol = 1e-6 })
  end)

  it("tells autograd of what a replay changes", function()
    local x, w = gh.ones({ 2 }), gh.ones({ 2 }, { requires_grad = true })
    local graph = gh.graph(function()
      x:add_(1)
    end)
    local loss = (x * w):sum()
    graph:replay()
    t.raises("has since been changed in place", function()
      loss:backward()
    end)
  end)

  it("blames a bad index on the captured line", function()
    local index, weights = gh.tensor({ 1 }, { dtype = "i64" }), gh.ones({ 2, 3 })
    local line = debug.getinfo(1, "l").currentline + 2
    local graph = gh.graph(function()
      gh.ops.embedding(index, weights)
    end)
    index:fill_(5)
    t.raises("index 5 is out of range [0, 2), in embedding at tests/tensor/graph_spec.lua:" .. line, function()
      graph:replay()
      gh.sync()
    end)
  end)

  local x, other = gh.ones({ 1 }), gh.graph(function() end)
  for expected, body in pairs({
    ["cannot read a tensor's values while a graph"] = { x.item, x },
    ["cannot copy values from the host while a graph"] = { gh.tensor, { 1 } },
    ["cannot wait for the device while a graph"] = { gh.sync },
    ["cannot use an event while a graph"] = { gh.event },
    ["cannot make a stream while a graph"] = { gh.stream },
    ["cannot set the seed while a graph"] = { gh.manual_seed, 1 },
    ["gh.trace.start() cannot be called while a graph"] = { gh.trace.start },
    ["cannot capture a graph while another"] = { gh.graph, print },
    ["cannot replay a graph while another"] = { other.replay, other },
    ["shapes [2] and [3] do not broadcast"] = { gh.ops.add, gh.ones({ 2 }), gh.ones({ 3 }) },
  }) do
    it("fails cleanly with: " .. expected, function()
      t.raises(expected, function()
        gh.graph(function()
          x:add_(1)
          body[1](unpack(body, 2))
        end)
      end)
      other:replay()
      assert.equal(2, (x + 1):item())
    end)
  end

  it("refuses work that a replay would leave out", function()
    local on_cpu = gh.ones({ 1 }, { device = "cpu" })
    local is_cpu = gh.device().kind == "cpu"
    t.raises(is_cpu and "code that uses data_ptr cannot be captured" or "being captured on another device", function()
      gh.graph(function()
        on_cpu:add_(1):data_ptr()
      end)
    end)
    assert.equal(1, on_cpu:item())
  end)
end)
