-- The least time in which a device could do the work of each site and kernel of a call tree.
local limits = require("gpuhost.report.limits")
local site_costs = require("gpuhost.report.site_costs")

local floors = {}

---What a site, a row or a report adds up of its kernels that have a cost model.
---@class gpuhost.FloorSums
---@field modelled_ns number?
---@field floor_ns number?
---@field compute_floor_ns number? the part of that from operators that are bound by compute
---@field product_ns number? the time of its products' FLOPs at the peak rate

floors.SUMS = { "modelled_ns", "floor_ns", "compute_floor_ns", "product_ns" }

---@param into gpuhost.FloorSums|table
---@param from gpuhost.FloorSums|table
---@param times number?
function floors.add(into, from, times)
  for _, key in ipairs(floors.SUMS) do
    into[key] = from[key] and (into[key] or 0) + from[key] * (times or 1) or into[key]
  end
end

---Adds some launches of a kernel.
---@param into gpuhost.FloorSums|table
---@param kernels gpuhost.SiteKernels
---@param calls number?
---@param device_ns number? by default, all of them
function floors.add_kernels(into, kernels, calls, device_ns)
  if kernels.each then
    floors.add(into, kernels.each, calls or kernels.calls)
    into.modelled_ns = (into.modelled_ns or 0) + (device_ns or kernels.device_ns)
  end
end

---How many times fewer multiplications than the formula's a convolution's algorithm may make.
---@param kernel string
---@return number?
local function saving_of(kernel)
  return kernel:find("inograd", 1, true) and 4 or kernel:find("fft", 1, true) and 16 or nil
end

---Gives each site what it knows of the kernels in and below it.
---@param tree gpuhost.CallTree
local function survey_kernels(tree)
  for _, kernels in ipairs(tree.kernels) do
    local site = kernels.site
    if site then
      site.has_own_kernels = true
    end
    local saving = saving_of(kernels.name)
    while site do
      site.saving = saving or site.saving
      site.kernel_count = (site.kernel_count or 0) + kernels.calls
      if not site.longest_kernel or kernels.device_ns > site.longest_kernel.device_ns then
        site.longest_kernel = kernels
      end
      if kernels.is_replayed and kernels.site.calls == 0 then
        site.replays = site.calls == 0 and math.min(site.replays or math.huge, kernels.calls) or nil
      end
      site = site.parent
    end
  end
end

---@param cost gpuhost.SiteCost
---@param of gpuhost.Limits
---@return number? ns of its FLOPs at the peak rate
local function compute_time(cost, of)
  if not cost.is_product then
    return cost.flops and of.tflops.f32 and cost.flops / (1000 * of.tflops.f32) or 0
  end
  local ns, counted = 0, 0
  for element, flops in pairs(cost.flops_by_type or { [false] = 1 }) do
    local rate = limits.product_rate(of, element or nil)
    if not (rate and cost.flops) then
      return nil
    end
    ns, counted = ns + flops / rate, counted + flops
  end
  return counted > 0 and ns * cost.flops / counted or 0
end

---@param site gpuhost.Site with a cost and kernels
---@param of gpuhost.Limits?
---@param peak_bytes number of the whole trace
---@return gpuhost.FloorSums?
local function floor_of(site, of, peak_bytes)
  local cost = assert(site.cost)
  if not (cost.is_product and cost.flops or not cost.is_product and cost.bytes) or cost.calls == 0 then
    return nil
  end
  local compute_ns = of and compute_time(cost, of)
  if not (of and compute_ns) then
    return {}
  end
  -- Activations may still be in the cache from the operator before, but weights only if the whole model fits.
  local among_bytes = math.max((cost.bytes or 0) / cost.calls, cost.is_product and peak_bytes or 0)
  local memory_ns = cost.bytes and cost.bytes / limits.bandwidth(of, among_bytes) or 0
  local seen = math.min(1, site.kernel_count / cost.calls) -- The last calls' kernels may have run after the capture.
  local excess = of.is_measured and site.total_device_ns > 0 and math.max(compute_ns, memory_ns) / site.total_device_ns
  if excess and excess > 1 then -- The run is a better measurement of the limit.
    compute_ns, memory_ns = compute_ns / excess, memory_ns / excess
  end
  local least_ns = compute_ns / (site.saving or 1)
  return {
    floor_ns = seen * math.max(least_ns, memory_ns),
    compute_floor_ns = least_ns > memory_ns and seen * least_ns or 0,
    product_ns = cost.is_product and seen * compute_ns or 0,
  }
