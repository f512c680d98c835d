-- --by kernel: a row for each kernel's name.
local columns = require("gpuhost.report.columns")
local counters = require("gpuhost.report.counters")
local measures = require("gpuhost.report.measures")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

-- A row has each of these only if all its launches agree on it.
local LAUNCH_KEYS = { "grid", "block", "registers", "shared_bytes" }

---@param built gpuhost.Report
---@return boolean
local function has_launches(built)
  return built.totals.launch_count ~= 0
end

---@type gpuhost.Grouping
return {
  title = "Kernel",
  tab = "Kernels",
  keys = tables.words(
    "name calls self_device_ns total_device_ns avg_device_ns self_device_share flops bytes gflop_per_s gb_per_s "
      .. "grid block registers shared_bytes compute_share memory_share occupancy short_name"
  ),
  columns = "self_device_share self_device_ns avg_device_ns:3 calls gflop_per_s:1 gb_per_s:2 "
    .. "compute_share:1 memory_share:1 occupancy:2 grid:6 block:7 registers:4 shared_bytes:5",
  headings = {
    grid = { "Grid", tostring, has_launches },
    block = { "Block", tostring, has_launches },
    registers = { "Registers", text.number, has_launches },
    shared_bytes = { "Shared", text.bytes, has_launches },
    compute_share = { "Compute %", text.percent, columns.any_row },
    memory_share = { "Memory %", text.percent, columns.any_row },
    occupancy = { "Occupancy", text.percent, columns.any_row },
  },
  name_width = 64,
  needs = "kernels",
  sort = "self_device_ns",
  ties = "name",
  ignores_owners = true,
  is_plotted = true,
  none = function(built)
    local may_have_operators = built.totals.op_count > 0 or built.run.tool.unrecorded.operators
    return may_have_operators and "No kernel was traced." or measures.no_operators(built)
  end,
  diff = { view = "kernels" },
  rows = function(built, file, tree)
    local rows, by_name = measures.by_kernel(tree.kernels, function(row, kernels)
      for _, key in ipairs(LAUNCH_KEYS) do
        row[key] = (row.calls == 0 or row[key] == kernels[key]) and kernels[key] or nil
      end
    end)
    for _, counter in ipairs(counters.read(file, tree, true)) do
      local row = by_name[counter.kernel]
      if row and counter.kernel_key and counter.weight > 0 then -- Each launch weighs as much as its time.
        row[counter.kernel_key] = counter.weighted / counter.weight / 100
      end
    end
    return measures.derive(built, rows)
  end,
}
