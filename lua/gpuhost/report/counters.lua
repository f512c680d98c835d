-- Hardware counters in reports: all of them in --by counter, and three in --by kernel.
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local counters = { KERNEL_KEYS = { "compute_share", "memory_share", "occupancy" } }

-- Nsight Compute's names for those three, on its raw page and on the details pages of several versions.
local KERNEL_KEY_OF = {
  ["sm__throughput.avg.pct_of_peak_sustained_elapsed"] = "compute_share",
  ["Compute (SM) Throughput"] = "compute_share",
  ["SOL SM"] = "compute_share",
  ["SM [%]"] = "compute_share",
  ["gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"] = "memory_share",
  ["Memory Throughput"] = "memory_share",
  ["SOL Memory"] = "memory_share",
  ["Memory [%]"] = "memory_share",
  ["sm__warps_active.avg.pct_of_peak_sustained_active"] = "occupancy",
  ["Achieved Occupancy"] = "occupancy",
}

---@param tree gpuhost.CallTree
---@param file gpuhost.RunFile
---@param names string[]? all by default
---@return table[] rows one for each kernel's name, counter and unit
local function read(tree, file, names)
  local rows, by_key, is_selected = {}, {}, {}
  for _, site in ipairs(tree.sites) do
    is_selected[site.id] = true
  end
  run_file.each(file, "counters", function(part)
    local key = table.concat({ part.kernel, part.name, part.unit }, "\0")
    local row = by_key[key]
    if not (tree.is_whole or is_selected[part.site_id]) then
      return
    elseif row then
      row.calls, row.total = row.calls + part.calls, row.total + part.total
      row.weighted, row.weight = row.weighted + part.weighted, row.weight + part.weight
      row.min, row.max = math.min(row.min, part.min), math.max(row.max, part.max)
    else
      rows[#rows + 1], by_key[key], part.place = part, part, #rows
    end
  end, names and json.encode(names))
  return rows
end

---@param counter table
---@return string?
local function kernel_key_of(counter)
  return counter.unit == "%" and KERNEL_KEY_OF[counter.name] or nil
end

---Sets KERNEL_KEYS, as shares from 0 to 1 that weigh each launch by its time.
---@param by_name table<string, table> the rows of --by kernel
---@param tree gpuhost.CallTree
---@param file gpuhost.RunFile
function counters.add_to_kernels(by_name, tree, file)
  for _, counter in ipairs(read(tree, file, tables.sorted_keys(KERNEL_KEY_OF))) do
    local key, row = kernel_key_of(counter), by_name[counter.kernel]
    if key and row and counter.weight > 0 then
      row[key] = counter.weighted / counter.weight / 100
    end
  end
end

-- The slowest kernel comes first, and within a kernel the counters of --by kernel do.
---@type gpuhost.Grouping
counters.grouping = {
  keys = { "name", "kernel", "unit", "calls", "mean", "min", "max" },
  rows = function(tree, file)
    local rows, device_ns = read(tree, file), {}
    for _, kernel in ipairs(tree.kernels) do
      device_ns[kernel.name] = (device_ns[kernel.name] or 0) + kernel.device_ns
    end
    for _, row in ipairs(rows) do
      row.mean, row.place = row.total / row.calls, row.place - (kernel_key_of(row) and #rows or 0)
    end
    table.sort(rows, function(a, b)
      local x, y = device_ns[a.kernel] or 0, device_ns[b.kernel] or 0
      return x > y or x == y and (a.kernel < b.kernel or a.kernel == b.kernel and a.place < b.place)
    end)
    return rows
  end,
}

return counters
