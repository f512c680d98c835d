-- The options that several commands share, in the groups that the help shows.
local option = require("gpuhost.base.option")
local groupings = require("gpuhost.report.by")
local render = require("gpuhost.report.render")
local report = require("gpuhost.report")
local run_options = require("gpuhost.session.run_options")

local host_options = {}

local DEFAULT_TABLE_ROWS = 15
local declare = option.declare

host_options.format = declare("format", { default = "table", choices = render.FORMATS, help = "how to print" })
host_options.capture = declare(
  "capture",
  { default = {}, help = "a trace, or a folder, with the captures of the graphs that are replayed; may be repeated" },
  { placeholder = "FILE", keeps_commas = true }
)
host_options.gpu = run_options.GPU
host_options.log_level = run_options.BY_KEY.log_level

---@type gpuhost.OptionGroup
host_options.report = {
  title = "Report options",
  options = {
    declare("by", { choices = groupings.NAMES, help = "what a row is (default: op; bench or kernel where that fits)" }),
    declare("sort", { help = "a row's JSON key to sort on" }, { placeholder = "KEY" }),
    declare("top", { type = "integer", min = 0, help = "rows to show; 0 for all (default: 15; all in JSON and CSV)" }),
    declare("in", { help = "only this range, by name or path, and all below it" }, { placeholder = "RANGE" }),
    declare("match", { help = "only rows that contain this text" }),
    declare("attribute", {
      default = "auto",
      choices = { "auto", "thread", "process" },
      help = "whose launches a range is given: its thread's and those it waits for, its thread's, or its process's",
    }),
    host_options.gpu,
    host_options.format,
  },
}

---@param values table<string, any> parsed with host_options.report
---@return gpuhost.ReportOptions
function host_options.report_options(values)
  local is_for_people = values.format == "table" or values.format == "markdown"
  return report.check_options({
    by = values.by,
    sort = values.sort,
    top = values.top or is_for_people and DEFAULT_TABLE_ROWS or nil,
    ["in"] = values["in"],
    match = values.match,
    attribute = values.attribute,
    gpu = values.gpu,
  })
end

return host_options
