-- --by gap: the longest times in which a device ran nothing, and what the host was doing in each.
local columns = require("gpuhost.report.columns")
local gaps = require("gpuhost.report.gaps")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local usage = require("gpuhost.report.usage")

---@type gpuhost.Grouping
return {
  title = "Host was in",
  tab = "Idle gaps",
  keys = tables.words("name device start_ns idle_ns idle_share range operator line api_call api_ns after before"),
  columns = "idle_share idle_ns start_ns:1 device range:2 operator:4 line:3 before:5",
  headings = {
    idle_share = { "Idle %", text.percent },
    operator = { "Operator", tostring, columns.any_row },
    before = { "Ended by", tostring },
  },
  sort = "idle_ns",
  sums = { "idle_ns", "idle_share" },
  searched = { "range", "line", "operator", "api_call" },
  gap_of = function(row)
    return { row.start_ns, row.idle_ns }
  end,
  none = function(built)
    local reason = built.devices[1] and "the device was never idle" or "no kernel or copy was traced"
    return ("No gap is known: %s."):format(usage.obstacle(built.run) or reason)
  end,
  notes = function(built, traced)
    local device = built.devices[1] -- A GPU's own line has its idle time already.
    local idle_ns = device and device.name == "cpu" and device.idle_ns
    return tables.join(
      traced,
      { idle_ns and { "Idle", { text.duration(idle_ns) .. " with no kernel running" } } or nil }
    )
  end,
  rows = function(built, file, tree)
    local rows = gaps.explain(file, tree, usage.obstacle(built.run) and {} or tree.usage.gaps)
    for _, row in ipairs(rows) do
      row.idle_share = row.idle_ns / tree.usage.totals.idle_ns
    end
    return rows
  end,
  -- The row for the rest also takes in the gaps that were too short to be kept.
  finish = function(built, tree)
    local count, all_ns = tree.usage.gap_count - #built.rows, tree.usage.totals.idle_ns
    if count > 0 and built.rows[1] and not built.options.match then
      local idle_ns = all_ns - tables.sum(built.rows, "idle_ns")
      local name = ("(%s more)"):format(text.number(count))
      built.omitted[built] = { name = name, idle_ns = idle_ns, idle_share = idle_ns / all_ns }
    end
  end,
}
