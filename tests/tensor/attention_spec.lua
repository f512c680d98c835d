local gh = require("gpuhost")
local t = require("tests.support")

local LIMITS = { f32 = 2e-5, f16 = 4e-3, bf16 = 3e-2 }
local CPU = { device = "cpu" }

local function on_cpu(x)
  return x:detach():to({ device = "cpu", dtype = x.dtype:match("^b?f") and "f32" or x.dtype })
end

-- The formula, in f32 on the CPU. A query that sees no key gives zeros, as in PyTorch.
local function reference(q, k, v, options, mask, lengths, factors)
  local queries, keys, group = q:size(2), k:size(2), q:size(1) / k:size(1)
  local heads = gh.arange(q:size(1), CPU):div(group):to("i64")
  local key, length = gh.arange(keys, CPU), lengths and lengths:view(-1, 1, 1, 1) or keys
  local age = gh.arange(queries, CPU):view(-1, 1) + (length - queries) - key
  local seen = key:lt(length):expand(q:size(0), q:size(1), queries, keys)
  seen = (options.causal or options.window) and seen:logical_and(age:ge(0)) or seen
  seen = options.window and seen:logical_and(age:le(options.window)) or seen
  local scores = q:matmul(k:index_select(1, heads):transpose(2, 3)) / math.sqrt(q:size(3))
  if mask then
    seen = seen:logical_and(mask.dtype == "bool" and mask or mask:detach():gt(-math.huge))
    scores = mask.dtype == "bool" and scores or scores + mask
  end
  local weights = gh.where(seen, scores, -3.4e38):softmax(-1) * seen
  return (factors and weights * factors or weights):matmul(v:index_select(1, heads))
end

local function assert_near(got, expected, limit, label)
  local error = (on_cpu(got) - expected:detach()):abs():max():item()
  local size = math.max(expected:detach():abs():max():item(), 1e-3)
  assert(error <= limit * size, ("%s is off by %g of %g"):format(label, error, size))
end

-- `shape` is batch, heads, key heads, queries, keys and channels.
local function compare(shape, dtype, options, make_mask, lengths)
  local batch, heads, key_heads, queries, keys, channels = unpack(shape)
  local given, plain = {}, {}
  for i, size in ipairs({ { queries, heads }, { keys, key_heads }, { keys, key_heads } }) do
    given[i] = gh.randn({ batch, size[1], size[2], channels }, { dtype = dtype }):transpose(1, 2)
    plain[i] = on_cpu(given[i]):clone():requires_grad_()
    for sequence, length in ipairs(i > 1 and lengths or {}) do
      given[i]:select(0, sequence - 1):slice(1, length):fill_(0 / 0)
    end
    given[i]:requires_grad_()
  end
  given[4] = make_mask and make_mask(batch, heads, queries, keys, dtype)
  plain[4] = given[4] and on_cpu(given[4]):clone():requires_grad_(given[4].requires_grad)
  local key_lengths = lengths and gh.tensor(lengths, { dtype = dtype == "f32" and "i64" or "i32" })
  local all = { causal = options.causal, window = options.window, mask = given[4], key_lengths = key_lengths }
  local result = gh.ops.attention(given[1], given[2], given[3], all)
  local expected = reference(plain[1], plain[2], plain[3], options, plain[4], lengths and on_cpu(key_lengths))
  assert_near(result, expected, LIMITS[dtype], "the result")
  local grad = gh.randn_like(result)
  result:backward({ grad = grad })
  expected:backward({ grad = on_cpu(grad) })
  for i, x in ipairs(given) do
    if x.requires_grad then
      assert.same(x:shape(), x.grad:shape())
      assert_near(x.grad, plain[i].grad, LIMITS[dtype], "gradient " .. i)
    end
  end
end

local MASKS = {
  ["of keys"] = function(batch, _, _, keys)
    return gh.rand({ batch, 1, 1, keys }):lt(0.7)
  end,
  ["with a hidden row"] = function(_, _, queries, keys)
    local mask = gh.rand({ keys, queries }):lt(0.6):t()
    mask:select(0, queries - 1):zero_()
    return mask
  end,
  ["of f32 with minus infinity"] = function(_, heads, queries, keys)
    local bias = gh.randn({ heads, queries, keys })
    bias:select(0, 1):select(0, 0):fill_(-math.huge)
    return bias:masked_fill(bias:lt(-1), -math.huge)
  end,
  ["of -1e9 or lower on all of a row"] = function(batch, _, queries, keys, dtype)
    local lowest = dtype == "bf16" and -3.38e38 or -1e9
    local bias = gh.where(gh.rand({ batch, 1, queries, keys }):lt(0.5), 0, lowest)
    bias:select(0, 0):select(1, 0):fill_(lowest)
    return bias:to(dtype == "bf16" and dtype or "f32")
  end,
  ["that is learned"] = function(_, heads, queries, keys, dtype)
    return gh.randn({ 1, heads, queries, keys }, { dtype = dtype, requires_grad = true })
  end,
}

