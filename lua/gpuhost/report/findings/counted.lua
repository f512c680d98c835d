-- The findings of a run's counts by line, for the kernels that waste most.
local source_counts = require("gpuhost.report.source_counts")
local source_lines = require("gpuhost.report.findings.source_lines")
local wording = require("gpuhost.report.findings.wording")

local counted = {}

local MOST_FINDINGS = 4

---@param evidence table<string, any>
---@return number
local function waste_of(evidence)
  return source_counts.excess(evidence, "sectors")
    or source_counts.excess(evidence, "wavefronts")
    or evidence.divergent_branches
end

---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return gpuhost.Finding[]
function counted.find(built, file, tree)
  built.counted = built.counted or source_counts.read(file, tree)
  local found = {}
  for _, kernel in ipairs(built.counted) do
    for _, finding in ipairs(source_lines.of(kernel.lines, kernel.totals)) do
      finding.text = ("in %s, %s"):format(wording.short(kernel.short_name), finding.text)
      finding.evidence.kernel = kernel.name
      found[#found + 1] = finding
    end
  end
  table.sort(found, function(a, b)
    local x, y = waste_of(a.evidence), waste_of(b.evidence)
    return x > y or x == y and a.text < b.text
  end)
  return { unpack(found, 1, math.min(#found, MOST_FINDINGS)) }
end

return counted
