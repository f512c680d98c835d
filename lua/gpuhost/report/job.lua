-- The report on several files that are ranks of one job.
local columns = require("gpuhost.report.columns")
local findings = require("gpuhost.report.findings")
local grid = require("gpuhost.base.grid")
local groupings = require("gpuhost.report.by")
local json = require("gpuhost.base.json")
local notes = require("gpuhost.report.notes")
local order = require("gpuhost.report.order")
local overview = require("gpuhost.report.overview")
local rank_rows = require("gpuhost.report.rank_rows")
local render = require("gpuhost.report.render")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local job = {}

local BY_RANK = groupings.get("rank")

---@class gpuhost.Job: gpuhost.Report with the rows, options and findings of a report by rank
---@field reports gpuhost.Report[] in order of rank
---@field shows_reports boolean
---@field facts table<string, any>

---Whether each report is of another rank, and all agree on the size of the job.
---@param reports { run: table<string, any> }[]
---@return boolean
function job.is_one(reports)
  local is_taken = {}
  for _, built in ipairs(reports) do
    local run = built.run
    if not run.rank or is_taken[run.rank] or run.world_size ~= reports[1].run.world_size then
      return false
    end
    is_taken[run.rank] = true
  end
  return #reports > 1
end

local CLOCKS = {
  one_host = "aligned by the system clock of the ranks' one host",
  system_clocks = "aligned by each host's system clock, so starts are only as good as the hosts' time keeping",
  none = "not aligned, as a file lacks its start time",
}

---Gives each row its start after the earliest.
---@param rows table[]
---@return string clocks a key of CLOCKS
---@return boolean are_apart one rank began after another had ended
local function align(rows)
  local first, is_one_host = rows[1].epoch_ns, true
  for _, row in ipairs(rows) do
    if not row.epoch_ns then
      return "none", false
    end
    first = row.epoch_ns < first and row.epoch_ns or first
    is_one_host = is_one_host and row.host ~= nil and row.host == rows[1].host
  end
  local last_start_ns, first_end_ns = 0, math.huge
  for _, row in ipairs(rows) do
    row.start_ns = tonumber(row.epoch_ns - first)
    last_start_ns = math.max(last_start_ns, row.start_ns)
    first_end_ns = math.min(first_end_ns, row.start_ns + (row.extent_ns or math.huge))
  end
  return is_one_host and "one_host" or "system_clocks", last_start_ns > first_end_ns
end

---The options for each rank's own report. Without a --by of their own, --sort, --top and --match are for the ranks.
---@param options gpuhost.ReportOptions
---@return gpuhost.ReportOptions
function job.options_for_ranks(options)
  local is_of_ranks = options.by and groupings.get(options.by).compares_ranks
    or not options.by and tables.contains(BY_RANK.keys, options.sort)
  return is_of_ranks and { ["in"] = options["in"], attribute = options.attribute, gpu = options.gpu } or options
end

---@param reports gpuhost.Report[] built with their `rank_row`
---@param options gpuhost.ReportOptions
---@param ranks gpuhost.RankTrace[]? with their files open, if the grouping has `job_rows`
---@return gpuhost.Job
function job.build(reports, options, ranks)
  reports, ranks = tables.join(reports), ranks and tables.join(ranks)
  for _, list in ipairs({ reports, ranks }) do
    table.sort(list, function(a, b)
      return a.run.rank < b.run.rank
    end)
  end
  local rows = tables.pluck(reports, "rank_row")
  local shows_reports = options.by ~= nil and not groupings.get(options.by).compares_ranks
  local of_ranks = shows_reports and { ["in"] = options["in"] } or options
  local built = overview.new({ tool = { unrecorded = {} } }, of_ranks, BY_RANK) --[[@as gpuhost.Job]]
  built.reports, built.shows_reports = reports, shows_reports
  local clocks, are_apart = align(rows)
  rank_rows.judge(built, rows)
  local evidence = built.findings[1] and built.findings[1].evidence or {}
  built.facts = {
    world_size = reports[1].run.world_size,
    rank_count = #rows,
    straggler = evidence.rank,
    clocks = clocks,
    are_apart = are_apart,
  }
  if ranks then
    built.options, built.grouping, built.shows_reports = options, groupings.get(options.by), false
    built.totals.kernel_ns = tables.sum(tables.pluck(reports, "totals"), "kernel_ns")
    local rows_of_rank
    rows, rows_of_rank = built.grouping.job_rows(built, ranks)
    for i, of_rank in ipairs(reports) do
      order.apply(of_rank, rows_of_rank(ranks[i]))
    end
  end
  order.apply(built, rows)
  return built
end

---@param built gpuhost.Job
---@return gpuhost.Note[] heading
---@return gpuhost.Note[] footing
function job.notes(built)
  local facts, warnings = built.facts, {}
  local is_partial = facts.world_size and facts.world_size > facts.rank_count
  local size = is_partial and ("%d of %s"):format(facts.rank_count, text.counted(facts.world_size, "rank"))
    or text.counted(facts.rank_count, "rank")
  local heading = { { "Job", { size } }, built.options["in"] and { "Within", { built.options["in"] } } }
  local footing = tables.join(notes.verdicts(built), {
    { "Clocks", { CLOCKS[facts.clocks], "and the straggler is found from durations alone" } },
  })
  footing = built.grouping.job_rows and built.grouping.notes(built, footing) or footing
  warnings[1] = facts.are_apart and "the ranks' traces do not overlap in time, so they may be of different jobs" or nil
  for _, of_rank in ipairs(built.reports) do
    local name = of_rank.rank_row.name
    warnings[#warnings + 1] = not of_rank.rank_row.is_finished and name .. " did not finish" or nil
    warnings[#warnings + 1] = of_rank.rank_row.is_lossy and name .. " lost records" or nil
  end
  footing[#footing + 1] = warnings[1] and { "Beware", warnings }
  return heading, footing
end

---@param built gpuhost.Job
---@return string
local function as_json(built)
  return json.encode(
    json.object({
      job = json.object(built.facts, { "world_size", "rank_count", "straggler", "clocks" }),
      findings = findings.as_json(built.findings),
      rows = tables.map(built.rows, function(row)
        return json.object(row, built.grouping.keys)
      end),
      reports = tables.map(built.reports, render.object),
    }, { "job", "findings", "rows", "reports" }),
    2
  ) .. "\n"
end

---The rows of all ranks' own reports, each with its rank.
---@param built gpuhost.Job
---@return string
local function rows_as_csv(built)
  local rows = {}
  for _, of_rank in ipairs(built.reports) do
    for _, row in ipairs(of_rank.rows) do
      rows[#rows + 1] = tables.merge(row, { rank = of_rank.run.rank })
    end
  end
  return grid.csv(tables.join({ "rank" }, built.reports[1].grouping.keys), rows)
end

---@param built gpuhost.Job
---@param format string one of render.FORMATS
---@return string
function job.render(built, format)
  if format == "json" then
    return as_json(built)
  elseif format == "csv" then
    return built.shows_reports and rows_as_csv(built) or grid.csv(built.grouping.keys, built.rows)
  end
  local heading, footing = job.notes(built)
  local rows = tables.join(built.rows, { built.omitted[built] })
  local parts = {
    grid.notes(heading, format),
    rows[1] and grid[format](columns.of(built), rows) or built.options.match and "No row matches.\n" or "No row.\n",
    grid.notes(footing, format),
  }
  for _, of_rank in ipairs(built.shows_reports and built.reports or {}) do
    parts[#parts + 1] = render.report(of_rank, format)
  end
  return table.concat(parts, "\n")
end

return job
