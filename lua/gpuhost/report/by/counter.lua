-- --by counter: a row for each kernel and hardware counter. The slowest kernel comes first, and within a kernel the
-- counters that --by kernel shows.
local counters = require("gpuhost.report.counters")

---@type gpuhost.Grouping
return {
  title = "Counter",
  tab = "Counters",
  keys = { "name", "kernel", "unit", "calls", "mean", "min", "max" },
  columns = "mean unit min:2 max:2 calls:1 kernel",
  headings = { kernel = { "Kernel", tostring }, unit = { "Unit", tostring } },
  needs = "counters",
  sums = {},
  searched = { "kernel" },
  none = "This run has no hardware counter; run --ncu collects them.",
  rows = function(_, file, tree)
    local rows, device_ns = counters.read(file, tree), {}
    for _, kernel in ipairs(tree.kernels) do
      device_ns[kernel.name] = (device_ns[kernel.name] or 0) + kernel.device_ns
    end
    for i, row in ipairs(rows) do
      row.mean, row.position = row.total / row.calls, i - (row.kernel_key and #rows or 0)
    end
    table.sort(rows, function(a, b)
      local x, y = device_ns[a.kernel] or 0, device_ns[b.kernel] or 0
      return x > y or x == y and (a.kernel < b.kernel or a.kernel == b.kernel and a.position < b.position)
    end)
    return rows
  end,
}
