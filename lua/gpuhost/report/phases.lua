-- Adds up a serving trace's steps by phase.
local call_tree = require("gpuhost.report.call_tree")
local measures = require("gpuhost.report.measures")
local serving = require("gpuhost.report.serving")

local phases = {}

---A step inside another counts once.
---@param tree gpuhost.CallTree
---@return table[] rows in the order of serving.PHASES
function phases.rows(tree)
  local by_phase, is_inside, rows = {}, {}, {}
  for _, site in ipairs(tree.sites) do
    local step = not is_inside[site.parent] and serving.step_named(site.name)
    is_inside[site] = is_inside[site.parent] or step ~= nil
    if step then
      local row = by_phase[step.phase]
      if not row then
        row = measures.site_row(step.phase)
        by_phase[step.phase], row.requests, row.tokens = row, 0, 0
      end
      row.calls = row.calls + site.calls
      row.requests = call_tree.add_known(row.requests, step.requests and step.requests * site.calls)
      row.tokens = call_tree.add_known(row.tokens, step.tokens and step.tokens * site.calls)
      measures.add_totals(row, site)
    end
  end
  for _, phase in ipairs(serving.PHASES) do
    rows[#rows + 1] = by_phase[phase]
  end
  return rows
end

return phases
