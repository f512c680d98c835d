-- What a --speedup WHAT=FACTOR means for each label of a trace's time.
local costs = require("gpuhost.costs")
local errors = require("gpuhost.base.errors")
local kinds = require("gpuhost.report.kinds")
local modules = require("gpuhost.report.modules")
local tables = require("gpuhost.base.tables")

local speedups = {}

---@class gpuhost.Speedup
---@field what string
---@field factor number|"floor"
---@field given string

speedups.WORDS = tables.join({ "all", "host" }, kinds.NAMES)

---@param given string
---@return gpuhost.Speedup
function speedups.parse(given)
  local what, written = given:match("^(.+)=([^=]*)$")
  if not what then
    errors.usage("--speedup takes WHAT=FACTOR, such as matmul=2, host=inf or all=floor; got '%s'", given)
  end
  local factor = written == "floor" and written
    or written == "inf" and math.huge
    or tonumber(written:match("^([%d.e+-]+)x?$") or "")
  if not factor or factor ~= "floor" and factor < 1e-6 then
    errors.usage("the factor in --speedup %s must be a number above 0, floor or inf", given)
  elseif factor == "floor" and what == "host" then
    errors.usage("the host has no floor; try --speedup host=2 or host=inf")
  end
  return { what = what, factor = factor, given = given }
end

local HOST_USES = { host = true, long_host = true, call = true, launch = true }

---@param label gpuhost.TimeLabel
---@return boolean
function speedups.is_of_host(label)
  return HOST_USES[label.use] == true
end

---@param what string part of a name in either case; a $ ties it to the name's end
---@return fun(name: string?): boolean
local function name_test(what)
  local part, is_at_end = what:lower():gsub("%$$", "")
  return function(name)
    name = (name or ""):lower()
    return is_at_end > 0 and name:sub(-#part) == part or is_at_end == 0 and name:find(part, 1, true) ~= nil
  end
end

---An operator that launches work on a GPU is that work. Any other operator, and any range or module, is all that
---happens inside it.
---@param what string
---@return fun(label: gpuhost.TimeLabel): boolean?
local function by_name(what)
  local has, reach_of = name_test(what), {}
  local function reach(site, is_on_cpu)
    if site and not reach_of[site] then
      local outer = reach(site.parent, is_on_cpu)
      local is_around = site.kind ~= "op" and (has(site.name) or has(modules.class_of(site))) or has(site.module)
      local own = is_around and "all" or has(site.name) and (site.kernel_count and not is_on_cpu and "work" or "all")
      reach_of[site] = outer == "all" and outer or own or outer
    end
    return reach_of[site] or "none"
  end
  return function(label)
    local reached = label.rank and reach(label.site, label.rank.run.device == "cpu")
    if label.kind then
      return reached ~= "none" or has(label.name)
    end
    return HOST_USES[label.use] and (reached == "all" or label.use == "call" and has(label.name))
  end
end

---@param what string
---@return fun(label: gpuhost.TimeLabel): boolean?
function speedups.selector(what)
  if what == "host" then
    return speedups.is_of_host
  elseif not tables.contains(speedups.WORDS, what) then
    return by_name(what)
  end
  return function(label)
    local unit = label.use == "host" and label.site and not label.rank.tree.kernels[1] and label.site.unit
    local kind = label.kind or unit and costs.kind_of(unit.name) -- Without kernels, the operators are the work.
    return kind and (what == "all" or kind == what)
  end
end

---@param speedup gpuhost.Speedup
---@param label gpuhost.TimeLabel one that it selects
---@return number? scale of the label's times; nil if it has no floor to go to
function speedups.scale(speedup, label)
  if speedup.factor ~= "floor" then
    return 1 / speedup.factor
  end
  local floor_ns, all_ns = 0, 0
  for _, kernels in ipairs(label.kernels or {}) do
    if kernels.each and kernels.each.floor_ns then
      floor_ns, all_ns = floor_ns + kernels.each.floor_ns * kernels.calls, all_ns + kernels.device_ns
    end
  end
  return all_ns > 0 and math.min(1, floor_ns / all_ns) or nil
end

return speedups
