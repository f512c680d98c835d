-- The course of a run: settles the options, runs the script, closes the run and prints its report.
local C = require("gpuhost.base.capi")
local cpu_limits = require("gpuhost.cli.execution.cpu_limits")
local devices = require("gpuhost.device")
local dry_run = require("gpuhost.cli.execution.dry_run")
local effects = require("gpuhost.cli.execution.effects")
local errors = require("gpuhost.base.errors")
local failure = require("gpuhost.runfile.failure")
local files = require("gpuhost.files")
local hooks = require("gpuhost.cli.hooks")
local host = require("gpuhost.base.host")
local host_options = require("gpuhost.cli.host_options")
local json = require("gpuhost.base.json")
local log = require("gpuhost.base.log")
local output = require("gpuhost.base.output")
local parser = require("gpuhost.cli.parser")
local recording = require("gpuhost.session.recording")
local render = require("gpuhost.report.render")
local report = require("gpuhost.report")
local run_options = require("gpuhost.session.run_options")
local run_report = require("gpuhost.cli.run_report")
local script_globals = require("gpuhost.cli.execution.script_globals")
local script_line = require("gpuhost.cli.execution.script_line")
local scripts = require("gpuhost.session.scripts")
local sources = require("gpuhost.session.sources")
local stacks = require("gpuhost.session.stacks")
local stopping = require("gpuhost.session.stopping")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local trace = require("gpuhost.session.trace")

local execution = {}

local SIGPIPE = 13
local exit = os.exit

local line ---@type gpuhost.ScriptLine
local settings ---@type table? the host's options, once settled
local report_options ---@type gpuhost.ReportOptions?
local script_values ---@type table? what gh.options returned; the script may have filled in more
local is_repl, is_at_prompt = false, false

---@param exit_code integer
local function exit_process(exit_code)
  exit(output.exit_code(exit_code), true)
end

---@type fun(exit_code: integer, failed: gpuhost.Failure?): integer
local finish

