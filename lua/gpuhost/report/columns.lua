-- The columns that people see, for each way of grouping.
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local columns = {}

---@type table<string, [string, fun(value: any): string]>
local BY_KEY = {
  self_host_share = { "Self host %", text.percent },
  self_host_ns = { "Self host", text.duration },
  total_host_ns = { "Total host", text.duration },
  avg_host_ns = { "Avg host", text.duration },
  max_host_ns = { "Max host", text.duration },
  self_device_share = { "Self device %", text.percent },
  total_device_share = { "Total device %", text.percent },
  self_device_ns = { "Self device", text.duration },
  total_device_ns = { "Total device", text.duration },
  avg_device_ns = { "Avg device", text.duration },
  allocated_bytes = { "Allocated", text.bytes },
  peak_bytes = { "Peak memory", text.bytes },
  calls = { "Calls", text.number },
  flops = { "FLOPs", text.number },
  bytes = { "Moved", text.bytes },
  gflop_per_s = { "GFLOP/s", text.rounded },
  gb_per_s = { "GB/s", text.rounded },
  value = { "Last", text.number },
  min = { "Min", text.number },
  mean = { "Mean", text.number },
  max = { "Max", text.number },
  grid = { "Grid", tostring },
  block = { "Block", tostring },
  registers = { "Registers", text.number },
  shared_bytes = { "Shared", text.bytes },
  compute_share = { "Compute %", text.percent },
  memory_share = { "Memory %", text.percent },
  occupancy = { "Occupancy", text.percent },
  name_device_ns = { "Device by name", text.duration },
  range_ns = { "Length", text.duration },
  wait_ns = { "Wait", text.duration },
  kernel_ns = { "Kernel sum", text.duration },
  tail_ns = { "Tail", text.duration },
  sync_ns = { "Sync", text.duration },
  forward_host_ns = { "Forward host", text.duration },
  backward_host_ns = { "Backward host", text.duration },
  forward_device_ns = { "Forward device", text.duration },
  backward_device_ns = { "Backward device", text.duration },
  kernel_count = { "Kernels", text.number },
  kernel = { "Kernel", tostring },
  unit = { "Unit", tostring },
  shapes = { "Input shapes", tostring },
  text = { "Text", tostring },
  device = { "Device", tostring },
  host = { "Host", tostring },
  wall_ns = { "Traced", text.duration },
  busy_ns = { "Busy", text.duration },
  compute_ns = { "Compute", text.duration },
  communication_ns = { "NCCL", text.duration },
  communication_overlap_ns = { "NCCL hidden", text.duration },
  host_collective_ns = { "Collectives", text.duration },
  step_count = { "Steps", text.number },
  median_step_ns = { "Median step", text.duration },
  start_ns = { "At", text.duration },
  idle_ns = { "Idle", text.duration },
  idle_share = { "Idle %", text.percent },
  range = { "Range", tostring },
  line = { "Line", tostring },
  operator = { "Operator", tostring },
  before = { "Ended by", tostring },
  live_bytes = { "Live", text.bytes },
  live_share = { "Of peak %", text.percent },
  allocation_count = { "Allocations", text.number },
}

-- Keys in order. A number after one says how readily it is dropped from a narrow terminal.
local OPERATORS = "self_host_share:8 self_host_ns:4 total_host_ns:7 avg_host_ns:9 self_device_share self_device_ns "
  .. "total_device_ns:6 avg_device_ns:5 allocated_bytes:3 calls gflop_per_s:1 gb_per_s:2"
