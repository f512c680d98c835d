-- Builds a report from a run file: totals, metrics, and rows that are grouped, ordered and cut.
local call_tree = require("gpuhost.report.call_tree")
local check = require("gpuhost.base.check")
local cut = require("gpuhost.runfile.cut")
local errors = require("gpuhost.base.errors")
local findings = require("gpuhost.report.findings")
local gaps = require("gpuhost.report.gaps")
local groupings = require("gpuhost.report.groupings")
local rank_rows = require("gpuhost.report.rank_rows")
local run_file = require("gpuhost.runfile")
local secrets = require("gpuhost.base.secrets")
local step_rows = require("gpuhost.report.step_rows")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local usage = require("gpuhost.report.usage")

local report = {
  GROUPINGS = {
    "op",
    "shape",
    "kernel",
    "range",
    "line",
    "api",
    "gap",
    "memory",
    "rank",
    "bench",
    "latency",
    "forward",
    "counter",
    "metric",
  },
}

report.TOTAL_KEYS = {
  "wall_ns",
  "busy_ns",
  "kernel_count",
  "kernel_ns",
  "op_count",
  "op_ns",
  "range_count",
  "capture_count",
  "peak_bytes",
  "dropped",
  "unattributed_ns",
  "overhead_ns",
  "transfer_count",
  "transfer_ns",
  "api_call_count",
  "api_ns",
  "launch_count",
  "lost",
  "untimed",
  "clock_step_ns",
  unpack(usage.KEYS),
}

-- What is unknown when a GPU's work could not be timed.
local DEVICE_TOTALS =
  "busy_ns kernel_count kernel_ns unattributed_ns transfer_count transfer_ns api_call_count api_ns launch_count"

-- What other tools do not record, by a run's `source`.
local UNRECORDED_TOTALS = {
  nsys = "dropped lost",
  kineto = "dropped lost",
  ncu = "dropped lost wall_ns busy_ns transfer_count transfer_ns api_call_count api_ns",
}

---@class gpuhost.ReportOptions
---@field by? string one of report.GROUPINGS; by default, what the run has
---@field sort? string a key of the rows; text sorts upwards and numbers downwards
---@field top? integer in a tree, for the ranges under each range; 0 or nil for all
---@field in? string a range's name or path, which may begin with a step
---@field match? string text that a row's name, path or line must contain
---@field attribute? "thread"|"process" whose launches a range is given; by default, its own thread's

---@class gpuhost.Report
---@field run table<string, any>
---@field totals table<string, number>
---@field devices table[] busy and idle time, overlap and launch latency of each device that ran anything
---@field findings gpuhost.Finding[]
---@field window_ns integer? the time within which idleness was looked for
---@field rank_row table? the run as one rank of a job, if that was asked for
---@field no_straggler_reason string? by rank
---@field metrics table<string, number> NaN for a value that was no number
---@field metric_names string[] in order of first appearance
---@field is_live boolean? the REPL is showing its own run, which has not ended
---@field overheads table<string, number> nanoseconds that the driver and CUPTI own up to, by kind
---@field steps string[]? by range: phrases about the steps, if there are several
---@field rows table[]
---@field keys string[] the keys that rows may have, in order
---@field options gpuhost.ReportOptions
---@field omitted table<table, table> for the report or a row, a summary of the rows that `top` cut below it

local OPTIONS = {
  by = check.one_of(report.GROUPINGS),
  sort = check.text,
  top = check.integer,
  ["in"] = check.text,
  match = check.text,
  attribute = check.one_of({ "thread", "process" }),
}

---Checks what can be checked without a file, and fills in the defaults.
---@param options gpuhost.ReportOptions?
---@return gpuhost.ReportOptions
function report.check_options(options)
  local checked = check.options(options, OPTIONS)
  local keys = checked.by and groupings[checked.by].keys
    or tables.join(groupings.op.keys, groupings.bench.keys, groupings.kernel.keys, groupings.rank.keys)
  if checked.sort and not tables.contains(keys, checked.sort) then
    local hint = text.suggestion(checked.sort, keys)
    errors.usage(
      "rows by %s have no key '%s' to sort on%s",
      checked.by or "op",
      checked.sort,
      hint ~= "" and hint or "; they have " .. table.concat(keys, ", ")
    )
  elseif (checked.by == "metric" or checked.by == "bench") and checked["in"] then
    errors.usage(
      "%s belong to no range, so --in '%s' does not go with --by %s",
      checked.by == "bench" and "benchmarks" or "metrics",
      checked["in"],
      checked.by
    )
  end
  return checked
end

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return table<string, number>
local function add_up(file, tree)
  local captures = run_file.query(file, "captures")[1]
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
    totals.unattributed_ns = totals.unattributed_ns + (kernel.site and 0 or kernel.device_ns)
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

---@param part number?
---@param whole number?
---@return number?
local function ratio(part, whole)
  return part and whole and whole > 0 and part / whole or nil
