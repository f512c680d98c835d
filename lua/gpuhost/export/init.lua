-- Writes a run in another tool's format. Each format is one module of gpuhost/export, listed in FORMATS.
local C = require("gpuhost.base.capi")
local call_tree = require("gpuhost.report.call_tree")
local cut = require("gpuhost.runfile.cut")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local guess = require("gpuhost.import.guess")
local inputs = require("gpuhost.files.inputs")
local report_job = require("gpuhost.report.job")
local run_file = require("gpuhost.runfile")
local secrets = require("gpuhost.base.secrets")
local tables = require("gpuhost.base.tables")

local export = { FORMATS = { "chrome", "html", "folded", "nsys", "lua" } }

---A format's module has `write(job)`, which creates the file job.path, by itself or with gpuhost.export.output.
---@class gpuhost.ExportJob: gpuhost.ExportChoices
---@field file gpuhost.RunFile run_file.query and run_file.each see only the part that is wanted
---@field ranks gpuhost.RunFile[]? for html, if there are several: all of a job's files, in order of rank
---@field path string a temporary name
---@field destination string the name that the file will have

---@class gpuhost.ExportChoices
---@field weight "device"|"host"|nil for folded
---@field top integer? for lua: how many cases; 0 for all

local TRACE_VIEWS = { "ranges", "ops", "kernels", "transfers", "api_calls", "marks" }
local FORMAT_BY_EXTENSION =
  { html = "html", htm = "html", sqlite = "nsys", folded = "folded", json = "chrome", lua = "lua" }

---@param path string
---@return string?
local function extension_of(path)
  return path:lower():gsub("%.gz$", ""):match("%.(%w+)$")
end

---The format that a file's name suggests.
---@param destination string
---@return string
function export.format_for(destination)
  return FORMAT_BY_EXTENSION[extension_of(destination)] or "chrome"
end

---Whether a file is empty, starts like an export, or is text that is named like one. A name is not enough for a
---script, which may be someone's own work.
---@param path string
---@return boolean
local function may_be_export(path)
  local head = guess.unpacked(inputs.head(path, guess.HEAD_BYTES), path)
  if head:find("^SQLite format 3%z") then
    return head:find("CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT NOT NULL)", 1, true) ~= nil
  end
  local is_folded = head:find("^[^\n]+ %d+\n") and head:find(";") and not head:gsub("[^\n]+ %d+\n", ""):find("\n")
  return C.gh_file_size(path) == 0
    or is_folded
    or head:lower():find("^<!doctype html") ~= nil
    or head:find('^{%s*"schemaVersion"') ~= nil
    or head:find("^%-%- The costliest operators of [^\n]*, from gpuhost export%.\r?\n") ~= nil
    or ((FORMAT_BY_EXTENSION[extension_of(path)] or "lua") ~= "lua" and not head:find("%z"))
end

---Raises unless the destination may be written.
---@param source string
---@param destination string
---@param force boolean?
function export.check_destination(source, destination, force)
  local kind, folder = C.gh_path_kind(destination), files.folder_of(destination)
  for _, suffix in ipairs({ "", "-wal", "-shm" }) do
    if C.gh_path_is_same(source .. suffix, destination) then
      errors.raise("'%s' is what is being exported, which not even --force replaces", destination)
    end
  end
  if kind ~= C.GH_PATH_MISSING and kind ~= C.GH_PATH_FILE then
    errors.raise("the output '%s' is %s", destination, kind == C.GH_PATH_FOLDER and "a folder" or "not a regular file")
  elseif kind == C.GH_PATH_FILE and not force then
    errors.raise("'%s' exists; --force replaces it", destination)
  elseif C.gh_folder_check_writable(folder) ~= C.GH_OK then
    errors.raise("cannot write '%s' in the folder '%s': %s", destination, folder, errors.from_host())
  end
end

---@class gpuhost.ExportPart: gpuhost.RunFile
---@field within string? what --in named
---@field is_reportable boolean? a report's --in takes that too

