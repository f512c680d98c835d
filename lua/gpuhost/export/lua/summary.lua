-- Says in words what an exported script covers, and what it leaves out.
local reasons = require("gpuhost.export.lua.reasons")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local summary = {}

local MOST_REASONS, MOST_NAMES, NAME_WIDTH = 6, 4, 50
local NAMED_SHARE = 0.001 -- A smaller gap is listed without its share.

---@param ns number
---@param found gpuhost.Survey
---@return string
function summary.share(ns, found)
  local percent = text.percent(ns / found.total_ns)
  return percent == "0.0%" and "under 0.1%" or percent == "100.0%" and ns < found.total_ns and "over 99.9%" or percent
end

---@param gaps gpuhost.SurveyedGap[] with one reason
---@param found gpuhost.Survey
---@return string
local function listing(gaps, found)
  local names = {}
  for i = 1, math.min(#gaps, MOST_NAMES) do
    local name = text.shorten(text.printable(gaps[i].name), NAME_WIDTH)
    names[i] = gaps[2]
        and gaps[i].ns >= NAMED_SHARE * found.total_ns
        and ("%s (%s)"):format(name, summary.share(gaps[i].ns, found))
      or name
  end
  return table.concat(names, ", ") .. (#gaps > #names and (" and %d more"):format(#gaps - #names) or "")
end

---@param found gpuhost.Survey
---@return gpuhost.SurveyedGap[][] the gaps that share a reason, the costliest group first
local function by_reasons(found)
  local groups, by_reason, ranks = {}, {}, {}
  for _, gap in ipairs(found.gaps) do
    if not by_reason[gap.reason] then
      by_reason[gap.reason] = {}
      groups[#groups + 1] = by_reason[gap.reason]
    end
    table.insert(by_reason[gap.reason], gap)
  end
  for i, group in ipairs(groups) do
    ranks[group] = { -tables.sum(group, "ns"), i }
  end
  tables.sort_by_ranks(groups, ranks)
  return groups
end

---Why a trace gives no case at all. Missing shapes come first, since the user can mend that.
---@param found gpuhost.Survey
---@return string
function summary.cause(found)
  local groups = by_reasons(found)
  local group = tables.find(groups, function(gaps)
    return gaps[1].reason == reasons.NO_SHAPES
  end) or groups[1]
  if not group or not groups[2] and group[1].reason == reasons.NO_OPERATOR then
    return reasons.NO_OPERATORS
  end
  return group[1].reason == reasons.NO_SHAPES and reasons.NO_SHAPES or summary.gaps(found)[1]
end

---What could not be expressed: a sentence for each reason, the costliest first.
---@param found gpuhost.Survey
---@return string[]
function summary.gaps(found)
  local groups, lines = by_reasons(found), {}
  for i = 1, math.min(#groups, MOST_REASONS) do
    local share = summary.share(tables.sum(groups[i], "ns"), found)
    lines[i] = ("%s in %s: %s"):format(share, listing(groups[i], found), groups[i][1].reason)
  end
  local rest = {}
  for i = MOST_REASONS + 1, #groups do
    rest = tables.join(rest, groups[i])
  end
  if rest[1] then
    lines[#lines + 1] = ("%s in %s: other reasons"):format(
      summary.share(tables.sum(rest, "ns"), found),
      listing(rest, found)
    )
  end
  return lines
end

---What the chosen cases cover, as sentences without their full stops.
---@param found gpuhost.Survey
---@param chosen gpuhost.SurveyedCase[] the first of its cases
---@return string[]
function summary.coverage(found, chosen)
  local covered_ns = tables.sum(chosen, "ns")
  local basis = found.is_host_time and "in operators on the host" or "of launched kernel time"
  local lines = {
    ("%s %s %s of the %s %s"):format(
      text.counted(#chosen, "case"),
      chosen[2] and "cover" or "covers",
      summary.share(covered_ns, found),
      text.duration(found.total_ns),
      basis
    ),
  }
  local approximate = tables.filter(chosen, function(case)
    return case.approximate
  end)
  if approximate[1] then
    local sentence = "%s of that time is in %s that may differ from the trace, as `approximate` says in the script"
    local share = summary.share(tables.sum(approximate, "ns"), found)
    lines[#lines + 1] = sentence:format(share, text.counted(#approximate, "case"))
  end
  if found.cases[#chosen + 1] then
    local left_out = text.counted(#found.cases - #chosen, "smaller case")
    local share = summary.share(tables.sum(found.cases, "ns") - covered_ns, found)
    lines[#lines + 1] = ("--top 0 adds %s, with %s"):format(left_out, share)
  end
  if found.earlier_ns > 0 then
    local sentence = "%s of kernels were launched before the capture, have no operators, and are not counted"
    lines[#lines + 1] = sentence:format(text.duration(found.earlier_ns))
  end
  return lines
end

return summary
