-- What every command has: a grammar, from which come its help, the man page and shell completion, and an action.
local log = require("gpuhost.base.log")
local output = require("gpuhost.cli.output")
local parser = require("gpuhost.cli.parser")

local command = {}

---@class gpuhost.Command
---@field grammar gpuhost.Grammar
---@field run fun(words: string[]): integer gives the exit code

---A command that takes just what its grammar says.
---@param grammar gpuhost.Grammar
---@param act fun(values: table<string, any>, positional: string[]): integer? may give an exit code
---@return gpuhost.Command
function command.new(grammar, act)
  local function run(words)
    if parser.wants_help(grammar, words) then
      output.write(parser.help(grammar))
      return 0
    end
    local values, positional = parser.parse(grammar, words)
    log.set_level(values.log_level or "info")
    return act(values, positional) or 0
  end
  return { grammar = grammar, run = run }
end

---@class gpuhost.CommandEntry
---@field name string
---@field arguments string
---@field summary string
---@field module string? that has it as a member; by default it is a module of its own name

---@type gpuhost.CommandEntry[]
command.LIST = {
  { name = "run", arguments = "SCRIPT [options]", summary = "run an experiment, print its report, keep a run file" },
  { name = "repl", arguments = "", summary = "explore interactively; so does gpuhost alone" },
  { name = "record", arguments = "-- COMMAND...", summary = "trace a program that knows nothing of gpuhost" },
  {
    name = "report",
    arguments = "[FILE...]",
    summary = "tables from a run or a trace; by default, the latest run",
    module = "inspect",
  },
  { name = "diff", arguments = "A B", summary = "what changed, and is it more than noise; files, or folders of runs" },
  { name = "rerun", arguments = "FILE [options]", summary = "run the script stored in a run file again, and compare" },
  { name = "export", arguments = "FILE -o OUT", summary = "write a run or a trace for another viewer" },
  {
    name = "import",
    arguments = "FILE -o RUN",
    summary = "convert another tool's trace to a run file",
    module = "inspect",
  },
  { name = "sql", arguments = "FILE QUERY", summary = "read-only SQL on a run file", module = "inspect" },
  {
    name = "list",
    arguments = "",
    summary = "the runs kept here; --scripts for the ready experiments",
    module = "inspect",
  },
  {
    name = "doctor",
    arguments = "[--selftest]",
    summary = "what this machine has, what is missing, and how to get it",
  },
}

---@param name string?
---@return gpuhost.Command?
function command.find(name)
  for _, entry in ipairs(command.LIST) do
    if entry.name == name then
      local module = require("gpuhost.cli." .. (entry.module or name))
      return entry.module and module[name] or module
    end
  end
end

return command
