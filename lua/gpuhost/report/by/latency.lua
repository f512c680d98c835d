-- --by latency: where the time between a range's two ends went. These are the five times of PARAM's nsys analysis.
local launches = require("gpuhost.report.launches")
local measures = require("gpuhost.report.measures")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local TIMES = { "range_ns", "wait_ns", "kernel_ns", "tail_ns", "sync_ns" }
local LEGEND =
  { "means of one call", "Wait is until the first kernel starts", "Tail is from the last kernel's end to the range's" }

---@param range gpuhost.Launch
---@param launch gpuhost.Launch
local function note_launch(range, launch)
  local duration_ns = launch.end_ns - launch.start_ns
  if launch.kind ~= "kernel" then
    range[launch.kind] = duration_ns
    return
  end
  range.kernels, range.kernel_ns = (range.kernels or 0) + 1, (range.kernel_ns or 0) + duration_ns
  range.first_start_ns = math.min(range.first_start_ns or launch.start_ns, launch.start_ns)
  local last = range.last_kernel
  if
    not last
    or launch.start_ns > last.start_ns
    or launch.start_ns == last.start_ns and launch.end_ns > last.end_ns
  then
    range.last_kernel = launch
  end
end

---Adds one range's times to its row, which keeps a sum and a count of each.
---@param row table
---@param range gpuhost.Launch
local function add_range(row, range)
  local times = {
    range_ns = range.to_ns and range.to_ns - range.from_ns,
    wait_ns = range.kernels and range.first_start_ns - range.from_ns,
    kernel_ns = range.kernel_ns,
    tail_ns = range.kernels and range.to_ns and range.to_ns - range.last_kernel.end_ns,
    sync_ns = range.device_wait or range.wait,
  }
  row.calls, row.kernel_count = row.calls + 1, row.kernel_count + (range.kernels or 0)
  for key, ns in pairs(times) do
    row[key], row.counts[key] = (row[key] or 0) + ns, (row.counts[key] or 0) + 1
  end
end

---@type gpuhost.Grouping
return {
  title = "Range",
  tab = "Latency",
  keys = { "name", "path", "calls", "kernel_count", unpack(TIMES) },
  sort = "range_ns",
  columns = "calls kernel_count:1 range_ns wait_ns kernel_ns tail_ns sync_ns",
  headings = {
    range_ns = { "Length", text.duration },
    wait_ns = { "Wait", text.duration },
    tail_ns = { "Tail", text.duration },
    sync_ns = { "Sync", text.duration },
  },
  needs = "api_calls",
  hides_blank_columns = false,
  none = measures.no_ranges,
  label = function(row)
    return row.path or row.name
  end,
  notes = function(built, traced)
    return tables.join({ built.rows[1] and { "Times", LEGEND } }, traced)
  end,
  rows = function(built, file, tree)
    local rows, by_path, row_of = {}, {}, {}
    for _, site in ipairs(tree.sites) do
      if site.kind ~= "op" and site.calls > 0 then
        if not by_path[site.path] then
          rows[#rows + 1] = { name = site.name, path = site.path, calls = 0, kernel_count = 0, counts = {} }
          by_path[site.path] = rows[#rows]
        end
        row_of[site.id] = by_path[site.path]
      end
    end
    launches.visit(file, tree, {
      attribute = built.options.attribute,
      with_waits = true,
      launch = function(launch, around)
        for i = 1, launch.end_ns and #around or 0 do
          note_launch(around[i], launch)
        end
      end,
      range_end = function(range)
        if row_of[range.site_id] then
          add_range(row_of[range.site_id], range)
        end
      end,
    })
    for _, row in ipairs(rows) do
      for key, count in pairs(row.counts) do
        row[key] = row[key] / count
      end
      row.counts = nil
    end
    return rows
  end,
}
