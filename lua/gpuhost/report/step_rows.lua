-- Steps in the report by range: a row each, ahead of the ranges, which are added up over all steps.
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local step_rows = {}

---Puts the steps first. A lone step has nothing to be told from, so it has a row only if the hooks chose it, or
---nothing else has one.
---@param rows table[] those of steps have `step`
---@param run table<string, any> its facts
---@return table[]
function step_rows.lead(rows, run)
  local of_steps, others = {}, {}
  for _, row in ipairs(rows) do
    table.insert(row.step and of_steps or others, row)
  end
  local is_lone = #of_steps == 1
    and #others > 0
    and not of_steps[1].self_device_ns
    and not (run.profile_hooks or run.tool.unrecorded.script)
  return is_lone and others or tables.join(of_steps, others)
end

---A GPU may go on after the host has left the step.
---@param row table
---@return number
local function time_of(row)
  return math.max(row.total_host_ns or 0, row.total_device_ns or 0)
end

---@param rows table[]
---@param keeps_order boolean? otherwise the slowest comes first
---@return table[]
local function ranked_steps(rows, keeps_order)
  local ranked = tables.filter(rows, function(row)
    return row.step
  end)
  if not keeps_order then
    table.sort(ranked, function(a, b)
      return time_of(a) > time_of(b) or time_of(a) == time_of(b) and a.step < b.step
    end)
  end
  return ranked
end

---The steps that --top cuts. They are counted apart from the ranges, so that neither crowds the other out.
---@param rows table[]
---@param top integer?
---@param is_sorted boolean by --sort
---@return table[]
function step_rows.beyond(rows, top, is_sorted)
  local ranked, cut = ranked_steps(rows, is_sorted), {}
  for i = (top or 0) > 0 and top + 1 or #ranked + 1, #ranked do
    cut[#cut + 1] = ranked[i]
  end
  return cut
end

---How long the steps took, and which was slowest.
---@param rows table[] all rows, before any is cut
---@param options gpuhost.ReportOptions
---@return string[]? phrases nil for fewer than two steps
function step_rows.summary(rows, options)
  local ranked, top = ranked_steps(rows), options.top or 0
  if #ranked < 2 then
    return nil
  end
  local slowest, median_ns = ranked[1], time_of(ranked[math.floor(#ranked / 2) + 1])
  local shown = top > 0 and #ranked > top and (" (%d%s shown)"):format(top, options.sort and "" or " slowest") or ""
  return {
    text.counted(#ranked, "step") .. shown,
    "median " .. text.duration(median_ns),
    ("slowest is %s at %s"):format(slowest.name, text.duration(time_of(slowest)))
      .. (median_ns > 0 and (" (%.2fx)"):format(time_of(slowest) / median_ns) or ""),
    ("--in %s looks inside"):format(text.shell_word(slowest.name)),
  }
end

return step_rows
