local step_counts = require("tests.support.step_counts")
local t = require("tests.support")

-- A line for each limit that a launch is over, unless the launch is brief.
local function excesses_of(launches)
  local lines = {}
  for _, launch in ipairs(launches) do
    for _, key in ipairs(step_counts.is_brief(launch) and {} or step_counts.excesses(launch)) do
      lines[#lines + 1] = ("%s: %s %.2f, on %s"):format(launch.kernel, key, launch.ratios[key], launch.tensors)
    end
  end
  return lines
end

local function kernels_held_to_limits(launches)
  local names = {}
  for _, launch in ipairs(launches) do
    names[#names + 1] = not step_counts.is_brief(launch) and launch.kernel or nil
  end
  return names
end

describe("the counts of the built-in kernels", function()
  for _, step in ipairs(step_counts.STEPS) do
    it("are within the limits in a step of " .. step.name, function()
      local launches = step_counts.of_step(step.name)
      assert.is_true(#kernels_held_to_limits(launches) > 0)
      assert.same({}, excesses_of(launches))
    end)
  end

  it("have the bytes that a kernel must move, and are over the limits where it wastes", function()
    local launches = step_counts.of_code([[
      local x = bf16(4096, 1024)
      x:add(bf16(1024))
      x:slice(1, 0, 1024, 2):neg()
      x:slice(0, 0, 1):slice(1, 0, 1024, 2):neg()]])
    assert.near(2 * 4096 * 2048 + 2048, launches[1].bytes, 2048)
    assert.same({}, step_counts.excesses(launches[1]))
    assert.same({ "sectors", "instructions" }, step_counts.excesses(launches[2]))
    assert.same({ "add_bf16", "unary_any" }, kernels_held_to_limits(launches))
  end)

  -- Each case has code, and the kernels of it that are not brief.
  for name, case in pairs({
    ["transposing copies"] = {
      [[
      bf16(4096, 2048):t():contiguous()
      f32(1024, 4096):t():to("bf16")
      bf16(64, 256, 56, 56):channels_last()
      bf16(2 ^ 20, 6):t():contiguous()
      bf16(2048, 2048):t():copy_(bf16(2048, 2048))]],
      "transpose transpose transpose transpose transpose",
    },
    ["comparisons and where"] = {
      [[
      local x, mask = bf16(16, 1024, 1024), gh.empty({ 1024, 1024 }, { dtype = "bool" })
      x:gt(0)
      mask:where(x, 0)
      f32(16, 1024, 1024):le(x)]],
      "gt_vec4 where_vec4 le_vec4",
    },
    ["f16, and f32 beside 16-bit floats"] = {
      [[
      local x = gh.empty({ 8192, 1024 }, { dtype = "f16" })
      x:silu():tanh():mul(f32(1024))
      x:rms_norm(f32(1024)):softmax(-1)]],
      "silu_f16 unary_vec4 binary_vec4 rms_norm_vec4 softmax_vec4",
    },
    ["a soft-capped cross-entropy"] = {
      "bf16(4096, 32768):cross_entropy(gh.zeros({ 4096 }, { dtype = 'i64' }), { softcap = 15 })",
      "cross_entropy_bf16 cross_entropy_finish",
    },
  }) do
    it("are within the limits for " .. name, function()
      local launches = step_counts.of_code(case[1])
      assert.same({}, excesses_of(launches))
      assert.equal(case[2], table.concat(kernels_held_to_limits(launches), " "))
    end)
  end

  it("show a whole block, and not one thread, adding the many sources of one row", function()
    local launches = step_counts.of_code([[
      bf16(4, 8):index_add(0, gh.zeros({ 4096 }, { dtype = "i64" }), bf16(4096, 8))]])
    local by_kernel = t.by_name(launches, "kernel")
    -- Instructions are a warp's. A lone thread would take over 40 for each source, and finding a source's place by
    -- looking at every other source would take 1,000.
    assert.is_true(by_kernel.index_add_bf16.instructions < 10 * 4096)
    assert.is_true(by_kernel.index_sort.instructions < 10 * 4096)
  end)
end)

describe("--by source on the fake GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  it("has the lines of built-in kernels and of a script's, in graphs too", function()
    local file = folder:record([[
local twice = gh.kernel([=[__global__ void twice(float *y) {
  y[2 * threadIdx.x] *= 2;
}]=], "twice")
local x = gh.ones({ 64, 256 })
local graph = gh.graph(function() x:t():contiguous() end)
gh.profile(function()
  x:t():contiguous()
  graph:replay()
  twice:launch({ grid = 1, block = 32 }, x)
end)]])
    local sectors = {}
    for _, row in ipairs(file:report({ by = "source" }).rows) do
      if row.sectors > 0 then
        local path = row.file == "s.lua" and folder:path(row.file) or t.absolute(row.file)
        assert.equal(row.text .. "\n", folder:ok(("sed -n '%ds/^ *//p' '%s'"):format(row.line, path)).out)
        sectors[row.file] = (sectors[row.file] or 0) + row.sectors
      end
    end
    assert.same({ ["host/device/cuda/kernels/transpose.cu"] = 2 * 2 * 64 * 256 * 4 / 32, ["s.lua"] = 16 }, sectors)
  end)
end)