---Calls `fn`, and ends the process if that fails. For the host's own checks: although they may run in the middle of
---the script, the script must not catch their errors, and the script's line is not to blame for them.
---@param fn function
local function exit_on_error(fn)
  local ok, raised = xpcall(fn, errors.locate)
  if not ok then
    local failed, location = failure.of(raised), errors.location()
    if failed.message:sub(1, #location) == location then
      failed.message = failed.message:sub(#location + 1)
    end
    exit_process(finish(failed.exit_code, failed))
  end
end

---Runs the script in other processes, for --repeat, --nsys or --ncu.
---@param values table<string, any>
---@return integer exit_code
local function delegate(values)
  if values["repeat"] then
    return require("gpuhost.cli.children.repeated").run(line, values)
  end
  local exit_code, path = require("gpuhost.cli.children.under_tool").run(line, values)
  if not path then
    return exit_code
  elseif values.hooks and values.hooks.start and values.hooks.dir then
    hooks.write_trace(values.hooks, path)
  end
  if values.report then
    run_report.print(path, assert(report_options), values.format, line.original)
  end
  return exit_code
end

---The --with files. In a rerun, newly named files are read from the disk and run after the stored files.
---@param values table<string, any>
---@return gpuhost.Script[]
local function find_preludes(values)
  local stored = line.original and line.original.settings.with
  if stored and stored ~= values.with then
    tables.map(values.with, sources.forget)
    values.with = tables.join(
      tables.filter(stored, function(path)
        return not tables.contains(values.with, path)
      end),
      values.with
    )
  end
  return tables.map(values.with, function(path)
    local is_ready = not sources.find({ path }) and tables.contains(scripts.ready(), path)
    return is_ready and scripts.find(path) or scripts.read(path, "--with file")
  end)
end

local function act_on_options()
  effects.stop_watching()
  if line:wants_help() then
    output.write(parser.help(line:grammar()))
    exit_process(0)
  end
  local values = line:take_host_values()
  log.set_level(values.log_level)
  report_options = host_options.report_options(values)
  dry_run.check(values)
  local has_prompt = is_repl or values.interactive
  if has_prompt and not values.output then
    require("gpuhost.cli.repl.run_folder").choose()
  end
  recording.apply_rank(values)
  local preludes = find_preludes(values)
  if values.output and line.script.source ~= "" and files.holds(values.output, line.script.source) then
    errors.raise("the output '%s' is the script itself, which not even --force replaces", values.output)
  elseif values.output and line.original and C.gh_path_is_same(values.output, line.original.path) then
    errors.raise("the output '%s' is the original run, which not even --force replaces", values.output)
  end
  if values.hooks then
    hooks.prepare_folder(values.hooks)
  end
  if values["repeat"] or values.nsys or values.ncu then
    exit_process(delegate(values))
  end
  if values.output or not has_prompt then -- A REPL is useful even where no run file can be written.
    recording.check_destination(values)
  end
  settings = values
  recording.set("settings", json.encode(json.object(run_options.stored(values))))
  stacks.keep(values.stacks)
  if values.hooks then
    hooks.install(values.hooks)
  end
  C.gh_stdout_divert(values.format ~= "table")
  effects.print_held_lines()
  if values.device ~= "auto" then
    devices.get()
  end
  for _, prelude in ipairs(preludes) do
    scripts.search_beside(prelude)
    scripts.load(prelude, "with")()
  end
  if values.output and os.getenv("GPUHOST_PROFILER") then
    recording.open() -- The parent process needs this run's facts, even if nothing is recorded.
  end
  if
    values.trace or values.dry_run and not (has_prompt or values.hooks or dry_run.traces_itself(line.script.source))
  then
    trace.whole_script()
  end
end

---Ends the process with a usage error if the script has been given words, but has declared no options.
local function refuse_undeclared_words()
  host.before_recording = nil
  if not line.declared and not line:wants_help() then
    exit_on_error(function()
      line:script_values()
    end)
  end
end

---Acts on the host's options, the first time that anything depends on them.
---@return gpuhost.Settings
local function settle()
  if not settings then
    host.before_recording = nil -- Neither --trace nor a --with file is the script's own recording.
    exit_on_error(act_on_options)
    host.before_recording = refuse_undeclared_words
  end
  return settings --[[@as gpuhost.Settings]]
end

---@param declarations any
---@return table<string, any>
local function parse_options(declarations)
  line:declare(declarations)
  if not line:wants_help() then
    script_values = line:script_values()
    recording.set("script_arguments", json.encode(line:script_words()))
    recording.set("arguments", json.encode(line:arguments()))
    recording.set("options", json.encode(json.object(script_values)))
  end
  settle()
  line:warn_of_hidden_flags()
  return script_values --[[@as table]]
end

---Raises if a script that has ended well left queued work that fails, or had benchmark cases that failed. At a
---terminal's prompt it raises nothing, since the user has seen each error and gone on.
local function check_ending()
  if is_at_prompt and not require("gpuhost.cli.repl.loop").check_unattended() then
    return
  end
  devices.synchronize()
  local bench = package.loaded["gpuhost.bench"]
  if bench and bench.failures() > 0 then
    error(text.counted(bench.failures(), "benchmark case") .. " failed", 0)
  end
end

---@param script_arguments string[]? if a script has run
local function go_on_at_prompt(script_arguments)
  is_at_prompt = true
  require("gpuhost.cli.repl.loop").loop(script_arguments)
  check_ending()
end

local function execute_repl()
  settle()
  go_on_at_prompt(nil)
end

local function execute()
  local chunk = scripts.load(line.script, "script")
  if line:should_wait() then
    host.before_recording = refuse_undeclared_words
    effects.watch(settle)
  else
    settle()
  end
  local is_interactive = line:asks_for("interactive")
  if is_interactive then
    require("gpuhost.cli.repl.loop").run_script(line.script, chunk, function(raised)
      return errors.is_usage(raised) or not line:asks_for("interactive")
    end)
  else
    chunk()
  end
  refuse_undeclared_words()
  settle()
  if is_interactive and assert(settings).interactive then
    if recording.path and assert(settings).report and assert(settings).format == "table" then
      run_report.print_so_far(assert(trace.file()), assert(report_options), "table")
    end
    return go_on_at_prompt(script_line.after_name(line:script_words()))
  end
  for name in pairs(recording.unused_overrides) do
    log.warning("the replacement for '%s' was never called", name)
  end
  check_ending()
end

---@param status string
---@param exit_code integer
local function print_report(status, exit_code)
  local device = next(devices.opened) and devices.get() or nil
  local format, options = assert(settings).format, assert(report_options)
  if is_at_prompt and format == "table" and not options.by then
    return recording.path and log.info("this run is in %s", text.shell_word(recording.path))
  elseif recording.path then
    run_report.print(recording.path, options, format, line.original)
  elseif format == "json" then
    local run = { status = status, exit_code = exit_code, script = line.script.path, options = script_values }
    run.device = device and device.name
    output.write(render.report(report.empty(run, options), format))
  end
  if exit_code == 0 and device and device.reason and not (recording.path and format ~= "csv") then
    log.info("ran on the %s, as %s", device.name, device.reason)
  end
end

---Ends the run, however the script ended.
---@param exit_code integer
---@param failed gpuhost.Failure?
---@return integer exit_code
function finish(exit_code, failed)
  effects.stop_watching()
  local is_saved, unsaved = xpcall(stopping.finish, errors.locate, exit_code == 0)
  if not is_saved then
    failure.print(failure.of(unsaved))
  end
  if is_at_prompt then
    pcall(require("gpuhost.cli.repl.entry").catch_up) -- If the run file has failed, closing it says so.
  end
  local signal = C.gh_interrupt_signal()
  if signal ~= 0 then
    local message = failed and failed.message:match("interrupted$") and failed.message or "interrupted"
    exit_code, failed = 128 + signal, { message = message, exit_code = 128 + signal }
  end
  local untraced = trace.finish()
  local lost = hooks.finish(exit_code == 0) or untraced or C.gh_streams_check() ~= C.GH_OK and errors.from_host()
  if lost and exit_code == 0 then
    exit_code, failed = 1, { message = lost, exit_code = 1 }
  end
  if exit_code == 0 then
    pcall(cpu_limits.store, true) -- If the run file has failed, closing it says so.
    if settings and settings.dry_run and next(devices.opened) then
      pcall(dry_run.store_memory)
    end
  end
  local status = signal ~= 0 and "interrupted" or exit_code == 0 and "finished" or "failed"
  local problem = recording.finish(status, {
    options = script_values and json.encode(json.object(script_values)),
    exit_code = tostring(exit_code),
    error = failed and failed.message,
  })
  local nameless = hooks.add_symbols()
  if nameless and exit_code == 0 then
    exit_code, failed = 1, { message = nameless, exit_code = 1 }
  end
  C.gh_stdout_divert(false)
  if signal == SIGPIPE then
    return exit_code
  end

  if problem then
    exit_code = exit_code == 0 and 1 or exit_code
  elseif settings and settings.report and (exit_code ~= 2 or recording.path) then
    local ok, raised = xpcall(print_report, errors.locate, status, exit_code)
    if not ok and not failed then
      failed = failure.of(raised)
      exit_code = failed.exit_code
      failed.message = failed.message .. (recording.path and (" (the run is in %s)"):format(recording.path) or "")
    end
  end
  if failed then
    failure.print(failed)
  end
  if problem and not (failed and failed.message:find(problem, 1, true)) then
    log.error("%s", problem)
  end
  return exit_code
end

---Runs the script, or with `opens_repl` just the REPL.
---@param given gpuhost.ScriptLine
---@param opens_repl? boolean
---@return integer exit_code
function execution.run(given, opens_repl)
  line, is_repl = given, opens_repl == true
  -- A model's step has more hot paths than the defaults have room for.
  jit.opt.start("maxtrace=16000", "maxmcode=32768")
  host.settings, host.parse_options = settle, parse_options
  recording.begin(line.script.path, line:arguments())
  if line.original then
    recording.set("rerun_of", line.original.path)
  end
  scripts.install_searcher()
  scripts.search_beside(line.script)
  -- A script's own exit must still close its run.
  script_globals.install(function(exit_code)
    if exit_code ~= 0 and exit_code % 256 == 0 then -- The system keeps only the lowest byte.
      exit_code = 1
    end
    if exit_code == 0 then
      refuse_undeclared_words()
    end
    local ok, raised = xpcall(check_ending, errors.locate)
    local failed = exit_code == 0 and not ok and failure.of(raised) or nil
    exit_process(finish(failed and failed.exit_code or exit_code, failed))
  end)
  local ok, raised = xpcall(opens_repl and execute_repl or execute, errors.locate)
  if ok then
    return finish(0)
  end
  local failed = failure.of(raised)
  if failed.message == "stack overflow" then -- LuaJIT may have had no room left to find the line.
    failed.message = line.script.path .. ": stack overflow; does a function call itself without end?"
  end
  if host.before_recording and not line.declared and not line:wants_help() then
    settle() -- The script has started, and options such as --format also apply to its failure.
  end
  return finish(failed.exit_code, failed)
end

return execution
