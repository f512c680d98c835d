-- Builds a report from a run file: totals, metrics, and rows that are grouped, ordered and cut.
local check = require("gpuhost.base.check")
local dry_run = require("gpuhost.report.dry_run")
local errors = require("gpuhost.base.errors")
local findings = require("gpuhost.report.findings")
local groupings = require("gpuhost.report.by")
local order = require("gpuhost.report.order")
local overview = require("gpuhost.report.overview")
local peaks = require("gpuhost.device.peaks")
local headroom = require("gpuhost.report.headroom")
local rank_rows = require("gpuhost.report.rank_rows")
local run_file = require("gpuhost.runfile")
local secrets = require("gpuhost.base.secrets")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local usage = require("gpuhost.report.usage")

local report = {}

local OPTIONS = {
  by = check.one_of(groupings.NAMES),
  sort = check.text,
  top = check.integer,
  ["in"] = check.text,
  match = check.text,
  attribute = check.one_of({ "auto", "thread", "process" }),
  gpu = check.one_of(peaks.NAMES),
}

---Checks what can be checked without a file, and fills in the defaults.
---@param options gpuhost.ReportOptions?
---@return gpuhost.ReportOptions
function report.check_options(options)
  local checked = check.options(options, OPTIONS)
  local grouping, keys = checked.by and groupings.get(checked.by), {}
  for _, by in ipairs(checked.by and { checked.by } or { "op", "bench", "kernel", "rank" }) do
    keys = tables.join(keys, groupings.get(by).keys)
  end
  if checked.sort and not tables.contains(keys, checked.sort) then
    local hint = text.suggestion(checked.sort, keys)
    hint = hint ~= "" and hint or "; they have " .. table.concat(keys, ", ")
    errors.usage("rows by %s have no key '%s' to sort on%s", checked.by or "op", checked.sort, hint)
  elseif grouping and grouping.is_untraced and checked["in"] then
    local problem = "%s belong to no range, so --in '%s' does not go with --by %s"
    errors.usage(problem, grouping.tab:lower(), checked["in"], checked.by)
  end
  return checked
end

---@param file gpuhost.RunFile
---@param options gpuhost.ReportOptions
---@return string
local function default_grouping(file, options)
  local has = run_file.has
  if file:facts().dry_run then
    return has(file, groupings.get("module").needs) and "module" or has(file, "ranges") and "range" or "op"
  elseif not options["in"] and has(file, "benchmarks") then
    return "bench"
  elseif has(file, "ops") or not file:facts().tool.unrecorded.operators then
    return "op"
  end
  return has(file, "kernels") and "kernel" or not has(file, "ranges") and has(file, "api_calls") and "api" or "range"
end

---What a caller wants besides the rows and totals.
---@class gpuhost.ReportParts
---@field findings? boolean
---@field rank_row? boolean
---@field rows? boolean false to leave them out

---@param file gpuhost.RunFile
---@param options gpuhost.ReportOptions?
---@param wanted gpuhost.ReportParts
---@return gpuhost.Report
---@return gpuhost.RankTrace what it was made from, which is of use while the file is open
function report.build_parts(file, options, wanted)
  options = report.check_options(options)
  if not options.by then
    options = report.check_options(tables.merge(options, { by = default_grouping(file, options) }))
  end
  local grouping = groupings.get(options.by)
  if file:facts().dry_run then
    dry_run.check_grouping(options.by)
  end
  local built, part, tree = overview.read(file, options, grouping)
  local rows = wanted.rows ~= false and grouping.rows(built, part, tree) or {}
  if built.run.dry_run then
    dry_run.add_to(built, part, tree)
    tables.map(rows, dry_run.blank_times)
    built.findings = {}
    built.options.sort = options.sort
      or grouping.sort and dry_run.is_measured(grouping.sort) and (built.totals.floor_ns and "floor_ns" or "flops")
      or nil
  end
  built.rank_row = wanted.rank_row and rank_rows.measure(built, part, tree) or nil
  built.findings = built.findings or wanted.findings and findings.of(built, part, tree) or {}
  order.apply(built, rows)
  if grouping.finish then
    grouping.finish(built, tree)
  end
  return built, { file = part, tree = tree, run = built.run }
end

---@param file gpuhost.RunFile
---@param options gpuhost.ReportOptions?
---@return gpuhost.Report
function report.build(file, options)
  return (report.build_parts(file, options, { findings = true }))
end

---The report of a run that recorded nothing.
---@param run table<string, any>
---@param options gpuhost.ReportOptions
---@return gpuhost.Report
function report.empty(run, options)
  local built = overview.new(secrets.from_option("run", run), options, groupings.get(options.by or "op"))
  for _, key in ipairs(overview.TOTAL_KEYS) do
    built.totals[key] = not key:find("^peak_")
        and key ~= "fits"
        and not tables.contains(tables.join(usage.KEYS, headroom.KEYS), key)
        and 0
      or nil
  end
  built.findings, built.run.tool = {}, { unrecorded = {} }
  return built
end

return report
