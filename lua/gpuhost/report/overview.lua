-- What every report has, whatever its rows are: the run's facts, totals, devices and metrics.
local call_tree = require("gpuhost.report.call_tree")
local cut = require("gpuhost.runfile.cut")
local headroom = require("gpuhost.report.headroom")
local limits = require("gpuhost.report.limits")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local usage = require("gpuhost.report.usage")

local overview = {}

overview.TOTAL_KEYS = tables.join(
  tables.words(
    "wall_ns busy_ns kernel_count kernel_ns op_count op_ns range_count capture_count peak_bytes peak_device dropped "
      .. "unattributed_ns overhead_ns transfer_count transfer_ns api_call_count api_ns launch_count "
      .. "lost untimed clock_step_ns"
  ),
  usage.KEYS,
  headroom.KEYS,
  { "fits" }
)

-- So many of the longest idle gaps are kept, unless --top asks for more of them.
local GAP_COUNT, MOST_GAPS = 1000, 100000

local NOTABLE_SHARE, MOST_KERNELS_TRIED = 0.001, 1e6

-- The totals that are unknown, by what the tool does not record.
local UNKNOWN_TOTALS = {
  drops = "dropped",
  losses = "dropped lost",
  timeline = "wall_ns busy_ns",
  transfers = "transfer_count transfer_ns",
  api_calls = "api_call_count api_ns",
}
local UNKNOWN_WITHOUT_GPU_TIMES = "busy_ns kernel_ns unattributed_ns transfer_count transfer_ns api_call_count api_ns"

---@class gpuhost.ReportOptions
---@field by? string one of groupings.NAMES; by default, what the run has
---@field sort? string a key of the rows; text sorts upwards and numbers downwards
---@field top? integer in a tree, for the ranges under each range; 0 or nil for all
---@field in? string a range's name or path, which may begin with a step
---@field match? string text that a row's name, path or line must contain
---@field attribute? gpuhost.Attribution
---@field gpu? string one of peaks.NAMES, whose limits give the floors

---@class gpuhost.Report
---@field run table<string, any>
---@field totals table<string, any> numbers, but for peak_device, bound and fits
---@field devices table[] busy and idle time, overlap and launch latency of each device that ran anything
---@field findings gpuhost.Finding[]
---@field limits gpuhost.Limits?
---@field headroom gpuhost.Headroom?
---@field dry_run gpuhost.DryRun?
---@field critical_places table<string, number>? by critical: the path's time, by where it is spent
---@field counted gpuhost.KernelCounts[]? the kernels with counts by line, if the rows or the findings needed them
---@field has_counters boolean? by source: the file has hardware counters
---@field window_ns integer? the time within which idleness was looked for
---@field rank_row table? the run as one rank of a job, if that was asked for
---@field no_straggler_reason string? by rank
---@field metrics table<string, number> NaN for a value that was no number
---@field metric_names string[] in order of first appearance
---@field process_would_help boolean? --attribute process would give a range some of what is unattributed
---@field is_live boolean? the REPL is showing its own run, which has not ended
---@field overheads table<string, number> nanoseconds that the driver and CUPTI own up to, by kind
---@field steps string[]? by range: phrases about the steps, if there are several
---@field rows table[]
---@field grouping gpuhost.Grouping
---@field options gpuhost.ReportOptions
---@field omitted table<table, table> for the report or a row, a summary of the rows that `top` cut below it

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return table<string, number>
local function add_up(file, tree)
  local captures = run_file.query(file, "report/captures")[1]
  local totals = { kernel_count = 0, kernel_ns = 0, op_count = 0, op_ns = 0, range_count = 0, unattributed_ns = 0 }
  totals.capture_count, totals.dropped, totals.overhead_ns = captures.count, captures.dropped, captures.overhead_ns
  totals.wall_ns, totals.peak_bytes =
    tree.is_whole and captures.wall_ns or 0, tree.is_whole and captures.peak_bytes or nil
  for _, site in ipairs(tree.sites) do
    if site.kind == "op" then
      totals.op_count, totals.op_ns = totals.op_count + site.calls, totals.op_ns + (site.self_host_ns or 0)
    else
      totals.range_count = totals.range_count + site.calls
    end
    if not tree.is_whole and not (site.parent and site.parent.is_selected) then
      totals.wall_ns = call_tree.add_known(totals.wall_ns, not site.is_untimed and site.total_host_ns or nil)
      totals.peak_bytes = site.peak_bytes and math.max(totals.peak_bytes or 0, site.peak_bytes) or totals.peak_bytes
    end
  end
  for _, kernel in ipairs(tree.kernels) do
    totals.kernel_count, totals.kernel_ns = totals.kernel_count + kernel.calls, totals.kernel_ns + kernel.device_ns
    totals.unattributed_ns = totals.unattributed_ns + ((kernel.site or kernel.origin) and 0 or kernel.device_ns)
  end
  totals.launch_count, totals.lost, totals.untimed = captures.launches, captures.lost, captures.untimed
  totals.clock_step_ns = captures.clock_step_ns
  totals.transfer_count, totals.transfer_ns, totals.api_call_count, totals.api_ns = 0, 0, 0, 0
  for _, call in ipairs(tree.calls) do
    if call.kind == "api" then
      totals.api_call_count, totals.api_ns = totals.api_call_count + call.calls, totals.api_ns + call.total_ns
    elseif call.kind == "transfer" then
      totals.transfer_count, totals.transfer_ns = totals.transfer_count + call.calls, totals.transfer_ns + call.total_ns
    end
  end
  return totals
