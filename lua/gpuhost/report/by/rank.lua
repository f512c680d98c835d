-- --by rank: a row for each rank of a job, which is a file of its own or one of a file's processes.
local columns = require("gpuhost.report.columns")
local cut = require("gpuhost.runfile.cut")
local overview = require("gpuhost.report.overview")
local rank_rows = require("gpuhost.report.rank_rows")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local usage = require("gpuhost.report.usage")

---@param built gpuhost.Report
---@return boolean
local function has_communication(built)
  return columns.any_row(built, "communication_ns", 0)
end

---@type gpuhost.Grouping
return {
  title = "Rank",
  tab = "Ranks",
  keys = tables.join(
    { "name", "rank", "process", "host", "device", "file", "is_straggler", "start_ns" },
    rank_rows.TOTALS,
    { "host_collective_ns", "step_count", "median_step_ns" }
  ),
  columns = "host:5 device:6 start_ns:4 wall_ns median_step_ns:1 busy_ns:2 idle_ns:3 communication_ns "
    .. "communication_overlap_ns:7 host_collective_ns peak_bytes:8",
  headings = {
    host = { "Host", tostring },
    wall_ns = { "Traced", text.duration },
    busy_ns = { "Busy", text.duration },
    compute_ns = { "Compute", text.duration },
    communication_ns = { "Communication", text.duration, has_communication },
    communication_overlap_ns = { "Hidden", text.duration, has_communication },
    host_collective_ns = { "Collectives", text.duration },
    step_count = { "Steps", text.number },
    median_step_ns = { "Median step", text.duration },
  },
  needs = "(SELECT DISTINCT process FROM kernel_events UNION SELECT process FROM range_events LIMIT 1, 1)",
  sums = {},
  searched = { "host" },
  hides_blank_columns = true,
  compares_ranks = true,
  label = function(row)
    return row.name .. (row.is_straggler and " (straggler)" or "")
  end,
  notes = function(built, traced)
    return tables.join(traced, { built.rows[2] and { "Clocks", { "the processes share the trace's clock" } } })
  end,
  rows = function(built, file, tree)
    local whole = file.whole or file
    local processes = run_file.query(file, "report/by/rank_processes", usage.sites(tree, "is_selected"))
    local rows = tables.map(processes[2] and processes or { {} }, function(found)
      local part = found.process and cut.process(whole, found.process) or whole
      return rank_rows.measure(overview.read(part, built.options, built.grouping))
    end)
    rank_rows.judge(built, rows)
    return rows
  end,
}
