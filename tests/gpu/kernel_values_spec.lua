-- The GPU's kernels at the edges of their tiles, packs and parts, against the CPU.
local gh = require("gpuhost")
local t = require("tests.support")

local function on_both(compute, ...)
  local on_gpu = {}
  for i, x in ipairs({ ... }) do
    on_gpu[i] = x:to("cuda")
  end
  return compute(unpack(on_gpu)):to("cpu"), compute(...)
end

local function assert_equal(label, got, expected)
  assert.same({ expected.dtype, expected:shape() }, { got.dtype, got:shape() }, label)
  assert.is_true(got:eq(expected):min():item(), label)
end

local function small_integers(shape, dtype)
  return gh.randint(dtype == "bool" and 0 or -100, dtype == "bool" and 2 or 100, shape):to(dtype)
end

describe("on a GPU", function()
  before_each(function()
    gh.manual_seed(3)
  end)

  it("a copy transposes matrices of any sides, batches, pitches and types", function()
    local function transpose(from, to)
      to:slice(2, 1):copy_(from:slice(2, 1):transpose(1, 2))
      to:slice(2, 1):select(0, 0):t():copy_(from:slice(2, 1):select(0, 1))
      return to
    end
    for _, case in ipairs({
      { 2, 129, "bf16", "bf16" },
      { 3, 2817, "f32", "f16" },
      { 513, 9, "bf16", "bf16" },
      { 12, 257, "f16", "bf16" },
      { 32, 256, "bool", "bool" },
      { 33, 300, "f32", "f32" },
      { 70, 65, "i32", "i32" },
      { 600, 6, "bf16", "f32" },
    }) do
      local rows, columns, from, to = unpack(case)
      from, to = small_integers({ 3, rows, columns + 1 }, from), small_integers({ 3, columns, rows + 1 }, to)
      assert_equal(table.concat(case, " "), on_both(transpose, from, to))
    end
  end)

  it("comparisons, where and fills write their rows' last elements, and nothing after them", function()
    for length = 1, 9 do
      local function mix(x, y, mask)
        local a, b, chosen = x:slice(1, 0, length), y:slice(1, 0, length), mask:slice(1, 0, length)
        chosen:eq_(chosen:select(0, 0):clone())
        a:copy_(chosen:logical_or(a:gt(b)):where(a, b)):add_(a)
        b:lt_(a)
        x:slice(1, 16 + length, 48 + 2 * length):fill_(-0.5)
        return gh.cat({ x:to("f32"), y, mask:to("f32") })
      end
      for _, dtype in ipairs({ "f32", "bf16", "f16" }) do
        local x, y = small_integers({ 11, 80 }, dtype), small_integers({ 11, 80 }, "f32")
        assert_equal(dtype .. length, on_both(mix, x, y, small_integers({ 11, 80 }, "bool")))
      end
    end
  end)

  it("index_add sums crowded rows exactly, and in an order that their places in its lists do not change", function()
    local function add(base, index, source)
      return base:index_add(0, index, source)
    end
    -- Row 1 has about half of the sources, and the others have about as many as make a row crowded.
    local index = gh.randint(-14, 14, { 1800 })
    index = index:lt(0):where(1, index)
    for dtype, width in pairs({ f32 = 20, bf16 = 72, f16 = 3, i64 = 17 }) do
      local sources = gh.randint(-1, 2, { 1800, width }):to(dtype)
      assert_equal(dtype, on_both(add, small_integers({ 15, width }, dtype), index, sources))
    end
    local base, sources = gh.zeros({ 15, 8 }), gh.randn({ 1800, 8 })
    local sums, expected = on_both(add, base, index, sources)
    t.all_close(sums, expected, { scaled = 2e-6 })
    local _, order = index:sort(0, { descending = true }) -- It is stable, so each row's sources keep their order.
    assert_equal("reordered", on_both(add, base, index:index_select(0, order), sources:index_select(0, order)), sums)
  end)

  it("index_copy keeps the last of equal indices, whether or not a long index rises", function()
    local function copy(base, index, source)
      return base:index_copy(0, index, source)
    end
    local index = gh.arange(1100)
    for _, last in ipairs({ 1099, 1098, 0 }) do
      index:select(0, -1):fill_(last)
      assert_equal(last, on_both(copy, gh.zeros({ 1100, 4 }), index, gh.randn({ 1100, 4 })))
    end
  end)

  it("a soft cap keeps f32's accuracy for logits near zero, around twice the cap and far beyond it", function()
    for _, cap in ipairs({ 0.25, 15, 1000 }) do
      local logits = gh.randn({ 6, 64 }) * gh.tensor({ 1 / cap, 0.1, 1, 2, 5, 1e30 }):view(6, 1) * cap
      logits:select(1, 63):fill_(-math.huge)
      local function losses(x, targets)
        return x:cross_entropy(targets, { softcap = cap, reduction = "none" })
      end
      local got, expected = on_both(losses, logits, gh.randint(0, 63, { 6 }))
      for row = 0, 5 do
        local largest = math.min(logits:select(0, row):slice(0, 0, 63):abs():max():item(), cap)
        t.all_close(got:select(0, row), expected:select(0, row), { rtol = 2e-6, atol = 1e-6 * largest }, cap)
      end
    end
  end)
end)
