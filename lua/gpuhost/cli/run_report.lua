-- The report that a run prints of itself.
local cut = require("gpuhost.runfile.cut")
local import = require("gpuhost.import")
local output = require("gpuhost.base.output")
local render = require("gpuhost.report.render")
local report = require("gpuhost.report")
local tables = require("gpuhost.base.tables")

local run_report = {}

---Without --by, a run that has no operators is shown by what it does have.
---@param path string
---@param options gpuhost.ReportOptions
---@param format string
---@param last_ids table<string, integer>? only what has been added since, as for cut.added
---@return gpuhost.Report
---@return boolean has_other_views
local function build(path, options, format, last_ids)
  local file = import.open(path)
  local part = last_ids and cut.added(file, last_ids) or file
  local built = report.build(part, options)
  local totals = built.totals
  local is_default_view = built.options.by == "op"
    and not (options.by or options["in"] or options.match or options.sort)
  if is_default_view and totals.op_count == 0 and (format == "table" or built.run.tool.unrecorded.operators) then
    local by = (totals.kernel_count or 0) > 0 and "kernel" or totals.range_count > 0 and "range" or "op"
    built = report.build(part, tables.merge(options, { by = by }))
  end
  file:close()
  return built, is_default_view and totals.op_count > 0
end

---The diff in its default view, and then by metric if that was not it.
---@param original string
---@param path string
---@param format string
---@return string[]
local function diffs(original, path, format)
  local diff = require("gpuhost.diff")
  local views = { diff.build(original, path, {}) }
  if not views[1].grouping.shows_metrics and views[1].a.files[1].has.metric then
    views[2] = diff.build(original, path, { by = "metric" })
    views[2].differences, views[2].problems, views[2].warnings = {}, {}, {} -- The first has said it.
  end
  views[1].warnings = tables.filter(views[1].warnings, function(warning)
    return not warning:find("--better", 1, true) -- That is an option of diff.
  end)
  return tables.map(views, function(built)
    return require("gpuhost.diff.render").diff(built, format)
  end)
end

---A rerun's report is followed by its diff. That is a member of the object in JSON, and goes to standard error
---beside CSV.
---@param path string
---@param options gpuhost.ReportOptions
---@param format string
---@param original gpuhost.StoredRun?
function run_report.print(path, options, format, original)
  local built, has_other_views = build(path, options, format)
  local printed = render.report(built, format)
  original = original and not (built.run.dry_run or original.settings.dry_run) and original or nil
  if original and format == "json" then
    local member = diffs(original.path, path, format)[1]:gsub("\n$", ""):gsub("\n", "\n  ")
    return output.write(('%s,\n  "diff": %s\n}\n'):format(printed:match("^(.*)\n}"), member))
  end
  output.write((format == "table" and "\n" or "") .. printed)
  if original then
    local shown = "\n" .. table.concat(diffs(original.path, path, format == "csv" and "table" or format), "\n")
    return format == "csv" and io.stderr:write(shown) or format ~= "csv" and output.write(shown)
  elseif format == "table" and has_other_views then
    output.write("More:     gpuhost report --by range, --by line or --by shape\n")
  end
end

---For the REPL, whose run goes on.
---@param path string
---@param options gpuhost.ReportOptions
---@param format string
---@param last_ids table<string, integer>?
function run_report.print_so_far(path, options, format, last_ids)
  local built = build(path, options, format, last_ids)
  built.is_live = true
  output.write(render.report(built, format))
end

return run_report
