-- gpuhost record -- COMMAND: traces a program through NVTX and CUDA injection, and a hook for PyTorch.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local command = require("gpuhost.cli.command")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local failure = require("gpuhost.runfile.failure")
local files = require("gpuhost.files")
local gaps = require("gpuhost.cli.record.gaps")
local host_options = require("gpuhost.cli.host_options")
local inputs = require("gpuhost.files.inputs")
local json = require("gpuhost.base.json")
local log = require("gpuhost.base.log")
local option = require("gpuhost.base.option")
local parser = require("gpuhost.cli.parser")
local ranks = require("gpuhost.device.ranks")
local recording = require("gpuhost.session.recording")
local run_options = require("gpuhost.session.run_options")
local run_report = require("gpuhost.cli.run_report")
local secrets = require("gpuhost.base.secrets")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local window = require("gpuhost.cli.record.window")

---@type gpuhost.ToolDeclaration
local TOOL =
  { title = "record", unrecorded = "script operators shapes allocations device_peaks cpu_kernels capture_bounds" }

-- SIGHUP, SIGINT, SIGKILL, SIGPIPE and SIGTERM stop a program; other signals are its own failure.
local INTERRUPTIONS = { 1, 2, 9, 13, 15 }

local OPTIONS = {
  option.declare("stacks", { default = "none", choices = { "none", "native" }, help = "keep each CUDA call's stack" }),
  option.declare("device", { short = "d", help = "show the program only this GPU; cuda is the rank's" }, {
    placeholder = "cuda[:N]",
    expected = "cuda or cuda:N",
    accepts = function(value)
      return value ~= "cpu" and devices.parse(value)
    end,
  }),
  option.declare("report_to", { default = "stderr", choices = { "stderr", "stdout" }, help = "where the report goes" }),
  run_options.BY_KEY.output,
  run_options.BY_KEY.force,
  run_options.BY_KEY.report,
  run_options.BY_KEY.log_level,
}

---@type gpuhost.Grammar
local GRAMMAR = {
  usage = "gpuhost record [options] -- COMMAND...",
  description = "Run a program and its children unchanged, and keep their PyTorch operators, modules and steps, "
    .. "NVTX ranges and GPU work in a run file.",
  groups = { { title = "Options", options = OPTIONS }, window.OPTIONS, host_options.report },
}

local function check_machine()
  if C.gh_version_of("cuda") == nil then
    errors.raise("this build cannot record: it was made without the CUDA toolkit, which has NVTX's and CUPTI's headers")
  end
  for _, name in ipairs({ "NVTX_INJECTION64_PATH", "CUDA_INJECTION64_PATH" }) do
    if (os.getenv(name) or "") ~= "" then
      errors.raise("another profiler is at work, as %s is '%s'; only one can be injected", name, os.getenv(name))
    end
  end
end

---Narrows CUDA_VISIBLE_DEVICES to one of the GPUs that it shows now.
---@param device string
local function show_only(device)
  local index = device == "cuda" and ranks.local_gpu() or select(3, devices.parse(device))
  local count, visible = C.gh_gpu_count(), tables.words(os.getenv("CUDA_VISIBLE_DEVICES") or "", "[^,%s]+")
  if index >= count then
    local reason = count == 0 and errors.from_host() or ("this process sees %s"):format(text.counted(count, "GPU"))
    errors.raise("cannot use the device '%s': %s", device, reason)
  end
  errors.check(C.gh_environment_set("CUDA_VISIBLE_DEVICES", visible[index + 1] or tostring(index)))
end

