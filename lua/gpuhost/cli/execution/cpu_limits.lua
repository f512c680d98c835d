-- Stores the CPU's measured limits in a run that traced work on it, since its reports may be made elsewhere.
local devices = require("gpuhost.device")
local json = require("gpuhost.base.json")
local recording = require("gpuhost.session.recording")
local run_file = require("gpuhost.runfile")
local trace = require("gpuhost.session.trace")

local cpu_limits = {}

-- Measuring takes about a second, once for each machine. Less traced work than this is not worth that.
local LEAST_KERNEL_NS, KERNELS_READ = 1e6, 1000

local WORK = "SELECT 1.0 * sum(end_ns - start_ns) AS ns, count(*) AS count FROM "
  .. ("(SELECT * FROM kernel_events LIMIT %d)"):format(KERNELS_READ)
local PRODUCT_TYPES = "SELECT DISTINCT text FROM product_sums JOIN names ON names.id = name_id"

---@param types string[] of the products
---@param only_if_known boolean
---@return table<string, number>
local function measure(types, only_if_known)
  local roofline, cpu = require("gpuhost.bench.roofline"), devices.get("cpu")
  local found = { gb_per_s = roofline.peak(cpu, "bytes", only_if_known), cache_bytes = tonumber(cpu.info.cache_bytes) }
  found.cache_gb_per_s = found.cache_bytes > 0 and roofline.peak(cpu, "cached bytes", only_if_known) or nil
  for _, name in ipairs(types) do
    local gflops = roofline.peak(cpu, name, only_if_known)
    found[name .. "_tflops"] = gflops and gflops / 1000
  end
  return found
end

---@param has_ended boolean measuring takes memory and time, so a run that goes on gets only the limits that are known
function cpu_limits.store(has_ended)
  if not (trace.checkpoint().captures > 0 and devices.opened.cpu and devices.get().name == "cpu") then
    return
  end
  local file = run_file.open_own(assert(trace.file()))
  local work, types, is_rank = file:sql(WORK)[1], {}, (file:facts().world_size or 1) > 1
  for i, row in ipairs((file:sql(PRODUCT_TYPES))) do
    types[i] = row.text
  end
  file:close()
  if work.count > 0 then
    -- Other ranks, or another profiler, would disturb the measurement.
    local is_worth = ((work.ns or 0) >= LEAST_KERNEL_NS or work.count == KERNELS_READ)
      and not is_rank
      and not os.getenv("GPUHOST_PROFILER")
    local found = measure(types, not (has_ended and is_worth))
    if found.gb_per_s then
      recording.set("limits", json.encode(json.object(found)))
    end
  end
end

return cpu_limits
