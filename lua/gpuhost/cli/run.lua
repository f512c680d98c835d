-- gpuhost run SCRIPT
local errors = require("gpuhost.base.errors")
local execution = require("gpuhost.cli.execution")
local output = require("gpuhost.cli.output")
local parser = require("gpuhost.cli.parser")
local script_line = require("gpuhost.cli.script_line")
local scripts = require("gpuhost.cli.scripts")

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

return { grammar = script_line.GRAMMAR, run = run }