end

---Adds shares, averages and rates. FLOPs and bytes per nanosecond are GFLOP/s and GB/s.
---@param rows table[]
---@param kernel_ns number
local function derive(rows, kernel_ns)
  local host_ns = 0
  for _, row in ipairs(rows) do
    host_ns = host_ns + (row.self_host_ns or 0)
  end
  for _, row in ipairs(rows) do
    row.self_host_share = ratio(row.self_host_ns, host_ns)
    row.self_device_share, row.total_device_share =
      ratio(row.self_device_ns, kernel_ns), ratio(row.total_device_ns, kernel_ns)
    row.avg_host_ns, row.avg_device_ns = ratio(row.total_host_ns, row.calls), ratio(row.total_device_ns, row.calls)
    row.gflop_per_s = row.flops ~= 0 and ratio(row.flops, row.total_device_ns) or nil
    row.gb_per_s = row.bytes ~= 0 and ratio(row.bytes, row.total_device_ns) or nil
  end
end

---Blanks what missing records would make wrong. An operator's rate divides all its work by the time of those
---kernels that were recorded, while a kernel's own stays right.
---@param built gpuhost.Report
---@param rows table[]
local function blank_unknowns(built, rows)
  local totals, is_untimed = built.totals, built.run.untimed_reason ~= nil
  local rates_are_off = totals.lost + totals.untimed > 0 and built.options.by ~= "kernel"
  for _, row in ipairs(rows) do
    for key in pairs(row) do
      if is_untimed and key:find("_device_") or (is_untimed or rates_are_off) and key:find("_per_s$") then
        row[key] = nil
      end
    end
  end
  for _, row in ipairs(built.run.source and totals.op_count == 0 and rows or {}) do
    row.flops, row.bytes, row.allocated_bytes = nil, nil, nil
  end
  for _, row in ipairs(built.run.source == "kineto" and not totals.peak_bytes and rows or {}) do
    row.allocated_bytes = nil
  end
  local unknown = (is_untimed and DEVICE_TOTALS or "") .. " " .. (UNRECORDED_TOTALS[built.run.source] or "")
  for key in unknown:gmatch("%S+") do
    totals[key] = built.run.source and (key == "kernel_count" or key == "launch_count") and totals[key] or nil
  end
end

---A sorted copy. Unknown values come last, and ties keep their order.
---@param rows table[]
---@param ... string keys, each breaking the ties of the one before
---@return table[]
local function sorted(rows, ...)
  local keys, position, copy = { ... }, {}, tables.join(rows)
  for i, row in ipairs(rows) do
    position[row] = i
  end
  table.sort(copy, function(a, b)
    for _, key in ipairs(keys) do
      local x, y = a[key], b[key]
      if type(x) == "boolean" and x ~= y then
        return x
      elseif x ~= y then
        return y == nil or x ~= nil and (type(x) == "string" and x < y or type(x) ~= "string" and x > y)
      end
    end
    return position[a] < position[b]
  end)
  return copy
end

local SEARCHED_KEYS = { "text", "operators", "kernel", "range", "line", "operator", "api_call", "host" }

