-- gpuhost run: settles the options, runs the script, closes the run and prints its report.
local C = require("gpuhost.capi")
local devices = require("gpuhost.devices")
local errors = require("gpuhost.errors")
local failure = require("gpuhost.cli.failure")
local files = require("gpuhost.files")
local hooks = require("gpuhost.hooks")
local host = require("gpuhost.host")
local host_options = require("gpuhost.cli.host_options")
local json = require("gpuhost.json")
local log = require("gpuhost.log")
local output = require("gpuhost.cli.output")
local parser = require("gpuhost.cli.parser")
local recording = require("gpuhost.recording")
local render = require("gpuhost.report.render")
local report = require("gpuhost.report")
local run_file = require("gpuhost.report.run_file")
local script_line = require("gpuhost.cli.script_line")
local scripts = require("gpuhost.cli.scripts")
local tables = require("gpuhost.tables")
local text = require("gpuhost.text")
local trace = require("gpuhost.trace")

local SIGPIPE = 13
local exit_process = os.exit

local line ---@type gpuhost.ScriptLine
local settings ---@type table? the host's options, once settled
local report_options ---@type gpuhost.ReportOptions?
local script_values ---@type table? what gh.options returned; the script may have filled in more

local function show_help()
  C.gh_stdout_divert(false)
  output.write(parser.help(line:grammar()))
  exit_process(0, true)
end

---Prints a run file's report. Without --by, a run that has no operators is shown by what it does have.
---@param path string
---@param format string
local function print_file(path, format)
  local file, options = run_file.open(path), assert(report_options)
  local built = report.build(file, options)
  local totals = built.totals
  local is_default_view = built.options.by == "op"
    and not (options.by or options["in"] or options.match or options.sort)
  if is_default_view and totals.op_count == 0 and (format == "table" or built.run.source) then
    local by = (totals.kernel_count or 0) > 0 and "kernel" or totals.range_count > 0 and "range" or "op"
    built = report.build(file, tables.merge(options, { by = by }))
  end
  file:close()
  output.write((format == "table" and "\n" or "") .. render.report(built, format))
  if format == "table" and is_default_view and totals.op_count > 0 then
    output.write("More:     gpuhost report --by range, --by line or --by shape\n")
  end
end

---Leaves the script to other processes.
---@param values table<string, any>
---@return integer exit_code
local function delegate(values)
  if values["repeat"] then
    return require("gpuhost.cli.repeated").run(line, values)
  end
  local exit_code, path = require("gpuhost.cli.under_tool").run(line, values)
  if values.hooks and values.hooks.start and values.hooks.dir then
    hooks.write_trace(values.hooks, path)
  end
  if values.report then
    print_file(path, values.format)
  end
  return exit_code
end

---Ends this process with the outcome of `delegate`. A script that has begun can neither go on nor catch an error.
---@param values table<string, any>
local function exit_after_delegating(values)
  local ok, result = xpcall(delegate, errors.locate, values)
  if not ok then
    local failed = failure.of(result)
    failure.print(failed)
    result = failed.exit_code
  end
  exit_process(C.gh_interrupt_signal() ~= 0 and 128 + C.gh_interrupt_signal() or result, true)
end

---Acts on the host's options, the first time that anything depends on them.
---@return gpuhost.Settings
local function settle()
  if settings then
    return settings
  elseif line:wants_help() then
    show_help()
  end
  local values = line:host_values()
  log.set_level(values.log_level)
  report_options = host_options.report_options(values)
  local preludes = tables.map(values.with, function(path)
    local is_ready = C.gh_path_kind(path) == C.GH_PATH_MISSING and tables.contains(scripts.ready(), path)
    return is_ready and scripts.find(path) or scripts.read(path, "--with file")
  end)
  if values.output and files.holds(values.output, line.script.source) then
    errors.raise("the output '%s' is the script itself, which not even --force replaces", values.output)
  end
  if values.hooks then
    hooks.prepare_folder(values.hooks)
  end
  if values["repeat"] or values.nsys or values.ncu then
    exit_after_delegating(values)
  end
  recording.check_destination(values)
  settings = values
  require("gpuhost.stacks").keep(values.stacks)
  if values.hooks then
    hooks.install(values.hooks)
  end
  C.gh_stdout_divert(values.format ~= "table")
  if values.device ~= "auto" then
    devices.get()
  end
  for _, prelude in ipairs(preludes) do
    scripts.search_beside(prelude)
    scripts.load(prelude, "with")()
  end
  if values.output and os.getenv("GPUHOST_PROFILER") then
    recording.open() -- The parent needs its facts, whatever else is recorded.
  end
  if values.trace then
    trace.whole_script()
  end
  return values
