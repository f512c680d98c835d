-- The options that gpuhost itself takes.
local devices = require("gpuhost.devices")
local log = require("gpuhost.log")
local option = require("gpuhost.cli.option")
local render = require("gpuhost.report.render")
local report = require("gpuhost.report")
local tables = require("gpuhost.tables")

local host_options = {}

local DEFAULT_TABLE_ROWS = 15

---@param key string
---@param declaration gpuhost.Option
---@param extras table? what only the host's options can have
---@return gpuhost.CheckedOption
local function declare(key, declaration, extras)
  return tables.merge(option.declare(key, declaration), extras)
end

---@param value string
---@return boolean
local function is_not_empty(value)
  return value ~= ""
end

local FILE = { placeholder = "FILE", keeps_commas = true, accepts = is_not_empty, expected = "a file's name" }

host_options.format = declare("format", { default = "table", choices = render.FORMATS, help = "how to print" })
host_options.log_level =
  declare("log_level", { default = "info", choices = log.LEVELS, short = "l", help = "what to log" })

---@type gpuhost.OptionGroup
host_options.run = {
  title = "Host options",
  options = {
    declare("device", { default = "auto", short = "d", help = "where tensors live" }, {
      placeholder = "auto|cpu|cuda[:N]",
      expected = "auto, cpu, cuda or cuda:N",
      accepts = function(value)
        return value == "auto" or devices.parse(value)
      end,
    }),
    declare("threads", { type = "integer", min = 1, max = 1024, help = "CPU threads (default: all cores)" }),
    declare("attention", {
      default = "auto",
      choices = { "auto", "fused", "matmul" },
      help = "on a GPU: cuDNN's fused kernels, or products and a softmax",
    }),
    declare("tf32", { default = false, help = "on a GPU: let f32 products round their inputs to TF32" }),
    declare("seed", { default = 42, type = "integer", min = 0, help = "seed of the random numbers" }),
    declare("output", { short = "o", help = "the run file (default: a new one in gpuhost-runs/)" }, FILE),
    declare("force", { default = false, help = "replace the output file if it exists" }),
    declare("trace", { default = false, help = "trace the whole script" }),
    declare("with", { default = {}, help = "run this Lua file first; may be repeated" }, FILE),
    host_options.log_level,
  },
}

---@type gpuhost.OptionGroup
host_options.report = {
  title = "Report options",
  options = {
    declare("by", { default = "op", choices = report.GROUPINGS, help = "what a row is" }),
    declare("sort", { help = "a row's JSON key to sort on" }, { placeholder = "KEY" }),
    declare("top", { type = "integer", min = 0, help = "rows to show; 0 for all (default: 15; all in JSON and CSV)" }),
    declare("in", { help = "only this range, by name or path, and all below it" }, { placeholder = "RANGE" }),
    declare("match", { help = "only rows that contain this text" }),
    declare("attribute", {
      default = "thread",
      choices = { "thread", "process" },
      help = "whose launches a range is given: its own thread's, or its whole process's",
    }),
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
  })
end

return host_options
