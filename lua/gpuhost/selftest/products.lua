-- Checks of attention's two paths and of TF32, at sizes that reach the libraries' real kernels.
local ffi = require("ffi")
local devices = require("gpuhost.device")
local expect = require("gpuhost.selftest.expect")
local gh = require("gpuhost")
local json = require("gpuhost.base.json")
local tables = require("gpuhost.base.tables")

-- Batch, heads, key heads, queries, keys, channels, and the options, with a mask's shape.
-- Older cuDNNs need keys in multiples of 128.
local SHAPES = {
  { 2, 2, 2, 256, 256, 64, { causal = true } },
  { 1, 4, 2, 384, 384, 128, { window = 128 } },
  { 2, 2, 1, 77, 256, 20, { causal = true } },
  { 1, 2, 2, 130, 128, 64, { scale = 0.1 } },
  { 1, 1, 1, 128, 128, 64, { window = 2 } },
  { 2, 2, 1, 40, 128, 32, { causal = true, key_lengths = { 128, 33 } } },
  { 2, 1, 1, 40, 128, 32, { mask = { 2, 1, 40, 128 } } },
}
-- Decoding's kernel takes these. With 6 channels, rows are not aligned.
local FEW_QUERIES = {
  { 2, 4, 2, 2, 256, 64, { window = 140, key_lengths = { 250, 9 } } },
  { 1, 3, 1, 1, 200, 6, { mask = { 200 } } },
}
local RESULTS = { "result", "gradient of q", "gradient of k", "gradient of v" }
local LIMITS = { f32 = 1e-5, f16 = 2e-3, bf16 = 1.5e-2 }

---@param shape table
---@param dtype gpuhost.Dtype
---@param device string
---@return gpuhost.Tensor[] the result, and the gradients of q, k and v
local function attend(shape, dtype, device)
  local batch, heads, key_heads, queries, keys, channels, options = unpack(shape)
  gh.manual_seed(3)
  local function draw(positions, count, requires_grad)
    return gh.randn(
      { batch, positions, count, channels },
      { dtype = dtype, device = device, requires_grad = requires_grad }
    )
  end
  local q, k, v = draw(queries, heads, true), draw(keys, key_heads, true), draw(keys, key_heads, true)
  options = tables.merge(options, {
    key_lengths = options.key_lengths and gh.tensor(options.key_lengths, { dtype = "i32", device = device }),
    mask = options.mask and gh.rand(options.mask, { device = device }):lt(0.02), -- Some queries see no key.
  })
  local result = gh.ops.attention(q:transpose(1, 2), k:transpose(1, 2), v:transpose(1, 2), options)
  result:backward({ grad = draw(queries, heads, false):transpose(1, 2) })
  return { result, q.grad, k.grad, v.grad }
end

---@param dtypes gpuhost.Dtype[] the first is tried at every shape, and the others at the first shape
---@param shapes table[]
---@return function[]
local function attention_parts(dtypes, shapes)
  local parts = {}
  for i, dtype in ipairs(dtypes) do
    for _, shape in ipairs(i == 1 and shapes or { shapes[1] }) do
      parts[#parts + 1] = function()
        local got, expected = attend(shape, dtype, gh.device().name), attend(shape, dtype, "cpu")
        for j, name in ipairs(RESULTS) do
          expect.near(got[j], expected[j], LIMITS[dtype], ("%s in %s, %s"):format(json.encode(shape), dtype, name))
        end
      end
    end
  end
  return parts
end

---Several blocks of keys add to each query's gradient, in an order that must be fixed unless the run says otherwise.
local function attention_repeats()
  local shape, device = { 2, 2, 1, 512, 512, 32, { causal = true } }, gh.device().name
  local first, second = attend(shape, "bf16", device), attend(shape, "bf16", device)
  for i, name in ipairs(RESULTS) do
    if name ~= "gradient of q" or devices.get().info.nondeterministic[0] == 0 then
      expect.close(second[i], first[i], {}, "the second " .. name)
    end
  end
end

---With every score at -128, the weight of a kernel's padding overflows. Equal keys give q no gradient, and v the
---sum of the weights, which is the number of queries.
---@param queries integer
---@param keys integer
---@param causal boolean
---@return function
local function low_scores(queries, keys, causal)
  return function()
    local options = { dtype = "bf16", requires_grad = true }
    local q, k = gh.full({ 1, 2, queries, 64 }, 4, options), gh.full({ 1, 2, keys, 64 }, -4, options)
    local v = gh.full({ 1, 2, keys, 64 }, 1, options)
    gh.ops.attention(q, k, v, { causal = causal }):sum():backward()
    local label = ("%d queries and %d keys%s, the gradient of "):format(queries, keys, causal and ", causal" or "")
    expect.close(q.grad, gh.zeros_like(q), { atol = 1 }, label .. "q")
    expect.close(k.grad, gh.zeros_like(k), { atol = 1 }, label .. "k")
    expect.close(v.grad:to("f32"):sum(2), gh.full({ 1, 2, 64 }, queries), { rtol = LIMITS.bf16 }, label .. "v")
  end
end

local LOW_SCORES = {
  low_scores(192, 192, false),
  low_scores(192, 192, true),
  low_scores(40, 64, true),
  low_scores(100, 100, false),
  low_scores(1, 128, false),
  low_scores(3, 128, false),
}

---@param limit number
---@return function
local function large_product(limit)
  return function()
    local a, b = gh.randn({ 256, 512 }), gh.randn({ 384, 512 })
    expect.near(a:linear(b), a:to("cpu"):linear(b:to("cpu")), limit, "a product of 256 x 512 by 512 x 384")
    local shifted = gh.randn({ 256, 513 }):slice(1, 1)
    expect.near(shifted:linear(b), shifted:to("cpu"):linear(b:to("cpu")), limit, "the same, one element off alignment")
    local reason = ffi.string(devices.get().info.product_reason)
    expect.that(reason == "", "%s", reason)
  end
end

---@type gpuhost.SelfCheck[]
return {
  { name = "attention by matmul", attention = "matmul", parts = attention_parts({ "bf16", "f16", "f32" }, SHAPES) },
  { name = "attention fused", attention = "fused", parts = attention_parts({ "bf16", "f16" }, SHAPES) },
  { name = "attention of a few queries", parts = attention_parts({ "bf16", "f16", "f32" }, FEW_QUERIES) },
  { name = "attention repeats", parts = { attention_repeats } },
  { name = "attention with very low scores", parts = LOW_SCORES },
  { name = "products in full f32", parts = { large_product(1e-5) } },
  { name = "products in TF32", tf32 = true, parts = { large_product(2e-3) } },
}
