-- run --nsys and run --ncu: the script in a child under NVIDIA's tool, whose report becomes the run file.
local C = require("gpuhost.base.capi")
local child = require("gpuhost.cli.children.child")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local handover = require("gpuhost.cli.children.handover")
local import = require("gpuhost.import")
local inputs = require("gpuhost.files.inputs")
local json = require("gpuhost.base.json")
local log = require("gpuhost.base.log")
local nsight = require("gpuhost.import.nsight")
local programs = require("gpuhost.files.programs")
local recording = require("gpuhost.session.recording")
local run_file = require("gpuhost.runfile")
local run_options = require("gpuhost.session.run_options")
local secrets = require("gpuhost.base.secrets")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local tool_arguments = require("gpuhost.cli.children.tool_arguments")
local trace = require("gpuhost.session.trace")

local under_tool = {}

local WRONG_USAGE = 2
local HEAD_BYTES = 64
local REPORT_READERS = { nsys = require("gpuhost.import.nsys_report"), ncu = require("gpuhost.import.ncu_report") }

-- The facts, besides those of options, that the script's own run file has and the tool's report lacks.
local CHILD_FACTS = "script options overrides device_model device_details device_reason attention_reason "
  .. "product_reason environment error luajit_version system data_files modules settings nondeterministic "
  .. "script_arguments profile_hooks rank local_rank world_size host"

---@class gpuhost.ToolPaths
---@field run string
---@field report string the tool's report, which is kept
---@field child string the script's own run file, until that is merged into `run`
---@field export string nsys's export of the report as SQLite

---@param path string
---@return boolean
local function exists(path)
  return C.gh_path_kind(path) ~= C.GH_PATH_MISSING
end

---@param tool "nsys"|"ncu"
---@param output string?
---@return table paths `run` and `report` of gpuhost.ToolPaths
local function choose_paths(tool, output)
  local ending = ("." .. tool .. "-rep")
  local stem = output and output:gsub("%.sqlite$", "") or recording.unused_name({ ".sqlite", ending })
  stem = stem:match("^%.?/") and stem or "./" .. stem -- So no tool takes it for an option, nor SQLite for a URI.
  return { run = output or stem:gsub("^%./", "") .. ".sqlite", report = stem .. ending }
end

---Whether the script might start a capture, itself or in a module or --with file.
---@param line gpuhost.ScriptLine
---@param values table<string, any>
---@return boolean
local function may_trace(line, values)
  local source = line.script.source
  for _, pattern in ipairs({ "%.trace%f[%W]", "%.profile%f[%W]", "%.bench%f[%W]", "%.sweep%f[%W]" }) do
    if source:find(pattern) then
      return true
    end
  end
  return values.with[1] ~= nil or source:gsub("require%W+gpuhost[\"']", ""):find("require", 1, true) ~= nil
end

---@param path string
---@param query string
---@param argument string
local function edit(path, query, argument)
  errors.check(C.gh_database_edit(path, assert(files.embedded("sql/" .. query .. ".sql")), argument))
end

---The tool's own account of a failure.
---@param printed string
---@return string
local function complaint(printed)
  local line = printed:match("==ERROR== *([^\n]+)") or printed:match("[^\n]*[Ee][Rr][Rr][Oo][Rr][^\n]*")
  return line and ": " .. line or ""
end

---@param program string
---@param paths gpuhost.ToolPaths
local function export_captures(program, paths)
  local exit_code, printed = programs.run({
    program,
    "export",
    "--type=sqlite",
    "--lazy=false", -- Empty tables too.
    "--output=" .. paths.export, -- Unlike nsys profile, this expands no %.
    paths.report,
  })
  if exit_code ~= 0 or not exists(paths.export) then
    errors.raise("nsys could not export its report%s", complaint(printed))
  end
  edit(paths.export, "nsys_keep_captures", trace.NVTX_CAPTURE)
end

---@param line gpuhost.ScriptLine
---@param paths gpuhost.ToolPaths
---@param exit_code integer the tool's
---@return table<string, string>
local function gather_facts(line, paths, exit_code)
  local file, known = run_file.open_own(paths.child), {}
  for _, row in ipairs((file:sql("SELECT key, value FROM run"))) do
    known[row.key] = row.value
  end
  for _, data_file in ipairs(run_file.json_table(file, known.data_files)) do
    inputs.note(secrets.expand_home(data_file.path))
  end
  for _, source in ipairs((file:sql("SELECT path FROM sources"))) do
    inputs.note(secrets.expand_home(source.path))
  end
  file:close()
  local facts = {
    arguments = json.encode(tables.join(line.before, line.after)),
    exit_code = tostring(exit_code),
    source_file = paths.report:gsub("^%./", ""),
    status = exit_code ~= 0 and known.status == "finished" and "failed" or known.status,
  }
  for key in CHILD_FACTS:gmatch("%S+") do
    facts[key] = known[key]
  end
  for _, declared in ipairs(run_options.ALL) do
    facts[declared.key] = declared.compared_after and known[declared.key]
  end
  facts.stacks = nil -- The child's call stacks stay in the child's file.
  return facts
end

