-- What the operator cases cannot say of sorting, scattering, division and var: odd values, errors and costs.
local gh = require("gpuhost")
local t = require("tests.support")

local NAN, INF = 0 / 0, math.huge

local function integers(values)
  return gh.tensor(values, { dtype = "i64" })
end

local function stable_order(values, descending)
  local order = {}
  for i = 1, #values do
    order[i] = i - 1
  end
  table.sort(order, function(i, j)
    local a, b = values[i + 1], values[j + 1]
    return a == b and i < j or a ~= b and a > b == descending
  end)
  return order
end

describe("sort and topk", function()
  it("take NaN as the largest value, and -0 as equal to 0", function()
    for _, dtype in ipairs({ "f32", "bf16", "f16" }) do
      local x = gh.tensor({ 0, NAN, -INF, -0.0, INF, -NAN, -1, 0 }, { dtype = dtype })
      local values, positions = x:sort()
      t.all_close(1 / values, { 0, -1, INF, -INF, INF, 0, NAN, NAN })
      assert.same({ 2, 6, 0, 3, 7, 4, 1, 5 }, positions:tolist())
      assert.same({ 1, 5, 4, 0, 3, 7, 6, 2 }, select(2, x:sort({ descending = true })):tolist())
      assert.same({ 1, 5, 4 }, select(2, x:topk(3)):tolist())
      assert.same({ 2, 6, 0 }, select(2, x:topk(3, -1, { largest = false })):tolist())
    end
  end)

  it("keep all 64 bits of integers", function()
    local large = integers({ 2 ^ 62, -2 ^ 63, 2 ^ 62, -1 }) + integers({ 1, 0, 0, 0 })
    local values, positions = large:sort()
    assert.same({ 1, 3, 2, 0 }, positions:tolist())
    assert.equal(1, (values:select(0, 3) - values:select(0, 2)):item())
  end)

  it("are stable in long rows, however the values lie", function()
    local length = 9000
    local rising = gh.arange(length):to("f32")
    local masked = gh.full({ length }, -INF):index_copy_(0, integers({ 8999, 17, 4000 }), gh.randn({ 3 }))
    for _, x in ipairs({ gh.randn({ length }), gh.randn({ length }):floor(), rising, -rising, masked }) do
      local order = stable_order(x:tolist(), true)
      for _, k in ipairs({ 1, 50, length }) do
        local values, positions = x:topk(k)
        t.all_close(positions, table.move(order, 1, k, 1, {}))
        t.all_close(values, x:index_select(0, positions))
      end
    end
  end)

  it("refuse more than there is, and positions that were passed on by mistake", function()
    t.raises("cannot take 4 elements from axis 1 of shape [2, 3]", function()
      gh.ones({ 2, 3 }):topk(4)
    end)
    t.raises("in parentheses", function()
      gh.cat({ gh.ones({ 2 }), gh.ones({ 3 }):topk(2) })
    end)
  end)
end)

describe("gather and scatter", function()
  it("report an index out of range", function()
    local x = gh.zeros({ 2, 3 })
    for _, bad in ipairs({ -1, 3, 2 ^ 32 }) do
      for _, length in ipairs({ 2, 40 }) do
        local index, source = integers({ bad }):pad({ length - 1, 0 }), gh.ones({ 2, length })
        for op, given in pairs({ gather = index:expand(2, -1), scatter = index:view(1, -1), index_copy = index }) do
          t.raises(("index %d is out of range [0, 3)"):format(bad), function()
            x[op](x, 1, given, op ~= "gather" and source or nil):tolist()
          end)
        end
      end
    end
  end)

  it("name the operand that does not fit", function()
    local x, index = gh.zeros({ 2, 3 }), integers({ { 0, 1 } })
    for message, call in pairs({
      ["the index must be i32 or i64, got f32"] = { "gather", x, 0, x },
      ["the index must have as many axes as the input, got shapes [2] and [2, 3]"] = { "gather", x, 0, index:view(2) },
      ["is longer on axis 0 than the input"] = { "gather", x, 1, index:expand(3, 2) },
      ["is longer on axis 1 than the source"] = { "scatter", x, 1, index, gh.ones({ 1, 1 }) },
      ["the source is bf16 but the input is f32"] = { "scatter_add", x, 1, index, x:to("bf16") },
      ["0.5 does not fit in i64"] = { "scatter", index, 1, index, 0.5 },
      ["need a source of shape [2, 2], got [2, 3]"] = { "index_copy_", x, 1, index:view(2), x },
      ["since axis 0 is empty"] = { "scatter", x:slice(0, 0, 0), 0, index, 1 },
    }) do
      t.raises(message, function()
        gh.ops[call[1]](unpack(call, 2))
      end)
    end
  end)

  it("add in the index's order, and round a 16-bit sum once", function()
    for _, count in ipairs({ 4, 400 }) do
      local index = gh.zeros({ count, 1 }, { dtype = "i64" }):expand(count, 3)
      local terms = gh.tensor({ 2 ^ 24, 1, -2 ^ 24, 1 }):pad({ 0, count - 4 }):view(count, 1):expand(count, 3)
      t.all_close(gh.zeros({ 2, 3 }):scatter_add_(0, index, terms), { 1, 1, 1, 0, 0, 0 })
      local halves = gh.full({ 1, 3 }, 256, { dtype = "bf16" })
      t.all_close(halves:scatter_add_(0, index, gh.ones({ count, 3 }, { dtype = "bf16" })):mean(), 256 + count)
    end
  end)

  it("move whole rows as index_add does, when threads share the work", function()
    local x, source, rows = gh.randn({ 7, 1100 }), gh.randn({ 32, 1100 }), gh.randint(0, 7, { 32 })
    t.all_close(x:scatter_add(0, rows:view(-1, 1):expand(-1, 1100), source), x:index_add(0, rows, source))
    t.raises("index 7 is out of range [0, 7)", function()
      x:index_copy(0, rows:slice(0, 1):pad({ 1, 0 }, 7), source):sum():item()
    end)
  end)

  it("give a source that is larger than the index a gradient of its own shape", function()
    local source = gh.ones({ 2, 3 }):requires_grad_()
    gh.zeros({ 2, 2 }):scatter(1, integers({ { 1, 0 } }), source):backward({ grad = gh.tensor({ { 1, 2 }, { 3, 4 } }) })
    assert.same({ { 2, 1, 0 }, { 0, 0, 0 } }, source.grad:tolist())
  end)

  it("read an operand that overlaps the target as it was before", function()
    local x = integers({ 1, 2, 3, 0 })
    t.all_close(x:scatter_(0, x, x * 2), { 0, 2, 4, 6 })
    t.all_close(x:index_copy_(0, integers({ 1, 2, 3 }), x:slice(0, 0, 3)), { 0, 0, 2, 4 })
  end)

  it("write into a view of a cache without allocating", function()
    local cache, position = gh.zeros({ 2, 3, 5, 8 }), integers({ 3 })
    local keys, key = cache:select(0, 1), gh.randn({ 1, 3, 8 }):transpose(0, 1)
    local allocations = gh.memory().allocations
    keys:index_copy_(1, position, key)
    assert.equal(allocations, gh.memory().allocations)
    t.all_close(cache, key:unsqueeze(0):pad({ 0, 0, 3, 1, 0, 0, 1, 0 }))
  end)
end)

