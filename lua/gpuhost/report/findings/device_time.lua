-- The findings about how a device spent its time: idle, or without compute.
local gaps = require("gpuhost.report.gaps")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local wording = require("gpuhost.report.findings.wording")

local device_time = { MIN_KERNELS = 20 }

local MIN_KERNELS, MIN_SPAN_NS = device_time.MIN_KERNELS, 1e5
local SMALL_KERNEL_NS, SMALL_CPU_KERNEL_NS, LONG_GAP_NS = 50e3, 10e3, 1e6
local percent, short = wording.percent, wording.short

---What the rules about one device are given.
---@class gpuhost.Subject
---@field device table one of a report's devices
---@field title string "the GPU", or its name if there are several
---@field span_ns integer the report's time, less that before the device's first work and after its last
---@field of_time string how to speak of that
---@field explain fun(): table[] the rows of the long gaps between the device's work, the longest first

---Such as "40% of the time".
---@param s gpuhost.Subject
---@param ns number
---@return string
local function share_of(s, ns)
  return percent(ns / s.span_ns) .. " " .. s.of_time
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

---The cause that has the most time over some gaps. Names that differ only by a number, such as a step's, are one.
---@param rows table[]
---@return { name: string, idle_ns: integer, count: integer }?
local function main_cause(rows)
  local by_name, main = {}, nil
  for _, row in ipairs(rows) do
    local folded = row.name:gsub("%f[%w]%d+%f[%W]", "*")
    local cause = by_name[folded] or { name = row.name, idle_ns = 0, count = 0 }
    cause.name = cause.name == row.name and row.name or folded
    by_name[folded], cause.idle_ns, cause.count = cause, cause.idle_ns + row.idle_ns, cause.count + 1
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
    local said = "%s ran compute kernels %s, so the host keeps up with it"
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

---@param uses string
---@return gpuhost.Change that removes the time of those uses
local function without(uses)
  local list = tables.words(uses)
  return {
    scale_of = function(label)
      return tables.contains(list, label.use) and 0 or nil
    end,
  }
end

-- For each rule that has a remedy: what that is, and its replay.
---@type table<string, [string, gpuhost.Change]>
local REMEDIES = {
  launch_bound = { "a graph in place of the launches", without("host launch") },
  overhead_bound = { "a graph or larger tensors", without("host") },
  long_gaps = { "closing those gaps", without("long_host") },
  exposed_copies = { "hiding them behind compute", without("transfer pageable_copy") },
  exposed_communication = {
    "hiding them behind compute",
    {
      scale_of = function(label)
        return label.kind == "communication" and 0 or nil
      end,
    },
  },
}

---@param found gpuhost.Candidate[] added to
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
      local remedy = evidence.host ~= gaps.QUEUED and REMEDIES[id] or {}
      found[#found + 1] = weight
        and { id = id, text = said, evidence = evidence, weight = weight, change = remedy[1], replay = remedy[2] }
    end
  end
end

---Of the devices for which one rule holds, only the worst is named.
---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return gpuhost.Candidate[]
function device_time.find(built, file, tree)
  local found, worst = {}, {}
  for _, device in ipairs(built.devices) do
    add_of_device(found, built, file, tree, device)
  end
  for _, finding in ipairs(found) do
    worst[finding.id] = worst[finding.id] and worst[finding.id].weight >= finding.weight and worst[finding.id]
      or finding
  end
  return tables.filter(found, function(finding)
    return worst[finding.id] == finding
  end)
end

return device_time
