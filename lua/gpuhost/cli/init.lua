-- The command line: chooses the command and turns errors into exit codes.
require("gpuhost.base.safe_pairs")

local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local commands = require("gpuhost.cli.commands")
local errors = require("gpuhost.base.errors")
local failure = require("gpuhost.runfile.failure")
local output = require("gpuhost.base.output")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local cli = {}

local HELP = [[
Usage: gpuhost COMMAND [options]

Profile experiments written as short Lua scripts.

Commands:
%s
gpuhost PATH is gpuhost run PATH. Every command takes --help. To start:
   gpuhost run profile_step.lua --phase bwd
]]

---@return string
local function help()
  return HELP:format(table.concat(tables.map(commands.LIST, function(entry)
    return ("   %-24s %s\n"):format(entry.name .. " " .. entry.arguments, entry.summary)
  end)))
end

---@return string
local function version()
  local function of(component)
    local found = C.gh_version_of(component)
    return found ~= nil and ffi.string(found) or nil
  end
  local kinds = of("cuda") and "cpu, cuda; built with CUDA " .. of("cuda") or "cpu; built without CUDA or NVTX"
  local parts = ("%s, SQLite %s, oneDNN %s, %s"):format(jit.version, of("sqlite"), of("onednn"), of("compiler"))
  return ("gpuhost %s (%s; devices: %s)\n"):format(of("gpuhost"), parts, kinds)
end

---@param words string[]
---@return integer exit_code
local function dispatch(words)
  local first, rest = words[1] or "repl", { unpack(words, 2) }
  local found = commands.find(first)
  if found then
    return found.run(rest)
  elseif first == "--help" or first == "-h" or first == "help" and #rest == 0 then
    output.write(help())
    return 0
  elseif first == "help" then
    return dispatch({ rest[1], "--help" })
  elseif first == "--version" then
    output.write(version())
    return 0
  elseif first == "--complete" then
    output.write(require("gpuhost.cli.completion")(rest))
    return 0
  elseif first:match("^%-") then
    errors.usage("'%s' must come after a command; gpuhost --help lists them", first)
  elseif not first:match("[/.]") and C.gh_path_kind(first) ~= C.GH_PATH_FILE then
    local hint = text.suggestion(first, commands.NAMES)
    errors.usage("unknown command '%s'%s", first, hint ~= "" and hint or "; gpuhost --help lists the commands")
  end
  return assert(commands.find("run")).run(words)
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
  return output.exit_code(result)
end

return cli
