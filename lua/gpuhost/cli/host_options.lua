-- The options that gpuhost itself takes.
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local log = require("gpuhost.base.log")
local option = require("gpuhost.base.option")
local render = require("gpuhost.report.render")
local report = require("gpuhost.report")
local tables = require("gpuhost.base.tables")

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

-- Python's other names for levels, which PARAM's users type.
local LEVEL_ALIASES = { critical = "error", fatal = "error", warn = "warning", notset = "debug" }

host_options.log_level = declare(
  "log_level",
  { default = "info", choices = log.LEVELS, short = "l", help = "what to log" },
  {
    normalize = function(given)
      return LEVEL_ALIASES[given:lower()] or given:lower()
    end,
  }
)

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
    declare("force", { default = false, help = "replace an earlier run file; never an input" }),
    declare("trace", { default = false, help = "trace the whole script" }),
    declare("stacks", {
      default = "none",
      choices = { "none", "lua", "native" },
      help = "keep each traced operator's call stack; native turns the JIT compiler off",
    }),
    declare("with", { default = {}, help = "run this Lua file first; may be repeated" }, FILE),
    declare("path_map", { help = "where extracted sources lie; rerun --extract writes this file" }, FILE),
    declare("interactive", { default = false, help = "go on in the REPL, with the script's locals" }),
    declare("report", { default = true, help = "print the run's report" }),
    host_options.log_level,
  },
}

---@type gpuhost.OptionGroup
host_options.children = {
  title = "Options for running in other processes",
  options = {
    declare("repeat", { type = "integer", min = 1, max = 10000, help = "run N processes, into the folder --output" }),
    declare("nsys", { default = false, help = "run under Nsight Systems, and report what it saw" }),
    declare("nsys_bin", { help = "the nsys program (default: GPUHOST_NSYS, or search)" }, FILE),
    declare("nsys_args_file", { help = "more options for nsys profile" }, FILE),
    declare("ncu", { default = false, help = "run under Nsight Compute: one launch of each kernel and grid" }),
    declare("ncu_bin", { help = "the ncu program (default: GPUHOST_NCU, or search)" }, FILE),
    declare("ncu_args_file", { help = "more options for ncu" }, FILE),
    declare("ncu_kernel", { help = "only the kernels whose names match" }, { placeholder = "REGEX" }),
    declare("batch_cmd", { help = "what to start in place of this gpuhost" }, { placeholder = "COMMAND" }),
  },
}

---Raises a usage error for options that do not go together.
---@param values table<string, any> parsed with host_options.children
function host_options.check_children(values)
  if values.nsys and values.ncu then
    errors.usage("--nsys and --ncu each need a run of their own")
  elseif values.batch_cmd and not (values.nsys or values.ncu or values["repeat"]) then
    errors.usage("--batch-cmd goes with --nsys, --ncu or --repeat")
  elseif values.interactive and (values.nsys or values.ncu or values["repeat"]) then
    errors.usage("the REPL does not go with --nsys, --ncu or --repeat; :save a script for those")
  end
  for _, declared in ipairs(host_options.children.options) do
    local tool = declared.key:match("^(nsys)_") or declared.key:match("^(ncu)_")
    if tool and values[declared.key] and not values[tool] then
      errors.usage("%s goes with --%s", declared.flag, tool)
    end
  end
end

---@type gpuhost.OptionGroup
host_options.report = {
  title = "Report options",
  options = {
    declare(
      "by",
      { choices = report.GROUPINGS, help = "what a row is (default: op; bench or kernel where that fits)" }
    ),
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
