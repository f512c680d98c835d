-- gpuhost repl
local errors = require("gpuhost.base.errors")
local execution = require("gpuhost.cli.execution")
local host_options = require("gpuhost.cli.host_options")
local output = require("gpuhost.cli.output")
local parser = require("gpuhost.cli.parser")
local script_line = require("gpuhost.cli.script_line")
local tables = require("gpuhost.base.tables")
local transcript = require("gpuhost.cli.repl.transcript")

local GRAMMAR = {
  usage = "gpuhost repl [options]",
  description = "Type Lua with gh ready, and time or profile it. :help lists the commands. Input may be piped.",
  groups = {
    {
      title = host_options.run.title,
      options = tables.filter(host_options.run.options, function(declared)
        return declared.key ~= "interactive"
      end),
    },
  },
}

---@param words string[]
---@return integer exit_code
local function run(words)
  if parser.wants_help(GRAMMAR, words) then
    output.write(parser.help(GRAMMAR))
    return 0
  end
  local _, positional = parser.parse(GRAMMAR, words)
  if positional[1] then
    errors.usage("unexpected argument '%s'; gpuhost run --interactive SCRIPT goes on after a script", positional[1])
  end
  return execution.run(script_line.new({ path = transcript.PATH, source = "" }, "repl", words, {}), true)
end

return { grammar = GRAMMAR, run = run }
