-- Hardware counters, added up by kernel.
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")

local counters = {}

-- Nsight Compute's names for the counters in --by kernel, on its raw page and on the details pages of several versions.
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

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@param only_kernel_keys boolean? only those that have a `kernel_key`
---@return table[] rows one for each kernel's name, counter and unit
function counters.read(file, tree, only_kernel_keys)
  local rows, by_key = {}, {}
  run_file.each(file, "report/counters", function(part)
    local key = table.concat({ part.kernel, part.name, part.unit }, "\0")
    local row = by_key[key]
    if not (tree.is_whole or (tree.by_id[part.site_id] or {}).is_selected) then
      return
    elseif row then
      row.calls, row.total = row.calls + part.calls, row.total + part.total
      row.weighted, row.weight = row.weighted + part.weighted, row.weight + part.weight
      row.min, row.max = math.min(row.min, part.min), math.max(row.max, part.max)
    else
      rows[#rows + 1], by_key[key], part.kernel_key = part, part, part.unit == "%" and KERNEL_KEY_OF[part.name] or nil
    end
  end, only_kernel_keys and json.encode(tables.sorted_keys(KERNEL_KEY_OF)) or nil)
  return rows
end

return counters
