-- One side of a comparison: a file, or a folder of runs. Only one file is open at a time.
local C = require("gpuhost.base.capi")
local counts = require("gpuhost.diff.counts")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local groupings = require("gpuhost.report.by")
local import = require("gpuhost.import")
local jobs = require("gpuhost.diff.jobs")
local readings = require("gpuhost.diff.readings")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local traces = require("gpuhost.diff.traces")

local side = {}

-- A folder's runs are its files of the first kind that it has, as a report may lie beside its converted copy.
local KINDS = { { "sqlite", "sqlite3", "db" }, { "nsys-rep", "ncu-rep", "ncu-repz" }, { "csv" }, { "json", "gz" } }
-- Such as SIDE/job-1/node-2/rank-3.sqlite.
local MOST_FOLDER_LEVELS = 3
-- Without --by, the first of these that fits is taken.
local DEFAULTS = { "bench", "op", "kernel", "range", "metric" }
local READERS =
  { bench = readings.of_benchmarks, metric = readings.of_metrics, memory = readings.of_memory, source = counts.read }

---@class gpuhost.SideFile
---@field facts table<string, any>
---@field sources table<string, string> text by path; the script's is under ""
---@field has table<string, boolean> the groupings that it has rows for
---@field by string what it was read by
---@field readings gpuhost.Reading[] by bench, metric, memory or source
---@field traces gpuhost.Trace[] by anything else

---@class gpuhost.SideRun
---@field files gpuhost.SideFile[] one, or a job's in order of rank

---@class gpuhost.Side
---@field label "A"|"B"
---@field path string
---@field files gpuhost.SideFile[]
---@field runs gpuhost.SideRun[]

---@param folder string
---@param levels integer how far to look into the folders inside one that has no runs of its own
---@return string[]
local function runs_in(folder, levels)
  local names, prefix, paths = files.list(folder), folder:gsub("/+$", "") .. "/", {}
  for _, extensions in ipairs(KINDS) do
    for _, name in ipairs(names) do
      if tables.contains(extensions, name:match("^[^.].*%.(.+)$")) then
        paths[#paths + 1] = prefix .. name
      end
    end
    if #paths > 0 then
      return paths
    end
  end
  for _, name in ipairs(levels > 0 and names or {}) do
    if not name:find("^%.") and C.gh_path_kind(prefix .. name) == C.GH_PATH_FOLDER then
      paths = tables.join(paths, runs_in(prefix .. name, levels - 1))
    end
  end
  return paths
end

---The runs in a folder, or the path itself if it is no folder.
---@param path string
---@param levels integer? of folders inside it to search, if it has no runs itself
---@return string[]
function side.run_paths(path, levels)
  local paths = C.gh_path_kind(path) == C.GH_PATH_FOLDER and runs_in(path, levels or 0) or { path }
  if #paths == 0 then
    errors.raise("the folder '%s' holds no run; gpuhost run --repeat N -o FOLDER fills one", path)
  end
  return paths
end

---@param file gpuhost.SideFile
---@return boolean
local function has_emulated_counts(file)
  return file.has.source and not file.facts.source
end

---Counts if all files have them from emulated kernels, whose times mean nothing. Then benchmarks if any file has them,
---and otherwise the first thing that all have.
---@param list gpuhost.SideFile[]
---@param options gpuhost.DiffOptions
---@return string by
local function grouping_for(list, options)
  if options.by then
    return options.by
  end
  for _, file in ipairs(list) do
    if file.facts.dry_run then
      return "memory"
    end
  end
  if #tables.filter(list, has_emulated_counts) == #list then
    return "source"
  end
  local fallback
  for _, by in ipairs(DEFAULTS) do
    local count = #tables.filter(list, function(file)
      return file.has[by] and not (options["in"] and READERS[by])
    end)
    if count == #list or count > 0 and by == DEFAULTS[1] then
      return by
    end
    fallback = fallback or count > 0 and by
  end
  return fallback or "op"
end

---@param path string
---@param options gpuhost.DiffOptions
---@param label "A"|"B"
---@return gpuhost.SideFile
local function read_file(path, options, label)
  local range = options.range_of_side and options.range_of_side[label]
  options = tables.merge(options, { ["in"] = range })
  local file = import.open(path, options.capture)
  local read = { facts = file:facts(), sources = {}, has = {}, readings = {}, traces = {} }
  if range then -- The run goes on, but this part of it is over.
    read.facts.status, read.facts.range = "finished", range
  end
  for _, source in ipairs((file:sql("SELECT CAST(path AS TEXT) AS path, role, text FROM sources"))) do
    read.sources[source.role == "script" and "" or files.name_of(source.path or "?")] = source.text
  end
  for _, by in ipairs({ "source", unpack(DEFAULTS) }) do
    read.has[by] = run_file.has(file, groupings.get(by).diff.view)
  end
  read.by = grouping_for({ read }, options)
  if read.facts.dry_run and read.by ~= "memory" and read.by ~= "metric" then
    file:close()
    errors.usage("'%s' is a dry run, which has no times; it compares --by memory", path)
  elseif READERS[read.by] then
    read.readings = READERS[read.by](file, read.facts, options)
  else
    read.traces = traces.of(file, read.facts, tables.merge(options, { by = read.by }))
  end
  file:close()
  return read
end

---Reads both sides. An import is slow, so each file is read by the grouping that suits it, and read again only if the
---others call for another.
---@param a_path string
---@param b_path string
---@param options gpuhost.DiffOptions
---@return gpuhost.Side a
---@return gpuhost.Side b
---@return string by
function side.read_both(a_path, b_path, options)
  local a, b = { label = "A", path = a_path }, { label = "B", path = b_path }
  local paths = { [a] = side.run_paths(a_path, MOST_FOLDER_LEVELS), [b] = side.run_paths(b_path, MOST_FOLDER_LEVELS) }
  for _, of in ipairs({ a, b }) do
    of.files = tables.map(paths[of], function(path)
      return read_file(path, options, of.label)
    end)
  end
  local by = grouping_for(tables.join(a.files, b.files), options)
  for _, of in ipairs({ a, b }) do
    for i, file in ipairs(of.files) do
      if file.by ~= by then
        of.files[i] = read_file(paths[of][i], tables.merge(options, { by = by }), of.label)
      end
    end
    of.runs = jobs.group(of.files)
  end
  return a, b, by
end

return side
