-- The command line: chooses the command and turns errors into exit codes.
require("gpuhost.safe_pairs")

local ffi = require("ffi")
local C = require("gpuhost.capi")
local errors = require("gpuhost.errors")
local failure = require("gpuhost.cli.failure")
local output = require("gpuhost.cli.output")
local tables = require("gpuhost.tables")
local text = require("gpuhost.text")

local cli = {}

local HELP = [[
Usage: gpuhost COMMAND [options]

Profile experiments written as short Lua scripts.

Commands:
   run SCRIPT [options]     run an experiment, print its report, keep a run file
   report [FILE...]         tables from a run file; by default, the latest run
   diff A B                 what changed, and is it more than noise; files, or folders of runs
   export FILE -o OUT       write a trace for Perfetto, TensorBoard and PyTorch's other viewers
   import FILE -o RUN       convert a report of Nsight Systems or Nsight Compute to a run file
   sql FILE QUERY           read-only SQL on a run file
   list                     the runs kept here; --scripts for the ready experiments
   doctor [--selftest]      what this machine has, what is missing, and how to get it

gpuhost PATH is gpuhost run PATH. Every command takes --help. To start:
   gpuhost run profile_step.lua --phase bwd
]]

local COMMANDS = { "run", "report", "diff", "export", "import", "sql", "list", "doctor" }

---@param words string[]
---@return integer exit_code
local function dispatch(words)
  local first, rest = words[1], { unpack(words, 2) }
  if first == nil or first == "--help" or first == "-h" or first == "help" and #rest == 0 then
    output.write(HELP)
    return 0
  elseif first == "help" then
    return dispatch({ rest[1], "--help" })
  elseif first == "--version" then
    local version, sqlite = ffi.string(C.gh_version_of("gpuhost")), ffi.string(C.gh_version_of("sqlite"))
    local cuda = C.gh_version_of("cuda")
    local kinds = cuda == nil and "cpu; built without CUDA or NVTX" or "cpu, cuda; built with CUDA " .. ffi.string(cuda)
    output.write(("gpuhost %s (%s, SQLite %s; devices: %s)\n"):format(version, jit.version, sqlite, kinds))
    return 0
  elseif first == "run" then
    return require("gpuhost.cli.run")(rest)
  elseif first == "doctor" or first == "diff" or first == "export" then
    return require("gpuhost.cli." .. first)(rest)
  elseif tables.contains(COMMANDS, first) then
    return require("gpuhost.cli.inspect")[first](rest)
  elseif first:match("^%-") then
    errors.usage("'%s' must come after a command; gpuhost --help lists them", first)
  elseif not first:match("[/.]") and C.gh_path_kind(first) ~= C.GH_PATH_FILE then
    local hint = text.suggestion(first, COMMANDS)
    errors.usage("unknown command '%s'%s", first, hint ~= "" and hint or "; gpuhost --help lists the commands")
  end
  return require("gpuhost.cli.run")(words)
end

---@param words string[] the arguments, without the program's name
---@return integer exit_code
function cli.main(words)
  local ok, result = xpcall(dispatch, errors.locate, words)
  if not ok then
    local failed = failure.of(result)
    failure.print(failed)
    result = failed.exit_code
  end
  return C.gh_interrupt_signal() ~= 0 and 128 + C.gh_interrupt_signal() or result
end

return cli
