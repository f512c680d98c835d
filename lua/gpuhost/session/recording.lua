-- This process's run file: where it goes and what it says about the run. It is created by the first thing
-- recorded, so a run that records nothing leaves none.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local data_files = require("gpuhost.session.data_files")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local host = require("gpuhost.base.host")
local inputs = require("gpuhost.files.inputs")
local json = require("gpuhost.base.json")
local log = require("gpuhost.base.log")
local ranks = require("gpuhost.device.ranks")
local secrets = require("gpuhost.base.secrets")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local timing = require("gpuhost.device.timing")

---@alias gpuhost.SourceRole "script"|"module"|"with"|"model"|"kernel"|"cubin"|"repl"

---@class gpuhost.Recording
---@field path string? once the file exists
---@field unused_overrides table<string, boolean>
local recording = { unused_overrides = {} }

-- Run files get shared, so they hold only these variables, which change speed or the choice of device.
local ENVIRONMENT = tables.words(
  "CUDA_LAUNCH_BLOCKING CUDA_MODULE_LOADING CUDA_VISIBLE_DEVICES DNNL_MAX_CPU_ISA GPUHOST_CPU_ISA NVIDIA_TF32_OVERRIDE "
    .. "OMP_NUM_THREADS OMP_PLACES OMP_PROC_BIND OMP_WAIT_POLICY ONEDNN_MAX_CPU_ISA"
)

local facts, overrides = {}, {}
local unwritten, unwritten_order = {}, {} -- Sources, until there is a file.
local started_s = 0

---The folder for runs without --output.
---@return string
function recording.default_folder()
  local folder = os.getenv("GPUHOST_RUNS")
  return folder and folder ~= "" and (folder:gsub("(.)/+$", "%1")) or "gpuhost-runs"
end

---Sets a key of the `run` view, now or once the file exists.
---@param key string
---@param value string
function recording.set(key, value)
  facts[key] = value
  if recording.path then
    errors.check(C.gh_run_set(key, value))
  end
end

