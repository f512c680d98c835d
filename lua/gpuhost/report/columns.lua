-- The columns that people see. A grouping lists its own by key.
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local columns = {}

---A column's title, how it shows a value, and optionally whether a report has the column at all.
---@alias gpuhost.Heading { [1]: string, [2]: (fun(value: any): string), [3]?: fun(built: table, key: string): any }

---Whether any row has a value for a key.
---@param built gpuhost.Report
---@param key string
---@param blank any a value that does not count
---@return boolean
function columns.any_row(built, key, blank)
  return tables.find(built.rows, function(row)
    return row[key] ~= nil and row[key] ~= blank
  end) ~= nil
end

---@param built gpuhost.Report
---@param key string
---@return boolean
local function varies(built, key)
  return tables.find(built.rows, function(row)
    return row[key] ~= built.rows[1][key]
  end) ~= nil
end

---A column of rates in billions a second. If any is a thousand or more, each cell has a unit of its own.
---@param rows table[]
---@param key "gflop_per_s"|"gb_per_s"
---@return string title
---@return fun(value: number): string
function columns.rate(rows, key)
  local unit, name = unpack(key == "gb_per_s" and { "B/s", "Bandwidth" } or { "FLOP/s", "Compute" })
  if not tables.find(rows, function(row)
    return (row[key] or 0) >= 999.5
  end) then
    return "G" .. unit, text.rounded
  end
  return name, function(value)
    return text.rate(value, unit)
  end
end

-- The headings that several groupings share.
---@type table<string, gpuhost.Heading>
local SHARED = {
  self_host_share = { "Self host %", text.percent },
  self_host_ns = { "Self host", text.duration },
  total_host_ns = { "Total host", text.duration },
  avg_host_ns = { "Avg host", text.duration },
  self_device_share = { "Self device %", text.percent },
  total_device_share = { "Total device %", text.percent },
  self_device_ns = { "Self device", text.duration },
  total_device_ns = { "Total device", text.duration },
  avg_device_ns = { "Avg device", text.duration },
  name_device_ns = { "Device by name", text.duration },
  allocated_bytes = { "Allocated", text.bytes },
  peak_bytes = { "Peak memory", text.bytes },
  calls = { "Calls", text.number },
  instances = { "Instances", text.number },
  flops = { "FLOPs", text.flops },
  bytes = { "Moved", text.bytes },
  floor_ns = { "Floor", text.duration, columns.any_row },
  headroom_ns = { "Headroom", text.duration, columns.any_row },
  bound = { "Bound", tostring, columns.any_row },
  modelled_ns = { "Modelled", text.duration, columns.any_row },
  gflop_per_s = { "GFLOP/s", text.rounded },
  gb_per_s = { "GB/s", text.rounded },
  min = { "Min", text.number },
  mean = { "Mean", text.number },
  max = { "Max", text.number },
  kernel_ns = { "Kernel sum", text.duration },
  kernel_count = { "Kernels", text.number },
  shapes = { "Input shapes", tostring },
  device = { "Device", tostring, varies },
  start_ns = { "At", text.duration },
  idle_ns = { "Idle", text.duration },
  range = { "Range", tostring, columns.any_row },
  line = { "Line", tostring, columns.any_row },
}

---@param grouping gpuhost.Grouping
---@param key string?
---@return gpuhost.Heading?
function columns.heading(grouping, key)
  return (grouping.headings or {})[key] or SHARED[key]
end

local FLOOR_KEYS, LEAST_MODELLED_SHARE = { floor_ns = true, headroom_ns = true, bound = true }, 0.5

---Beside a row's whole time, the floor of a small part of it would read as a vast headroom.
---@param row table
---@return boolean
local function is_mostly_unmodelled(row)
  return (row.modelled_ns or math.huge) < LEAST_MODELLED_SHARE * (row.total_device_ns or 0)
end

---@param built gpuhost.Report
---@param key string
---@param expendable integer?
---@return gpuhost.Column
local function column_for(built, key, expendable)
  local title, format = unpack((assert(columns.heading(built.grouping, key))))
  if key == "gflop_per_s" or key == "gb_per_s" then
    title, format = columns.rate(built.rows, key)
  end
  return {
    title = title,
    is_text = format == tostring,
    expendable = expendable,
    cell = function(row)
      return row[key] ~= nil and not (FLOOR_KEYS[key] and is_mostly_unmodelled(row)) and format(row[key]) or nil
    end,
  }
end

local DRY_COLUMNS = "instances:1 calls:3 floor_ns flops bytes bound:2 peak_bytes:1 shapes:4"
local DEVICE_TIMES = { "self_device_ns", "total_device_ns", "forward_device_ns", "backward_device_ns" }

---The column that the rows are sorted on is always there. Those that another tool left empty are not, nor those of a
---device that did nothing.
---@param built gpuhost.Report
---@param is_flat boolean? do not indent the names of a tree
---@return gpuhost.Column[]
function columns.of(built, is_flat)
  local grouping, sort = built.grouping, built.options.sort
  local layout, hides_blanks = grouping.columns, grouping.hides_blank_columns
  if type(layout) ~= "string" then
    return layout(built.rows)
  elseif built.run.dry_run and tables.contains(grouping.keys, "floor_ns") then
    layout, hides_blanks = DRY_COLUMNS, true
  elseif hides_blanks == nil then
    hides_blanks = built.run.tool.unrecorded.operators
  end
  local function label(row)
    return (is_flat and "" or ("  "):rep(row.depth or 0))
      .. (grouping.label and grouping.label(row) or row.short_name or row.name)
  end
  local has_device_time = built.totals.kernel_ns
    and tables.find(DEVICE_TIMES, function(key)
      return columns.any_row(built, key, 0)
    end)
  local list, is_listed =
    { { title = grouping.title, is_text = true, cell = label, wanted_width = grouping.name_width } }, {}
  for key, rank in layout:gmatch("([%a_]+):?(%d*)") do
    local is_wanted = assert(columns.heading(grouping, key), key)[3]
    local is_unknown = key:find("_device_") and not has_device_time
      or key:find("_per_s$") and not built.totals.kernel_ns
    if
      not (is_unknown or hides_blanks and not columns.any_row(built, key) or is_wanted and not is_wanted(built, key))
    then
      list[#list + 1], is_listed[key] = column_for(built, key, key ~= sort and tonumber(rank) or nil), true
    end
  end
  if sort and columns.heading(grouping, sort) and not is_listed[sort] then
    table.insert(list, 2, column_for(built, sort))
  end
  return list
end

return columns
