-- Turns other tools' traces into run files. Each format is one module of gpuhost/import, listed in FORMATS.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local binary = require("gpuhost.files.binary")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local guess = require("gpuhost.import.guess")
local inputs = require("gpuhost.files.inputs")
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local stage = require("gpuhost.import.stage")
local tables = require("gpuhost.base.tables")

local import = {}

---@class gpuhost.ImportOptions
---@field force? boolean replace the run file if it exists
---@field nsys? string the tool for a binary report; found by nsight.find without this
---@field ncu? string
---@field is_of_this_build? boolean the profiled program was this gpuhost, so its kernels' source is at hand
---@field capture? string[] traces, or folders of them, with the captures of the graphs that this one replays
---@field facts? table<string, string|number> keys of the `run` view, which replace the reader's own

---@class gpuhost.ImportJob
---@field path string the file to read
---@field stage gpuhost.Stage
---@field scratch string a folder that is removed afterwards
---@field options gpuhost.ImportOptions

---What a reader, or `gpuhost record`, says about the program that made a trace. The run file keeps it as JSON in the
---fact `tool`, and reports ask `file:facts().tool` instead of testing a tool's name. Each word of `unrecorded` is
---something that the tool may leave out, so that its absence from the file means unknown, and not none:
---
---  script          the program that ran, its steps and the device that it chose
---  operators       operators, with their FLOPs and bytes, and the start/end range that each belongs to
---  shapes          the shapes of an operator's inputs
---  allocations     what each operator allocated
---  device_peaks    each device's own peak of memory; a capture's peak is that of all devices together
---  cpu_kernels     the CPU's work as kernels, unless the fact `device` is "cpu"
---  capture_bounds  where the user wanted the capture to begin and end; it may take in the program's start
---  drops           how many events the tool dropped
---  losses          that, and how many launches have no record
---  timeline        when kernels started, and so the wall, busy and idle times
---  range_times     when ranges began and ended
---  threads         which thread launched a kernel
---  transfers       copies and fills
---  api_calls       calls of the GPU's API
---@class gpuhost.ToolDeclaration
---@field title string what reports call the tool
---@field unrecorded string words of the list above, separated by spaces
---@field caveat string? a phrase about the tool's times, for the foot of every report

---@class gpuhost.Format
---@field tool gpuhost.ToolDeclaration
---@field recognises fun(head: string, path: string): boolean given the file's first bytes
---@field read fun(job: gpuhost.ImportJob) fills the stage, or calls stage.refuse

-- In the order in which they are asked. ncu's output may start anywhere in a file, so it comes last.
---@type gpuhost.Format[]
local FORMATS = {
  require("gpuhost.import.nsys_sqlite"),
  require("gpuhost.import.nsys_report"),
  require("gpuhost.import.ncu_report"),
  require("gpuhost.import.kineto"),
  require("gpuhost.import.ncu_csv"),
  require("gpuhost.import.ncu_text"),
  require("gpuhost.import.ncu_source"),
}

---@param path string
---@return gpuhost.Format
local function recognise(path)
  local head = binary.open(path, "open"):closing(function(file)
    return file:read(0, guess.HEAD_BYTES)
  end)
  if inputs.is_run_head(head) then
    errors.raise("'%s' is a run file already", path)
  end
  for _, format in ipairs(FORMATS) do
    if format.recognises(head, path) then
      return format
    end
  end
  error(guess.refusal(path), 0)
end

---@param path string
---@param format gpuhost.Format
---@param scratch string
---@param options gpuhost.ImportOptions
---@param captures ffi.cdata*
---@param run_path string
local function write_run(path, format, scratch, options, captures, run_path)
  local staged = stage.open(path, scratch)
  local ok, problem = pcall(function()
    staged:set_facts({ status = "finished", tool = json.encode(format.tool) })
    format.read({ path = path, stage = staged, scratch = scratch, options = options })
    staged:set_facts(tables.merge({
      source_file = files.name_of(path),
      capture_files = options.capture and table.concat(tables.map(options.capture, files.name_of), ", "),
      gpuhost_version = ffi.string(C.gh_version_of("gpuhost")),
    }, options.facts))
    staged:write(run_path, captures)
  end)
  staged:close()
  errors.rethrow(ok, problem)
