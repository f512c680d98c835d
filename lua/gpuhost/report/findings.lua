-- What a report's figures suggest, each with its evidence. docs/reference/analyses.md gives the rules.
local gaps = require("gpuhost.report.gaps")
local json = require("gpuhost.base.json")
local kernel_names = require("gpuhost.report.kernel_names")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local usage = require("gpuhost.report.usage")

local findings = {}

local MAX_FINDINGS, MIN_KERNELS, MIN_SPAN_NS, NAME_WIDTH = 5, 20, 1e5, 60
local SMALL_KERNEL_NS, SMALL_CPU_KERNEL_NS, LONG_GAP_NS = 50e3, 10e3, 1e6

---@class gpuhost.Finding
---@field id string
---@field text string
---@field evidence table<string, number|string>

---What the rules about one device are given.
---@class gpuhost.Subject
---@field device table one of a report's devices
---@field title string "the GPU", or its name if there are several
---@field span_ns integer the report's time, less that before the device's first work and after its last
---@field of_time string how to speak of that
---@field explain fun(): table[] the rows of the long gaps between the device's work, the longest first

---@param share number
---@return string
local function percent(share)
  return ("%.0f%%"):format(share < 1 and math.min(100 * share, 99) or 100)
end

---Such as "40% of the time".
---@param s gpuhost.Subject
---@param ns number
---@return string
local function share_of(s, ns)
  return percent(ns / s.span_ns) .. " " .. s.of_time
end

---@param name string
---@return string
local function short(name)
  return text.shorten(text.valid_utf8(name), NAME_WIDTH)
end

-- Each rule returns the share of the time that is at stake, a text and its evidence; or nothing.
---@type table<string, fun(subject: gpuhost.Subject): number?, string?, table?>
local GPU_RULES = {}

function GPU_RULES.launch_bound(s)
  local d = s.device
  local idle_ns = d.idle_ns - d.edge_idle_ns
  local is_starved = d.starved_idle_ns >= math.max(0.25 * s.span_ns, 0.5 * idle_ns)
    and d.starved_count >= math.max(MIN_KERNELS, 0.1 * d.kernel_count)
  if is_starved and d.median_kernel_ns < SMALL_KERNEL_NS then
    local in_waits = (", %s in short waits for a launch,"):format(percent(d.starved_idle_ns / s.span_ns))
    local idle = share_of(s, idle_ns) .. (d.starved_idle_ns < 0.9 * idle_ns and in_waits or "")
    local said = "%s was idle %s and the median kernel lasts %s: launch-bound"
    return d.starved_idle_ns / s.span_ns,
      said:format(s.title, idle, text.duration(d.median_kernel_ns)),
      { idle_ns = idle_ns, starved_ns = d.starved_idle_ns, median_kernel_ns = d.median_kernel_ns }
  end
end

---@param gap table
---@return string
local function cause_of(gap)
  if gap.name == gaps.QUEUED then
    return "its next work was queued, and waited for something that was not traced"
  end
  return gap.name == gaps.UNTRACED and "the host ran untraced code" or "the host was in " .. short(gap.name)
end

---The cause that has the most time over some gaps.
---@param rows table[]
---@return { name: string, idle_ns: integer, count: integer }?
local function main_cause(rows)
  local by_name, main = {}, nil
  for _, row in ipairs(rows) do
    local cause = by_name[row.name] or { name = row.name, idle_ns = 0, count = 0 }
    by_name[row.name], cause.idle_ns, cause.count = cause, cause.idle_ns + row.idle_ns, cause.count + 1
    main = main and main.idle_ns >= cause.idle_ns and main or cause
  end
  return main
end

---@param s gpuhost.Subject
---@param least_share number
---@param effect string what the gaps did, before the share
---@return number?, string?, table?
local function long_gaps(s, least_share, effect)
  local idle_ns = s.device.long_idle_ns
  local rows = idle_ns >= least_share * s.span_ns and s.explain() or {}
  local cause = main_cause(rows)
  if cause then
    local said = "gaps of 1 ms or more %s %s; for %s of that, in %s, %s (--by gap)"
    return idle_ns / s.span_ns,
      said:format(
        effect,
        share_of(s, idle_ns),
        text.duration(cause.idle_ns),
        text.counted(cause.count, "gap"),
        cause_of(cause)
      ),
      {
        idle_ns = idle_ns,
        longest_ns = rows[1].idle_ns,
        longest_start_ns = rows[1].start_ns,
        host = cause.name,
        host_ns = cause.idle_ns,
        host_gap_count = cause.count,
      }
  end
end

function GPU_RULES.long_gaps(s)
  return long_gaps(s, 0.15, ("left %s idle"):format(s.title))
end

---@param kind "copy"|"communication"
---@param noun string
---@return fun(subject: gpuhost.Subject): number?, string?, table?
local function exposed(kind, noun)
  return function(s)
    local all_ns, hidden_ns = s.device[kind .. "_ns"], s.device[kind .. "_overlap_ns"]
    if all_ns - hidden_ns >= 0.1 * s.span_ns then
      local said = "%s ran %s and no compute %s: compute hid %s of their %s"
      return (all_ns - hidden_ns) / s.span_ns,
        said:format(s.title, noun, share_of(s, all_ns - hidden_ns), percent(hidden_ns / all_ns), text.duration(all_ns)),
        { [kind .. "_ns"] = all_ns, [kind .. "_overlap_ns"] = hidden_ns }
    end
  end
end

GPU_RULES.exposed_copies = exposed("copy", "copies")
GPU_RULES.exposed_communication = exposed("communication", "communication kernels")

