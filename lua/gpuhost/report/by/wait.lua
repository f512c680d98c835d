-- --by wait: the waits of the host for a GPU, and of one stream for another.
local call_tree = require("gpuhost.report.call_tree")
local columns = require("gpuhost.report.columns")
local dependencies = require("gpuhost.report.dependencies")
local kernel_names = require("gpuhost.report.kernel_names")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

---@param graph gpuhost.Dependencies
---@param wait any a gh_wait
---@return table row
---@return gpuhost.Site?
local function row_of(graph, wait)
  local call, waiter = graph.labels[wait.call_label + 1], graph.labels[wait.waiter_label + 1]
  local site = (call or waiter).site
  local operator = call_tree.operator_at(site) or {}
  return {
    name = call and call.name or "(no call)",
    waiter = waiter and kernel_names.short(waiter.name) or "(the host)",
    awaited = kernel_names.short(graph.labels[wait.awaited_label + 1].name),
    operator = operator.name,
    line = operator.source,
    basis = wait.is_known and "known" or "inferred",
    calls = 0,
    held_ns = 0,
  },
    site
end

---@type gpuhost.Grouping
return {
  title = "Call",
  tab = "Waits",
  keys = tables.words("name waiter awaited operator line basis calls held_ns"),
  columns = "held_ns calls waiter awaited basis:1 operator:2 line:3",
  headings = {
    held_ns = { "Held up", text.duration },
    waiter = { "What waited", tostring },
    awaited = { "For", tostring },
    basis = { "Basis", tostring },
    operator = { "Operator", tostring, columns.any_row },
  },
  needs = "api_calls",
  sort = "held_ns",
  ties = "calls",
  sums = { "held_ns", "calls" },
  searched = { "waiter", "awaited", "operator", "line" },
  none = "No wait for a GPU's work was traced.",
  rows = function(built, file, tree)
    if dependencies.obstacle(built.run) then
      return {}
    end
    local graph = dependencies.build({ { file = file, tree = tree, run = built.run } }, {})
    local rows, by_key, by_labels = {}, {}, {}
    for i = 0, graph.summary.wait_count - 1 do
      local wait = graph.summary.waits[i]
      local labels = ("%d %d %d %s"):format(wait.call_label, wait.waiter_label, wait.awaited_label, wait.is_known)
      if by_labels[labels] == nil then
        local row, site = row_of(graph, wait)
        local key =
          table.concat({ row.name, row.waiter, row.awaited, row.basis, row.operator or "", row.line or "" }, "\0")
        by_labels[labels] = (tree.is_whole or site ~= nil and site.is_selected) and (by_key[key] or row)
        if by_labels[labels] == row then
          rows[#rows + 1], by_key[key] = row, row
        end
      end
      local row = by_labels[labels]
      if row then
        row.calls, row.held_ns = row.calls + 1, row.held_ns + tonumber(wait.held_ns)
      end
    end
    graph:free()
    return rows
  end,
}
