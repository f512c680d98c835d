-- The ranges of PyTorch's emit_nvtx() in a trace of Nsight Systems.
local gh = require("gpuhost")
local nsight = require("tests.support.nsight_fixtures")
local t = require("tests.support")
local trace_folder = require("tests.support.trace_folder")

describe("emit_nvtx's ranges", function()
  local folder = trace_folder(teardown)

  it("become operators, with shapes and the backward pass's links", function()
    local export = nsight.export()
    local function range(name, from, to, thread)
      export:nvtx({ process = 1, thread = thread or 1, name = name, from = from, to = to })
    end
    range("epoch 1, batch 2", 0, 5000)
    range("my range, op_id = 1", 5, 900)
    for i = 1, 2 do
      local at = 100 * i
      range(
        ("aten::mm, seq = %d, op_id = %d, sizes = [[2, 3], [3, 5]], input_op_ids = [(0,-1)]"):format(i, i),
        at,
        at + 50
      )
      export:kernel({ process = 1, thread = 1, from = at + 1, to = at + 2, name = "gemm", start = at + 10, ns = 7 })
    end
    range("autograd::engine::evaluate_function: MmBackward0, op_id = 8", 1000, 1100, 2)
    range("MmBackward0, seq = 2, op_id = 9", 1010, 1090, 2)
    export:kernel({ process = 1, thread = 2, from = 1020, to = 1030, name = "gemm", start = 1040, ns = 30 })
    local file = gh.open(export:write(folder:path("trace")))

    assert.same({ ["aten::mm"] = 14, MmBackward0 = 30 }, t.values(file:report(), "self_device_ns"))
    assert.same({ "[[2,3],[3,5]]", "[[2,3],[3,5]]" }, t.column(file, "SELECT shapes FROM ops WHERE name = 'aten::mm'"))
    assert.same({ "epoch 1, batch 2", "my range" }, t.column(file, "SELECT name FROM ranges ORDER BY start_ns"))
    local forward = file:report({ by = "forward" }).rows[1]
    assert.same({ "aten::mm", 30 }, { forward.name, forward.backward_device_ns })
  end)
end)
