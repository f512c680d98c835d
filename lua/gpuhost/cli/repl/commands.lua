-- The REPL's commands, which start with a colon.
local C = require("gpuhost.base.capi")
local child = require("gpuhost.cli.children.child")
local context = require("gpuhost.base.context")
local cpu_limits = require("gpuhost.cli.execution.cpu_limits")
local devices = require("gpuhost.device")
local entry = require("gpuhost.cli.repl.entry")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local gh = require("gpuhost")
local host_options = require("gpuhost.cli.host_options")
local log = require("gpuhost.base.log")
local output = require("gpuhost.base.output")
local parser = require("gpuhost.cli.parser")
local profiles = require("gpuhost.cli.repl.profiles")
local recording = require("gpuhost.session.recording")
local run_report = require("gpuhost.cli.run_report")
local render = require("gpuhost.report.render")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local trace = require("gpuhost.session.trace")
local transcript = require("gpuhost.cli.repl.transcript")

---@class gpuhost.ReplCommand
---@field name string
---@field argument string? as the help shows it; in brackets if it may be left out
---@field help string
---@field takes_code boolean? the argument may go on over several lines
---@field run fun(argument: string)

---@class gpuhost.ReplCommands
---@field has_quit boolean?
---@field script_arguments string[] what the saved script must be given
local commands = { script_arguments = {} }

local profile_count, saved_paths = 0, {}
local profiled_ids = {} -- Where the run file ended at the last :profile, so that the next reads only what is new.

---@param code string an expression or statements
---@return string function_source
local function as_function(code)
  local is_expression = entry.is_expression(code)
  entry.check_syntax(is_expression and "return " .. code or code)
  return ("function() %s%s end"):format(is_expression and "return " or "", (entry.trim(code)))
end

---The run file, with all that the devices have done so far.
---@return string path
local function current_file()
  if context.tracing and devices.get().name ~= "cpu" then
    trace.paused(devices.synchronize) -- A GPU's last records come when a capture ends.
  end
  if not recording.path then
    errors.raise("nothing has been recorded yet; try :profile EXPR or gh.trace.start()")
  end
  cpu_limits.store(false)
  return (assert(trace.file()))
end

