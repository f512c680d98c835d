-- Applies --match, --sort and --top to a report's rows.
local step_rows = require("gpuhost.report.step_rows")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local order = {}

local USUAL_SUMS = { "calls", "self_host_ns", "self_host_share", "self_device_ns", "self_device_share" }

---A sorted copy. Unknown values come last, and ties keep their order.
---@param rows table[]
---@param ... string keys, each breaking the ties of the one before
---@return table[]
local function sorted(rows, ...)
  local keys, position, copy = { ... }, {}, tables.join(rows)
  for i, row in ipairs(rows) do
    position[row] = i
  end
  table.sort(copy, function(a, b)
    for _, key in ipairs(keys) do
      local x, y = a[key], b[key]
      if type(x) == "boolean" and x ~= y then
        return x
      elseif x ~= y then
        return y == nil or x ~= nil and (type(x) == "string" and x < y or type(x) ~= "string" and x > y)
      end
    end
    return position[a] < position[b]
  end)
  return copy
end

---@param rows table[]
---@param wanted string
---@param keys string[] where to look, besides a row's path or name
---@return table[] matching the rows that match and, in a tree, those above them
local function matching(rows, wanted, keys)
  local is_kept = {}
  for _, row in ipairs(rows) do
    local haystack = row.path or row.name
    for _, key in ipairs(keys) do
      haystack = haystack .. "\n" .. (row[key] or "")
    end
    local outer = haystack:lower():find(wanted:lower(), 1, true) and row
    while outer and not is_kept[outer] do
      is_kept[outer], outer = true, outer.parent
    end
  end
  return tables.filter(rows, function(row)
    return is_kept[row]
  end)
end

---One row that stands for several, and for whatever is below them.
---@param rows table[]
---@param keys string[]? those that add up; by default, calls and self times
---@return table
function order.summary(rows, keys)
  local sum = { name = ("(%s more)"):format(text.number(#rows)), depth = rows[1].depth }
  for _, row in ipairs(rows) do
    for _, key in ipairs(keys or USUAL_SUMS) do
      sum[key] = row[key] and (sum[key] or 0) + row[key] or sum[key]
    end
  end
  return sum
end

---Orders and cuts the rows under one parent, and appends each to the report, followed by its own.
---@param built gpuhost.Report
---@param children table<table, table[]>
---@param parent table
local function arrange(built, children, parent)
  local rows, options, grouping = children[parent] or {}, built.options, built.grouping
  local key = options.sort or grouping.sort
  rows = key and sorted(rows, key, grouping.ties or "self_host_ns") or rows
  -- A tree keeps the order in which ranges ran, but it is the lightest that get cut.
  local ranked = (grouping.shows_ranges or grouping.is_tree)
      and not key
      and sorted(rows, "total_device_ns", "total_host_ns", "floor_ns")
    or rows
  local left_out, is_cut, kept_count = {}, {}, 0
  for _, row in ipairs(ranked) do
    local is_exempt = row.step or row.is_straggler
    kept_count = kept_count + (is_exempt and 0 or 1)
    if not is_exempt and (options.top or 0) > 0 and kept_count > options.top then
      left_out[#left_out + 1], is_cut[row] = row, true
    end
  end
  for _, row in ipairs(step_rows.beyond(rows, options.top, key ~= nil)) do
    is_cut[row] = true
  end
  for _, row in ipairs(rows) do
    if not is_cut[row] then
      built.rows[#built.rows + 1] = row
      arrange(built, children, row)
    end
  end
  built.omitted[parent] = #left_out > 0 and order.summary(left_out, grouping.sums) or nil
end

---Gives a report those of the rows that its options keep, in order.
---@param built gpuhost.Report
---@param rows table[]
function order.apply(built, rows)
  local children = {}
  for _, row in
    ipairs(built.options.match and matching(rows, built.options.match, built.grouping.searched or {}) or rows)
  do
    children[row.parent or built] = children[row.parent or built] or {}
    table.insert(children[row.parent or built], row)
  end
  arrange(built, children, built)
end

return order
