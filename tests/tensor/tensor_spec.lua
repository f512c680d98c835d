local gh = require("gpuhost")
local t = require("tests.support")

describe("tensors", function()
  it("are made from Lua values and give them back", function()
    local x = gh.tensor({ { 1, 2.5, 3 }, { 4, 5, 6 } })
    assert.same(
      { "f32", "cpu", { 2, 3 }, 3, 3, 2, 6 },
      { x.dtype, x.device, x:shape(), x:size(-1), x:stride(0), x:dim(), x:numel() }
    )
    assert.same({ { 1, 4 }, { 2.5, 5 }, { 3, 6 } }, x:t():tolist())
    assert.same({ true, false }, gh.tensor({ true, false }):tolist())
    assert.equal(2 ^ 53, gh.tensor(2 ^ 53, { dtype = "i64" }):item())
    assert.same({ 2, 0 }, gh.tensor({ {}, {} }):shape())
    assert.equal(0.10009765625, gh.tensor({ 0.1 }, { dtype = "bf16" }):item())
  end)

  it("come from factories and their _like forms", function()
    assert.same({ { 0, 0 } }, gh.zeros({ 1, 2 }):tolist())
    assert.same({ 2, 3 }, gh.empty(2, 3, { dtype = "i32" }):shape())
    assert.same({ 7, 7 }, gh.full_like(gh.ones({ 2 }, { dtype = "i32" }), 7):tolist())
    assert.equal("f16", gh.ones_like(gh.zeros({}), { dtype = "f16" }).dtype)
    assert.same({ false }, gh.full({ 1 }, false):tolist())
    assert.same({ "i64", { 0, 1, 2 } }, { gh.arange(3).dtype, gh.arange(3):tolist() })
    assert.same({ 1, 0.5 }, gh.arange(1, 0.25, -0.5):tolist())
    assert.same({ 0 }, gh.arange(3, 1):shape())
    assert.same({ 5, 5 }, gh.randint_like(gh.zeros({ 2 }), 5, 6):tolist())
  end)

  it("take Lua's arithmetic operators, with numbers on either side", function()
    local x = gh.tensor({ 1, 2 })
    assert.same(
      { { 3, 4 }, { 1, 0 }, { 1, 4 }, { 2, 1 }, { -1, -2 }, { 2, 4 } },
      { (x + 2):tolist(), (2 - x):tolist(), (x * x):tolist(), (2 / x):tolist(), (-x):tolist(), (2 ^ x):tolist() }
    )
  end)

  it("give floats for a number raised to integers", function()
    t.all_close(2 ^ -gh.arange(1, 4), { 0.5, 0.25, 0.125 }, { rtol = 1e-6 })
  end)

  it("give any NaN back as a number", function()
    local x = gh.zeros({ 2 })
    local bits = require("ffi").cast("int32_t *", x:data_ptr())
    bits[0], bits[1] = -1, -2 ^ 21
    for _, value in ipairs({ x:tolist()[1] or false, x:select(0, 1):item() or false }) do
      assert.is_true(type(value) == "number" and value ~= value)
    end
  end)

  it("share memory with their views", function()
    local x = gh.zeros({ 2, 4 })
    x:select(0, 1):slice(0, 1, nil, 2):fill_(5)
    assert.same({ 0, 0, 0, 0, 0, 5, 0, 5 }, x:view(-1):tolist())
    local left, right = x:split(3, 1)
    assert.same({ { 2, 3 }, { 2, 1 } }, { left:shape(), right:shape() })
    assert.equal(x, x:contiguous():to("f32"):to("cpu"))
    assert.equal(x:data_ptr(), x:t():view(2, 2, 2):data_ptr())
  end)

  it("read an overlapping source before overwriting it", function()
    local x = gh.arange(3000, { dtype = "f32" })
    x:slice(0, 1):add_(x:slice(0, 0, -1))
    t.all_close(x:slice(0, 1), gh.arange(1, 5999, 2))
    local square = gh.arange(4):view(2, 2)
    assert.same({ { 0, 2 }, { 1, 3 } }, square:copy_(square:t()):tolist())
  end)

  it("keep integers exact, and convert what does not fit as a GPU does", function()
    assert.equal(2 ^ 40 + 1, (gh.tensor({ 2 ^ 40 }, { dtype = "i64" }) + 1):sum():item())
    assert.same({ 0, 2 ^ 31 - 1, -2 ^ 31, -1 }, gh.tensor({ 0 / 0, 1e20, -1e20, -1.9 }):to("i32"):tolist())
    assert.is_true(gh.full({}, 0.1, { dtype = "bf16" }):eq(0.1):item())
  end)

  it("print with their type and shape, and large ones elided", function()
    assert.equal("tensor([[0, 1.5],\n        [2, 3]], f32 [2, 2], cpu)", tostring(gh.tensor({ { 0, 1.5 }, { 2, 3 } })))
    assert.equal("tensor([0, 1, 2, ..., 997, 998, 999], i64 [1000], cpu)", tostring(gh.arange(1000)))
  end)

  local x, ids = gh.ones({ 2, 3 }), gh.tensor({ 0, 7 }, { dtype = "i64" })
  local heads = gh.ones({ 1, 3, 2, 4 })
  for _, case in ipairs({
    { "add: shapes [2, 3] and [2] do not broadcast", gh.ops.add, x, ids },
    { "add_: shape [2, 3] does not broadcast to [3]", gh.ops.add_, gh.ones({ 3 }), x },
    { "the result is f32 and cannot be written into a tensor of i64", gh.ops.div_, ids, 2 },
    { "cannot write into an expanded tensor", gh.ops.zero_, x:expand(2, 2, 3) },
    { "an operand must be a tensor or a number, got 'two'", gh.ops.mul, x, "two" },
    { "matmul: shapes [2, 3] and [2, 3] cannot be multiplied", gh.ops.matmul, x, x },
    { "the second operand is bf16 but the input is f32", gh.ops.matmul, x, x:t():to("bf16") },
    { "an input of shape [2, 3] does not fit a weight of shape [3, 2]", gh.ops.linear, x, x:t() },
    { "a bias of shape [3] does not broadcast to [2, 2]", gh.ops.linear, x, x, gh.ones({ 3 }) },
    { "embedding: index 7 is out of range [0, 2)", gh.ops.embedding, ids, x },
    { "index -7 is out of range [0, 3)", gh.ops.index_select, x, 1, -ids },
    { "index_add: index 7 is out of range [0, 2)", gh.ops.index_add, x, 0, ids, x },
    { "cross_entropy: index 7 is out of range [0, 3)", gh.ops.cross_entropy, x, ids },
    { "the index must be i32 or i64, got f32", gh.ops.embedding, x, x },
    { "need targets of shape [3], got [2]", gh.ops.cross_entropy, x:t(), ids },
    { "axis 2 is out of range for shape [2, 3]", gh.ops.sum, x, 2 },
    { "axis 1 is given twice", gh.ops.sum, x, { 1, -1 } },
    { "unknown option 'keepdims'; the options are dtype, keepdim", gh.ops.sum, x, 1, { keepdims = true } },
    { "has no element to choose", gh.ops.max, gh.ones({ 0 }) },
    { "shape [4, -1] does not fit the 6 elements of [2, 3]", gh.ops.view, x, 4, -1 },
    { "has no view of shape [6]; use reshape", gh.ops.view, x:t(), 6 },
    { "axes [0, 0] do not name each axis", gh.ops.permute, x, 0, 0 },
    { "index 3 is out of range for axis 1", gh.ops.select, x, 1, 3 },
    { "the step must be at least 1, got 0", gh.ops.slice, x, 0, 0, 1, 0 },
    { "shapes [2, 3] and [3, 2] must be equal apart from axis 0", gh.cat, { x, x:t() } },
    { "the condition must be a bool tensor, got f32", gh.where, x, 1, 0 },
    { "3 query heads cannot share 2 key heads", gh.ops.attention, heads, heads:slice(1, 1), heads:slice(1, 1) },
    { "do not match as [batch, heads, positions, channels]", gh.ops.attention, x, x, x },
    { "the last axis must have an even size", gh.ops.rotary, x, x, x },
    { "the weight must have shape [3], got [2, 3]", gh.ops.layer_norm, x, x },
    { "the tensor must have one element, got shape [2, 3]", gh.ops.item, x },
    { "to: argument 3, 'bf16', is one too many", gh.ops.to, x, "cpu", "bf16" },
    { "squeeze: argument 3, 1, is one too many", gh.ops.squeeze, x, 0, 1 },
    { "add_: argument 3, 2, is one too many", gh.ops.add_, x, x, 2 },
    { "got 'f64'", gh.ops.to, x, "f64" },
    { "cannot use the device 'cuda:999'", gh.ops.to, x, "cuda:999" },
    { "shape [2, -3] has a negative size", gh.zeros, { 2, -3 } },
    { "must be an integer, got 1.5", gh.zeros, { 1.5 } },
    { "at most 8 axes", gh.zeros, { 1, 1, 1, 1, 1, 1, 1, 1, 1 } },
    { "too many elements", gh.zeros, { 2 ^ 40, 2 ^ 40 } },
    { "out of memory on cpu: no room for 4.00 PiB more", gh.zeros, { 2 ^ 50 } },
    { "10000000000 does not fit in i32", gh.full, { 1 }, 1e10, { dtype = "i32" } },
    { "the lists are ragged: axis 1 should have 2 items, got 1 items", gh.tensor, { { 1, 2 }, { 3 } } },
    { "only a floating tensor can require a gradient", gh.arange, 3, { requires_grad = true } },
    { "there is no integer from 5 to below 5", gh.randint, 5, 5, { 1 } },
    { "there is no end to steps of 0", gh.arange, 0, 1, 0 },
  }) do
    it("refuse with: " .. case[1], function()
      local before = gh.memory().allocated_bytes
      t.raises(case[1], function()
        gh.scope(unpack(case, 2))
      end)
      assert.is_true(gh.memory().allocated_bytes <= before)
    end)
  end

  it("explain what Lua syntax cannot do", function()
    t.raises("use :select", function()
      return x[0]
    end)
    for _, key in ipairs({ 0, "data" }) do
      t.raises("does not change a tensor", function()
        x[key] = x
      end)
    end
  end)
end)