---A local folder is best for the spool files, but many systems let no library be loaded from theirs.
---@param options ffi.cdata*
---@param output string?
---@return string folder
local function prepare(options, output)
  local made, problems, beside = ffi.new("const char *[1]"), {}, output and files.folder_of(output) or "."
  for _, parent in ipairs({ files.temporary_folder(), C.gh_path_kind(beside) == C.GH_PATH_FOLDER and beside or "." }) do
    if C.gh_record_prepare(parent, options, made) == C.GH_OK then
      return ffi.string(made[0])
    end
    problems[#problems + 1] = errors.from_host()
  end
  errors.raise("no folder can hold the library to inject (%s); name one in TMPDIR", table.concat(problems, "; "))
  return ""
end

---The GPUs' model, unless they differ: the program may have numbered them in its own way.
---@return string?
local function gpu_model()
  local model = ffi.string(C.gh_gpu_model(0))
  for index = 1, C.gh_gpu_count() - 1 do
    model = ffi.string(C.gh_gpu_model(index)) == model and model or ""
  end
  return model ~= "" and model or nil
end

---Runs the program to its end, and tells of its window on the way.
---@param values table<string, any>
---@param program string[]
---@param folder string
---@return any summary a gh_record_summary
---@return string? problem
local function follow(values, program, folder)
  local words, summary = ffi.new("const char *[?]", #program + 1), ffi.new("gh_record_summary") --[[@as any]]
  for i, word in ipairs(program) do
    words[i - 1] = word
  end
  local started, exit_code = ffi.new("gh_recording *[1]"), ffi.new("int32_t[1]")
  if C.gh_record_start(folder, words, started, exit_code) ~= C.GH_OK then
    summary.exit_code = exit_code[0]
    return summary, errors.from_host()
  elseif values.paused then
    log.info("paused; gpuhost window open, or kill -USR1 %d, starts recording", C.gh_record_owner(folder))
  end
  repeat
    local news = C.gh_record_follow(started[0])
    if news == C.GH_RECORD_OPENED then
      log.info("the window is open")
    elseif news == C.GH_RECORD_CLOSED then
      log.info(
        "the window has closed, and the program goes on; gpuhost report %s shows it",
        text.shell_word(recording.path)
      )
    end
  until news == C.GH_RECORD_ENDED
  return summary, C.gh_record_finish(started[0], summary) ~= C.GH_OK and errors.from_host() or nil
end

---Runs the program into a new run file, and closes that.
---@param values table<string, any>
---@param program string[]
---@param folder string
---@return any summary
---@return string? problem
local function trace_program(values, program, folder)
  local stacks = values.stacks ~= "none" and values.stacks or nil
  recording.create(values, { source = "record", tool = json.encode(TOOL), stacks = stacks })
  local summary, problem = follow(values, program, folder)
  local is_interrupted = tables.contains(INTERRUPTIONS, summary.signal) or C.gh_interrupt_signal() ~= 0
  local status = is_interrupted and "interrupted" or (problem or summary.exit_code ~= 0) and "failed" or "finished"
  local has_gpu_work = summary.gpu_record_count > 0
  local is_untimed = summary.no_gpu_reason ~= 0 and not has_gpu_work
  local unclosed = recording.finish(status, {
    exit_code = tostring(summary.exit_code),
    error = problem or summary.signal ~= 0 and ("ended by signal %d"):format(summary.signal) or nil,
    device = has_gpu_work and "cuda" or nil,
    device_model = has_gpu_work and gpu_model() or nil,
    untimed_reason = is_untimed and ffi.string(C.gh_name_text(summary.no_gpu_reason)) or nil,
    own_profiler = summary.has_own_profiler and "yes" or nil,
  })
  return summary, problem or unclosed
end

---@param values table<string, any>
---@param program string[]
---@return integer exit_code
local function record(values, program)
  if #program == 0 then
    errors.usage("record needs a command, as in gpuhost record -- python train.py")
  end
  local report_options, exit_code = host_options.report_options(values), ffi.new("int32_t[1]")
  local options = window.choose(values) --[[@as any]]
  options.keeps_stacks = values.stacks == "native"
  program = tables.map(program, secrets.restore_word)
  inputs.note_words(program)
  check_machine()
  if C.gh_record_find(program[1], exit_code) ~= C.GH_OK then
    log.error("%s", errors.from_host())
    return exit_code[0]
  elseif values.device then
    show_only(values.device)
  end
  local arguments = tables.join(program)
  recording.begin(table.remove(arguments, 1), arguments)
  recording.apply_rank(values)
  recording.check_destination(values)

  local folder = prepare(options, values.output)
  local ok, summary, problem = pcall(trace_program, values, program, folder)
  C.gh_scratch_remove(folder)
  errors.rethrow(ok, summary)
  if problem then
    log.error("%s", problem)
    if not summary.has_started then
      os.remove(recording.path)
    end
    return summary.exit_code ~= 0 and summary.exit_code or 1
  end
  gaps.warn(summary, values)
  if values.report then
    C.gh_stdout_divert(values.report_to == "stderr")
    local is_printed, raised = xpcall(run_report.print, errors.locate, recording.path, report_options, values.format)
    C.gh_stdout_divert(false)
    if not is_printed then
      log.error("%s (the run is in %s)", failure.of(raised).message, text.shell_word(recording.path))
      return summary.exit_code ~= 0 and summary.exit_code or 1
    end
  end
  return summary.exit_code
end

---@param words string[]
---@return integer exit_code
local function run(words)
  local own, program = parser.leading_options(parser.options_of(GRAMMAR), words)
  return command
    .new(GRAMMAR, function(values)
      return record(values, program)
    end)
    .run(own)
end

return { grammar = GRAMMAR, run = run }