---@param path string
---@param role gpuhost.SourceRole
---@param contents string
function recording.add_source(path, role, contents)
  if recording.path then
    errors.check(C.gh_run_add_source(path, role, contents, #contents))
  else
    unwritten_order[#unwritten_order + 1] = not unwritten[path] and path or nil
    unwritten[path] = { path, role, contents }
  end
end

---Stores the name, size and hash of a file that the script reads, so that a rerun can tell whether it has changed.
---@param path string
function recording.note_data_file(path)
  inputs.note(path)
  if data_files.add(path) then
    recording.set("data_files", data_files.encode())
  end
end

---@param name string
function recording.note_override(name)
  overrides[#overrides + 1], recording.unused_overrides[name] = name, true
  table.sort(overrides)
  recording.set("overrides", json.encode(overrides))
end

---Starts the run's clock.
---@param script string
---@param arguments string[]
function recording.begin(script, arguments)
  local epoch_ns = C.gh_run_start_clock()
  started_s = tonumber(epoch_ns / 1000000000) or 0
  local environment = {}
  secrets.from_words(arguments) -- From now on, messages and names withhold what is found here.
  for _, name in ipairs(ENVIRONMENT) do
    environment[name] = os.getenv(name)
  end
  facts = {
    script = script,
    arguments = json.encode(arguments),
    options = "{}",
    overrides = "[]",
    data_files = "[]",
    started_at = os.date("!%Y-%m-%dT%H:%M:%SZ", started_s),
    start_epoch_ns = json.encode(epoch_ns),
    environment = json.encode(json.object(environment)),
    gpuhost_version = ffi.string(C.gh_version_of("gpuhost")),
    sqlite_version = ffi.string(C.gh_version_of("sqlite")),
    luajit_version = jit.version:match("%d.*"),
    system = ffi.string(C.gh_version_of("system")),
  }
  facts = tables.merge(facts, ranks.facts())
end

---Finds out, before any work is done, whether the run file could be written. Creates nothing.
---@param settings table the host's options
function recording.check_destination(settings)
  local output = settings.output
  local folder = output and files.folder_of(output) or recording.default_folder()
  local existing, may_create = folder, not output or settings.makes_folder
  while may_create and C.gh_path_kind(existing) == C.GH_PATH_MISSING and existing ~= files.folder_of(existing) do
    existing = files.folder_of(existing)
  end
  local kind = output and C.gh_path_kind(output) or C.GH_PATH_MISSING
  if kind == C.GH_PATH_FILE and not settings.force then
    inputs.check(output)
    errors.raise("'%s' exists; --force replaces it", output)
  elseif kind == C.GH_PATH_FOLDER or kind == C.GH_PATH_OTHER then
    errors.raise("the output '%s' is %s", output, kind == C.GH_PATH_FOLDER and "a folder" or "not a regular file")
  elseif C.gh_folder_check_writable(existing) ~= C.GH_OK then
    local message = "cannot write %s in the folder '%s': %s"
    errors.raise(message, output and "'" .. output .. "'" or "a run file", folder, errors.from_host())
  elseif kind == C.GH_PATH_FILE then
    inputs.guard(output)
  end
end

---@return string
local function default_stem()
  local script =
    files.name_of(secrets.from_text(facts.script)):gsub("%.lua$", ""):gsub("[^%w_.\128-\255-]", "_"):sub(1, 100)
  return ("%s/%s-%s"):format(recording.default_folder(), os.date("%Y%m%d-%H%M%S", started_s), script)
end

---Fills in the output's placeholders and, under a launcher, makes it this rank's own.
---@param values table<string, any> the host's options
function recording.apply_rank(values)
  ranks.apply(values, default_stem())
end

---A path in the default folder, for this run, that does not exist with any of the endings.
---@param endings string[]
---@return string
function recording.unused_name(endings)
  local attempt, stem, is_taken = 0, "", true
  while is_taken do
    attempt, is_taken = attempt + 1, false
    stem = default_stem() .. (attempt > 1 and "-" .. attempt or "")
    for _, ending in ipairs(endings) do
      is_taken = is_taken or C.gh_path_kind(stem .. ending) ~= C.GH_PATH_MISSING
    end
  end
  return stem
end

---@return string path
local function create_in_default_folder()
  errors.check(C.gh_folder_create(recording.default_folder()))
  local stem = default_stem()
  local path, attempt = stem .. ".sqlite", 1
  local status = C.gh_run_open(path, false)
  while status == C.GH_ERR_STATE do -- Another run has that name.
    attempt = attempt + 1
    path = ("%s-%d.sqlite"):format(stem, attempt)
    status = C.gh_run_open(path, false)
  end
  errors.check(status)
  return path
end

---Creates the run file, with the facts and sources so far.
---@param settings table the host's options, after recording.apply_rank
---@param more_facts table<string, string?>
function recording.create(settings, more_facts)
  if settings.makes_folder then
    errors.check(C.gh_folder_create(files.folder_of(settings.output)))
  end
  inputs.hold_replaced(function()
    recording.path = nil
    C.gh_run_finish("failed")
  end)
  if settings.output then
    errors.check(C.gh_run_open(settings.output, settings.force))
  end
  recording.path = settings.output or create_in_default_folder()
  if settings.rank_note then
    log.info("%s writes %s", settings.rank_note, text.shell_word(recording.path))
  end
  local all_facts = tables.merge(facts, more_facts)
  for _, key in ipairs(tables.sorted_keys(all_facts)) do -- The order decides the labels of what is withheld.
    recording.set(key, all_facts[key])
  end
  for _, path in ipairs(unwritten_order) do
    recording.add_source(unpack(unwritten[path]))
  end
end

---Creates the script's run file, unless it exists.
function recording.open()
  if host.before_recording then
    host.before_recording()
  end
  if recording.path then
    return
  end
  local settings, device = host.settings(), devices.get()
  if recording.path then -- Settling the options starts --trace.
    return
  end
  recording.create(settings, {
    seed = json.encode(settings.seed),
    device = device.name,
    device_model = ffi.string(device.info.model),
    device_details = ffi.string(device.info.details),
    device_reason = device.reason,
    dry_run = device.is_dry and "1" or nil,
    threads = device.info.threads > 0 and tostring(device.info.threads) or nil,
  })
end

---Of the time that this process's threads were ready to run, the share for which they had no core. Nil where
---Linux does not say, or the run is too short to tell and hardly waited.
---@return number?
local function cpu_wait_share()
  local running_ns, waiting_ns = timing.thread_times()
  return (running_ns > 1e8 or waiting_ns > 2e7) and waiting_ns / (running_ns + waiting_ns) or nil
end

---Closes the run file, if there is one.
---@param status "finished"|"failed"|"interrupted"
---@param last_facts table<string, string?>
---@return string? problem
function recording.finish(status, last_facts)
  local wait_share = recording.path and not facts.source and cpu_wait_share() -- This process did the work.
  last_facts.data_files = recording.path and data_files.hash_pending() and data_files.encode() or nil
  last_facts.cpu_wait_share = wait_share and ("%.3f"):format(wait_share) or nil
  for key, value in pairs(recording.path and last_facts or {}) do
    C.gh_run_set(key, value) -- A failure sticks, and is reported below.
  end
  return C.gh_run_finish(status) ~= C.GH_OK and errors.from_host() or nil
end

return recording