end

---@param totals table<string, number>
---@param run table<string, any>
local function blank_unknowns(totals, run)
  local unknown = { run.untimed_reason and UNKNOWN_WITHOUT_GPU_TIMES }
  if run.untimed_reason and not run.tool.unrecorded.operators then -- Such a run has operators, but no kernels.
    unknown[2] = "kernel_count launch_count"
  end
  for word in pairs(run.tool.unrecorded) do
    unknown[#unknown + 1] = UNKNOWN_TOTALS[word]
  end
  for key in table.concat(unknown, " "):gmatch("%S+") do
    totals[key] = nil
  end
end

---The devices whose memory the peak is of: the GPUs that have any, or else the CPU.
---@param run table<string, any>
---@return string?
local function peak_device(run)
  if not run.device_peaks then
    return not run.tool.unrecorded.device_peaks and run.device or nil
  end
  local gpus = tables.filter(tables.sorted_keys(run.device_peaks), function(name)
    return name ~= "cpu"
  end)
  return gpus[1] and table.concat(gpus, " + ") or "cpu"
end

---A report that has no figures yet.
---@param run table<string, any>
---@param options gpuhost.ReportOptions
---@param grouping gpuhost.Grouping
---@return gpuhost.Report
function overview.new(run, options, grouping)
  local built = { run = run, options = options, grouping = grouping, totals = {}, devices = {}, overheads = {} }
  built.metrics, built.metric_names, built.rows, built.omitted = {}, {}, {}, {}
  return built
end

---Finds out by trying, which takes a pass over the launches, so only for a share that matters in a file of modest size.
---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param within string?
---@return boolean
local function would_process_help(built, file, within)
  local totals, left_ns = built.totals, 0
  if
    built.options.attribute == "process"
    or (totals.unattributed_ns or 0) <= NOTABLE_SHARE * (totals.kernel_ns or 0)
    or totals.range_count == 0
    or totals.kernel_count > MOST_KERNELS_TRIED
  then
    return false
  end
  for _, kernel in ipairs(call_tree.read(file, within, "process", built.grouping).kernels) do
    left_ns = left_ns + ((kernel.site or kernel.origin) and 0 or kernel.device_ns)
  end
  return left_ns < totals.unattributed_ns
end

---@param file gpuhost.RunFile
---@param options gpuhost.ReportOptions
---@param grouping gpuhost.Grouping
---@return gpuhost.Report built without rows and findings
---@return gpuhost.RunFile file only the step that --in names, if it names one
---@return gpuhost.CallTree
function overview.read(file, options, grouping)
  local part, within = cut.named_step(file, options["in"])
  local built = overview.new(part:facts(), options, grouping)
  built.limits = limits.of(built.run, options.gpu)
  local tree = call_tree.read(part, within, options.attribute, grouping, built.limits)
  local gap_count = math.max(GAP_COUNT, math.min(grouping.gap_of and options.top or 0, MOST_GAPS))
  built.totals, tree.usage = add_up(part, tree), usage.measure(part, tree, built.run, gap_count)
  usage.add_to(built, tree.usage)
  blank_unknowns(built.totals, built.run)
  headroom.add_to(built, tree)
  built.totals.peak_device = built.totals.peak_bytes and peak_device(built.run)
  built.process_would_help = grouping.shows_ranges and would_process_help(built, part, within)
  for _, call in ipairs(tree.calls) do
    if call.kind == "overhead" then
      built.overheads[call.name] = (built.overheads[call.name] or 0) + call.total_ns
    end
  end
  for i, metric in ipairs(run_file.query(part, "report/metrics")) do
    built.metrics[metric.name], built.metric_names[i] = metric.value or (0 / 0), metric.name
  end
  return built, part, tree
end

return overview
