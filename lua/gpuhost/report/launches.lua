-- Finds, by time, the ranges in which each piece of work was launched. The call tree knows only the pushed ranges
-- of the launching thread; this also sees start/end ranges and, if asked, the process's other threads.
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local launches = {}

---A row of launches.sql. Visitors may keep fields of their own in a range.
---@class gpuhost.Launch
---@field kind "range"|"kernel"|"transfer"|"api"|"wait"|"device_wait"
---@field from_ns integer on the host
---@field to_ns integer? nil for a range that never ended
---@field start_ns integer? of the work itself
---@field end_ns integer?
---@field site_id integer?
---@field bucket string?
---@field [string] any

---@class gpuhost.LaunchVisitor
---@field attribute "thread"|"process"|nil
---@field with_calls? boolean visit transfers and API calls too
---@field with_waits? boolean visit the calls that wait for the GPU too
---@field launch fun(launch: gpuhost.Launch, around: gpuhost.Launch[]) with the ranges that wholly contain it, earliest first
---@field range_end? fun(range: gpuhost.Launch) after all that was launched in it

---@param file gpuhost.RunFile
---@param visitor gpuhost.LaunchVisitor
function launches.visit(file, visitor)
  local open, process, lane = {}, nil, nil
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
      around[#around + 1] = (open[i].to_ns or row.to_ns) >= row.to_ns and open[i] or nil
    end
    visitor.launch(row, around)
  end
  run_file.each(file, "report/launches", take, tables.merge(visitor, { by_process = visitor.attribute == "process" }))
  end_ranges(nil)
end

return launches
