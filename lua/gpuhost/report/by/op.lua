-- --by op: a row for each operator's name.
local measures = require("gpuhost.report.measures")

---@type gpuhost.Grouping
return {
  title = "Operator",
  tab = "Operators",
  keys = { "name", "shapes", unpack(measures.KEYS) },
  columns = "self_host_share:10 self_host_ns:5 total_host_ns:9 avg_host_ns:11 self_device_share self_device_ns "
    .. "total_device_ns:8 avg_device_ns:7 allocated_bytes:6 calls gflop_per_s:2 gb_per_s:3 "
    .. "floor_ns:1 headroom_ns:4 bound:4",
  needs = "ops",
  sort = "self_device_ns",
  none = measures.no_operators,
  is_plotted = true,
  diff = { view = "ops", has_own_calls = true },
  rows = function(built, _, tree)
    return measures.of_operators(built, tree, function(site)
      return site.name
    end)
  end,
}
