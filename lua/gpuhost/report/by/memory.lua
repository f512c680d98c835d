-- --by memory: what was live when a device's memory was fullest, by the operator, range and line that made it.
local call_tree = require("gpuhost.report.call_tree")
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local usage = require("gpuhost.report.usage")

---The GPUs that have allocations, or else the CPU. `highest` has each capture's highest running sum of what was seen.
---@param file gpuhost.RunFile
---@return table[]
local function read_devices(file)
  local all, by_name = {}, {}
  local sql =
    "SELECT *, coalesce((SELECT text FROM names WHERE id = device_name_id), '?') AS name FROM (%s) ORDER BY name"
  run_file.stream(file, sql:format(run_file.memory_peaks(file)), false, function(row)
    local device = by_name[row.name]
      or { id = row.device_name_id, name = row.name, old_bytes = row.old_bytes, highest = {}, most_bytes = 0 }
    all[#all + 1], by_name[row.name] = not by_name[row.name] and device or nil, device
    device.highest[row.capture_id], device.most_bytes =
      row.highest, math.max(device.most_bytes, row.highest + row.old_bytes)
  end)
  local gpus = tables.filter(all, function(device)
    return device.name ~= "cpu"
  end)
  return gpus[1] and gpus or all
end

---The running sum of what was seen lacks what is older, and all that happened between captures, so it is off by a
---constant in each. A capture's own peak gives that constant, for the device that is fullest.
---@param file gpuhost.RunFile
---@param windows string? JSON
---@return table[] devices those that have a peak
local function devices_with_peaks(file, windows)
  local devices, fullest, facts = read_devices(file), nil, file:facts()
  local ignores_capture_peak = facts.device_peaks or #devices > 1 and facts.tool.unrecorded.device_peaks
  for _, device in ipairs(ignores_capture_peak and {} or devices) do
    fullest = fullest and fullest.most_bytes >= device.most_bytes and fullest or device
  end
  return tables.filter(devices, function(device)
    for _, row in ipairs(run_file.query(file, "report/by/memory_levels", device.id, windows)) do
      local base = device == fullest and row.peak_bytes and row.peak_bytes - device.highest[row.capture_id]
        or device.old_bytes
      if row.level + base > (device.peak_bytes or 0) then
        device.peak_bytes, device.peak_ns, device.from_ns = row.level + base, row.time_ns, row.start_ns
      end
    end
    return device.peak_bytes
  end)
end

---PyTorch's operators allocate through others, which say nothing about who wanted the memory.
---@param site gpuhost.Site?
---@return gpuhost.Site?
local function maker_at(site)
  local operator = call_tree.operator_at(site)
  local is_allocator = operator and (operator.name:find("^aten::empty") or operator.name == "aten::resize_")
  return operator and is_allocator and maker_at(operator.parent) or operator
end

---@param rows table[] added to
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@param device table
local function add_rows(rows, file, tree, device)
  local by_key, rest_bytes = {}, device.peak_bytes
  local function add(row, bytes, count)
    local key = json.encode({ row.name, row.range or "", row.line or "" })
    if not by_key[key] then
      by_key[key] = tables.merge(row, { device = device.name, live_bytes = 0, peak_ns = device.peak_ns })
      rows[#rows + 1] = by_key[key]
    end
    row = by_key[key]
    row.live_bytes, row.allocation_count = row.live_bytes + bytes, count and (row.allocation_count or 0) + count
    row.live_share, rest_bytes = row.live_bytes / device.peak_bytes, rest_bytes - bytes
  end
  for _, made in ipairs(run_file.query(file, "report/by/memory_live", device.id, device.from_ns, device.peak_ns)) do
    local site = tree.by_id[made.site_id] or {}
    local maker = maker_at(tree.by_id[made.site_id]) or { name = "(no operator)" }
    local row = { name = maker.name, range = site.path ~= "" and site.path or nil, line = maker.source or site.source }
    add(row, made.bytes or 0, made.count)
  end
  if rest_bytes ~= 0 then
    add({ name = rest_bytes > 0 and "(before the capture)" or "(released unseen)" }, rest_bytes)
  end
end

---@type gpuhost.Grouping
return {
  title = "Made by",
  tab = "Peak memory",
  keys = { "name", "range", "line", "device", "live_bytes", "live_share", "allocation_count", "peak_ns" },
  sort = "live_bytes",
  sums = { "live_bytes", "live_share", "allocation_count" },
  columns = "live_share live_bytes allocation_count:3 device range:1 line:2",
  headings = {
    live_bytes = { "Live", text.bytes },
    live_share = { "Of peak %", text.percent },
    allocation_count = { "Allocations", text.number },
  },
  needs = "allocations",
  searched = { "range", "line" },
  none = "No allocation was traced.",
  diff = { case = "range", is_of_sizes = true },
  rows = function(_, file, tree)
    local rows, windows = {}, nil
    if file.head or not tree.is_whole then
      windows = json.encode(run_file.query(file, "report/usage_windows", usage.sites(tree, "is_named")))
    end
    for _, device in ipairs(devices_with_peaks(file, windows)) do
      add_rows(rows, file, tree, device)
    end
    return rows
  end,
}