end

---@param declarations any
---@return table<string, any>
local function parse_options(declarations)
  line:declare(declarations)
  if line:wants_help() then
    show_help()
  end
  script_values = line:script_values()
  recording.set("options", json.encode(json.object(script_values)))
  settle()
  return script_values
end

---What can still fail a script that has ended well: its queued work, and the benchmarks that it outlived.
local function check_ending()
  devices.synchronize()
  local bench = package.loaded["gpuhost.bench"]
  if bench and bench.failures() > 0 then
    error(text.counted(bench.failures(), "benchmark case") .. " failed", 0)
  end
end

local function execute()
  local chunk = scripts.load(line.script, "script")
  if not line:may_declare() and not line:wants_help() then
    line:script_values()
  end
  if not line:may_declare() or not (line:may_clash() or line:wants_help()) then
    settle()
  end
  chunk()
  settle()
  if not line.declared then
    line:script_values()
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
  if recording.path then
    print_file(recording.path, format)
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
local function finish(exit_code, failed)
  local signal = C.gh_interrupt_signal()
  if signal ~= 0 then
    local message = failed and failed.message:match("interrupted$") and failed.message or "interrupted"
    exit_code, failed = 128 + signal, { message = message, exit_code = 128 + signal }
  end
  trace.finish()
  local unwritten = hooks.finish(exit_code == 0)
  if unwritten and exit_code == 0 then
    exit_code, failed = 1, { message = unwritten, exit_code = 1 }
  end
  local status = signal ~= 0 and "interrupted" or exit_code == 0 and "finished" or "failed"
  local problem = recording.finish(status, {
    options = script_values and json.encode(json.object(script_values)),
    exit_code = tostring(exit_code),
    error = failed and failed.message,
  })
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

---@param words string[]
---@return integer exit_code
return function(words)
  local found = script_line.split(words)
  if not found and parser.wants_help(script_line.GRAMMAR, words) then
    output.write(parser.help(script_line.GRAMMAR))
    return 0
  elseif not found then
    errors.usage("run needs a script; gpuhost list --scripts names the ready ones")
  end
  line = assert(found)
  -- A model's step has more hot paths than the defaults have room for, and Lua's own heap is small.
  jit.opt.start("maxtrace=16000", "maxmcode=32768")
  collectgarbage("setpause", 400)
  host.settings, host.parse_options = settle, parse_options
  recording.begin(line.script.path, tables.join(line.before, line.after))
  scripts.install_searcher()
  scripts.search_beside(line.script)

  rawset(os, "execute", with_signals(os.execute))
  rawset(io, "popen", with_signals(io.popen))
  -- A script's own exit must still close its run.
  rawset(os, "exit", function(code)
    local exit_code = (code == nil or code == true) and 0 or math.floor(tonumber(code) or 1)
    local ok, raised = xpcall(check_ending, errors.locate)
    local failed = exit_code == 0 and not ok and failure.of(raised) or nil
    exit_process(finish(failed and failed.exit_code or exit_code, failed), true)
  end)
  local ok, raised = xpcall(execute, errors.locate)
  if ok then
    return finish(0)
  end
  local failed = failure.of(raised)
  return finish(failed.exit_code, failed)
end
