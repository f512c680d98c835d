-- --by range: the tree of ranges. A range's self time is all that is not in a range below it, its operators included.
local measures = require("gpuhost.report.measures")
local step_rows = require("gpuhost.report.step_rows")
local steps = require("gpuhost.session.steps")
local tables = require("gpuhost.base.tables")

---Sites of one kind and name under one row share a row. Steps are at the top, wherever they began.
---@param tree gpuhost.CallTree
---@return table[] rows
local function merge_sites(tree)
  local rows, named, range_row_at, is_timed, loose = {}, { range = {}, interval = {} }, {}, {}, nil
  local lane_at = {} -- of the innermost range
  local function new_row(name, path, parent)
    local row = measures.site_row(name)
    rows[#rows + 1], row.path, row.parent, row.depth = row, path, parent, parent and parent.depth + 1 or 0
    return row
  end
  for _, site in ipairs(tree.sites) do
    local outer = site.parent and range_row_at[site.parent.id]
    local row = outer
    if site.kind ~= "op" then
      local step = site.kind == "interval" and steps.number_in(site.name) or nil
      local parent = not step and outer or nil
      local siblings = named[site.kind][parent or tree] or {}
      row = siblings[site.name] or new_row(site.name, step and site.name or site.path, parent)
      named[site.kind][parent or tree], siblings[site.name] = siblings, row
      row.calls, row.name_device_ns = row.calls + site.calls, tree.device_ns_by_name[site.name]
      is_timed[row] = is_timed[row] or not site.is_untimed
      measures.add_totals(row, site)
      if site.kind == "interval" then
        local owned_ns = (row.self_device_ns or 0) + site.self_device_ns
        row.step, row.self_host_ns, row.self_device_ns, row.allocated_bytes =
          step, nil, owned_ns > 0 and owned_ns or nil, nil
      end
    elseif not outer then
      loose = loose or new_row("(no range)", "(no range)")
      row = loose
      if not site.parent then
        row.calls = row.calls + site.calls
        measures.add_totals(row, site)
      end
    end
    if site.kind == "range" then
      lane_at[site.id] = site.lane
    else
      lane_at[site.id] = site.parent and lane_at[site.parent.id]
    end
    range_row_at[site.id] = site.kind == "range" and row or outer
    if row and site.kind ~= "interval" then
      -- Another thread's operators ran while the range waited, and that time is the range's already.
      local is_elsewhere = site.kind == "op" and outer and site.lane ~= lane_at[site.parent.id]
      row.self_host_ns = row.self_host_ns + (not is_elsewhere and site.self_host_ns or 0)
      row.self_device_ns = row.self_device_ns + site.self_device_ns
    end
  end
  for _, row in ipairs(rows) do
    if is_timed[row] == false then
      row.self_host_ns, row.total_host_ns, row.calls = nil, nil, row.calls > 0 and row.calls or nil
    end
  end
  return rows
end

---@type gpuhost.Grouping
return {
  title = "Range",
  tab = "Ranges",
  keys = tables.join({ "name", "path", "depth" }, measures.KEYS, { "name_device_ns", "step" }),
  columns = "total_device_share total_device_ns self_device_share:6 self_device_ns:2 total_host_ns:3 self_host_ns:7 "
    .. "peak_bytes:4 calls gflop_per_s:1 gb_per_s:5 floor_ns:1 headroom_ns:5 bound:8",
  needs = "sites WHERE kind IN (0, 2)",
  sums = { "calls", "total_host_ns", "total_device_ns", "total_device_share" },
  shows_ranges = true,
  diff = { view = "ranges" },
  none = function(built)
    return built.run.tool.unrecorded.operators and measures.no_ranges(built) or nil
  end,
  notes = function(built, traced)
    return tables.join({ built.steps and { "Steps", built.steps } }, traced)
  end,
  rows = function(built, _, tree)
    local ownerless = measures.ownerless(tree, function(site)
      return site
    end)
    local rows = measures.derive(built, step_rows.lead(tables.join(merge_sites(tree), ownerless), built.run))
    built.steps = step_rows.summary(rows, built.options)
    return rows
  end,
}
