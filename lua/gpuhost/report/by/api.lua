-- --by api: a row for each function of the GPU's API that was called.
local measures = require("gpuhost.report.measures")
local text = require("gpuhost.base.text")

---@type gpuhost.Grouping
return {
  title = "API call",
  tab = "API calls",
  keys = { "name", "calls", "self_host_ns", "total_host_ns", "avg_host_ns", "max_host_ns", "self_host_share" },
  columns = "self_host_share self_host_ns avg_host_ns:1 max_host_ns:2 calls",
  headings = { max_host_ns = { "Max host", text.duration } },
  needs = "api_calls",
  sort = "self_host_ns",
  none = "No GPU API call was traced.",
  rows = function(built, _, tree)
    local rows, by_name = {}, {}
    for _, call in ipairs(tree.calls) do
      if call.kind == "api" then
        local row = by_name[call.name] or { name = call.name, calls = 0, self_host_ns = 0, max_host_ns = 0 }
        if row.calls == 0 then
          rows[#rows + 1], by_name[call.name] = row, row
        end
        row.calls, row.self_host_ns = row.calls + call.calls, row.self_host_ns + call.total_ns
        row.total_host_ns, row.max_host_ns = row.self_host_ns, math.max(row.max_host_ns, call.max_ns or 0)
      end
    end
    return measures.derive(built, rows)
  end,
}