---@param tool "nsys"|"ncu"
---@param exit_code integer
---@param printed string
---@return string
local function explain_absence(tool, exit_code, printed)
  if exit_code ~= 0 then
    return ("%s ended with exit code %d%s"):format(tool, exit_code, complaint(printed))
  end
  return tool == "nsys" and "nsys wrote no report" .. complaint(printed)
    or "ncu profiled no kernel: none ran on a GPU inside a trace, or none matched; --trace traces the whole script"
end

---Runs the tool, and passes what it prints to standard error.
---@param tool "nsys"|"ncu"
---@param words string[]
---@return integer exit_code 128+N if this process got signal N meanwhile
---@return string printed
---@return boolean is_interrupted
local function run_tool(tool, words)
  words = handover.give(words)
  log.info("%s", table.concat(tables.map(words, text.shell_word), " "))
  errors.check(C.gh_environment_set("GPUHOST_PROFILER", tool))
  local is_interrupted
  local exit_code, printed = nsight.profile(function()
    local pieces = {}
    local code, signal = child.run(words, function(piece)
      pieces[#pieces + 1] = piece
      io.stderr:write(piece)
    end)
    is_interrupted = signal ~= nil
    return signal and 128 + signal or code, table.concat(pieces)
  end)
  io.stderr:write(printed:match("[^\n]$") and "\n" or "")
  return exit_code, printed, is_interrupted
end

---@param line gpuhost.ScriptLine
---@param values table<string, any>
---@param tool "nsys"|"ncu"
---@param paths gpuhost.ToolPaths
---@return integer exit_code
---@return string? run_path nil if a signal came before there was anything to keep
local function profile(line, values, tool, paths)
  local extra = { "--output=" .. paths.child, "--no-report" }
  extra[#extra + 1] = tool == "ncu" and not may_trace(line, values) and "--trace" or nil
  local arguments = tool_arguments.build(tool, values, paths.report)
  local command = tables.join(child.program(values.batch_cmd), line:for_child("tool", extra))
  local program = nsight.find(tool, values[tool .. "_bin"])
  if tool == "nsys" and not values.batch_cmd and C.gh_version_of("cuda") == nil then
    log.warning("this build of gpuhost emits no NVTX, so nsys will see none of its ranges")
  end
  os.remove(paths.report)

  local exit_code, printed, is_interrupted = run_tool(tool, tables.join({ program }, arguments, command))
  if exists(paths.report) then
    errors.check(C.gh_erase_from_report(paths.report))
  end
  if is_interrupted and not (exists(paths.report) and exists(paths.child)) then
    log.error("interrupted before %s had a report of the script", tool)
    return exit_code, nil
  elseif exit_code == WRONG_USAGE and printed:find("gpuhost: ", 1, true) then
    os.remove(paths.report)
    errors.usage("%s", printed:match(".*gpuhost: ([^\n]*)"))
  elseif not exists(paths.report) then
    errors.raise("%s", explain_absence(tool, exit_code, printed))
  end
  log.info("the report of %s is %s", tool, text.shell_word((paths.report:gsub("^%./", ""))))
  if not exists(paths.child) then
    errors.raise("the script did not start under %s, which ended with exit code %d", tool, exit_code)
  end

  local options = { force = values.force, [tool] = program, facts = gather_facts(line, paths, exit_code) }
  options.facts.status = is_interrupted and "interrupted" or options.facts.status
  if tool == "nsys" then
    export_captures(program, paths)
    import.convert(paths.export, paths.run, options)
    edit(paths.run, "nsys_adopt_captures", paths.export)
  else
    options.is_of_this_build = not values.batch_cmd
    import.convert(paths.report, paths.run, options)
  end
  edit(paths.run, "adopt_script", paths.child)
  if exit_code ~= 0 and not is_interrupted then
    log.error("%s ended with exit code %d%s", tool, exit_code, complaint(printed))
  end
  return exit_code, paths.run
end

---Runs the script under the tool. Raises if that gives no run file, unless a signal is the cause.
---@param line gpuhost.ScriptLine
---@param values table<string, any> the host's options
---@return integer exit_code the tool's, which is the script's
---@return string? run_path
function under_tool.run(line, values)
  local tool = values.nsys and "nsys" or "ncu"
  local flag = line:unknown_short_flag()
  if flag then
    errors.usage("%s could give a secret to %s; use its long flag, or call gh.options at the script's top", flag, tool)
  end
  recording.check_destination(values --[[@as gpuhost.Settings]])
  local paths = choose_paths(tool, values.output)
  if exists(paths.report) and not values.force then
    errors.raise("'%s' exists; --force replaces it", paths.report)
  end
  inputs.check(paths.report)
  local head = inputs.head(paths.report, HEAD_BYTES)
  if head ~= "" and not REPORT_READERS[tool].recognises(head, paths.report) then
    errors.raise("'%s' is no report of %s, so not even --force replaces it", paths.report, tool)
  end
  inputs.check_now()
  errors.check(C.gh_folder_create(files.folder_of(paths.report)))
  return files.in_scratch(files.folder_of(paths.report), function(scratch)
    paths.child, paths.export = scratch .. "/child.sqlite", scratch .. "/export.sqlite"
    return profile(line, values, tool, paths)
  end)
end

return under_tool
