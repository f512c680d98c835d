-- The critical path of a trace or a job, as named pieces.
local dependencies = require("gpuhost.report.dependencies")
local gaps = require("gpuhost.report.gaps")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local usage = require("gpuhost.report.usage")

local critical_path = {}

-- For each use of time: where it is spent, and its name if it has none of its own.
local USES = {
  kernel = { "device" },
  transfer = { "device" },
  pageable_copy = { "device" },
  stream_gap = { "between", "(between kernels)" },
  latency = { "between", "(launch latency)" },
  unexplained = { "between", "(the GPU waited for something untraced)" },
  wake = { "between", "(waking a thread)" },
  full_queue = { "between", "(launch queue full)" },
}

---@param label gpuhost.TimeLabel
---@return string name
---@return "device"|"host"|"between" place
function critical_path.name_of(label)
  local use = USES[label.use] or { "host" }
  return use[2] or label.name or label.site and label.site.name or gaps.UNTRACED, use[1]
end

---@param ranks gpuhost.RankTrace[]
---@return { start_ns: number, end_ns: number }[]
local function windows_of(ranks)
  local windows = {}
  for _, rank in ipairs(ranks) do
    for _, window in ipairs(run_file.query(rank.file, "report/usage_windows", usage.sites(rank.tree, "is_named"))) do
      if window.start_ns and window.end_ns then
        windows[#windows + 1] = { start_ns = window.start_ns + rank.offset_ns, end_ns = window.end_ns + rank.offset_ns }
      end
    end
  end
  table.sort(windows, function(a, b)
    return a.start_ns < b.start_ns
  end)
  return windows
end

---Visits the pieces, the last first. Within a range or a step, the path goes on until the work launched there has ended.
---@param ranks gpuhost.RankTrace[] each gets its `offset_ns`
---@param visit fun(label: gpuhost.TimeLabel, start_ns: number, end_ns: number)
function critical_path.walk(ranks, visit)
  if tables.find(ranks, function(rank)
    return dependencies.obstacle(rank.run)
  end) then
    return
  end
  local graph = dependencies.build(ranks, { with_spans = true, with_neighbours = true })
  graph:walk_path(windows_of(ranks), not ranks[1].tree.is_whole or ranks[1].file.windows ~= nil, visit)
  graph:free()
end

return critical_path