function GPU_RULES.compute_bound(s)
  local d = s.device
  if d.compute_ns >= 0.9 * s.span_ns then
    local said = "%s ran compute kernels %s: only faster or fewer kernels will help"
    return 0.5, said:format(s.title, share_of(s, d.compute_ns)), { compute_ns = d.compute_ns }
  end
end

local CPU_RULES = {}

function CPU_RULES.overhead_bound(s)
  local d = s.device
  if d.busy_ns < 0.5 * s.span_ns and d.median_kernel_ns < SMALL_CPU_KERNEL_NS and d.long_idle_ns < 0.5 * d.idle_ns then
    local said = "kernels ran %s and the median one lasts %s: calling and tracing them costs more than their work"
    return 1 - d.busy_ns / s.span_ns,
      said:format(share_of(s, d.busy_ns), text.duration(d.median_kernel_ns)),
      { busy_ns = d.busy_ns, median_kernel_ns = d.median_kernel_ns }
  end
end

function CPU_RULES.long_gaps(s)
  return long_gaps(s, 0.25, "between kernels took")
end

---@param found table[] added to
---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@param device table
local function add_of_device(found, built, file, tree, device)
  local span_ns = built.window_ns - device.edge_idle_ns
  local is_part = built.options["in"] ~= nil
  if (device.kernel_count or 0) < MIN_KERNELS or span_ns < MIN_SPAN_NS then
    return
  end
  local subject = {
    device = device,
    title = #built.devices > 1 and device.name or "the GPU",
    span_ns = span_ns,
    of_time = span_ns < 0.98 * built.window_ns and ("of the %s from first work to last"):format(text.duration(span_ns))
      or "of the time",
    explain = function()
      local inner = tables.filter(tree.usage.gaps, function(gap)
        return gap.device == device.name and gap.previous_key ~= 0 and gap.next_key ~= 0 and gap.idle_ns >= LONG_GAP_NS
      end)
      return gaps.explain(file, tree, inner)
    end,
  }
  local rules = device.name == "cpu" and CPU_RULES or GPU_RULES
  for _, id in ipairs(tables.sorted_keys(rules)) do
    -- A range's work may run long after it, so only idleness can be set against the range's length.
    if not is_part or device.name == "cpu" or id == "launch_bound" or id == "long_gaps" then
      local weight, said, evidence = rules[id](subject)
      evidence = tables.merge(evidence, { device = device.name, span_ns = span_ns, kernel_count = device.kernel_count })
      found[#found + 1] = weight and { id = id, text = said, evidence = evidence, weight = weight }
    end
  end
end

---@param built gpuhost.Report
---@param tree gpuhost.CallTree
---@param found table[]
---@return table?
local function dominant_kernel(built, tree, found)
  local totals, by_name, count, top = built.totals, {}, 0, nil
  for _, kernel in ipairs(tree.kernels) do
    count = count + (by_name[kernel.name] and 0 or 1)
    local sum = by_name[kernel.name] or { name = kernel.name, calls = 0, device_ns = 0 }
    by_name[kernel.name], sum.calls, sum.device_ns = sum, sum.calls + kernel.calls, sum.device_ns + kernel.device_ns
    top = top and top.device_ns >= sum.device_ns and top or sum
  end
  if count < 3 or top.calls < 3 or top.device_ns == 0 or top.device_ns < 0.4 * totals.kernel_ns then
    return nil
  end
  local share = top.device_ns / totals.kernel_ns
  local busy_share = totals.idle_ns and totals.busy_ns and totals.busy_ns / (totals.busy_ns + totals.idle_ns) or 1
  if kernel_names.is_communication(top.name) or found[1] and busy_share < 0.25 then
    return nil -- Communication has a rule of its own, and an idle device has greater troubles.
  end
  return {
    id = "dominant_kernel",
    weight = math.min(1, top.device_ns / math.max(1, built.window_ns * #built.devices)),
    text = ("%s takes %s of all kernel time, in %s"):format(
      short(kernel_names.short(top.name)),
      percent(share),
      text.counted(top.calls, "call")
    ),
    evidence = { name = top.name, calls = top.calls, device_ns = top.device_ns, kernel_ns = totals.kernel_ns },
  }
end

---Whether the records are whole, and their times those of the real thing.
---@param built gpuhost.Report
---@return boolean
local function is_trustworthy(built)
  local run, totals = built.run, built.totals
  return (totals.kernel_count or 0) >= MIN_KERNELS
    and (totals.lost or 0) + (totals.untimed or 0) + (totals.dropped or 0) + totals.clock_step_ns == 0
    and totals.overhead_ns <= 0.05 * (totals.wall_ns or 0)
    and not (usage.obstacle(run) or run.emulated[1] or run.source_damage)
end

---The weightiest first. Of the devices for which one rule holds, only the worst is named.
---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return gpuhost.Finding[]
function findings.of(built, file, tree)
  if not is_trustworthy(built) then
    return {}
  end
  local found, kept, is_said = {}, {}, {}
  for _, device in ipairs(built.devices) do
    add_of_device(found, built, file, tree, device)
  end
  found[#found + 1] = dominant_kernel(built, tree, found)
  table.sort(found, function(a, b)
    return a.weight > b.weight or a.weight == b.weight and a.text < b.text
  end)
  for _, finding in ipairs(found) do
    if not is_said[finding.id] and #kept < MAX_FINDINGS then
      kept[#kept + 1], is_said[finding.id] = { id = finding.id, text = finding.text, evidence = finding.evidence }, true
    end
  end
  return kept
end

---@param list gpuhost.Finding[]
---@return table[]
function findings.as_json(list)
  return tables.map(list, function(finding)
    return json.object(
      tables.merge(finding, { evidence = json.object(finding.evidence) }),
      { "id", "text", "evidence" }
    )
  end)
end

return findings
