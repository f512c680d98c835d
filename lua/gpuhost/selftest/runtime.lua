-- Checks of what surrounds the operators: transfers, the error slot, random numbers, streams and large offsets.
local expect = require("gpuhost.selftest.expect")
local gh = require("gpuhost")

local CPU = { device = "cpu" }

local function round_trip()
  local count = 5 * 2 ^ 20 + 3 -- More than the ring of pinned memory holds.
  local values = gh.arange(count, { device = "cpu", dtype = "i32" })
  expect.close(values:to(gh.device().name), values, {}, "a copy to the device and back")
  local small = {}
  for i = 1, 100 do
    small[i] = gh.tensor({ i, -i })
  end
  expect.close(gh.stack(small):select(1, 0), gh.arange(1, 101, { device = "cpu", dtype = "f32" }), {}, "small copies")
end

local function bad_index()
  for _, index in ipairs({ 7, -2 }) do
    expect.error(("index %d is out of range [0, 3)"):format(index), function()
      gh.ops.embedding(gh.tensor({ 1, index }, { dtype = "i64" }), gh.ones({ 3, 8 }))
      gh.sync()
    end)
  end
  gh.sync()
end

---Checks that the device and the cpu make the very same tensors from one seed.
---@param dtypes gpuhost.Dtype[]
---@param make fun(options: table): gpuhost.Tensor[]
local function expect_same_draws(dtypes, make)
  for _, dtype in ipairs(dtypes) do
    gh.manual_seed(7)
    local got = make({ dtype = dtype, device = gh.device().name })
    gh.manual_seed(7)
    for i, expected in ipairs(make({ dtype = dtype, device = "cpu" })) do
      expect.close(got[i], expected, {}, ("draw %d in %s"):format(i, dtype))
    end
  end
end

local function random_numbers()
  expect_same_draws({ "f32", "bf16", "f16", "i32", "i64" }, function(options)
    local is_float = not options.dtype:match("^i")
    return {
      gh.randint(-5, 90, { 4099 }, options),
      gh.arange(3, 200, 7, options),
      is_float and gh.rand({ 4099 }, options) or nil,
      is_float and gh.randn({ 4099 }, options) or nil,
      is_float and gh.zeros({ 12 }, options):slice(0, 1):normal_(2, 3) or nil,
    }
  end)
end

local function samples()
  expect_same_draws({ "f32", "bf16", "f16" }, function(options)
    local weights = gh.rand({ 2, 2051 }, options)
    local unaligned = weights:select(0, 1)
    return {
      weights:multinomial(9),
      weights:multinomial(9, { replacement = true }),
      weights:dropout(0.3),
      unaligned:dropout(0.3),
    }
  end)
end

local function streams()
  local side, main = gh.stream(), gh.current_stream()
  local x = gh.full({ 2 ^ 16 }, 3)
  local start = gh.event():record()
  side:wait(start)
  local y = side:run(function()
    return (x * x + 1)
  end)
  x:free()
  gh.full({ 2 ^ 16 }, -1) -- This would take x's memory, were the other stream's use of it forgotten.
  gh.current_stream():synchronize()
  local finish = gh.event():record(side)
  main:wait(finish)
  expect.close(y - 10, gh.zeros({ 2 ^ 16 }, CPU), {}, "work that crossed two streams")
  expect.that(finish:query() and start:elapsed_ms(finish) >= 0, "the events are not in order")
end

---An operator case's gradient always arrives contiguous.
local function transposed_gradients()
  for _, op in ipairs({ "relu", "tanh", "sigmoid" }) do
    local grads = {}
    for side, device in ipairs({ gh.device().name, "cpu" }) do
      gh.manual_seed(2)
      local x = gh.randn({ 5, 8 }, { device = device, requires_grad = true })
      gh.ops[op](x):t():backward({ grad = gh.randn({ 8, 5 }, { device = device }) })
      grads[side] = x.grad
    end
    expect.near(grads[1], grads[2], 1e-6, op)
  end
end

local ROW_ELEMENTS, LARGE_BYTES = 2 ^ 30 + 8, 7 * 2 ^ 30

---Rows that lie over 2^31 elements, and 2^32 bytes, from the first. Only their first columns are touched.
local function large_offsets()
  local rows = gh.empty({ 3, ROW_ELEMENTS }, { dtype = "bf16" })
  for _, width in ipairs({ 16, 13 }) do
    local values = gh.randn({ 3, width }, { dtype = "bf16", device = "cpu" })
    local far = rows:slice(1, 16 - width, 16):copy_(values:to(rows.device))
    local index = gh.tensor({ 2, 0 }, { dtype = "i32", device = "cpu" })
    expect.close(far:index_select(0, index:to(rows.device)), values:index_select(0, index), {}, "index_select")
    expect.close(far:max(0), values:max(0), {}, "max over rows")
    expect.close(far:max(1), values:max(1), {}, "max along rows")
    expect.close(far:neg_(), values:neg_(), {}, "neg_")
    expect.near(far:softmax(-1), values:softmax(-1), 1e-2, "softmax")
  end
end

---@type gpuhost.SelfCheck[]
return {
  { name = "transfers", parts = { round_trip } },
  { name = "a bad index", parts = { bad_index } },
  { name = "random numbers", parts = { random_numbers } },
  { name = "multinomial and dropout", parts = { samples } },
  { name = "streams and events", parts = { streams } },
  { name = "transposed gradients", parts = { transposed_gradients } },
  { name = "offsets beyond 32 bits", parts = { large_offsets }, least_bytes = LARGE_BYTES },
}