---@param rows table[]
---@param wanted string
---@return table[] matching the rows that match and, in a tree, those above them
local function matching(rows, wanted)
  local is_kept, kept = {}, {}
  for _, row in ipairs(rows) do
    local haystack = row.path or row.name
    for _, key in ipairs(SEARCHED_KEYS) do
      haystack = haystack .. "\n" .. (row[key] or "")
    end
    local outer = haystack:lower():find(wanted:lower(), 1, true) and row
    while outer do
      is_kept[outer], outer = true, outer.parent
    end
  end
  for _, row in ipairs(rows) do
    kept[#kept + 1] = is_kept[row] and row or nil
  end
  return kept
end

---One row that stands for several, and for whatever is below them.
---@param rows table[]
---@param by string
---@return table
local function summary(rows, by)
  local sum = { name = ("(%s more)"):format(text.number(#rows)), depth = rows[1].depth }
  local keys = groupings[by].sums
    or by == "range" and { "calls", "total_host_ns", "total_device_ns", "total_device_share" }
    or by == "forward" and { "calls", "forward_host_ns", "backward_host_ns", "forward_device_ns", "backward_device_ns" }
    or rows[1].kernel and {} -- Counters do not add up.
    or { "calls", "self_host_ns", "self_host_share", "self_device_ns", "self_device_share" }
  for _, row in ipairs(rows) do
    for _, key in ipairs(keys) do
      sum[key] = row[key] and (sum[key] or 0) + row[key] or sum[key]
    end
  end
  return sum
end

---Orders and cuts the rows under one parent, and appends each to the report, followed by its own.
---@param built gpuhost.Report
---@param children table<table, table[]>
---@param parent table
local function arrange(built, children, parent)
  local rows, options = children[parent] or {}, built.options
  local key, is_tree = options.sort or groupings[options.by].sort, options.by == "range"
  rows = key and sorted(rows, key, options.by == "kernel" and "name" or "self_host_ns") or rows
  -- A tree keeps the order in which ranges ran, but it is the lightest that get cut.
  local ranked = is_tree and not key and sorted(rows, "total_device_ns", "total_host_ns") or rows
  local left_out, is_cut, kept_count = {}, {}, 0
  for _, row in ipairs(ranked) do
    local is_exempt = row.step or row.is_straggler
    kept_count = kept_count + (is_exempt and 0 or 1)
    if not is_exempt and (options.top or 0) > 0 and kept_count > options.top then
      left_out[#left_out + 1], is_cut[row] = row, true
    end
  end
  for _, row in ipairs(step_rows.beyond(rows, options.top, key ~= nil)) do
    is_cut[row] = true
  end
  for _, row in ipairs(rows) do
    if not is_cut[row] then
      built.rows[#built.rows + 1] = row
      arrange(built, children, row)
    end
  end
  built.omitted[parent] = #left_out > 0 and summary(left_out, options.by) or nil
end

---Gives a report those of the rows that its options keep, in order.
---@param built gpuhost.Report
---@param rows table[]
function report.place_rows(built, rows)
  local children = {}
  for _, row in ipairs(built.options.match and matching(rows, built.options.match) or rows) do
    children[row.parent or built] = children[row.parent or built] or {}
    table.insert(children[row.parent or built], row)
  end
  arrange(built, children, built)
end

---@param file gpuhost.RunFile
---@param options gpuhost.ReportOptions
---@return string
local function default_grouping(file, options)
  local function has(view)
    return #file:sql(("SELECT 1 FROM %s LIMIT 1"):format(view)) > 0
  end
  if not options["in"] and has("benchmarks") then
    return "bench"
  elseif has("ops") or not file:facts().source then
    return "op"
  end
  return has("kernels") and "kernel" or not has("ranges") and has("api_calls") and "api" or "range"
end

---@param file gpuhost.RunFile
---@param options gpuhost.ReportOptions?
---@param is_rank boolean? also make its `rank_row`
---@return gpuhost.Report
function report.build(file, options, is_rank)
  options = report.check_options(options)
  if not options.by then
    options = report.check_options(tables.merge(options, { by = default_grouping(file, options) }))
  end
  if options.by == "bench" and not options.sort then
    options.top = nil -- Cases in their own order have no lightest to cut.
  end
  local within
  file, within = cut.named_step(file, options["in"])
  local grouping, tree = groupings[options.by], call_tree.read(file, within, options.attribute, options.by)
  local built = { run = file:facts(), totals = add_up(file, tree), keys = grouping.keys, options = options }
  built.metrics, built.metric_names, built.rows, built.omitted = {}, {}, {}, {}
  local gap_rows = options.by == "gap" and math.min(options.top or 0, gaps.MAX_ROWS) or 0
  tree.usage = usage.measure(file, tree, built.run, math.max(gap_rows, gaps.ROWS))
  usage.add_to(built, tree.usage)
  built.overheads = {}
  for _, call in ipairs(tree.calls) do
    if call.kind == "overhead" then
      built.overheads[call.name] = (built.overheads[call.name] or 0) + call.total_ns
    end
  end
  for i, metric in ipairs(run_file.query(file, "metrics")) do
    built.metrics[metric.name], built.metric_names[i] = metric.value or (0 / 0), metric.name
  end

  local rows = grouping.rows(tree, file, options, report.build)
  local is_traced = options.by ~= "bench" and not grouping.sums
  derive(is_traced and rows or {}, built.totals.kernel_ns)
  blank_unknowns(built, is_traced and rows or {})
  built.rank_row = is_rank and rank_rows.measure(built, file, tree) or nil
  if options.by == "rank" then
    rank_rows.judge(built, rows)
  else
    built.findings = options.by ~= "bench" and options.by ~= "metric" and findings.of(built, file, tree) or {}
  end
  built.steps = options.by == "range" and step_rows.summary(rows, options) or nil
  report.place_rows(built, rows)
  if options.by == "gap" and built.rows[1] and not options.match then
    built.omitted[built] = gaps.rest(tree.usage, built.rows)
  end
  return built
end

---The report of a run that recorded nothing.
---@param run table<string, any>
---@param options gpuhost.ReportOptions
---@return gpuhost.Report
function report.empty(run, options)
  local totals = {}
  for _, key in ipairs(report.TOTAL_KEYS) do
    totals[key] = key ~= "peak_bytes" and not tables.contains(usage.KEYS, key) and 0 or nil
  end
  options = tables.merge({ by = "op" }, options)
  local keys = groupings[options.by].keys
  return {
    run = secrets.from_option("run", run),
    totals = totals,
    devices = {},
    findings = {},
    metrics = {},
    metric_names = {},
    overheads = {},
    rows = {},
    keys = keys,
    options = options,
    omitted = {},
  }
end

return report