local SHAPES = {
  { "f32", { 3, 2, 1, 1, 135, 20 }, { 135, 0, 70 } },
  { "bf16", { 2, 6, 2, 3, 140, 16 }, { 131, 2 } },
  { "f16", { 2, 2, 2, 2, 9, 6 }, { 9, 4 } },
  { "f32", { 2, 2, 1, 19, 21, 4 }, { 20, 7 } },
  { "bf16", { 3, 2, 1, 18, 18, 8 }, { 18, 0, 11 } },
}
if gh.device().kind == "cpu" then
  table.insert(SHAPES, { "f32", { 2, 2, 2, 70, 300, 8 }, { 290, 3 } })
  table.insert(SHAPES, { "bf16", { 1, 4, 2, 1, 300, 80 }, { 299 } })
end

describe("attention gives the formula's result and gradients", function()
  for _, case in ipairs(SHAPES) do
    local dtype, shape, lengths = unpack(case)
    local label = (" at %s in %s"):format(table.concat(shape, "x"), dtype)
    for name, make_mask in pairs(MASKS) do
      it("with a mask " .. name .. label, function()
        gh.scope(compare, shape, dtype, { causal = name == "of keys" }, make_mask)
      end)
    end
    it("with key lengths, whatever lies past them," .. label, function()
      for _, options in ipairs({ {}, { causal = true }, { window = 5 } }) do
        gh.scope(compare, shape, dtype, options, nil, lengths)
      end
      gh.scope(compare, shape, dtype, { window = 5 }, MASKS["of keys"], lengths)
    end)
  end
end)

describe("attention's dropout", function()
  local KEYS = 24

  -- With equal scores and the identity for v, the result shows the factors.
  local function factors(device)
    local zeros = gh.zeros({ 2, 2, KEYS, KEYS }, { device = device })
    local position = gh.arange(KEYS, { device = device })
    local identity = position:eq(position:view(-1, 1)):to("f32"):expand(2, 2, KEYS, KEYS)
    gh.manual_seed(5)
    return on_cpu(zeros:attention(zeros, identity, { dropout = 0.25 }) * KEYS)
  end

  it("drops the share asked for and scales the rest, alike on every device", function()
    local found = factors()
    t.all_close(found, found:ne(0):to("f32") / 0.75, { rtol = 1e-5 })
    assert.near(0.25, found:eq(0):to("f32"):mean():item(), 0.03)
    assert.same(factors("cpu"):eq(0):tolist(), found:eq(0):tolist())
    assert.are_not.same(found:select(0, 0):tolist(), found:select(0, 1):tolist())
  end)

  it("drops the same weights in the backward pass", function()
    local given, plain, kept = {}, {}, factors()
    for i = 1, 3 do
      given[i] = gh.randn({ 2, 2, KEYS, 8 }, { requires_grad = true })
      plain[i] = on_cpu(given[i]):clone():requires_grad_()
    end
    gh.manual_seed(5)
    gh.ops.attention(given[1], given[2], given[3], { dropout = 0.25, window = 9 }):square():sum():backward()
    reference(plain[1], plain[2], plain[3], { window = 9 }, nil, nil, kept):square():sum():backward()
    for i = 1, 3 do
      assert_near(given[i].grad, plain[i].grad, LIMITS.f32, "gradient " .. i)
    end
  end)

  it("draws anew in each replay of a graph, and gives zeros at 1", function()
    local x = gh.randn({ 1, 1, 8, 4 })
    local graph, y = gh.graph(function()
      return x:attention(x, x, { dropout = 0.5 })
    end)
    local first = graph:replay():tolist()
    graph:replay()
    assert.are_not.same(first, y:tolist())
    assert.equal(0, x:attention(x, x, { dropout = 1 }):abs():max():item())
  end)
end)

describe("attention with key lengths", function()
  it("serves every length from one graph", function()
    local q, k = gh.randn({ 1, 2, 1, 8 }), gh.randn({ 1, 1, 140, 8 })
    local length = gh.zeros({}, { dtype = "i32" })
    local graph, y = gh.graph(function()
      return q:attention(k, k, { window = 20, key_lengths = length })
    end)
    for _, count in ipairs({ 1, 64, 129, 140 }) do
      length:fill_(count)
      graph:replay()
      local part = k:slice(2, 0, count)
      assert.same(q:attention(part, part, { window = 20 }):tolist(), y:tolist())
    end
  end)

  it("names what is wrong with them or a mask", function()
    local x = gh.zeros({ 2, 1, 5, 8 })
    for message, options in pairs({
      ["key_lengths has 6, which is not from 0 to the number of keys"] = {
        key_lengths = gh.tensor({ 2, 6 }, { dtype = "i32" }),
      },
      ["key_lengths must be i32 or i64, got f32"] = { key_lengths = gh.ones({ 2 }) },
      ["one for each of 2 sequences; got shape [3]"] = { key_lengths = gh.arange(3) },
      ["a mask of shape [5, 4] does not broadcast to [2, 1, 5, 5]"] = { mask = gh.zeros({ 5, 4 }) },
      ["the mask must be bool or floats to add, got i64"] = { mask = gh.arange(5) },
      ["dropout must be a number from 0 to 1"] = { dropout = 1.5 },
    }) do
      t.raises(message, function()
        x:attention(x, x, options):sum():item()
      end)
    end
  end)
end)
