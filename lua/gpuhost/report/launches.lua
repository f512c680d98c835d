-- Finds, by time, the ranges in which each piece of work was launched. The call tree knows only pushed ranges;
-- this also sees start/end ranges, which may be those of the process's other threads.
local run_file = require("gpuhost.runfile")
local steps = require("gpuhost.session.steps")
local tables = require("gpuhost.base.tables")

local launches = {}

---A row of launches.sql. Visitors may keep fields of their own in a range.
---@class gpuhost.Launch
---@field kind "range"|"kernel"|"transfer"|"api"|"wait"|"device_wait"
---@field from_ns integer on the host
---@field to_ns integer? nil for a range that never ended
---@field start_ns integer? of the work itself
---@field end_ns integer?
---@field thread integer?
---@field site_id integer?
---@field bucket string?
---@field [string] any

---@class gpuhost.LaunchVisitor
---@field attribute gpuhost.Attribution
---@field with_calls? boolean visit transfers and API calls too
---@field with_waits? boolean visit the calls that wait for the GPU too
---@field launch fun(launch: gpuhost.Launch, around: gpuhost.Launch[]) with the ranges that wholly contain it, earliest first
---@field range_end? fun(range: gpuhost.Launch) after all that was launched in it

local RANGED_THREADS = "SELECT DISTINCT process || ' ' || thread AS key FROM main.range_events"

---Whether a range of one thread takes in a launch of another by default. A step does. Another start/end range does if
---that thread only helps, and a pushed range if the file has it wait for the launch.
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@return fun(range: gpuhost.Launch, launch: gpuhost.Launch): boolean
local function rule_across_threads(file, tree)
  local has_ranges
  local function is_helper(launch)
    if not has_ranges then
      has_ranges = {}
      for _, row in ipairs((file:sql(RANGED_THREADS))) do
        has_ranges[row.key or ""] = true
      end
    end
    return launch.thread ~= launch.process and not has_ranges[("%d %d"):format(launch.process or 0, launch.thread or 0)]
  end
  return function(range, launch)
    local site, is_waited = tree.by_id[range.site_id] or {}, tree.is_waited[launch.site_id]
    if site.kind == "interval" then
      range.is_step = range.is_step or steps.number_in(site.name) ~= nil
      return range.is_step or is_waited or is_helper(launch)
    end
    local above = is_waited and tree.by_id[launch.site_id]
    while above and above ~= site do
      above = above.parent
    end
    return above == site
  end
end

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@param visitor gpuhost.LaunchVisitor
function launches.visit(file, tree, visitor)
  local open, process, lane, reaches = {}, nil, nil, rule_across_threads(file, tree)
  local takes_all = visitor.attribute == "process"
  local function end_ranges(now_ns)
    local kept = 0
    for i = 1, #open do
      local range = open[i]
      open[i] = nil
      if now_ns and (range.to_ns or now_ns) >= now_ns then
        kept = kept + 1
        open[kept] = range
      elseif visitor.range_end then
        visitor.range_end(range)
      end
    end
  end
  local function take(row)
    end_ranges(row.process == process and row.lane == lane and row.from_ns)
    process, lane = row.process, row.lane
    if row.kind == "range" then
      open[#open + 1] = row
      return
    end
    local around = {}
    for i = 1, #open do
      local range = open[i]
      if
        (range.to_ns or row.to_ns) >= row.to_ns and (takes_all or range.thread == row.thread or reaches(range, row))
      then
        around[#around + 1] = range
      end
    end
    visitor.launch(row, around)
  end
  run_file.each(file, "report/launches", take, tables.merge(visitor, { by_process = visitor.attribute ~= "thread" }))
  end_ranges(nil)
end

return launches
