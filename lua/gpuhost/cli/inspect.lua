-- The commands that read run files and other tools' traces: report, import, sql and list.
local command = require("gpuhost.cli.command")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local groupings = require("gpuhost.report.by")
local host_options = require("gpuhost.cli.host_options")
local import = require("gpuhost.import")
local job = require("gpuhost.report.job")
local log = require("gpuhost.base.log")
local notes = require("gpuhost.report.notes")
local option = require("gpuhost.base.option")
local output = require("gpuhost.base.output")
local recording = require("gpuhost.session.recording")
local render = require("gpuhost.report.render")
local report = require("gpuhost.report")
local run_file = require("gpuhost.runfile")
local scripts = require("gpuhost.session.scripts")
local side = require("gpuhost.diff.side")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local inspect = {}

---@param usage string
---@param description string
---@param options gpuhost.CheckedOption[]
---@param act fun(values: table<string, any>, positional: string[])
---@return gpuhost.Command
local function define(usage, description, options, act)
  local group = { title = "Options", options = tables.join(options, { host_options.log_level }) }
  return command.new({ usage = usage, description = description, groups = { group } }, act)
end

---@param path string
---@return table
local function describe_run(path)
  local file = run_file.open_own(path)
  local facts, captures = file:facts(), run_file.query(file, "report/captures")[1]
  file:close()
  return {
    file = path,
    started_at = facts.started_at,
    status = facts.status,
    device = facts.device,
    wall_ns = captures.wall_ns,
    script = facts.script,
    command = notes.command(facts),
    order = ("%020s"):format(facts.start_epoch_ns or "") .. path,
  }
end

