-- gpuhost run SCRIPT, and gpuhost repl, which is a run without a script.
local command = require("gpuhost.cli.command")
local errors = require("gpuhost.base.errors")
local execution = require("gpuhost.cli.execution")
local output = require("gpuhost.base.output")
local parser = require("gpuhost.cli.parser")
local run_options = require("gpuhost.session.run_options")
local script_line = require("gpuhost.cli.execution.script_line")
local scripts = require("gpuhost.session.scripts")
local tables = require("gpuhost.base.tables")

local REPL_GRAMMAR = {
  usage = "gpuhost repl [options]",
  description = "Type Lua with gh ready, and time or profile it. :help lists the commands. Input may be piped.",
  groups = {
    {
      title = "Host options",
      options = tables.filter(run_options.GENERAL, function(declared)
        return declared.key ~= "interactive"
      end),
    },
  },
}

---@param words string[]
---@return integer exit_code
local function run(words)
  local name, before, after = script_line.split(words)
  if name then
    return execution.run(script_line.new(scripts.find(name), name, before, after))
  elseif not parser.wants_help(script_line.GRAMMAR, words) then
    errors.usage("run needs a script; gpuhost list --scripts names the ready ones")
  end
  output.write(parser.help(script_line.GRAMMAR))
  return 0
end

local repl = command.new(REPL_GRAMMAR, function(_, positional, words)
  if positional[1] then
    errors.usage("unexpected argument '%s'; gpuhost run --interactive SCRIPT goes on after a script", positional[1])
  end
  local script = { path = require("gpuhost.cli.repl.transcript").PATH, source = "" }
  return execution.run(script_line.new(script, "repl", words, {}), true)
end)

return { run = { grammar = script_line.GRAMMAR, run = run }, repl = repl }