local LAYOUTS = {
  op = { "Operator", OPERATORS },
  shape = { "Operator", "shapes " .. OPERATORS },
  kernel = {
    "Kernel",
    "self_device_share self_device_ns avg_device_ns:3 calls gflop_per_s:1 gb_per_s:2 "
      .. "compute_share:1 memory_share:1 occupancy:2 grid:6 block:7 registers:4 shared_bytes:5",
  },
  api = { "API call", "self_host_share self_host_ns avg_host_ns:1 max_host_ns:2 calls" },
  line = {
    "Line",
    "self_host_ns:5 self_device_share self_device_ns:1 allocated_bytes:4 calls:3 gflop_per_s:2 gb_per_s:6 text",
  },
  range = {
    "Range",
    "total_device_share total_device_ns self_device_share:6 self_device_ns:2 total_host_ns:3 self_host_ns:7 "
      .. "peak_bytes:4 calls gflop_per_s:1 gb_per_s:5",
  },
  latency = { "Range", "calls kernel_count:1 range_ns wait_ns kernel_ns tail_ns sync_ns" },
  forward = { "Forward", "backward_device_ns forward_device_ns:1 backward_host_ns:2 forward_host_ns:4 calls:3 range" },
  gap = { "Host was in", "idle_share idle_ns start_ns:1 device range:2 operator:4 line:3 before:5" },
  memory = { "Made by", "live_share live_bytes allocation_count:3 device range:1 line:2" },
  rank = {
    "Rank",
    "host:5 device:6 start_ns:4 wall_ns median_step_ns:1 busy_ns:2 idle_ns:3 communication_ns "
      .. "communication_overlap_ns:7 host_collective_ns peak_bytes:8",
  },
  counter = { "Counter", "mean unit min:2 max:2 calls:1 kernel" },
  metric = { "Metric", "value calls min:1 mean:2 max:1" },
}

local GPU_KEYS = { grid = true, block = true, registers = true, shared_bytes = true }
local OPTIONAL_KEYS =
  { compute_share = true, memory_share = true, occupancy = true, range = true, line = true, operator = true }

---@param rows table[]
---@param key string
---@param blank? number a value that does not count
---@return boolean
local function any_has(rows, key, blank)
  for _, row in ipairs(rows) do
    if row[key] ~= nil and row[key] ~= blank then
      return true
    end
  end
  return false
end

---@param rows table[]
---@param key string
---@return boolean
local function varies(rows, key)
  for _, row in ipairs(rows) do
    if row[key] ~= rows[1][key] then
      return true
    end
  end
  return false
end

---@param key string
---@param expendable integer?
---@return gpuhost.Column
local function column_for(key, expendable)
  local title, format = unpack(BY_KEY[key])
  return {
    title = title,
    is_text = format == tostring,
    expendable = expendable,
    cell = function(row)
      return row[key] ~= nil and format(row[key]) or nil
    end,
  }
end

---The column that the rows are sorted on is always there. Those that another tool left empty are not.
---@param built gpuhost.Report
---@return gpuhost.Column[]
function columns.of(built)
  local options, totals = built.options, built.totals
  local title, layout = unpack(LAYOUTS[options.by])
  local list, keys = {}, {}
  list[1] = {
    title = title,
    is_text = true,
    cell = function(row)
      return ("  "):rep(row.depth or 0)
        .. (options.by == "latency" and row.path or row.name)
        .. (row.is_straggler and " (straggler)" or "")
    end,
  }
  for key, rank in layout:gmatch("([%a_]+):?(%d*)") do
    local is_unknown = not totals.kernel_ns and (key:find("_device_") or key:find("_per_s$"))
    local is_empty = (OPTIONAL_KEYS[key] or options.by == "rank" or built.run.source and options.by ~= "latency")
        and not any_has(built.rows, key)
      or key == "device" and not varies(built.rows, key)
      or key:find("^communication") and not any_has(built.rows, "communication_ns", 0)
    if not (is_unknown or is_empty or GPU_KEYS[key] and totals.launch_count == 0) then
      list[#list + 1], keys[#keys + 1] =
        column_for(key, key ~= options.sort and tonumber(rank) or nil --[[@as integer?]]), key
    end
  end
  if BY_KEY[options.sort] and not tables.contains(keys, options.sort) then
    table.insert(list, 2, column_for(options.sort))
  end
  return list
end

return columns
