-- The list of commands. Each is loaded only when it is needed, to keep start-up short.
local tables = require("gpuhost.base.tables")

local commands = {}

---@class gpuhost.CommandEntry
---@field name string
---@field arguments string
---@field summary string

---@type gpuhost.CommandEntry[]
commands.LIST = {
  { name = "run", arguments = "SCRIPT [options]", summary = "run an experiment, print its report, keep a run file" },
  { name = "repl", arguments = "", summary = "explore interactively; so does gpuhost alone" },
  { name = "record", arguments = "-- COMMAND...", summary = "trace a program that knows nothing of gpuhost" },
  { name = "window", arguments = "open|close", summary = "start or stop a paused record, as on a running server" },
  { name = "report", arguments = "[FILE...]", summary = "tables from a run or a trace; by default, the latest run" },
  { name = "predict", arguments = "[FILE...]", summary = "how long a trace would take with some work made faster" },
  { name = "diff", arguments = "A B", summary = "what changed, and is it more than noise; files, or folders of runs" },
  { name = "rerun", arguments = "FILE [options]", summary = "run the script stored in a run file again, and compare" },
  { name = "export", arguments = "FILE -o OUT", summary = "write a trace for another viewer, or as benchmarks" },
  { name = "import", arguments = "FILE -o RUN", summary = "convert another tool's trace to a run file" },
  { name = "sql", arguments = "FILE QUERY", summary = "read-only SQL on a run file" },
  { name = "list", arguments = "", summary = "the runs kept here; --scripts for the ready scripts" },
  {
    name = "doctor",
    arguments = "[--selftest]",
    summary = "what this machine has, what is missing, and how to get it",
  },
}

commands.NAMES = tables.pluck(commands.LIST, "name")

---@param name string?
---@return gpuhost.Command?
function commands.find(name)
  return (name == "run" or name == "repl") and require("gpuhost.cli.run")[name]
    or name == "record" and require("gpuhost.cli.record")
    or name == "window" and require("gpuhost.cli.record.window").command
    or name == "predict" and require("gpuhost.cli.predict").command
    or name == "diff" and require("gpuhost.cli.diff").command
    or name == "rerun" and require("gpuhost.cli.rerun")
    or name == "export" and require("gpuhost.cli.export")
    or name == "doctor" and require("gpuhost.cli.doctor")
    or tables.contains({ "report", "import", "sql", "list" }, name) and require("gpuhost.cli.inspect")[name]
    or nil
end

return commands