---@param code string
local function time(code)
  local name = text.shorten(code:gsub("%s+", " "), 60)
  local result = entry.call(('gh.bench(%q, { cache = "warm", roofline = false }, %s)'):format(name, as_function(code)))
  local figures = { "minimum " .. text.duration(result.min_ns), text.counted(result.samples, "sample") }
  if result.ci_low_ns then
    table.insert(figures, 1, ("%s to %s"):format(text.duration(result.ci_low_ns), text.duration(result.ci_high_ns)))
  end
  for _, rate in ipairs({ { result.flops, "FLOP/s" }, { result.bytes, "B/s" } }) do
    figures[#figures + 1] = (rate[1] or 0) > 0 and text.rate(rate[1] / result.median_ns, rate[2]) or nil
  end
  local line = "median %s (%s); %s, warm cache\n"
  output.write(line:format(text.duration(result.median_ns), table.concat(figures, ", "), result.timer))
  for _, warning in ipairs(result.warnings) do
    log.warning("%s", warning)
  end
end

---@param words string[]
---@param last_ids table<string, integer>?
local function report(words, last_ids)
  local grammar = { usage = ":report [options]", groups = { host_options.report } }
  if parser.wants_help(grammar, words) then
    return output.write(parser.help(grammar))
  end
  local values, positional = parser.parse(grammar, words)
  if positional[1] then
    errors.usage("unexpected argument '%s'; :report --help lists the options", positional[1])
  end
  run_report.print_so_far(current_file(), host_options.report_options(values), values.format, last_ids)
end

---@param code string
local function profile(code)
  local body = as_function(code)
  profile_count = profile_count + 1
  local name = profiles.range_name(profile_count)
  entry.call(("gh.profile(gh.range, %q, %s)"):format(name, body))
  report({ "--in", name }, profiled_ids)
end

---@param query string
local function sql(query)
  entry.catch_up()
  local file = gh.open(current_file())
  local ok, rows, columns = pcall(file.sql, file, query:match('^"([^"]* [^"]*)"$') or query)
  file:close()
  errors.rethrow(ok, rows)
  output.write(render.rows(columns, rows, "table"))
end

local function memory()
  collectgarbage()
  gh.sync()
  devices.get()
  local rows = tables.map(tables.sorted_keys(devices.opened), function(name)
    local row = { device = name }
    for key, bytes in pairs(gh.memory(name)) do
      row[key:gsub("_bytes$", "")] = text.bytes(bytes)
    end
    return row
  end)
  output.write(render.rows({ "device", "allocated", "peak", "reserved", "capacity" }, rows, "table"))
end

---@param argument string
---@param may_replace boolean?
local function save(argument, may_replace)
  local path = argument:match('^"(.*)"$') or argument:match("^'(.*)'$") or argument
  path = path:match("^~/") and os.getenv("HOME") and os.getenv("HOME") .. path:sub(2) or path
  if recording.path and C.gh_path_is_same(path, recording.path) then
    errors.raise("'%s' is this run's file", path)
  elseif C.gh_path_kind(path) ~= C.GH_PATH_MISSING and not (may_replace or saved_paths[path]) then
    errors.raise("'%s' exists; :save! replaces it", path)
  end
  local ok, problem = files.write(path, transcript.text())
  if not ok then
    errors.raise("%s", problem)
  end
  saved_paths[path] = true
  local words = tables.map(tables.join({ path }, commands.script_arguments), text.shell_word)
  log.info("saved; to run it: gpuhost run %s", table.concat(words, " "))
  local chunk, limit = load(transcript.text(), "@" .. path, "t")
  if not chunk then
    log.warning("the script does not compile as it stands: %s", limit)
  end
end

---@param name string
local function help(name)
  if name ~= "" and not name:match("^:") then
    return output.write(require("gpuhost.cli.repl.help").about(name))
  end
  for _, command in ipairs(commands.LIST) do
    output.write(("%-20s%s\n"):format((":%s %s"):format(command.name, command.argument or ""), command.help))
  end
  output.write("\nAnything else is Lua, with gh ready. Tab completes a name, and Ctrl-C stops what is running.\n")
end

---@type gpuhost.ReplCommand[]
commands.LIST = {
  { name = "time", argument = "EXPR", takes_code = true, run = time, help = "call it many times, and time it" },
  { name = "profile", argument = "EXPR", takes_code = true, run = profile, help = "trace it once, and report" },
  {
    name = "report",
    argument = "[OPTIONS]",
    help = "tables of all that has been recorded, as with --by range",
    run = function(argument)
      entry.catch_up()
      report(child.split(argument, "the line"))
    end,
  },
  {
    name = "diff",
    argument = "[A B]",
    help = "compare two profiles, by their numbers, or run files; by default, the last two",
    run = function(argument)
      entry.catch_up()
      profiles.diff(child.split(argument, "the line"), current_file, profile_count)
    end,
  },
  {
    name = "predict",
    argument = "[WHAT=N]",
    help = "the last profile's length with some work made faster, as in matmul=2",
    run = function(argument)
      entry.catch_up()
      profiles.predict(child.split(argument, "the line"), current_file, profile_count)
    end,
  },
  { name = "sql", argument = "QUERY", run = sql, help = "read-only SQL on this run" },
  { name = "memory", run = memory, help = "each device's memory" },
  { name = "help", argument = "[NAME]", run = help, help = "about a function or table: gh.bench, matmul, gh.nn" },
  { name = "save", argument = "FILE", run = save, help = "write the lines that succeeded as a script" },
  {
    name = "save!",
    argument = "FILE",
    help = "the same, over a file that exists",
    run = function(argument)
      save(argument, true)
    end,
  },
  {
    name = "quit",
    help = "leave, as Ctrl-D does",
    run = function()
      commands.has_quit = true
    end,
  },
}

commands.NAMES = tables.pluck(commands.LIST, "name")

---@param input string
---@return string? name nil unless the input starts with one colon; two start a label
---@return gpuhost.ReplCommand? command
---@return string argument
function commands.parse(input)
  local name, argument = input:match("^%s*:([^:%s]+)%s*(.-)%s*$")
  for _, command in ipairs(commands.LIST) do
    if command.name == name or command.name == "quit" and (name == "q" or name == "exit") then
      return name, command, argument
    end
  end
  return name, nil, argument
end

---Runs a command, or else Lua.
---@param input string
function commands.run(input)
  local name, command, argument = commands.parse(input)
  if not name then
    return entry.run(input)
  elseif not command then
    local hint = text.suggestion(name, commands.NAMES)
    return errors.raise("there is no command :%s%s", name, hint ~= "" and hint or "; :help lists them")
  elseif argument == "" and (command.argument or "["):match("^%u") or argument ~= "" and not command.argument then
    local message = "the command is :%s%s"
    errors.raise(message, name, command.argument and " " .. command.argument or ", with nothing after it")
  end
  command.run(argument)
end

return commands
