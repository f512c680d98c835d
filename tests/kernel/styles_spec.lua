local gh = require("gpuhost")
local t = require("tests.support")

local function kernel(file, name)
  return gh.kernel({ file = "../support/styles/" .. file }, name)
end

local function running_sums(list, period)
  local sums = {}
  for i, value in ipairs(list) do
    sums[i] = value + ((i - 1) % period > 0 and sums[i - 1] or 0)
  end
  return sums
end

local function sorted(values)
  local list = values:tolist()
  table.sort(list)
  return list
end

describe("on the cpu, a kernel with", function()
  it("cooperative groups", function()
    local x, total, y = gh.randn({ 384 }), gh.zeros({}), gh.empty({ 384 })
    kernel("groups.cu", "tiled_sum"):launch({ grid = 3, block = 128 }, x, total, 300)
    t.all_close(total, x:slice(0, 0, 300):sum(), { atol = 1e-4 })
    kernel("groups.cu", "scan_by_eights"):launch({ grid = 3, block = 128 }, x, y)
    t.all_close(y, running_sums(x:tolist(), 8), { atol = 1e-5 })

    local count = gh.zeros({}, { dtype = "i32" })
    kernel("groups.cu", "keep_positive"):launch({ grid = 4, block = 96 }, x, y, count)
    assert.same({ unpack(sorted(x), 385 - count:item()) }, sorted(y:slice(0, 0, count:item())))
    assert.equal(x:gt(0):sum():item(), count:item())
  end)

  it("a barrier of the whole grid", function()
    local x = gh.arange(20 * 64):to("f32")
    kernel("groups.cu", "rotate"):launch({ grid = 20, block = 64 }, x, 3)
    for i, value in ipairs(x:tolist()) do
      assert.equal((i + 2) % 1280, value)
    end
  end)

  it("CUB", function()
    local x, ordered, running, sums = gh.randn({ 500 }), gh.empty({ 500 }), gh.empty({ 500 }), gh.empty({ 2 })
    kernel("cub_blocks.cu", "sort_scan_and_sum"):launch({ grid = 1, block = 128 }, x, ordered, running, sums, 500)
    assert.same(sorted(x), ordered:tolist())
    t.all_close(running, running_sums(sorted(x), 500), { atol = 1e-3 })
    t.all_close(sums, { x:slice(0, 0, 100):sum():item(), x:slice(0, 0, 16):sum():item() }, { atol = 1e-4 })
  end)

  for _, case in ipairs({
    { "with_wmma<__half, 16, 16>", "f16", 16, 16 },
    { "with_wmma<__nv_bfloat16, 32, 8>", "bf16", 32, 8 },
    { "with_mma", "f16", 16, 8 },
  }) do
    local name, dtype, rows, columns = unpack(case)
    it("tensor cores, " .. name, function()
      local a, b, c = gh.randn({ 64, 48 }):to(dtype), gh.randn({ 32, 48 }):to(dtype), gh.empty({ 64, 32 })
      kernel("tensor_cores.cu", name):launch({ grid = { 32 / columns, 64 / rows }, block = 32 }, a, b, c, 32, 48)
      t.all_close(c, 2 * a:to("f32"):matmul(b:to("f32"):t()), { scaled = 1e-6 })
    end)
  end

  for name, threads in pairs({ with_groups = 128, with_pipeline = 128, with_barrier = 128, with_producers = 256 }) do
    it("a pipeline, " .. name, function()
      local x, y = gh.randn({ 10, 128 }), gh.empty({ 128 })
      kernel("pipelines.cu", name):launch({ grid = 1, block = threads }, x, y, 10)
      t.all_close(y, x:sum(0):index_select(0, 127 - gh.arange(128)), { atol = 1e-5 })
    end)
  end

  it("a whole program around it", function()
    local areas, y = kernel("program/src/main.cu", "areas"), gh.empty({ 10 })
    areas:launch({ grid = 1, block = 10 }, y)
    assert.same({ 0, 10, 200, 4, 40, 2500, 6, 1690, 800, 1156 }, y:tolist())
    areas:launch({ grid = 1, block = 1 }, y)
    assert.equal(1, y:tolist()[1])
    assert.is_true(areas:info().registers > 0)
  end)
end)
