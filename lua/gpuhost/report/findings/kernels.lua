-- The findings about single operators and kernels: far from their floors, too small a grid, or most of the time.
local details = require("gpuhost.costs.details")
local kernel_names = require("gpuhost.report.kernel_names")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local wording = require("gpuhost.report.findings.wording")

local kernels = {}

local percent, short = wording.percent, wording.short

-- Shorter kernels are slow for their size whatever one does.
local LEAST_CALL_NS = 20e3
-- On a CPU, one call may be slow by chance.
local LEAST_CPU_CALLS = 3
-- An operator is slow below this share of its peak rate, or the second if its shape explains that. A good one reaches
-- the third.
local SLOW, SLOW_FOR_SHAPE, GOOD = 0.3, 0.55, 0.7

---@class gpuhost.KernelGroup
---@field members table<gpuhost.SiteKernels, true>
---@field longest gpuhost.SiteKernels
---@field calls number
---@field device_ns number

---@param tree gpuhost.CallTree
---@param key_of fun(kernels: gpuhost.SiteKernels): string?
---@return gpuhost.KernelGroup[] the longest first
local function group(tree, key_of)
  local groups, by_key = {}, {}
  for _, member in ipairs(tree.kernels) do
    local key = key_of(member)
    if key then
      local found = by_key[key] or { members = {}, longest = member, calls = 0, device_ns = 0, position = #groups }
      groups[#groups + 1], by_key[key] = not by_key[key] and found or nil, found
      found.members[member], found.longest =
        true, member.device_ns > found.longest.device_ns and member or found.longest
      found.calls, found.device_ns = found.calls + member.calls, found.device_ns + member.device_ns
    end
  end
  table.sort(groups, function(a, b)
    return a.device_ns > b.device_ns or a.device_ns == b.device_ns and a.position < b.position
  end)
  return groups
end

---@param found gpuhost.KernelGroup
---@param scale number
---@return gpuhost.Change
local function scaled(found, scale)
  return {
    scale_of = function(label)
      local all_ns, new_ns = 0, 0
      for _, member in ipairs(label.kernels or {}) do
        all_ns, new_ns = all_ns + member.device_ns, new_ns + member.device_ns * (found.members[member] and scale or 1)
      end
      return all_ns > 0 and new_ns / all_ns or nil
    end,
  }
end

---@param found gpuhost.KernelGroup
---@return number? nil unless all its kernels have one
local function floor_of(found)
  local ns = 0
  for member in pairs(found.members) do
    if not (member.each and member.each.floor_ns) then
      return nil
    end
    ns = ns + member.each.floor_ns * member.calls
  end
  return ns
end

---A length of a matrix product's factors that tensor cores cannot take in whole tiles of 16 bytes.
---@param unit gpuhost.Site
---@return number? length
---@return number? multiple
local function unaligned_length(unit)
  local element = next(unit.cost.flops_by_type or {})
  local multiple = (element == "fp8" or element == "i8") and 16
    or (element == "bf16" or element == "f16") and 8
    or element == "tf32" and 4
    or nil
  local shapes = multiple
    and not unit.name:find("attention")
    and not unit.name:find("conv")
    and details.value(unit.shapes or "")
  local factors = tables.filter(type(shapes) == "table" and shapes or {}, function(shape)
    return type(shape) == "table" and #shape >= 2
  end)
  local rows
  for i, shape in ipairs(factors) do
    for axis = #shape, #shape - 1, -1 do
      local length = tonumber(shape[axis]) or 0
      if length > 2 * multiple and length % multiple ~= 0 then
        if i > 1 or axis == #shape then
          return length, multiple
        end
        rows = length
      end
    end
  end
  return rows, rows and multiple
end

---The mean time of its launches but the longest, over that of all of them.
---@param found gpuhost.KernelGroup of two launches or more
---@return number
local function usual_share(found)
  local max_ns = 0
  for member in pairs(found.members) do
    max_ns = math.max(max_ns, member.max_ns or 0)
  end
  return (1 - max_ns / found.device_ns) * found.calls / (found.calls - 1)
end

---@param found gpuhost.KernelGroup of one operator and shapes
---@param context gpuhost.FindingContext
---@return gpuhost.Candidate?
local function slow_operator(found, context)
  local unit, floor_ns = assert(found.longest.unit), floor_of(found)
  local is_cpu = context.built.run.device == "cpu"
  if not floor_ns or floor_ns == 0 or found.device_ns == 0 then
    return nil
  elseif is_cpu and found.calls < LEAST_CPU_CALLS * math.max(1, unit.kernel_count / unit.cost.calls) then
    return nil
  end
  local usual = is_cpu and usual_share(found) or 1
  if unit.total_device_ns * usual < LEAST_CALL_NS * unit.cost.calls then
    return nil
  end
  local efficiency, where = floor_ns / found.device_ns, wording.where(unit, context.modules)
  local length, multiple = nil, nil
  if unit.cost.is_product then
    length, multiple = unaligned_length(unit)
  end
  if efficiency >= usual * (length and SLOW_FOR_SHAPE or SLOW) then
    return nil
  end
  local shapes = short((unit.shapes or ""):gsub(",%[%]", ""):gsub("^%[(.*)%]$", "%1"))
  local said = ("%s%s%s runs at %s of its floor's speed, %s against %s"):format(
    short(unit.name),
    shapes == "" and "" or " on " .. shapes,
    wording.place(where),
    percent(efficiency),
    text.duration(found.device_ns),
    text.duration(floor_ns)
  )
  return {
    id = length and "unaligned_product" or "slow_operator",
    text = said .. (length and (", and %d is not a multiple of %d"):format(length, multiple) or ""),
    change = (length and "padding it to reach %s" or "a kernel that reaches %s"):format(percent(GOOD)),
    where = where,
    evidence = {
      name = unit.name,
      shapes = unit.shapes,
      device_ns = found.device_ns,
      floor_ns = math.floor(floor_ns + 0.5),
      length = length,
    },
    replay = scaled(found, efficiency / GOOD),
    most_ns = found.device_ns - floor_ns / GOOD,
    explains = found,
  }
end

---@param grid string?
---@return number?
local function block_count(grid)
  local x, y, z = (grid or ""):match("^%[(%d+),(%d+),(%d+)%]$")
  return x and x * y * z > 0 and x * y * z or nil
end

---@param found gpuhost.KernelGroup of one name and grid
---@param sms number
---@param context gpuhost.FindingContext
---@return gpuhost.Candidate
local function small_grid(found, sms, context)
  local kernel, where = found.longest, wording.where(found.longest.site, context.modules)
  local blocks = assert(block_count(kernel.grid))
  local scale = math.min(1, math.max(blocks / sms, (floor_of(found) or 0) / GOOD / found.device_ns))
  return {
    id = "small_grid",
    text = ("%s%s fills %d of %d SMs for %s"):format(
      short(kernel_names.short(kernel.name)),
      wording.place(where),
      blocks,
      sms,
      text.duration(found.device_ns)
    ),
    change = "splitting its work over all of them",
    where = where,
    evidence = { name = kernel.name, blocks = blocks, sms = sms, calls = found.calls, device_ns = found.device_ns },
    replay = scaled(found, scale),
    most_ns = found.device_ns * (1 - scale),
    explains = found,
  }
end

---Other kernels may be filling the rest of a GPU on which several run at once.
---@param context gpuhost.FindingContext
---@return gpuhost.Candidate[]
local function small_grids(context)
  local built, totals = context.built, context.built.totals
  local sms = built.run.device_sms
    or tonumber((built.run.device_details or ""):match("(%d+) SMs") or "")
    or built.limits and not built.limits.is_other and built.limits.sms
  if not sms or totals.kernel_ns > 1.1 * ((totals.compute_ns or 0) + (totals.communication_ns or 0)) then
    return {}
  end
  return tables.map(
    group(context.tree, function(member)
      local is_small = 2 * (block_count(member.grid) or sms) <= sms and member.device_ns >= LEAST_CALL_NS * member.calls
      return is_small and not kernel_names.is_communication(member.name) and member.name .. member.grid or nil
    end),
    function(found)
      return small_grid(found, sms, context)
    end
  )
end

---@param context gpuhost.FindingContext
---@return gpuhost.Candidate[]
function kernels.find(context)
  local found, limits = small_grids(context), context.built.limits
  local operators = group(context.tree, function(member)
    return limits and not limits.is_other and member.unit and member.unit.name .. (member.unit.shapes or "") or nil
  end)
  for _, operator in ipairs(operators) do
    local is_explained = tables.find(found, function(other)
      return other.id == "small_grid" and other.explains.members[operator.longest]
    end)
    found[#found + 1] = not is_explained and slow_operator(operator, context) or nil
  end
  return found
end

---@param context gpuhost.FindingContext
---@param has_others boolean there are findings about the device's time
---@return gpuhost.Candidate?
function kernels.dominant(context, has_others)
  local built, totals = context.built, context.built.totals
  local all = group(context.tree, function(member)
    return member.name
  end)
  local top = all[1]
  if #all < 3 or top.calls < 3 or top.device_ns == 0 or top.device_ns < 0.4 * totals.kernel_ns then
    return nil
  end
  local name, floor_ns = top.longest.name, built.limits and not built.limits.is_other and floor_of(top)
  local busy_share = totals.idle_ns and totals.busy_ns and totals.busy_ns / (totals.busy_ns + totals.idle_ns) or 1
  if kernel_names.is_communication(name) or has_others and busy_share < 0.25 then
    return nil -- Communication has a rule of its own, and an idle device has greater troubles.
  end
  return {
    id = "dominant_kernel",
    weight = math.min(1, top.device_ns / math.max(1, built.window_ns * #built.devices)),
    text = ("%s takes %s of all kernel time, in %s"):format(
      short(kernel_names.short(name)),
      percent(top.device_ns / totals.kernel_ns),
      text.counted(top.calls, "call")
    ),
    change = floor_ns and "running it at its floor" or "halving its time",
    where = wording.where(top.longest.site, context.modules),
    evidence = { name = name, calls = top.calls, device_ns = top.device_ns, kernel_ns = totals.kernel_ns },
    replay = scaled(top, floor_ns and math.min(1, floor_ns / top.device_ns) or 0.5),
  }
end

return kernels
