-- --by kind: a row for each kind of kernel. A trace without kernels has its operators' time on the host instead.
local costs = require("gpuhost.costs")
local kinds = require("gpuhost.report.kinds")
local measures = require("gpuhost.report.measures")
local tables = require("gpuhost.base.tables")

---@param tree gpuhost.CallTree
---@param row_of fun(kind: string): table
local function add_operators(tree, row_of)
  for _, site in ipairs(tree.sites) do
    if site.kind == "op" then
      local row = row_of(costs.kind_of((site.unit or site).name) or "other")
      row.self_host_ns = (row.self_host_ns or 0) + (site.self_host_ns or 0)
      if site == site.unit or not site.unit then
        row.calls = row.calls + site.calls
      end
      if site == site.unit then
        row.flops, row.bytes =
          row.flops and site.flops and row.flops + site.flops, row.bytes and site.bytes and row.bytes + site.bytes
        row.has_work = true
      end
    end
  end
end

---@type gpuhost.Grouping
return {
  title = "Kind",
  tab = "Kinds",
  keys = tables.words(
    "name calls self_device_ns total_device_ns avg_device_ns self_device_share self_host_ns self_host_share "
      .. "flops bytes gflop_per_s gb_per_s modelled_ns floor_ns headroom_ns bound"
  ),
  columns = "self_host_share self_host_ns self_device_share self_device_ns calls:1 gflop_per_s:3 gb_per_s:4 "
    .. "modelled_ns:2 floor_ns headroom_ns bound:1",
  needs = "(SELECT 1 FROM kernel_events UNION ALL SELECT 1 FROM op_events)",
  sort = "self_device_ns",
  hides_blank_columns = true,
  none = "No kernel was traced.",
  diff = {},
  rows = function(built, _, tree)
    local rows, by_kind, kind_of = {}, {}, kinds.classifier(built.run)
    local function row_of(kind)
      if not by_kind[kind] then
        by_kind[kind] = measures.kernel_row(kind)
        rows[#rows + 1] = by_kind[kind]
      end
      return by_kind[kind]
    end
    for _, kernels in ipairs(tree.kernels) do
      local row = row_of(kind_of(kernels.name, kernels.site))
      row.calls, row.self_device_ns = row.calls + kernels.calls, row.self_device_ns + kernels.device_ns
      measures.add_shares(row, kernels)
    end
    if not tree.kernels[1] and built.run.tool.unrecorded.cpu_kernels then
      add_operators(tree, row_of)
    end
    return measures.derive(built, rows)
  end,
}
