-- What one kernel's counts by line say is wrong with it. docs/reference/analyses.md gives the rules.
local source_counts = require("gpuhost.report.source_counts")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local wording = require("gpuhost.report.findings.wording")

local source_lines = {}

-- Accesses that are only misaligned take 5 sectors for 4, and stay below this ratio.
local LEAST_RATIO, LEAST_WASTE = 4 / 3, 16
local LEAST_DIVERGENT_SHARE = 1 / 32
local MOST_LINES, LEAST_LINE_SHARE = 3, 0.1

---The lines with most of something, the worst first.
---@param lines gpuhost.LineCounts[]
---@param amount_of fun(line: gpuhost.LineCounts): number?
---@return gpuhost.LineCounts[]
local function worst(lines, amount_of)
  local ranked, total = {}, 0
  for i, line in ipairs(lines) do
    ranked[i] = { line = line, amount = amount_of(line) or 0, position = i }
    total = total + ranked[i].amount
  end
  table.sort(ranked, function(a, b)
    return a.amount > b.amount or a.amount == b.amount and a.position < b.position
  end)
  local chosen = {}
  for i = 1, math.min(#ranked, MOST_LINES) do
    if ranked[i].amount > 0 and (i == 1 or ranked[i].amount >= LEAST_LINE_SHARE * total) then
      chosen[i] = ranked[i].line
    end
  end
  return chosen
end

---Such as " at k.cu:55 and 59"; empty if no line is known.
---@param lines gpuhost.LineCounts[]
---@return string
local function at(lines)
  local places, last_file = {}, nil
  for _, line in ipairs(tables.filter(lines, source_counts.place)) do
    local file = assert(line.file)
    places[#places + 1] = ("%s%d"):format(
      file == last_file and "" or wording.short(file:match("[^/]*$")) .. ":",
      line.line
    )
    last_file = file
  end
  local last = table.remove(places)
  return not last and "" or " at " .. (places[1] and table.concat(places, ", ") .. " and " or "") .. last
end

---@param ratio number
---@return string
local function rounded(ratio)
  return (("%.1f"):format(ratio):gsub("%.0$", ""))
end

---@param lines gpuhost.LineCounts[]
---@param totals gpuhost.Counts
---@param key "sectors"|"wavefronts"
---@return gpuhost.LineCounts[]? culprits nil unless the kernel wastes enough
---@return table<string, number> evidence
local function wasteful(lines, totals, key)
  local count, ideal = totals[key] or 0, totals["ideal_" .. key] or 0
  local evidence = { [key] = count, ["ideal_" .. key] = ideal, ratio = count / ideal }
  if ideal == 0 or count < LEAST_RATIO * ideal or count - ideal < LEAST_WASTE then
    return nil, evidence
  end
  return worst(lines, function(line)
    return source_counts.excess(line, key)
  end), evidence
end

---@param id string
---@param said string
---@param evidence table<string, number>
---@param culprits gpuhost.LineCounts[]
---@return gpuhost.Finding
local function finding(id, said, evidence, culprits)
  return { id = id, text = said, evidence = evidence, where = { line = source_counts.place(culprits[1] or {}) } }
end

---@param lines gpuhost.LineCounts[]
---@param totals gpuhost.Counts
---@return gpuhost.Finding?
local function uncoalesced(lines, totals)
  local culprits, evidence = wasteful(lines, totals, "sectors")
  if not culprits then
    return nil
  end
  local said = "uncoalesced global accesses%s make the kernel touch %s times the ideal sectors (%s for %s); have "
    .. "neighbouring threads access neighbouring addresses, by another layout or through shared memory"
  said = said:format(
    at(culprits),
    rounded(evidence.ratio),
    text.number(evidence.sectors),
    text.number(evidence.ideal_sectors)
  )
  return finding("uncoalesced", said, evidence, culprits)
end

---@param lines gpuhost.LineCounts[]
---@param totals gpuhost.Counts
---@return gpuhost.Finding?
local function bank_conflicts(lines, totals)
  local culprits, evidence = wasteful(lines, totals, "wavefronts")
  if not culprits then
    return nil
  end
  local guilty = {}
  for _, line in ipairs(tables.filter(culprits, source_counts.place)) do
    source_counts.add(guilty, line)
  end
  if (guilty.ideal_wavefronts or 0) > 0 then
    evidence.ways = guilty.wavefronts / guilty.ideal_wavefronts
  end
  local said = "%sbank conflicts%s make the kernel take %s times the ideal wavefronts of shared memory (%s for %s); "
    .. "pad the array's rows, or swizzle its indices"
  said = said:format(
    evidence.ways and rounded(evidence.ways) .. "-way " or "",
    at(culprits),
    rounded(evidence.ratio),
    text.number(evidence.wavefronts),
    text.number(evidence.ideal_wavefronts)
  )
  return finding("bank_conflicts", said, evidence, culprits)
end

---@param lines gpuhost.LineCounts[]
---@param totals gpuhost.Counts
---@return gpuhost.Finding?
local function divergence(lines, totals)
  local count, instructions = totals.divergent_branches or 0, totals.instructions or 0
  if instructions == 0 or count < LEAST_WASTE or count < LEAST_DIVERGENT_SHARE * instructions then
    return nil
  end
  local culprits = worst(lines, function(line)
    return line.divergent_branches
  end)
  local said = "warps diverge%s, %s times in all or once in %.0f instructions; have the 32 threads of a warp take the "
    .. "same branch, or replace the branch by a select"
  said = said:format(at(culprits), text.number(count), instructions / count)
  return finding("divergence", said, { divergent_branches = count, instructions = instructions }, culprits)
end

---@param lines gpuhost.LineCounts[] of one kernel, with plain numbers
---@param totals gpuhost.Counts? by default, the sums of the lines
---@return gpuhost.Finding[] none for a kernel that wastes little
function source_lines.of(lines, totals)
  if not totals then
    totals = {}
    for _, line in ipairs(lines) do
      source_counts.add(totals, line)
    end
  end
  local found = {}
  for _, rule in ipairs({ uncoalesced, bank_conflicts, divergence }) do
    found[#found + 1] = rule(lines, totals)
  end
  return found
end

return source_lines
