local t = require("tests.support")

local BENCH = "gpuhost run bench_ops.lua -d cuda --format json --op matmul --shape 8x16,16x8 -w 1 -i 3 -b "

describe("bench_ops.lua on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  it("times both passes in each mode, and under continuous takes one mean as PARAM does", function()
    for mode, expected in pairs({
      discrete = { "matmul_backward", 3, 1 },
      continuous_events = { "matmul_backward", 3, 1 },
      kernel = { "matmul_backward", 3, 1 },
      graph = { "matmul_forward_backward", 3, 1 },
      continuous = { "matmul_forward_backward", 1, 3 },
    }) do
      local rows = folder:json(BENCH .. "--cuda-l2-cache on --exec-mode " .. mode).rows
      assert.equal(2 * 8 * 16 * 8, rows[1].flops)
      assert.same(expected, { rows[2].name, rows[2].samples, rows[2].batch })
      assert.is_true(rows[2].median_ns > 0, mode)
    end
  end)
end)
