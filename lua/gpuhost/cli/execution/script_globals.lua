-- The standard functions that a run has to know about: those that exit, start programs, read files, load code,
-- yield, draw random numbers or set the locale.
local C = require("gpuhost.base.capi")
local coroutines = require("gpuhost.cli.execution.coroutines")
local data_files = require("gpuhost.session.data_files")
local errors = require("gpuhost.base.errors")
local host = require("gpuhost.base.host")
local recording = require("gpuhost.session.recording")
local scripts = require("gpuhost.session.scripts")
local sources = require("gpuhost.session.sources")
local tables = require("gpuhost.base.tables")
local tail_calls = require("gpuhost.session.tail_calls")

local script_globals = {}

---Wraps os.execute or io.popen so that its children can be stopped by signals.
---@param start function
---@return function
local function with_signals(start)
  return function(...)
    C.gh_signals_block(false)
    local outcome = tables.pack(pcall(start, ...))
    C.gh_signals_block(true)
    return errors.rethrow(tables.unpack(outcome))
  end
end

---Wraps os.execute so that a Ctrl-C which ends its child stops the script too.
---@param execute function
---@return function
local function stopping_with_child(execute)
  return function(command)
    local outcome = tables.pack(execute(command))
    -- A LuaJIT that is built as Lua 5.2 gives the signal's number, which is also the wait status.
    local wait_status = outcome[2] == "signal" and outcome[3] or tonumber(outcome[1])
    if command and wait_status then
      C.gh_signals_follow_child(wait_status)
    end
    if C.gh_interrupt_signal() ~= 0 then
      errors.raise("interrupted")
    end
    return tables.unpack(outcome)
  end
end

---Whether a wrapper was called by the user's own code, with the path of an ordinary file.
---@param path any
---@return boolean
local function is_users_file(path)
  local caller = debug.getinfo(3, "S")
  return type(path) == "string"
    and caller ~= nil
    and caller.source:match("^@") ~= nil
    and not caller.source:find("/share/lua[^/]*/")
    and not (path:match("^/proc/") or path:match("^/sys/") or path:match("^/dev/"))
end

---Wraps io.open or io.lines so that the run notes what the script reads.
---@param open function
---@return function
local function noting_data(open)
  return function(path, ...)
    if is_users_file(path) then
      (type((...)) == "string" and (...):match("^[wa]") and data_files.exclude or recording.note_data_file)(path)
    end
    local outcome = tables.pack(pcall(open, path, ...))
    if not outcome[1] then
      errors.raise("%s", tostring(outcome[2]))
    end
    return select(2, tables.unpack(outcome))
  end
end

local load_file = loadfile

---@param path string
---@param mode string?
---@param environment table?
---@return function? chunk
---@return string? problem
local function load_and_store(path, mode, environment)
  if not sources.find({ path }) then
    return load_file(path, mode --[[@as any]], environment)
  end
  local ok, result = pcall(function()
    return scripts.load(scripts.read(path, "file"), "module")
  end)
  if not ok then
    return nil, tostring(result)
  end
  return environment and setfenv(result, environment) or result
end

---Makes math.random start from --seed, unless the script seeds it. The options may not be settled until then.
local function seed_at_first_draw()
  local draw, set_seed, is_seeded = math.random, math.randomseed, false
  rawset(math, "randomseed", function(...)
    is_seeded = true
    return set_seed(...)
  end)
  rawset(math, "random", function(...)
    if not is_seeded then
      math.randomseed(host.settings().seed)
    end
    return draw(...)
  end)
end

---Wraps os.setlocale so that C goes on reading and writing numbers with a point. Lua's own conversions always do.
---@param set_locale function
---@return function
local function keeping_numbers(set_locale)
  return function(...)
    local name = set_locale(...)
    set_locale("C", "numeric")
    return name
  end
end

---@param exit fun(exit_code: integer) what os.exit does from now on
function script_globals.install(exit)
  coroutines.install()
  seed_at_first_draw()
  rawset(os, "setlocale", keeping_numbers(os.setlocale))
  rawset(os, "execute", stopping_with_child(with_signals(os.execute)))
  rawset(io, "popen", with_signals(io.popen))
  rawset(io, "open", noting_data(io.open))
  rawset(io, "lines", noting_data(io.lines))
  rawset(_G, "load", tail_calls.load)
  rawset(_G, "loadstring", tail_calls.load)
  rawset(_G, "loadfile", function(path, ...)
    return (is_users_file(path) and load_and_store or load_file)(path, ...)
  end)
  rawset(_G, "dofile", function(path)
    local chunk, problem = (is_users_file(path) and load_and_store or load_file)(path)
    return (chunk or error(problem, 0))()
  end)
  rawset(os, "exit", function(code)
    exit((code == nil or code == true) and 0 or math.floor(tonumber(code) or 1))
  end)
end

return script_globals
