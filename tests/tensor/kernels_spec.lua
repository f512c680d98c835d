-- Extreme values, and sizes at which the CPU kernels use threads and tiles, against plainer computations.
local gh = require("gpuhost")
local t = require("tests.support")

local NAN, INF = 0 / 0, math.huge

local function assert_near(got, expected, limit)
  assert.same(expected:shape(), got:shape())
  local difference = (got:to("f32") - expected):abs():max():item()
  assert(difference <= limit * expected:abs():max():item(), "differs by " .. difference)
end

-- The product without the matmul kernel.
local function slow_matmul(a, b)
  local rows = {}
  for i = 1, a:size(0) do
    rows[i] = gh.scope(function()
      return (a:select(0, i - 1):unsqueeze(1):to("f32") * b):sum(0)
    end)
  end
  return gh.stack(rows)
end

describe("kernels", function()
  it("keep softmax and cross-entropy finite for large logits, and mask with -inf", function()
    for _, columns in ipairs({ 1, 31, 33, 1025 }) do
      local x = gh.full({ 2, columns }, 1e4)
      t.all_close(x:softmax(-1), gh.full_like(x, 1 / columns), { rtol = 1e-6 })
      t.all_close(x:cross_entropy(gh.zeros({ 2 }, { dtype = "i64" })), math.log(columns), { rtol = 1e-6 })
    end
    t.all_close(gh.tensor({ 0, -INF, 0 }):softmax(), { 0.5, 0, 0.5 })
    t.all_close(gh.tensor({ 0, -200 }):log_softmax(), { 0, -200 })
    t.all_close(
      gh.tensor({ 1e4, -1e4 }):cross_entropy(gh.tensor(1, { dtype = "i32" }), { softcap = 15 }),
      30,
      { rtol = 1e-6 }
    )
  end)

  it("pass NaN on", function()
    local x = gh.tensor({ 1, NAN, -INF })
    t.all_close(
      { x:relu():tolist(), x:maximum(0):tolist(), x:clamp(-1, 0):tolist() },
      { 1, NAN, 0, 1, NAN, 0, 0, NAN, -1 }
    )
    t.all_close({ x:max():item(), x:argmin():item(), x:to("bf16"):sum():item() }, { NAN, 1, NAN })
    t.all_close(x:softmax(), { NAN, NAN, NAN })
    t.all_close(gh.tensor({ -100, 100 }):sigmoid(), { 0, 1 }, { atol = 1e-30 })
  end)

  it("add millions of elements without drift", function()
    t.all_close(gh.full({ 2 ^ 22 + 3 }, 0.1):sum(), (2 ^ 22 + 3) * 0.1, { rtol = 1e-6 })
    t.all_close(gh.ones({ 70001, 9 }, { dtype = "bf16" }):sum(0, { dtype = "f32" }), gh.full({ 9 }, 70001))
    t.all_close((gh.randn({ 3, 100 }) + 1e4):layer_norm():square():mean(), 1, { atol = 1e-3 })
  end)

  it("find the first extreme across parts", function()
    local x = gh.zeros({ 100000 })
    x:slice(0, 40000, nil, 30000):fill_(1)
    assert.same({ 40000, 0 }, { x:argmax():item(), x:argmin():item() })
  end)

  it("read and write transposed operands, in whole and partial tiles", function()
    local B, M, N = 3, 70, 131
    -- What belongs at [b][n][m] of a tensor that is stored as [b][m][n], in row-major order.
    local function each_position(value_at)
      local values = {}
      for b = 0, B - 1 do
        for n = 0, N - 1 do
          for m = 0, M - 1 do
            values[#values + 1] = value_at(((b * M + m) * N + n) % 251, m, #values % 251)
          end
        end
      end
      return values
    end
    local counted = {}
    for i = 1, B * M * N do
      counted[i] = (i - 1) % 251
    end
    local transposed = each_position(function(stored)
      return stored
    end)
    for _, dtype in ipairs({ "f32", "bf16", "f16", "i32", "i64" }) do
      local flat = gh.tensor(counted, { dtype = dtype })
      local x, plain = flat:view(B, M, N):transpose(1, 2), flat:view(B, N, M)
      t.all_close(x:contiguous(), transposed)
      t.all_close(x:permute({ 1, 0, 2 }):contiguous():permute({ 1, 0, 2 }), transposed)
      t.all_close(gh.zeros({ B, N, M }):transpose(1, 2):copy_(flat:view(B, M, N)):transpose(1, 2), transposed)
      t.all_close(
        plain - x,
        each_position(function(stored, _, own)
          return own - stored
        end)
      )
      t.all_close(
        x:clone():sub_(flat:slice(0, 0, M)) - x + 1,
        each_position(function(_, m)
          return 1 - m
        end)
      )
    end
  end)

  it("add repeated indices of 16-bit tensors in f32", function()
    local sums = gh.zeros({ 1 }, { dtype = "bf16" })
      :index_add(0, gh.zeros({ 1024 }, { dtype = "i32" }), gh.ones({ 1024 }, { dtype = "bf16" }))
    assert.equal(1024, sums:item())
  end)

  it("multiply vocabulary-wide operands, in strips and gathered blocks", function()
    local rows = 128 * gh.device().threads + 5
    local x, w = gh.randn({ rows, 65 }, { requires_grad = true }), gh.randn({ 8201, 65 }, { requires_grad = true })
    local bias, grad = gh.randn({ 8201 }), gh.randn({ rows, 8201 })
    local y = x:linear(w, bias)
    y:backward({ grad = grad })
    local function sample(matrix)
      return matrix:detach():slice(0, 0, nil, math.floor((matrix:size(0) - 1) / 4))
    end
    assert_near(sample(y), slow_matmul(sample(x), w:detach():t()) + bias, 1e-5)
    assert_near(sample(x.grad), slow_matmul(sample(grad), w:detach()), 1e-5)
    assert_near(sample(w.grad), slow_matmul(sample(grad:t()), x:detach()), 1e-5)
  end)

  it("multiply batches, in every type", function()
    for dtype, limit in pairs({ f32 = 1e-5, bf16 = 2 ^ -8, f16 = 2 ^ -11 }) do
      local a, b =
        gh.randn({ 9, 33, 70 }, { dtype = dtype }), gh.randn({ 9, 65, 70 }, { dtype = dtype }):transpose(1, 2)
      local product = a:matmul(b)
      for i = 0, 8, 4 do
        assert_near(product:select(0, i), slow_matmul(a:select(0, i), b:select(0, i)), limit)
      end
    end
  end)

  it("attend in tiles as softmax(q k') v does, without a T x T matrix", function()
    local T, window = 600, 300
    local function gradients(attend)
      gh.manual_seed(1)
      local q, k, v = gh.randn({ 2, T, 4, 8 }), gh.randn({ 2, T, 2, 8 }), gh.randn({ 2, T, 2, 8 })
      local y = attend(
        q:requires_grad_():transpose(1, 2),
        k:requires_grad_():transpose(1, 2),
        v:requires_grad_():transpose(1, 2)
      )
      y:backward({ grad = gh.randn_like(y) })
      return { y:detach(), q.grad, k.grad, v.grad }
    end
    local expected = gh.scope(gradients, function(q, k, v)
      local heads, age = gh.tensor({ 0, 0, 1, 1 }, { dtype = "i64" }), gh.arange(T):view(T, 1) - gh.arange(T)
      local scores = q:matmul(k:index_select(1, heads):transpose(2, 3)) / math.sqrt(8)
      return scores:masked_fill(age:lt(0):logical_or(age:gt(window)), -INF):softmax():matmul(v:index_select(1, heads))
    end)
    for i, got in
      ipairs(gradients(function(q, k, v)
        return q:attention(k, v, { window = window })
      end))
    do
      assert_near(got, expected[i], 1e-5)
    end

    local long = gh.randn({ 1, 1, 2048, 4 }, { requires_grad = true })
    gh.reset_peak_memory()
    local before = gh.memory().allocated_bytes
    long:attention(long, long, { causal = true }):sum():backward()
    -- A GPU keeps four f32 matrices for a block of 256 queries, and a megabyte for cuBLASLt and the operands.
    local tiles = gh.device().kind == "cpu" and 2048 * 2048 + gh.device().threads * 2 ^ 17 or 16 * 256 * 2048 + 2 ^ 20
    assert.is_true(gh.memory().peak_bytes - before < tiles)
  end)
end)
