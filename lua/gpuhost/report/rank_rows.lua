-- The figures by which the ranks of a job are compared.
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local steps = require("gpuhost.session.steps")
local straggler = require("gpuhost.report.straggler")
local tables = require("gpuhost.base.tables")
local usage = require("gpuhost.report.usage")

local rank_rows = {}

rank_rows.TOTALS = tables.words(
  "wall_ns busy_ns idle_ns kernel_count kernel_ns compute_ns communication_ns communication_overlap_ns peak_bytes"
)

---Whether the host waits for other ranks in a range or operator of this name.
---@param name string
---@return boolean
local function is_host_collective(name)
  return name:find("^gloo:") ~= nil or name:find("%f[%w]MPI_") ~= nil and not name:find("MPI_Init")
end

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return gpuhost.RankStep[]
local function read_steps(file, tree)
  local numbers, step_sites, collectives = {}, {}, {}
  for id, site in pairs(tree.by_id) do
    local number = steps.number_in(site.name) -- Old traces of PyTorch have steps as operators.
    numbers[tostring(id)], step_sites[#step_sites + 1] = number, number and id
    collectives[#collectives + 1] = site.is_selected and is_host_collective(site.name) and id or nil
  end
  return run_file.query(file, "report/rank_steps", {
    numbers = json.encode(json.object(numbers)),
    step_sites = usage.sites(tree, "is_named") or json.encode(step_sites),
    collectives = json.encode(collectives),
    communication_names = usage.communication_names(file),
    selected_sites = usage.sites(tree, "is_selected"),
  })
end

local START =
  [[SELECT (SELECT CAST(value AS INTEGER) FROM facts WHERE key = 'start_epoch_ns') + min(start_ns) AS epoch_ns,
  max(end_ns) - min(start_ns) AS extent_ns FROM capture_events]]

---@param run table<string, any>
---@param process integer
---@return string
local function process_name(run, process)
  local number = ("%d"):format(process)
  local label = (run.process_names or {})[number]
  return label and (process > 2 ^ 32 and tostring(label) or ("%s (%s)"):format(label, number)) or "process " .. number
end

---The row of the rank that a report is about. It is a gpuhost.RankTimes too.
---@param built gpuhost.Report
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return table
function rank_rows.measure(built, file, tree)
  local run = built.run
  local row = { host = run.host, file = run.file, process = file.process, steps = read_steps(file, tree) }
  row.rank = not file.process and run.rank or nil
  row.name = row.rank and "rank " .. row.rank or file.process and process_name(run, file.process) or "(no rank)"
  local totals = built.totals
  row.is_lossy = (totals.lost or 0) + (totals.untimed or 0) + (totals.dropped or 0) > 0
  row.is_finished = run.status == "finished" and not run.source_damage
  local start = file:sql(START)[1]
  row.epoch_ns, row.extent_ns = start.epoch_ns, start.extent_ns
  row.device = built.devices[1] and table.concat(tables.pluck(built.devices, "name"), " ")
    or not file.process and run.device
    or nil
  for _, key in ipairs(rank_rows.TOTALS) do
    row[key] = built.totals[key]
  end
  local lengths, host_count, host_ns = {}, 0, 0
  for _, step in ipairs(row.steps) do
    lengths[#lengths + 1] = step.step and step.span_ns
    host_count, host_ns = host_count + step.host_count, host_ns + step.host_ns
  end
  row.step_count, row.median_step_ns = #lengths, lengths[1] and straggler.median(lengths)
  row.host_collective_ns = host_count > 0 and host_ns or nil
  return row
end

---Marks the straggler among the rows, and gives a report its verdict.
---@param built gpuhost.Report|gpuhost.Job
---@param rows table[]
function rank_rows.judge(built, rows)
  local finding, reason = straggler.find(rows)
  for _, row in ipairs(rows) do
    row.is_straggler = finding ~= nil and finding.evidence.name == row.name
  end
  built.findings, built.no_straggler_reason = { finding }, reason
end

return rank_rows
