-- gpuhost diff: what changed between two sides, and is it more than noise.
local command = require("gpuhost.cli.command")
local diff = require("gpuhost.diff")
local errors = require("gpuhost.base.errors")
local groupings = require("gpuhost.report.by")
local host_options = require("gpuhost.cli.host_options")
local log = require("gpuhost.base.log")
local option = require("gpuhost.base.option")
local output = require("gpuhost.base.output")
local parser = require("gpuhost.cli.parser")
local render = require("gpuhost.diff.render")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local EXIT_CODES = { pass = 0, regression = 3, inconclusive = 4, incomparable = 4 }
local declare = option.declare

---@param given string such as "10%"
---@return number? share
local function parse_limit(given)
  local percent = tonumber(given:match("^([%d.]+)%%$") or "")
  return percent and percent / 100
end

local GRAMMAR = {
  usage = "gpuhost diff A B [options]",
  description = "Show what changed from A to B, and whether it is more than noise. Each is a run file, a report of "
    .. "Nsight, a job's folder, or a folder of runs, as from gpuhost run --repeat 3.",
  groups = {
    {
      title = "Options",
      options = {
        declare("by", { choices = diff.GROUPINGS, help = "what a row is (default: the first that the runs have)" }),
        declare(
          "metric",
          { default = {}, help = "compare this metric; may be repeated" },
          { placeholder = "NAME", keeps_commas = true }
        ),
        declare("better", { choices = { "lower", "higher" }, help = "for metrics (default: as the name suggests)" }),
        declare("in", { help = "only this range, by name or path, and all below it" }, { placeholder = "RANGE" }),
        (parser.find(host_options.report.options, "--attribute")),
        host_options.capture,
        declare("match", { help = "only rows that contain this text" }),
        declare(
          "top",
          { type = "integer", min = 0, help = "rows to show; 0 for all (default: 15 of a trace's table)" }
        ),
        declare(
          "fail_above",
          { help = "exit with 3 if a row is worse by more, and with 4 if the runs cannot tell" },
          { placeholder = "N%", accepts = parse_limit, expected = "a percentage, such as 10%" }
        ),
        declare(
          "strict",
          { default = false, help = "with --fail-above, every row must be shown to be within the limit" }
        ),
        host_options.format,
        host_options.log_level,
      },
    },
  },
}

---@param values table<string, any>
---@return gpuhost.DiffOptions
local function diff_options(values)
  local by = values.by or values.metric[1] and "metric"
  local grouping = by and groupings.get(by) or {}
  if values.metric[1] and not grouping.shows_metrics then
    errors.usage("--metric does not go with --by %s", by)
  elseif values.better and not grouping.shows_metrics then
    errors.usage("--better goes with --metric or --by metric")
  elseif values.strict and not values.fail_above then
    errors.usage("--strict goes with --fail-above")
  elseif values["in"] and grouping.is_untraced then
    errors.usage("--in does not go with --by %s, whose rows belong to no range", by)
  end
  return {
    by = by,
    metrics = values.metric[1] and values.metric,
    better = values.better,
    ["in"] = values["in"],
    attribute = values.attribute,
    capture = values.capture,
    match = values.match,
    limit = values.fail_above and parse_limit(values.fail_above),
    strict = values.strict,
  }
end

local cli_diff = {}

-- Those of the REPL's :diff.
cli_diff.REPL_OPTIONS = tables.filter(GRAMMAR.groups[1].options, function(declared)
  return tables.contains({ "by", "match", "top", "format" }, declared.key)
end)

cli_diff.command = command.new(GRAMMAR, function(values, paths)
  if #paths ~= 2 then
    errors.usage("diff takes two files or folders, got %s", text.counted(#paths, "argument"))
  end
  local built = diff.build(paths[1], paths[2], diff_options(values))
  output.write(render.diff(built, values.format, values.top))
  local exit_code = EXIT_CODES[built.outcome] or 0
  if exit_code ~= 0 and values.format ~= "table" then
    log.error("%s", render.outcome(built))
  elseif values.format == "csv" and built.problems[1] then
    log.warning("%s", table.concat(built.problems, "; "))
  end
  return exit_code
end)

return cli_diff
