-- The report that a run prints of itself.
local import = require("gpuhost.import")
local output = require("gpuhost.base.output")
local render = require("gpuhost.report.render")
local report = require("gpuhost.report")
local tables = require("gpuhost.base.tables")

local run_report = {}

local DIFF_ROWS = 15

---Without --by, a run that has no operators is shown by what it does have.
---@param path string
---@param options gpuhost.ReportOptions
---@param format string
---@return gpuhost.Report
---@return boolean has_other_views
local function build(path, options, format)
  local file = import.open(path)
  local built = report.build(file, options)
  local totals = built.totals
  local is_default_view = built.options.by == "op"
    and not (options.by or options["in"] or options.match or options.sort)
  if is_default_view and totals.op_count == 0 and (format == "table" or built.run.source) then
    local by = (totals.kernel_count or 0) > 0 and "kernel" or totals.range_count > 0 and "range" or "op"
    built = report.build(file, tables.merge(options, { by = by }))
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
  local views = { diff.build(original, path, { attribute = "thread" }) }
  if views[1].options.by ~= "metric" and views[1].a.files[1].has.metric then
    views[2] = diff.build(original, path, { attribute = "thread", by = "metric" })
    views[2].differences, views[2].problems, views[2].warnings = {}, {}, {} -- The first has said it.
  end
  views[1].warnings = tables.filter(views[1].warnings, function(warning)
    return not warning:find("--better", 1, true) -- That is an option of diff.
  end)
  return tables.map(views, function(built)
    local is_cut = format ~= "json" and built.options.by ~= "bench" and built.options.by ~= "metric"
    return require("gpuhost.diff.render").diff(built, format, is_cut and DIFF_ROWS or nil)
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
function run_report.print_so_far(path, options, format)
  local built = build(path, options, format)
  built.is_live = true
  output.write(render.report(built, format))
end

return run_report
