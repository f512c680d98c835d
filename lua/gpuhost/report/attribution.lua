-- Corrects a call tree for what only times can tell: the work of start/end ranges, and of other threads.
local floors = require("gpuhost.report.floors")
local launches = require("gpuhost.report.launches")
local tables = require("gpuhost.base.tables")

local attribution = {}

---The selected site that takes in a launch without one: the latest pushed range, or else the latest of any kind.
---@param around gpuhost.Launch[]
---@param by_id table<integer, gpuhost.Site>
---@return gpuhost.Site?
local function adopter(around, by_id)
  local best
  for _, range in ipairs(around) do
    local site = by_id[range.site_id]
    if site and site.is_selected and (not best or site.kind == "range" or best.kind ~= "range") then
      best = site
    end
  end
  return best
end

---Moves one launch from its bucket to the like bucket of another site.
---@param bucket table one of a tree's `kernels` or `calls`
---@param list table[] the one that it is in
---@param site gpuhost.Site
---@param duration_ns integer
local function move(bucket, list, site, duration_ns)
  local time_key = bucket.kind and "total_ns" or "device_ns"
  bucket.moved, bucket.flops, bucket.bytes = bucket.moved or {}, nil, nil
  local target = bucket.moved[site]
  if not target then
    target = tables.merge(bucket, { site = site, calls = 0, max_ns = 0, [time_key] = 0 })
    bucket.moved[site], list[#list + 1] = target, target
  end
  bucket.calls, bucket[time_key] = bucket.calls - 1, bucket[time_key] - duration_ns
  target.calls, target[time_key] = target.calls + 1, target[time_key] + duration_ns
  target.max_ns = math.max(target.max_ns, duration_ns)
  if not bucket.kind then
    site.self_device_ns = site.self_device_ns + duration_ns
  end
end

---Gives each range the time of all kernels launched inside it, and gives work that has no selected site to a range
---around its launch. Buckets may be left with no calls.
---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree with all its kernels and calls still
---@param attribute gpuhost.Attribution
---@param is_by_range boolean? a pushed range also takes in the work of operators that are in no range
function attribution.by_time(file, tree, attribute, is_by_range)
  local by_id, buckets, total_ns, last_counted, count = tree.by_id, {}, {}, {}, 0
  for _, bucket in ipairs(tables.join(tree.kernels, tree.calls)) do
    buckets[bucket.bucket] = bucket
  end
  local floor_sums = {}
  local function credit_once(key, duration_ns, bucket)
    if last_counted[key] ~= count then
      last_counted[key], total_ns[key] = count, (total_ns[key] or 0) + duration_ns
      if bucket then
        floor_sums[key] = floor_sums[key] or {}
        floors.add_kernels(floor_sums[key], bucket, 1, duration_ns)
      end
    end
  end
  -- A start/end range can outlast the range that it began in, so being below that in the tree is not enough.
  local function is_named(range)
    return by_id[range.site_id] and by_id[range.site_id].is_named
  end
  launches.visit(file, tree, {
    attribute = attribute,
    with_calls = not tree.is_whole,
    launch = function(launch, around)
      local is_left_out = tree.skips_untimed and launch.kind ~= "api" and not launch.end_ns
      if is_left_out or not (tree.is_whole or tables.find(around, is_named)) then
        return
      end
      local duration_ns, is_kernel = launch.end_ns and launch.end_ns - launch.start_ns or 0, launch.kind == "kernel"
      count = count + 1
      for i = 1, is_kernel and #around or 0 do
        local site = by_id[around[i].site_id]
        if site and site.is_selected then
          credit_once(site, duration_ns, buckets[launch.bucket])
          credit_once(site.name, duration_ns)
        end
      end
      local own = by_id[launch.site_id]
      local site = not (own and own.is_selected) and adopter(around, by_id)
      local is_loose = is_by_range and is_kernel and not site and own and own.is_selected and own.path == ""
      local taker = is_loose and adopter(around, by_id)
      if taker and taker.kind == "range" then
        site, own.self_device_ns = taker, own.self_device_ns - duration_ns
        while own do
          own.total_device_ns, own = own.total_device_ns - duration_ns, own.parent
        end
      end
      if site then
        move(buckets[launch.bucket], is_kernel and tree.kernels or tree.calls, site, duration_ns)
        tree.has_adopted = true
      end
    end,
  })
  for _, site in ipairs(tree.sites) do
    if site.kind ~= "op" then
      for _, key in ipairs((total_ns[site] or 0) > site.total_device_ns and floors.SUMS or {}) do
        site[key] = (floor_sums[site] or {})[key]
      end
      site.total_device_ns = math.max(site.total_device_ns, total_ns[site] or 0)
      tree.device_ns_by_name[site.name] = math.max(tree.device_ns_by_name[site.name], total_ns[site.name] or 0)
    end
  end
end

return attribution