---The runs in the default folder and in its jobs' folders, oldest first. Files that cannot be read are named and
---left out.
---@return table[]
local function kept_runs()
  local folder, runs = recording.default_folder(), {}
  local function add(path, job_folder)
    local ok, run = pcall(describe_run, path)
    if not ok then
      return log.warning("%s", tostring(run))
    end
    runs[#runs + 1], run.job_folder = run, job_folder
  end
  for _, name in ipairs(files.list(folder)) do
    local path = folder .. "/" .. name
    if name:match("%.sqlite$") then
      add(path)
    else
      for _, inner in ipairs(files.list(path)) do
        if inner:match("^rank%-%d+%.sqlite$") then
          add(path .. "/" .. inner, path)
        end
      end
    end
  end
  table.sort(runs, function(a, b)
    return a.order < b.order
  end)
  return runs
end

---The files that some paths name, which may be folders; with none, those of the latest run or job.
---@param paths string[]
---@return string[]
function inspect.named_or_latest(paths)
  if #paths == 0 then
    local latest = table.remove(kept_runs())
    if not latest then
      errors.raise("there is no run in '%s' yet; name a file, or start with gpuhost run", recording.default_folder())
    end
    paths = { latest.job_folder or latest.file }
  end
  local expanded = {}
  for _, path in ipairs(paths) do
    expanded = tables.join(expanded, side.run_paths(path))
  end
  return expanded
end

---Prints one report if the files are ranks of one job, and otherwise one for each.
---@param paths string[]
---@param options gpuhost.ReportOptions
---@param format string
---@param capture string[]
local function report_on(paths, options, format, capture)
  local held, printed = {}, 0
  local function print_each(reports)
    if #paths > 1 and (format == "json" or format == "csv") then
      errors.usage("--format %s takes one file at a time, or the ranks of one job; got %d files", format, #paths)
    end
    for _, built in ipairs(reports) do
      output.write((printed > 0 and "\n" or "") .. render.report(built, format))
      printed = printed + 1
    end
  end
  -- The files that have a rank are held until it is known whether they are of one job.
  local ranks = options.by and groupings.get(options.by).job_rows and {} or nil
  local function alone()
    local reports = ranks
        and tables.map(ranks, function(rank)
          return report.build(rank.file.whole or rank.file, options)
        end)
      or held
    held, ranks = {}, nil
    return reports
  end
  for _, path in ipairs(paths) do
    local file = import.open(path, capture)
    if #paths > 1 and printed == 0 and file:facts().rank ~= nil then
      local wanted = { findings = true, rank_row = true, rows = not ranks }
      local built, rank = report.build_parts(file, job.options_for_ranks(options), wanted)
      held[#held + 1] = built
      if ranks then
        ranks[#ranks + 1] = rank
      else
        file:close()
      end
    else
      print_each(tables.join(alone(), { report.build(file, options) }))
      file:close()
    end
  end
  if job.is_one(held) then
    return output.write(job.render(job.build(held, options, ranks), format))
  end
  print_each(alone())
end

inspect.report = define(
  "gpuhost report [FILE...] [options]",
  "Print tables from run files, or from traces of PyTorch, Nsight and other tools; by default, from the "
    .. "latest run or job. Files that are ranks of one job, or a folder of them, are compared.",
  tables.join(host_options.report.options, { host_options.capture }),
  function(values, paths)
    local options = host_options.report_options(values)
    report_on(inspect.named_or_latest(paths), options, values.format, values.capture)
  end
)

inspect.import = define(
  "gpuhost import FILE -o RUN [options]",
  "Convert a trace of PyTorch or another tool in Chrome's format (JSON, plain or gzipped), or a report of Nsight "
    .. "Systems (SQLite or .nsys-rep) or Nsight Compute (text, CSV, .ncu-rep or .ncu-repz), to a run file.",
  {
    option.declare(
      "output",
      { short = "o", help = "the run file to write" },
      { placeholder = "RUN", keeps_commas = true }
    ),
    option.declare("force", { default = false, help = "replace the run file if it exists" }),
    host_options.capture,
  },
  function(values, paths)
    if #paths ~= 1 then
      errors.usage("import takes one file, got %d", #paths)
    elseif (values.output or "") == "" then
      errors.usage("import needs -o RUN, the run file to write")
    end
    import.convert(paths[1], values.output, { force = values.force, capture = values.capture })
    log.info("wrote %s", values.output)
  end
)

inspect.sql = define(
  "gpuhost sql FILE QUERY [options]",
  "Run one read-only SQL statement on a run file or another tool's trace. The views are run, sources, captures, "
    .. "ranges, ops, kernels, transfers, api_calls, syncs, overheads, stacks, allocations, marks, threads, metrics, "
    .. "benchmarks, samples, counters, source_counts and advice.",
  { host_options.format, host_options.capture },
  function(values, positional)
    if #positional ~= 2 then
      errors.usage("sql takes a file and a query in quotes, got %s", text.counted(#positional, "argument"))
    end
    local file = import.open(positional[1], values.capture)
    local rows, columns = file:sql(positional[2])
    file:close()
    output.write(render.rows(columns, rows, values.format))
  end
)

inspect.list = define(
  "gpuhost list [options]",
  "List the runs in gpuhost-runs/, or in the folder that GPUHOST_RUNS names, oldest first.",
  { option.declare("scripts", { default = false, help = "list the ready scripts instead" }), host_options.format },
  function(values, positional)
    if positional[1] then
      errors.usage("unexpected argument '%s'; GPUHOST_RUNS names another folder to list", positional[1])
    elseif values.scripts then
      local rows = tables.map(scripts.ready(), function(name)
        return {
          script = name,
          description = scripts.description(files.embedded("scripts/" .. name) or ""):match("[^\n]*"),
        }
      end)
      return output.write(render.rows({ "script", "description" }, rows, values.format))
    end
    local runs, keys = kept_runs(), { "file", "started_at", "status", "device", "wall_ns", "script", "command" }
    if values.format == "table" or values.format == "markdown" then
      keys = { "file", "status", "device", "traced", "command" }
      for _, run in ipairs(runs) do
        run.traced = run.wall_ns and text.duration(run.wall_ns)
      end
      if #runs == 0 then
        return log.info("there is no run in '%s' yet", recording.default_folder())
      end
    end
    output.write(render.rows(keys, runs, values.format))
  end
)

return inspect
