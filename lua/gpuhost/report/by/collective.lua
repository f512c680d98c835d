-- --by collective: a row for each collective's name, group size and size of message.
local collectives = require("gpuhost.report.collectives")
local columns = require("gpuhost.report.columns")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

---@return fun(what: gpuhost.Collective): table add counts a call, and gives its row
---@return table[] rows
local function new_rows()
  local rows, by_key = {}, {}
  return function(what)
    local key = ("%s %s %s"):format(what.group_size, what.bytes, what.name)
    if not by_key[key] then
      by_key[key] =
        { name = what.name, group_size = what.group_size, message_bytes = what.bytes, calls = 0, what = what }
      rows[#rows + 1] = by_key[key]
    end
    by_key[key].calls = by_key[key].calls + 1
    return by_key[key]
  end,
    rows
end

---@param calls gpuhost.CollectiveCall[]
---@param ranks gpuhost.RankTrace[] only theirs
---@return table[]
local function rows_of(calls, ranks)
  local add, rows = new_rows()
  for _, call in ipairs(calls) do
    if tables.contains(ranks, call.rank) and (call.rank.tree.is_whole or call.site and call.site.is_selected) then
      local row, key = add(call.what), call.id < 0 and "total_host_ns" or "total_device_ns"
      row[key] = (row[key] or 0) + call.ns
      if call.transfer_ns then
        row.wait_ns = (row.wait_ns or 0) + call.ns - call.transfer_ns
      end
    end
  end
  for _, row in ipairs(rows) do
    local ns, factor = (row.total_device_ns or row.total_host_ns) - (row.wait_ns or 0), collectives.bus_factor(row.what)
    row.transfer_ns = row.wait_ns and ns
    row.bytes = row.message_bytes and row.message_bytes * row.calls
    row.bus_gb_per_s = row.bytes and factor and ns > 0 and row.bytes * factor / ns or nil
  end
  return rows
end

---@type gpuhost.Grouping
return {
  title = "Collective",
  tab = "Collectives",
  keys = tables.words(
    "name group_size calls message_bytes bytes total_device_ns total_host_ns wait_ns transfer_ns bus_gb_per_s"
  ),
  columns = "group_size message_bytes calls bytes:2 total_device_ns total_host_ns:1 wait_ns transfer_ns bus_gb_per_s",
  headings = {
    group_size = { "Ranks", text.number },
    message_bytes = { "Each", text.bytes },
    wait_ns = { "Waiting", text.duration },
    transfer_ns = { "Transfer", text.duration },
    bus_gb_per_s = { "Bus GB/s", text.rounded },
  },
  sort = "total_device_ns",
  ties = "total_host_ns",
  sums = { "calls", "bytes", "total_device_ns", "total_host_ns", "wait_ns", "transfer_ns" },
  hides_blank_columns = true,
  none = "No collective was traced.",
  notes = function(built, traced)
    local said = columns.any_row(built, "wait_ns")
        and "a call's transfer is the shortest of the ranks' times, and the rest is waiting"
      or "one rank's times include its waiting for the others, so its bandwidths are lower bounds"
    return tables.join({ built.rows[1] and { "Bus", { said } } }, traced)
  end,
  rows = function(built, file, tree)
    local ranks = { { file = file, tree = tree, run = built.run } }
    return rows_of(collectives.read(ranks), ranks)
  end,
  job_rows = function(_, ranks)
    local calls = collectives.read(ranks)
    return rows_of(calls, ranks), function(rank)
      return rows_of(calls, { rank })
    end
  end,
}
