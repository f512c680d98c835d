-- What the host was doing in the times when a device ran nothing.
local call_tree = require("gpuhost.report.call_tree")
local cut = require("gpuhost.runfile.cut")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local gaps = { QUEUED = "(work was already queued)", UNTRACED = "(nothing traced)" }

---What one thread did in a gap. Sites that take more than half of it are nested, so the last is the innermost.
---@class gpuhost.HostTime
---@field site gpuhost.Site?
---@field call string? the one with the most time
---@field call_ns integer

---@param time gpuhost.HostTime
---@param idle_ns integer
---@return integer higher for what tells more
local function detail(time, idle_ns)
  local kind = time.site and time.site.kind
  return 2 * time.call_ns > idle_ns and 4 or kind == "op" and 3 or kind == "range" and 2 or kind and 1 or 0
end

---@param row table with `threads`, and the `launcher` of the work that ended it
local function describe(row)
  local best, best_rank = { call_ns = 0 }, -1
  for _, thread in ipairs(tables.sorted_keys(row.threads)) do
    local time = row.threads[thread]
    local rank = detail(time, row.idle_ns)
    rank = thread ~= row.launcher and rank or rank > 1 and rank + 4 or rank + 0.5
    if rank > best_rank then
      best, best_rank = time, rank
    end
  end
  local site, operator = best.site, call_tree.operator_at(best.site)
  row.range = site and site.path ~= "" and site.path or nil
  row.operator, row.line = operator and operator.name, operator and operator.source
  row.api_call, row.api_ns = best.call, best.call and best.call_ns
  row.name = row.was_queued and gaps.QUEUED
    or 2 * best.call_ns > row.idle_ns and best.call
    or site and site.name
    or gaps.UNTRACED
  row.threads = nil
end

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@param rows table[] of one device
local function add_host_times(file, tree, rows)
  local by_start = {}
  for _, row in ipairs(rows) do
    by_start[row.start_ns] = row
  end
  local sql = run_file.text_of(file, "report/gap_host") -- Before the windows change, since this may set a part's.
  cut.set_windows(
    file,
    tables.map(tables.sorted_keys(by_start), function(start_ns)
      return { start_ns, start_ns + by_start[start_ns].idle_ns }
    end)
  )
  run_file.stream(file, sql, false, function(found)
    local row, site = by_start[found.gap_ns], tree.by_id[found.site_id]
    if not row or row.process and row.process ~= found.process then
      return
    end
    local thread = ("%s %s"):format(found.process, found.thread)
    local time = row.threads[thread] or { call_ns = 0 }
    row.threads[thread] = time
    if found.call and found.host_ns > time.call_ns then
      time.call, time.call_ns = found.call, found.host_ns
    elseif site and 2 * found.host_ns > row.idle_ns and (site.kind ~= "interval" or not time.site) then
      time.site = site
    end
  end)
end

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@param list gpuhost.Gap[]
---@return table[] rows
function gaps.explain(file, tree, list)
  local by_device = {}
  local rows = tables.map(list, function(gap)
    local previous = run_file.query(file.whole or file, "report/gap_work", gap.previous_key)[1] or {}
    local following = run_file.query(file.whole or file, "report/gap_work", gap.next_key)[1] or {}
    local neighbour = following.process and following or previous
    local row = tables.merge(gap, { after = previous.name, before = following.name, threads = {} })
    row.process, row.launcher = neighbour.process, ("%s %s"):format(neighbour.process, neighbour.thread)
    by_device[gap.device] = by_device[gap.device] or {}
    table.insert(by_device[gap.device], row)
    return row
  end)
  for _, of_device in pairs(by_device) do
    add_host_times(file, tree, of_device)
  end
  for _, row in ipairs(rows) do
    describe(row)
  end
  return rows
end

return gaps
