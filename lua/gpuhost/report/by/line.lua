-- --by line: a row for each source line that called operators.
local measures = require("gpuhost.report.measures")
local source_text = require("gpuhost.report.source_text")
local tables = require("gpuhost.base.tables")

---@type gpuhost.Grouping
return {
  title = "Line",
  tab = "Lines",
  keys = { "name", "text", "operators", "shapes", unpack(measures.KEYS) },
  columns = "self_host_ns:6 self_device_share self_device_ns:1 allocated_bytes:5 calls:3 gflop_per_s:4 gb_per_s:8 "
    .. "floor_ns:2 headroom_ns:7 bound:7 text",
  headings = { text = { "Text", tostring } },
  needs = "sites WHERE source_id",
  sort = "self_device_ns",
  searched = { "text", "operators" },
  none = measures.no_operators,
  diff = { is_of_lines = true },
  rows = function(built, file, tree)
    local lines = source_text.read(file)
    local rows = measures.of_operators(built, tree, function(site)
      local line = site.source or "(no line)"
      return line, line
    end)
    for _, row in ipairs(rows) do
      local names = tables.sorted_keys(row.ops or {})
      table.sort(names, function(a, b)
        return row.ops[a] > row.ops[b] or row.ops[a] == row.ops[b] and a < b
      end)
      row.text, row.operators = lines[row.name], #names > 0 and table.concat(names, " ") or nil
    end
    return rows
  end,
}
