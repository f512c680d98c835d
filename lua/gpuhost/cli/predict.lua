-- gpuhost predict: how long a trace would take with some work made faster.
local command = require("gpuhost.cli.command")
local host_options = require("gpuhost.cli.host_options")
local import = require("gpuhost.import")
local inspect = require("gpuhost.cli.inspect")
local option = require("gpuhost.base.option")
local output = require("gpuhost.base.output")
local predict = require("gpuhost.predict")
local render = require("gpuhost.predict.render")
local speedups = require("gpuhost.predict.speedups")
local tables = require("gpuhost.base.tables")

local cli_predict = {}

-- The REPL's :predict takes these too.
cli_predict.OPTIONS = {
  option.declare("speedup", {
    default = {},
    help = "WHAT is a kind, all, host, or part of a name; FACTOR is a number, floor or inf; may be repeated",
  }, { placeholder = "WHAT=FACTOR", keeps_commas = true }),
  host_options.gpu,
  host_options.format,
}

---@param values table<string, any>
---@param open fun(): gpuhost.RunFile[]
---@param is_live boolean? the file is that of the run in progress
function cli_predict.print(values, open, is_live)
  local options = { speedups = tables.map(values.speedup, speedups.parse), gpu = values.gpu, rank = values.rank }
  local files = open()
  local prediction = predict.build(files, options)
  prediction.reports[1].is_live = is_live
  output.write(render.prediction(prediction, values.format))
  for _, file in ipairs(files) do
    (file.whole or file):close()
  end
end

cli_predict.command = command.new({
  usage = "gpuhost predict [FILE...] [--speedup WHAT=FACTOR]...",
  description = "Replay a run, a trace or the ranks of a job with some work made faster, and give the new length; by "
    .. "default, the latest run. Without --speedup, show the most that each kind of work could win.",
  groups = {
    {
      title = "Options",
      options = tables.join(cli_predict.OPTIONS, {
        option.declare("rank", { type = "integer", min = 0, help = "in a job, change only this rank" }),
        host_options.capture,
        host_options.log_level,
      }),
    },
  },
}, function(values, paths)
  cli_predict.print(values, function()
    return tables.map(inspect.named_or_latest(paths), function(path)
      return import.open(path, values.capture)
    end)
  end)
end)

return cli_predict
