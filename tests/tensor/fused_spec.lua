local gh = require("gpuhost")
local t = require("tests.support")

local CLOSE = { scaled = 2e-6 }

-- The results of `formula`, and the gradients that they give the inputs, each weighted at random.
local function outcome(formula, inputs)
  local leaves = {}
  for i, input in ipairs(inputs) do
    leaves[i] = input:clone():requires_grad_()
  end
  local found, loss = { formula(unpack(leaves)) }, 0
  gh.manual_seed(9)
  for _, result in ipairs(found) do
    loss = loss + (result * gh.randn_like(result)):sum()
  end
  loss:backward()
  for _, leaf in ipairs(leaves) do
    found[#found + 1] = assert(leaf.grad)
  end
  return found
end

local function check_same(got, expected, tolerance)
  assert.equal(#expected, #got)
  for i, wanted in ipairs(expected) do
    assert.same({ wanted.dtype, wanted:shape() }, { got[i].dtype, got[i]:shape() })
    t.all_close(got[i], wanted, tolerance or CLOSE, "item " .. i)
  end
end

local function check_formulas(fused, plain, ...)
  check_same(outcome(fused, { ... }), outcome(plain, { ... }))
end

local function plain_sum(a, x, b, y)
  return a * x + b * y
end

local function plain_sum_and_norm(a, x, b, y)
  return a * x + b * y, (a * x + b * y):rms_norm()
end

local function randn(...)
  return gh.randn({ ... })
end

describe("a weighted sum", function()
  it("is its formula for any operands", function()
    for _, shapes in ipairs({
      { {}, { 3, 40 }, { 1 }, { 3, 40 } },
      { { 2, 1, 1 }, { 2, 3, 7 }, { 3, 1 }, { 2, 3, 7 } },
      { { 7 }, { 3, 7 }, {}, { 3, 7 } },
      { {}, { 3, 7 }, {}, { 7 } },
      { { 2, 3, 1 }, { 3, 7 }, {}, { 3, 7 } },
      { { 4, 1 }, { 1, 7 }, {}, { 1, 7 } },
      { {}, { 5, 1 }, { 5, 1 }, { 5, 1 } },
      { { 3, 1 }, { 3, 0 }, {}, { 3, 0 } },
    }) do
      local inputs = {}
      for i, shape in ipairs(shapes) do
        inputs[i] = gh.randn(shape)
      end
      check_formulas(gh.weighted_sum, plain_sum, unpack(inputs))
      if inputs[2]:size(-1) > 1 then -- The norm of one element is constant, so its gradient is only rounding.
        check_formulas(gh.weighted_sum_rms_norm, plain_sum_and_norm, unpack(inputs))
      end
    end
  end)

  it("has its formula's type", function()
    local halves, whole = gh.ones({ 2, 2 }, { dtype = "bf16" }), gh.arange(3)
    assert.equal("bf16", gh.weighted_sum(randn(), halves, 2, halves).dtype)
    assert.equal("f32", gh.weighted_sum(randn(2, 1), halves, 2, halves).dtype)
    assert.equal("f32", gh.weighted_sum(1, halves, 2, randn(2, 2)).dtype)
    assert.same({ 0, 5, 10 }, gh.weighted_sum(2, whole, 3, whole):tolist())
  end)

  it("passes a gradient through its norm alone, through its sum alone, and to one tensor twice", function()
    for result = 1, 2 do
      local function only(formula)
        return function(a, x)
          x = x * 2
          return (select(result, formula(a, x, 0.5, x)))
        end
      end
      local inputs = { randn(3, 1), randn(3, 9) }
      check_same(outcome(only(gh.weighted_sum_rms_norm), inputs), outcome(only(plain_sum_and_norm), inputs), {
        atol = 2e-5,
      })
    end
  end)

  it("keeps its graph while either result lives, and releases it afterwards", function()
    local x = randn(4, 64):requires_grad_()
    local before = gh.memory().allocated_bytes
    gh.scope(function()
      local sum, norm = gh.weighted_sum_rms_norm(2, x * 3, 1, x)
      sum:free()
      norm:backward({ grad = gh.ones_like(norm), retain_graph = true })
      local once = x.grad:clone()
      norm:backward({ grad = gh.ones_like(norm) })
      t.all_close(x.grad, 2 * once)
      x.grad:free()
      gh.weighted_sum_rms_norm(2, x * 3, 1, x)
    end)
    assert.equal(before, gh.memory().allocated_bytes)
  end)

  it("says what is wrong with its arguments", function()
    t.raises("the second term", function()
      gh.weighted_sum(1, randn(2), 1, 5)
    end)
    t.raises("do not broadcast", function()
      gh.weighted_sum_rms_norm(1, randn(2), 1, randn(3))
    end)
    t.raises("one too many", function()
      gh.weighted_sum(1, randn(2), 1, randn(2), 1)
    end)
  end)
end)

describe("rotary_rms_norm", function()
  it("gives its tables a gradient if they need one", function()
    check_formulas(function(x, cos, sin)
      return x:rotary_rms_norm(cos, sin, { inverse = true, gain = 1.5, eps = 0.1 })
    end, function(x, cos, sin)
      return 1.5 * x:rotary(cos, sin, { inverse = true }):rms_norm({ eps = 0.1 })
    end, randn(3, 2, 8), randn(3, 1, 4), randn(3, 1, 4))
  end)
end)

describe("linear's option add", function()
  it("adds a tensor of any shape and layout, with or without a bias", function()
    for _, rows in ipairs({ 3, 40 }) do
      for _, added in ipairs({ randn(2, rows, 24), randn(rows, 1), randn(24, rows, 2) }) do
        local function arranged(r)
          return r:size(0) == 24 and r:transpose(0, 2) or r
        end
        check_formulas(function(x, w, bias, r)
          return x:linear(w, bias, { add = arranged(r) }), x:linear(w, { add = arranged(r) })
        end, function(x, w, bias, r)
          return x:linear(w, bias) + arranged(r), x:linear(w) + arranged(r)
        end, randn(2, rows, 32), randn(24, 32), randn(24), added)
      end
    end
  end)

  it("adds to a product of nothing, and leaves what it adds alone", function()
    local added, bias = randn(2, 3), randn(6):slice(0, 0, 6, 2)
    local before = added:clone()
    t.all_close(randn(2, 0):linear(randn(3, 0), bias, { add = added }), before + bias)
    t.all_close(added, before)
  end)

  it("reaches a Linear module, which still ignores a surplus tensor", function()
    local layer, x, added = gh.nn.Linear(4, 3), randn(2, 4), randn(2, 3)
    t.all_close(layer(x, { add = added }), layer(x) + added, CLOSE)
    t.all_close(layer(x, added), layer(x))
    t.raises("'plus'", function()
      layer(x, { plus = added })
    end)
  end)
end)

describe("a gradient that is added inside a kernel", function()
  local USES = {
    function(x, w)
      return x:linear(w)
    end,
    function(x, w)
      return x:matmul(w)
    end,
    function(x, w)
      return w:matmul(x)
    end,
    function(x, w)
      return w:linear(x)
    end,
    function(x)
      return x:rms_norm()
    end,
    function(x, w)
      return x:layer_norm(w:select(0, 1))
    end,
    function(x)
      return x:slice(1, 2, 7, 2):pad({ 0, 5 })
    end,
    function(x)
      return x:select(0, 3)
    end,
    function(x, w)
      return gh.weighted_sum(2, x, 3, w)
    end,
    function(x, w)
      return (select(2, gh.weighted_sum_rms_norm(1, w, 3, x)))
    end,
    function(x)
      return x:matmul(x)
    end,
  }
  local LATER_USES = {
    own = function(x, y)
      return x * x + y
    end,
    shared = function(x, y)
      return x + y
    end,
    transposed = function(x, y)
      return x:t() + y
    end,
  }

  it("is the sum of the paths, whoever else holds the sum so far", function()
    local inputs = { randn(8, 8), randn(8, 8) }
    for _, use in ipairs(USES) do
      for _, later in pairs(LATER_USES) do
        local function formula(is_apart)
          return function(leaf, w)
            local x = leaf * w
            return later(x, use(is_apart and x:clone() or x, w)) -- The clone has one use, and so no sum.
          end
        end
        check_same(outcome(formula(false), inputs), outcome(formula(true), inputs))
      end
    end
  end)

  it("goes into a leaf's own tensor, from slices and across passes", function()
    local x = gh.zeros({ 3 }, { requires_grad = true })
    local function pass()
      local total = 2 * x:select(0, 0) + 3 * x:select(0, 2) + x:slice(0, 1):sum()
      total:backward()
    end
    pass()
    local first = x.grad
    pass()
    assert.equal(first, x.grad)
    assert.same({ 4, 2, 8 }, first:tolist())
  end)
end)

describe("the gradient of a 16-bit copy of an f32 weight", function()
  it("is not rounded to 16 bits", function()
    local x = gh.tensor({ { 256 }, { 1 } }, { dtype = "bf16" }) -- 257 is no bf16.
    for name, product in pairs({
      linear = function(w)
        return x:linear(w:to("bf16"))
      end,
      flipped = function(w)
        return x:expand(2, 2):linear(gh.cat({ w, 0 * w, 0 * w, 0 * w }):view(2, 2):to("bf16"):t())
      end,
      matmul = function(w)
        return x:matmul(w:to("bf16"))
      end,
      twice = function(w)
        local copy = w:to("bf16")
        return x:slice(0, 0, 1):linear(copy) + copy
      end,
    }) do
      local w = gh.ones({ 1, 1 }, { requires_grad = true })
      product(w):sum():backward()
      assert.same({ name, "f32", 257 }, { name, w.grad.dtype, w.grad:item() })
    end
  end)
end)
