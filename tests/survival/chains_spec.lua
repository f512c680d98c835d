-- Random operator chains on random views, against plain arrays. A failure names its seed and its chain.
local cases = require("tests.survival.cases")
local gh = require("gpuhost")
local links = require("tests.survival.chain_links")
local plain = require("tests.survival.plain_array")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

local SEEDS = (cases.IS_FULL and 4000 or 200) / (gh.device().kind == "cpu" and 1 or 10)
local LINKS, LARGEST = 10, 1000 -- Beyond that value, the next link's sums might not be exact in f32.

local function largest(array)
  local found = 0
  for _, cell in ipairs(array.cells) do
    found = math.max(found, math.abs(cell.value))
  end
  return found
end

local function dot(p, q)
  local total = 0
  for i, value in ipairs(p) do
    total = total + value * q[i]
  end
  return total
end

-- Half of the links are views.
local function grow(x, a, operators, trail)
  for _ = 1, LINKS do
    local group = math.random(2) == 1 and links.views or operators
    local name = links.pick(tables.sorted_keys(group))
    trail[#trail + 1] = ("%s of %s [%s]"):format(name, x.dtype, table.concat(a.shape, ", "))
    local next_x, next_a = group[name](x, a, math.random(#a.shape))
    if next_x then
      assert.same(next_a.shape, next_x:shape())
      t.all_close(next_x, plain.values(next_a))
    end
    if next_x and largest(next_a) <= LARGEST then
      x, a = next_x, next_a
    else
      trail[#trail] = nil
    end
  end
  return x, a
end

local function for_each_seed(check)
  for seed = 1, SEEDS do
    math.randomseed(seed)
    local trail = {}
    local ok, problem = pcall(gh.scope, check, trail)
    assert(ok, ("seed %d: %s\nafter %s"):format(seed, tostring(problem), table.concat(trail, "; ")))
  end
end

describe("a random chain", function()
  it("gives exactly the numbers of plain arrays at each link, and their softmax at the end", function()
    for_each_seed(function(trail)
      local x, a = links.dense(links.shape(), links.pick({ "f32", "f32", "i32", "i64" }))
      x, a = grow(x, a, tables.merge(links.linear, links.others), trail)
      local axis = math.random(#a.shape)
      local expected = plain.compute(a.shape, function(at)
        return 1
          / plain.sum(tables.map(plain.line(a, axis, at), function(value)
            return math.exp(value - plain.at(a, at))
          end))
      end)
      t.all_close(x:to("f32"):softmax(axis - 1), plain.values(expected), { rtol = 1e-5, atol = 1e-30 })
    end)
  end)

  -- A linear function of x is the product of x with its gradient.
  it("of linear operators has the gradient that gives its value", function()
    for_each_seed(function(trail)
      local leaf, start = links.dense(links.shape(), "f32")
      local x, a = grow(leaf:requires_grad_(), start, links.linear, trail)
      local weights, plain_weights = links.dense(a.shape, "f32")
      x:mul(weights):sum():backward()
      assert.same(start.shape, leaf.grad:shape())
      assert.equal(dot(plain.values(a), plain.values(plain_weights)), dot(plain.values(start), t.numbers(leaf.grad)))
    end)
  end)
end)
