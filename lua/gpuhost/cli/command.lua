-- What every command has: a grammar, from which come its help, the man page and shell completion, and an action.
local log = require("gpuhost.base.log")
local output = require("gpuhost.base.output")
local parser = require("gpuhost.cli.parser")

local command = {}

---@class gpuhost.Command
---@field grammar gpuhost.Grammar
---@field run fun(words: string[]): integer gives the exit code

---A command that takes just what its grammar says.
---@param grammar gpuhost.Grammar
---@param act fun(values: table<string, any>, positional: string[], words: string[]): integer? may give an exit code
---@return gpuhost.Command
function command.new(grammar, act)
  local function run(words)
    if parser.wants_help(grammar, words) then
      output.write(parser.help(grammar))
      return 0
    end
    local values, positional = parser.parse(grammar, words)
    log.set_level(values.log_level or "info")
    return act(values, positional, words) or 0
  end
  return { grammar = grammar, run = run }
end

return command
