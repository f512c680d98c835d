-- What to change, ranked by the time that a replay of the trace says each change would win; and then what counts by
-- line and another tool's advice say, which need no times. docs/reference/analyses.md gives the rules.
local advice = require("gpuhost.report.findings.advice")
local counted = require("gpuhost.report.findings.counted")
local dependencies = require("gpuhost.report.dependencies")
local device_time = require("gpuhost.report.findings.device_time")
local fusion = require("gpuhost.report.findings.fusion")
local json = require("gpuhost.base.json")
local kernels = require("gpuhost.report.findings.kernels")
local modules = require("gpuhost.report.modules")
local run_file = require("gpuhost.runfile")
local stalls = require("gpuhost.report.findings.stalls")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local timing = require("gpuhost.device.timing")
local usage = require("gpuhost.report.usage")
local wording = require("gpuhost.report.findings.wording")

local findings = {}

local MOST_FINDINGS, MOST_OF_ONE_ID, MOST_TRIED_OF_ONE_ID = 5, 2, 4
local LEAST_GAIN_SHARE, LEAST_GAIN_NS = 0.02, 20e3
-- Of a longer trace, only an end with so many calls and kernels is replayed.
local MOST_EVENTS = 300e3

---@class gpuhost.Finding
---@field id string
---@field text string
---@field evidence table<string, number|string>
---@field change string? what to do
---@field gain_ns number? what a replay says that would win
---@field gain_share number?
---@field where gpuhost.Where?

---@class gpuhost.Candidate: gpuhost.Finding
---@field replay gpuhost.Change?
---@field weight number? the share of the time at stake, for one that is said whatever it would win
---@field most_ns number? a bound on the gain, for one that is said only if it wins enough
---@field explains gpuhost.KernelGroup?

---@class gpuhost.FindingContext
---@field built gpuhost.Report
---@field tree gpuhost.CallTree
---@field modules gpuhost.ModuleTree

---Whether the records are whole, and their times those of the real thing.
---@param built gpuhost.Report
---@return boolean
local function is_trustworthy(built)
  local run, totals = built.run, built.totals
  return (totals.kernel_count or 0) >= device_time.MIN_KERNELS
    and (totals.lost or 0) + (totals.untimed or 0) + (totals.dropped or 0) + totals.clock_step_ns == 0
    and totals.overhead_ns <= 0.05 * (totals.wall_ns or 0)
    and not (usage.obstacle(run) or run.emulated[1] or run.source_damage)
end

local EXTENT = "SELECT 1.0 * min(start_ns) AS start_ns, 1.0 * max(end_ns) AS end_ns FROM kernel_events"

---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return gpuhost.Dependencies
---@return number factor from a time in the graph to one in the whole trace
local function build_graph(built, file, tree)
  local count, from_ns = built.totals.kernel_count + (built.totals.api_call_count or 0), nil
  if count > MOST_EVENTS then
    local extent = file:sql(run_file.in_part(file, EXTENT))[1]
    from_ns = math.floor(extent.end_ns - (extent.end_ns - math.max(0, extent.start_ns)) * MOST_EVENTS / count)
  end
  local graph = dependencies.build({ { file = file, tree = tree, run = built.run } }, { from_ns = from_ns })
  return graph, math.max(1, count / MOST_EVENTS)
end

---@param replay gpuhost.Change
---@param tree gpuhost.CallTree
---@return gpuhost.Change that leaves alone what --in does not select
local function within(replay, tree)
  local function guarded(of)
    return of
      and function(label)
        return (tree.is_whole or label.site and label.site.is_selected) and of(label) or nil
      end
  end
  return { scale_of = guarded(replay.scale_of), group_of = guarded(replay.group_of) }
end

---@param list gpuhost.Candidate[]
---@param key string
---@param most integer of each id
---@return gpuhost.Candidate[] the greatest first
local function best_of_each(list, key, most)
  local counts = {}
  table.sort(list, function(a, b)
    if a[key] ~= b[key] then
      return (a[key] or -1) > (b[key] or -1)
    end
    return (a.weight or 0) > (b.weight or 0) or a.weight == b.weight and a.text < b.text
  end)
  return tables.filter(list, function(candidate)
    counts[candidate.id] = (counts[candidate.id] or 0) + 1
    return counts[candidate.id] <= most
  end)
end

---The time that gains are shares of: from the first work to the last.
---@param built gpuhost.Report
---@return number
local function working_ns(built)
  local ns = 0
  for _, device in ipairs(built.devices) do
    ns = math.max(ns, built.window_ns - device.edge_idle_ns, device.busy_ns or 0)
  end
  return ns
end

---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return gpuhost.Finding[]
local function of_times(built, file, tree)
  if built.grouping.is_untraced or not is_trustworthy(built) then
    return {}
  end
  local context = { built = built, tree = tree, modules = modules.read(tree) }
  local certain = device_time.find(built, file, tree)
  certain[#certain + 1] = kernels.dominant(context, certain[1] ~= nil)
  local graph, factor = build_graph(built, file, tree)
  local is_disturbed = built.run.device == "cpu" and (built.run.cpu_wait_share or 0) > timing.CONTENDED_SHARE
  local least_ns = is_disturbed and math.huge or math.max(LEAST_GAIN_NS, LEAST_GAIN_SHARE * working_ns(built))
  local possible = tables.filter(
    tables.join(kernels.find(context), fusion.find(context, graph), stalls.find(context, graph)),
    function(candidate)
      return candidate.most_ns * factor >= least_ns
    end
  )
  local kept, length_ns = {}, graph:replay({})
  for _, candidate in ipairs(tables.join(certain, best_of_each(possible, "most_ns", MOST_TRIED_OF_ONE_ID))) do
    local gain_ns = candidate.replay and math.floor(factor * (length_ns - graph:replay(within(candidate.replay, tree))))
    if gain_ns and gain_ns >= least_ns then
      candidate.gain_ns, candidate.gain_share = gain_ns, gain_ns / math.max(gain_ns, working_ns(built))
    end
    kept[#kept + 1] = (candidate.gain_ns or candidate.weight) and candidate or nil
  end
  graph:free()
  local has_change = #kept > #certain
  kept = tables.filter(best_of_each(kept, "gain_ns", MOST_OF_ONE_ID), function(candidate)
    return not (has_change and candidate.id == "compute_bound")
  end)
  return tables.map({ unpack(kept, 1, math.min(#kept, MOST_FINDINGS)) }, function(found)
    local finding = { id = found.id, text = found.text, evidence = found.evidence, where = found.where }
    finding.change, finding.gain_ns, finding.gain_share =
      found.gain_ns and found.change, found.gain_ns, found.gain_share
    return finding
  end)
end

---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return gpuhost.Finding[]
function findings.of(built, file, tree)
  return tables.join(of_times(built, file, tree), counted.find(built, file, tree), advice.find(built, file, tree))
end

---A finding with its predicted gain, as one sentence.
---@param finding gpuhost.Finding
---@return string
function findings.sentence(finding)
  if not finding.gain_ns then
    return finding.text
  end
  return ("%s; %s would win about %s (%s)"):format(
    finding.text,
    finding.change,
    text.duration(finding.gain_ns),
    wording.percent(finding.gain_share)
  )
end

local KEYS = tables.words("id text change gain_ns gain_share line module range evidence")

---@param list gpuhost.Finding[]
---@return table[]
function findings.as_json(list)
  return tables.map(list, function(finding)
    return json.object(tables.merge(finding, finding.where, { evidence = json.object(finding.evidence) }), KEYS)
  end)
end

return findings
