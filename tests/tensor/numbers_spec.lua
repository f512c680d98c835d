local dispatch = require("gpuhost.tensor.dispatch")
local gh = require("gpuhost")
local t = require("tests.support")

describe("plain numbers", function()
  local keep, small = gh.tensor({ true, false }), gh.tensor({ 0, 1 }, { dtype = "i32" })
  local function typed(x)
    return { x.dtype, x:tolist() }
  end

  it("make a mask of floats in where", function()
    assert.same({ "f32", { 1, 0 } }, typed(gh.where(keep, 1, 0)))
    assert.same({ "f32", { 0, -1e9 } }, typed(gh.where(keep, 0, -1e9)))
    assert.same({ "bool", { false, true } }, typed(gh.where(keep, false, true)))
  end)

  it("make the result a float if an integer tensor cannot hold them", function()
    assert.same({ "f32", { 0, -3e9 } }, typed(small * -3e9))
    assert.same({ "i32", { -2 ^ 31, 1 - 2 ^ 31 } }, typed(small + -2 ^ 31))
    assert.same({ "f32", { 2 ^ 31, 2 ^ 31 } }, typed(small + 2 ^ 31))
    assert.same({ "i64", { 0, 2 ^ 62 } }, typed(small:to("i64") * 2 ^ 62))
    assert.same({ "f32", { 0, 2 ^ 63 } }, typed(small:to("i64") * 2 ^ 63))
  end)

  it("are compared exactly with integers", function()
    assert.is_true(gh.tensor(2 ^ 31 - 1, { dtype = "i32" }):lt(2 ^ 31):item())
    assert.is_false((gh.tensor(2 ^ 60, { dtype = "i64" }) + 1):eq(2 ^ 60):item())
  end)

  it("are true unless 0, however small", function()
    assert.is_true(gh.ones({}, { dtype = "f16" }):logical_and(1e-60):item())
    assert.is_true(gh.full({}, 1e-60, { dtype = "bool" }):item())
  end)

  it("are refused where the type is fixed and cannot hold them", function()
    local I32 = { dtype = "i32" }
    for _, number in ipairs({ 0.5, 2 ^ 31, 0 / 0, -math.huge }) do
      for _, call in ipairs({
        { gh.tensor, { 1, number }, I32 },
        { gh.full, { 2 }, number, I32 },
        { gh.full_like, small, number },
        { small.fill_, small, number },
        { small.add_, small, number },
        { small.clamp_, small, small:to("i64"), number },
        { small.masked_fill, small, keep, number },
      }) do
        t.raises("does not fit in i32", function()
          call[1](unpack(call, 2))
        end)
      end
    end
    assert.same({ 0, 1 }, small:tolist())
  end)

  it("bound random integers only where the type holds them all", function()
    for dtype, high in pairs({ bool = 2, bf16 = 257, f16 = 2049, f32 = 2 ^ 24 + 1 }) do
      assert.equal(high - 1, t.numbers(gh.randint(high - 1, high, {}, { dtype = dtype }))[1])
      t.raises(dtype .. " cannot hold every integer", function()
        gh.randint(high + 1, { 1 }, { dtype = dtype })
      end)
    end
  end)
end)

describe("the dispatcher", function()
  it("refuses an output of another type than the kernel writes", function()
    local keep, whole = gh.tensor({ true, false }), gh.arange(2)
    for _, call in ipairs({
      { "where", "f32", keep, 1, 0 },
      { "add", "f32", whole, whole },
      { "add", "i32", whole, whole },
      { "exp", "bf16", whole },
      { "eq", "f32", whole, whole },
      { "index_select", "f32", whole, whole },
    }) do
      t.raises(call[2], function()
        dispatch.update(call[1], nil, { gh.empty({ 2 }, { dtype = call[2] }) }, unpack(call, 3))
      end)
    end
  end)
end)

describe("the positions of max and min", function()
  local x = gh.tensor({ { 5, 7 }, { 9, 6 } })

  it("cannot slip in among values", function()
    gh.define_op("spec_first_of", {
      forward = function(list)
        return list[1]:clone()
      end,
    })
    for _, join in ipairs({ gh.stack, gh.cat, gh.ops.spec_first_of }) do
      t.raises("got the positions that max or min returns", function()
        join({ x:min(0), x:max(0) })
      end)
    end
    t.raises("got the positions", function()
      x:clamp(x:min(0))
    end)
    t.raises("got the positions", function()
      gh.ops.maximum(x:min(0))
    end)
    t.raises("got the positions", function()
      gh.where(x:gt(6), gh.ops.max(x, 0))
    end)
  end)

  it("can be left out, or joined on purpose", function()
    assert.same({ { 5, 6 }, { 9, 7 } }, gh.stack({ x:min(0), (x:max(0)) }):tolist())
    local values, positions = x:max(0)
    assert.same({ 0, 1, 0 }, gh.cat({ gh.arange(1), positions }):tolist())
    assert.same({ 9, 7, 1, 0 }, gh.cat({ values, positions:clone() }):tolist())
  end)
end)