describe("division with a remainder", function()
  it("follows Lua and Python at the edges", function()
    local a = gh.tensor({ 5, -5, 5, 5, INF, 1e30, 1, -6, NAN })
    local b = gh.tensor({ INF, INF, 0, -3, 2, 7, 0.1, 3, 1 })
    t.all_close(a % b, { 5, INF, NAN, -1, NAN, 1, 0.1 - 2 ^ -26 * 0.9, 0, NAN }, { rtol = 1e-7 })
    t.all_close(a:floor_divide(b), { 0, -1, INF, -2, NAN, 1e30 / 7, 9, -2, NAN }, { rtol = 1e-7 })
    t.all_close(integers({ -2 ^ 63 }):floor_divide(-1), { -2 ^ 63 })
    t.all_close(integers({ -2 ^ 63 }) % -1, { 0 })
  end)

  it("is exact for quotients of any size", function()
    local a, b = gh.randn({ 512 }) * 2 ^ gh.arange(512):floor_divide(16), gh.randn({ 512 })
    local expected, divisors = a:abs():tolist(), b:abs():tolist()
    for i, dividend in ipairs(expected) do
      expected[i] = math.fmod(dividend, divisors[i])
    end
    t.all_close(a:abs() % b:abs(), expected)
  end)

  it("reports an integer divisor of zero", function()
    for _, op in ipairs({ "remainder", "floor_divide" }) do
      for _, divisor in ipairs({ 0, integers({ 1, 0 }) }) do
        t.raises("integer division by zero", function()
          gh.ops[op](integers({ 4, 5 }), divisor):tolist()
        end)
      end
    end
  end)
end)

describe("var", function()
  it("loses nothing to a large mean", function()
    local steps = (gh.arange(40000) % 4):to("f32")
    t.all_close((steps + 2 ^ 23):var({ correction = 0 }), 1.25)
    t.all_close((steps:view(-1, 1):slice(0, 0, 400) - 2 ^ 23 + gh.zeros({ 8 })):var(0, { correction = 0 }):mean(), 1.25)
  end)

  it("is NaN without a degree of freedom, or for a value that is not finite", function()
    for _, values in ipairs({ {}, { 3 }, { 1, INF }, { NAN, 1 } }) do
      t.all_close(gh.tensor(values):var(), NAN)
    end
  end)
end)

it("cumsum does not drift over a long row", function()
  t.all_close(gh.full({ 20000 }, 0.1):cumsum(0), gh.arange(1, 20001) * 0.1, { rtol = 1.2e-7 })
end)

it("pad refuses amounts that do not fit", function()
  t.raises("the amounts must be pairs, at most one for each axis of shape [3], got 4 numbers", function()
    gh.ones({ 3 }):pad({ 1, 1, 1, 1 })
  end)
  t.raises("cannot cut 4 elements off axis 0 of shape [3]", function()
    gh.ones({ 3 }):pad({ -3, -1 })
  end)
end)