end

---An imported trace's FLOPs and bytes. They are blank for a site with any kernel that has no model.
---@param sites gpuhost.Site[]
local function add_up_imported(sites)
  local sums = {}
  for i = #sites, 1, -1 do
    local site = sites[i]
    local sum = site.cost or sums[site] or {} ---@type table
    local is_partial = not site.cost and (site.has_own_kernels or sum.is_partial)
    site.flops, site.bytes = not is_partial and sum.flops or nil, not is_partial and sum.bytes or nil
    site.has_no_work = not (is_partial or site.cost or sums[site])
    if site.parent and site.kind ~= "interval" and not site.has_no_work then
      local outer = sums[site.parent] or {}
      sums[site.parent], outer.is_partial = outer, outer.is_partial or is_partial
      outer.flops = sum.flops and (outer.flops or 0) + sum.flops or outer.flops
      outer.bytes = sum.bytes and (outer.bytes or 0) + sum.bytes or outer.bytes
    end
  end
end

---Gives sites their costs and floors. The outermost operator with a cost is a `unit`, whose kernels share its floor
---in proportion to their times.
---@param tree gpuhost.CallTree with all its sites and kernels, and its times added up
---@param run table<string, any>
---@param of gpuhost.Limits?
---@param peak_bytes number the most memory that was allocated; 0 if unknown
function floors.compute(tree, run, of, peak_bytes)
  local is_own = not run.tool.unrecorded.operators
  survey_kernels(tree)
  site_costs.add(tree.sites, is_own)
  for _, site in ipairs(tree.sites) do
    site.own_floor = site.cost and site.kernel_count and floor_of(site, of, peak_bytes)
    local is_unit = site.own_floor or site.cost and not site.kernel_count
    site.unit = site.parent and site.parent.unit or is_unit and site or nil
  end
  for _, kernels in ipairs(tree.kernels) do
    local unit = kernels.site and kernels.site.unit
    if unit then
      local share = unit.total_device_ns > 0 and kernels.device_ns / unit.total_device_ns
        or kernels.calls / unit.kernel_count
      kernels.each, kernels.unit = {}, unit
      floors.add(kernels.each, unit.own_floor, share / kernels.calls)
      kernels.each.flops = unit.cost.flops and unit.cost.flops * share / kernels.calls
      kernels.each.bytes = unit.cost.bytes and unit.cost.bytes * share / kernels.calls
    end
  end
  for i = #tree.sites, 1, -1 do
    local site = tree.sites[i]
    if site.own_floor then
      site.floor_ns, site.compute_floor_ns, site.product_ns = nil, nil, nil
      floors.add(site, site.own_floor)
      site.modelled_ns = site.total_device_ns
    end
    if site.parent and site.kind ~= "interval" then
      floors.add(site.parent, site)
    end
  end
  if not is_own then
    add_up_imported(tree.sites)
  end
end

---Adds `headroom_ns` and `bound` to a row or to the totals.
---@param row table
function floors.derive(row)
  if row.floor_ns then
    row.bound = row.floor_ns > 0 and (2 * row.compute_floor_ns > row.floor_ns and "compute" or "memory") or nil
    row.floor_ns = math.floor(row.floor_ns + 0.5)
    row.headroom_ns = row.modelled_ns and math.max(0, row.modelled_ns - row.floor_ns)
  end
end

return floors