end

---Reads the traces of `options.capture` for their graph captures alone.
---@param scratch string
---@param options gpuhost.ImportOptions
---@return ffi.cdata* captures a gh_graph_captures
local function read_captures(scratch, options)
  local made = ffi.new("gh_graph_captures *[1]")
  errors.check(C.gh_graph_captures_create(made))
  local captures = ffi.gc(made[0], C.gh_graph_captures_destroy)
  for _, given in ipairs(options.capture or {}) do
    local count, paths = C.gh_graph_captures_count(captures), { given }
    if C.gh_path_kind(given) == C.GH_PATH_FOLDER then
      paths = tables.map(files.list(given), function(name)
        return given .. "/" .. name
      end)
      paths = tables.filter(paths, function(path)
        return path:find("%.json$") or path:find("%.json%.gz$")
      end)
    end
    for _, path in ipairs(paths) do
      files.in_scratch(scratch, function(own)
        write_run(path, recognise(path), own, options, captures, own .. "/run.sqlite")
      end)
    end
    if C.gh_graph_captures_count(captures) == count then
      errors.raise("'%s' holds no capture of a graph: it has no launches between BeginCapture and EndCapture", given)
    end
  end
  return captures
end

---Imports into a folder of its own, and lets `use` have the run file before that folder is removed.
---@param path string
---@param parent string? where to put the folder, as for files.make_scratch
---@param options gpuhost.ImportOptions
---@param use fun(run_path: string): any
---@return any result of `use`
local function with_import(path, parent, options, use)
  local format, scratch = recognise(path), files.make_scratch(parent)
  options = tables.merge(options)
  options.capture = options.capture and options.capture[1] and options.capture or nil
  C.gh_withhold_every_home(not options.facts) -- With facts it is this user's own run, under a tool.
  local ok, result = pcall(function()
    write_run(path, format, scratch, options, read_captures(scratch, options), scratch .. "/run.sqlite")
    return use(scratch .. "/run.sqlite")
  end)
  C.gh_withhold_every_home(false)
  C.gh_scratch_remove(scratch)
  return errors.rethrow(ok, result)
end

---Writes a run file from a trace. If that fails, whatever was at `run_path` is still there.
---@param source_path string
---@param run_path string
---@param options gpuhost.ImportOptions?
function import.convert(source_path, run_path, options)
  options = options or {}
  local kind = C.gh_path_kind(run_path)
  for _, suffix in ipairs({ "", "-wal", "-shm", "-journal" }) do
    if C.gh_path_is_same(source_path, run_path .. suffix) then
      errors.raise("'%s' is the file to import, so it cannot be the run file too", run_path .. suffix)
    end
  end
  if kind ~= C.GH_PATH_MISSING and kind ~= C.GH_PATH_FILE then
    errors.raise("'%s' is not a file", run_path)
  elseif kind == C.GH_PATH_FILE and not options.force then
    errors.raise("'%s' exists; --force replaces it", run_path)
  end
  with_import(source_path, files.folder_of(run_path), options, function(written)
    if kind == C.GH_PATH_FILE and not inputs.may_be_run(run_path) then
      errors.raise("the output '%s' is no run file, so not even --force replaces it", run_path)
    end
    for _, suffix in ipairs({ "-wal", "-shm", "-journal" }) do
      os.remove(run_path .. suffix) -- SQLite would replay an earlier file's log into this one.
    end
    files.move(written, run_path)
  end)
end

---Opens a run file, or another tool's trace as a run file that has no name on disk and is gone once closed.
---@param path string
---@param capture string[]? as in gpuhost.ImportOptions
---@return gpuhost.RunFile
function import.open(path, capture)
  if C.gh_path_kind(path) ~= C.GH_PATH_FILE or inputs.is_run_head(inputs.head(path, guess.HEAD_BYTES)) then
    if capture and capture[1] and C.gh_path_kind(path) == C.GH_PATH_FILE then
      errors.usage("'%s' is a run file already; give --capture to gpuhost import, with the trace", path)
    end
    return run_file.open_own(path)
  end
  local file = with_import(path, nil, { capture = capture }, run_file.open_own)
  file.path = path
  return file
end

return import
