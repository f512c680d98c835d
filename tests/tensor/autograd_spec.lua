local gh = require("gpuhost")
local t = require("tests.support")

local function leaf(values)
  return gh.tensor(values, { requires_grad = true })
end

describe("backward", function()
  it("adds up every path, and accumulates across calls in the same tensor", function()
    local x = leaf({ 1, 2 })
    local function pass()
      local y = x * x
      local total = (y + y * x + x):sum()
      total:backward()
    end
    gh.scope(pass)
    local first = x.grad
    assert.same({ 6, 17 }, first:tolist())
    gh.scope(pass)
    assert.equal(first, x.grad)
    assert.same({ 12, 34 }, first:tolist())
  end)

  it("gives leaves gradients of their own, and leaves the caller's alone", function()
    local a, b, seed = leaf({ 1, 2 }), leaf({ 3, 4 }), gh.ones({ 2 })
    local sum = a + b
    sum:backward({ grad = seed })
    a.grad:mul_(5)
    assert.same({ { 1, 1 }, { 1, 1 } }, { b.grad:tolist(), seed:tolist() })
    a:backward({ grad = seed })
    assert.same({ 6, 6 }, a.grad:tolist())
  end)

  it("goes on from a gradient that was assigned inside a scope", function()
    local x = leaf({ 1 })
    x:backward()
    gh.scope(function()
      x.grad = x.grad * 0.5
    end)
    x:backward()
    assert.equal(1.5, x.grad:item())
  end)

  it("runs again only with retain_graph, and then gives the same", function()
    local x = leaf({ { 1, 2 } })
    local loss = gh.scope(function()
      return (x * 1):cross_entropy(gh.zeros({ 1 }, { dtype = "i64" }))
    end)
    loss:backward({ retain_graph = true })
    local once = x.grad:clone()
    loss:backward()
    t.all_close(x.grad, once * 2)
    t.raises("retain_graph", function()
      loss:backward()
    end)
    t.all_close(x.grad, once * 2)
  end)

  it("does not overwrite logits that the script still holds", function()
    local logits = leaf({ { 1, 2 } }) * 1
    logits:cross_entropy(gh.zeros({ 1 }, { dtype = "i64" })):backward()
    assert.same({ { 1, 2 } }, logits:tolist())
  end)

  it("fails, changing nothing, if a saved tensor was written to", function()
    local w, other, x = leaf({ 1, 2 }), leaf({ 1 }), gh.ones({ 2 })
    local loss = (w * x):sum() + other:sum()
    x:slice(0, 1):add_(1)
    t.raises("has since been changed in place", function()
      loss:backward()
    end)
    assert.is_nil(other.grad)
  end)

  it("survives a saved tensor's handle being freed", function()
    local w, x = leaf({ 1 }), gh.tensor({ 7 })
    local y = w * x
    x:free()
    y:backward()
    assert.equal(7, w.grad:item())
  end)

  it("stops at detach and no_grad, and resumes inside enable_grad", function()
    local x = leaf({ 3 })
    local y = x * x:detach() + gh.no_grad(gh.ops.square, x) + gh.no_grad(gh.enable_grad, gh.ops.mul, x, 10)
    y:backward()
    assert.equal(13, x.grad:item())
    assert.has_error(function()
      gh.no_grad(error)
    end)
    assert.is_true((x + 1).requires_grad)
    assert.is_false(x:gt(0).requires_grad or x:to("i32").requires_grad)
  end)

  it("refuses writes in place outside no_grad", function()
    local x = leaf({ 1 })
    t.raises("add_: cannot write in place to a tensor that requires a gradient", function()
      x:add_(1)
    end)
    t.raises("copy_: cannot write in place from", function()
      gh.zeros({ 1 }):copy_(x)
    end)
    assert.equal(2, gh.no_grad(gh.ops.add_, x, 1):item())
  end)

  it("says what is wrong with its start", function()
    t.raises("has requires_grad", function()
      gh.ones({}):backward()
    end)
    t.raises("a tensor of shape [2] needs { grad = ... }", function()
      leaf({ 1, 2 }):backward()
    end)
    t.raises("grad has shape [3], the tensor [2]", function()
      leaf({ 1, 2 }):backward({ grad = gh.ones({ 3 }) })
    end)
  end)
end)

describe("define_op", function()
  it("uses the given backward, with arguments, results and broadcasting", function()
    gh.define_op("spec_scaled", {
      forward = function(x, y, factor)
        return x * y * factor, "extra"
      end,
      backward = function(grad, x, y, factor, result, extra)
        assert.same({ { 6, 12 }, "extra" }, { result:tolist(), extra })
        return grad * y * factor, grad:mul_(x) * 100
      end,
    })
    local x, y = leaf({ 1, 2 }), leaf({ 2 })
    x:spec_scaled(y, 3):sum():backward()
    assert.same({ { 6, 6 }, { 300 } }, { x.grad:tolist(), y.grad:tolist() })
  end)

  it("keeps the place of an argument that is left out, and wants backward to return", function()
    local seen
    gh.define_op("spec_optional", {
      forward = function(x, factor)
        return x * (factor or 2)
      end,
      backward = function(_, _, factor, result)
        seen = { factor, result:item() }
      end,
    })
    t.raises("spec_optional_backward: it returned nothing", function()
      leaf({ 1 }):spec_optional():backward()
    end)
    assert.same({ nil, 2 }, seen)
  end)

  it("differentiates through forward when there is no backward", function()
    gh.define_op(
      "spec_cube",
      { forward = {
        [gh.device().kind] = function(x)
          return x * x * x
        end,
      } }
    )
    local x = leaf({ 2 })
    gh.ops.spec_cube(x):backward()
    assert.equal(12, x.grad:item())
  end)

  it("can return its input, take a list, and run a backward pass of its own", function()
    gh.define_op("spec_checkpoint", {
      forward = function(parts)
        return parts[1]
      end,
      backward = function(grad, parts)
        local again = parts[2]:detach():requires_grad_()
        gh.enable_grad(gh.ops.square, again):backward({ grad = grad })
        return { [2] = again.grad }
      end,
    })
    local a, b = leaf({ 1 }), leaf({ 4 })
    gh.ops.spec_checkpoint({ a, b }):backward()
    assert.same({ nil, nil, 8 }, { a.node, a.grad, b.grad:item() })
  end)

  it("refuses taken names, unknown keys, missing devices and wrong gradients", function()
    local identity = { forward = gh.ops.clone }
    for expected, arguments in pairs({
      ["there is already an operator 'relu'"] = { "relu", identity },
      ["cannot be named 'shape'"] = { "shape", identity },
      ["cannot be named 'grad'"] = { "grad", identity },
      ["unknown option 'foward'"] = { "spec_typo", { foward = gh.ops.clone } },
      ["forward must be a function"] = { "spec_empty", {} },
    }) do
      t.raises(expected, function()
        gh.define_op(unpack(arguments))
      end)
    end
    t.raises("spec_gpu has no forward for the cpu device", function()
      gh.define_op("spec_gpu", { forward = { cuda = gh.ops.clone } })(gh.ones({}, { device = "cpu" }))
    end)
    t.raises("the option 'gain' requires a gradient", function()
      gh.define_op("spec_hidden", { forward = gh.ops.clone, backward = print })(leaf({ 1 }), { gain = leaf({ 2 }) })
    end)
    t.raises("argument 1 has shape [2], but its gradient has shape [3]", function()
      gh.define_op("spec_wrong", {
        forward = gh.ops.sum,
        backward = function()
          return gh.ones({ 3 })
        end,
      })(leaf({ 1, 2 })):backward()
    end)
  end)
end)
