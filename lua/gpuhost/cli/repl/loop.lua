-- The REPL: reads entries, runs them, and outlives their errors.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local commands = require("gpuhost.cli.repl.commands")
local complete = require("gpuhost.cli.repl.complete")
local entry = require("gpuhost.cli.repl.entry")
local errors = require("gpuhost.base.errors")
local failure = require("gpuhost.runfile.failure")
local gh = require("gpuhost")
local history = require("gpuhost.cli.repl.history")
local locals = require("gpuhost.cli.repl.locals")
local log = require("gpuhost.base.log")
local lua_tokens = require("gpuhost.base.lua_tokens")
local prompt = require("gpuhost.cli.repl.prompt")
local stopping = require("gpuhost.session.stopping")
local text = require("gpuhost.base.text")
local trace = require("gpuhost.session.trace")
local transcript = require("gpuhost.cli.repl.transcript")

local repl = {}

local REQUIRE = 'local gh = require("gpuhost")'
local stdin = io.stdin
local has_script_failed, failed_entries = false, 0

---@param typed string
---@return string?, string?
local function completions(typed)
  return complete.at(typed, commands.NAMES)
end

---@param shown string the prompt
---@return string? line nil at the end of input, or after a signal
local function read_line(shown)
  if not prompt.is_terminal() then
    local line, problem = stdin:read("*l")
    if problem then
      errors.raise("cannot read standard input: %s", problem)
    end
    return line and (text.without_bom(line):gsub("\r$", ""):gsub("^#!.*", ""))
  end
  io.stdout:flush()
  local line = prompt.read_line(shown, completions)
  if line then
    line = line:gsub("\n$", "")
    history.add(line)
  else
    io.stderr:write(C.gh_interrupt_signal() ~= 0 and "^C\n" or "\n")
  end
  return line
end

---@param input string
---@return boolean
local function needs_more(input)
  local name, command, argument = commands.parse(input)
  if name then
    return command ~= nil and command.takes_code == true and entry.is_unfinished(argument)
  end
  return entry.is_unfinished(input)
end

---@return string? input nil at the end; empty if Ctrl-C discarded it
local function read_entry()
  local input = read_line("gh> ")
  while input and C.gh_interrupt_signal() == 0 and needs_more(input) do
    local line = read_line("..> ")
    if not line then
      break
    end
    input = input .. "\n" .. line
  end
  return prompt.is_terminal() and prompt.answer_interrupt() and "" or input
end

---@param raised any
local function tell(raised)
  local was_interrupted = prompt.answer_interrupt()
  if was_interrupted and prompt.is_terminal() then
    io.stderr:write("\n")
  end
  if C.gh_interrupt_signal() == 0 then
    failure.print(failure.of(raised))
  end
  errors.latest = { location = "" } -- The same error again has a place of its own.
end

---Calls what the user gave. If a signal stops that, what it has to save is saved before the signal is answered.
---@param fn function
---@param handler function as for xpcall
---@param ... any passed to fn
---@return boolean ok
---@return any raised
local function attend(fn, handler, ...)
  local ok, raised = xpcall(fn, handler, ...)
  local is_saved, unsaved = xpcall(stopping.finish, errors.locate, ok)
  if not is_saved then
    return false, unsaved
  end
  return ok, raised
end

---Whether nobody was there to see the errors, as the input is no terminal. Raises if there were any.
---@return boolean
function repl.check_unattended()
  if prompt.is_terminal() then
    return false
  elseif has_script_failed then
    error("the script failed", 0)
  elseif failed_entries > 0 then
    error(failed_entries == 1 and "1 entry failed" or failed_entries .. " entries failed", 0)
  end
  return true
end

---Runs a script whose locals the entries will see, even if it fails. The transcript starts with its text.
---@param script gpuhost.Script
---@param chunk function the script, compiled in the usual way
---@param must_end fun(raised: any): boolean whether a failure leaves nothing to go on from
function repl.run_script(script, chunk, must_end)
  prompt.catch_interrupts()
  locals.define("gh", gh)
  local before = trace.checkpoint()
  local ok, raised = attend(locals.compile_script(script.source, script.path) or chunk, function(value)
    locals.rescue(script.path)
    return errors.locate(value)
  end)
  if not ok and must_end(raised) then
    error(raised, 0)
  elseif not ok then
    has_script_failed = true
    tell(raised)
    trace.roll_back(before)
    log.warning("what :save writes starts with the script, so it may fail in the same place")
  end
  local source = script.source:sub(lua_tokens.preamble(script.source) + 1):gsub("\r\n?", "\n"):gsub("\n$", "")
  transcript.add(source)
  if not source:find(REQUIRE, 1, true) and locals.values().gh == gh then
    transcript.add(REQUIRE)
  end
end

---Reads and runs entries until the input ends, or a signal other than Ctrl-C's comes.
---@param script_arguments string[]? if a script has run: its own options
function repl.loop(script_arguments)
  if not script_arguments then
    prompt.catch_interrupts()
    locals.define("gh", gh)
    transcript.add(REQUIRE)
    entry.role = "script"
    entry.store_transcript()
  end
  commands.script_arguments = script_arguments or {}
  if prompt.is_terminal() then
    history.load()
    local device = gh.device()
    local version = ffi.string(C.gh_version_of("gpuhost"))
    io.stderr:write(
      ("gpuhost %s on %s (%s). gh is ready; :help lists the commands.\n"):format(version, device.name, device.model)
    )
  end
  while not commands.has_quit and C.gh_interrupt_signal() == 0 do
    local input = read_entry()
    if not input or C.gh_interrupt_signal() ~= 0 then
      break
    elseif input:find("%S") then
      local ok, raised = attend(commands.run, errors.locate, input)
      if not ok then
        failed_entries = failed_entries + 1
        tell(raised)
      end
      prompt.answer_interrupt()
    end
  end
end

return repl