---The part of a run that --in names. A pushed range has what it owns, as in a report. A step or another start/end
---range owns nothing, so it has all that began while it was open.
---@param file gpuhost.RunFile
---@param within string
---@return gpuhost.ExportPart
function export.part_in(file, within)
  local function named(part, is_reportable)
    return setmetatable(tables.merge(part, { within = within, is_reportable = is_reportable }), getmetatable(part))
  end
  local part, rest = cut.named_step(file, within)
  if not rest then
    return part.whole and named(part, true) or part --[[@as gpuhost.ExportPart]]
  end
  local selected, pushed, intervals = {}, {}, {}
  for _, site in ipairs(call_tree.sites_within(part, rest)) do
    selected[#selected + 1] = site.id
    selected[#selected + 1] = site.wait_id
    if site.is_named then
      table.insert(site.kind == "range" and pushed or intervals, site.id)
    end
  end
  local windows = cut.windows(part, pushed[1] and pushed or intervals)
  return named(cut.part(file, windows, pushed[1] and selected), pushed[1] ~= nil)
end

---@param file gpuhost.RunFile
---@param views string[]
---@return boolean
local function has_any(file, views)
  return tables.find(views, function(view)
    return run_file.has(file, view)
  end) ~= nil
end

---@param file gpuhost.RunFile
---@param format string
function export.check_has_content(file, format)
  if file:facts().dry_run then
    errors.raise("'%s' is a dry run, which has no times to export", file.path)
  elseif has_any(file, TRACE_VIEWS) then
    return
  end
  local has_figures = has_any(file, { "metrics", "benchmarks" })
  if not (has_figures and format == "html") then
    local hint = has_figures and ", and --to html shows this run's metrics and benchmarks" or ""
    errors.raise("'%s' has no trace to export; gpuhost run --trace traces a whole script%s", file.path, hint)
  end
end

---Raises if the destination is a file that the run was made from: its script, its data or an imported trace.
---@param file gpuhost.RunFile
---@param destination string
local function check_is_no_input(file, destination)
  for _, input in
    ipairs(C.gh_path_kind(destination) == C.GH_PATH_FILE and run_file.query(file, "export/input_paths") or {})
  do
    if C.gh_path_is_same(secrets.expand_home(tostring(input.path)), destination) then
      errors.raise("'%s' is an input of the run, which not even --force replaces", destination)
    end
  end
end

---@param parts gpuhost.RunFile[]
---@return gpuhost.RunFile[]
local function in_order_of_rank(parts)
  local ranks = tables.map(parts, function(part)
    return { file = part, run = part:facts() }
  end)
  if not report_job.is_one(ranks) then
    errors.usage("a page takes one file, or the ranks of one job; these %d files are not that", #parts)
  end
  table.sort(ranks, function(a, b)
    return a.run.rank < b.run.rank
  end)
  return tables.pluck(ranks, "file")
end

---If this fails, whatever was at `destination` is still there.
---@param file gpuhost.RunFile
---@param format string one of export.FORMATS
---@param destination string
---@param force boolean? replace it if it exists
---@param choices gpuhost.ExportChoices?
---@param others gpuhost.RunFile[]? for html: the other ranks of its job
function export.write(file, format, destination, force, choices, others)
  local parts = tables.join({ file }, others or {})
  local ranks = parts[2] and in_order_of_rank(parts)
  for _, part in ipairs(parts) do
    export.check_destination(part.path, destination, force)
    check_is_no_input(part, destination)
    export.check_has_content(part, format)
  end
  if C.gh_path_kind(destination) == C.GH_PATH_FILE and not may_be_export(destination) then
    errors.raise("the output '%s' is no export, so not even --force replaces it", destination)
  end
  files.in_scratch(files.folder_of(destination), function(scratch)
    local job = tables.merge(choices, {
      file = ranks and ranks[1] or file,
      ranks = ranks,
      path = scratch .. "/output",
      destination = destination,
    })
    require("gpuhost.export." .. format).write(job)
    export.check_destination(file.path, destination, force) -- It may have appeared meanwhile.
    files.move(job.path, destination)
  end)
end

return export
