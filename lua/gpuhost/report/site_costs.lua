-- What each operator of a call tree costs: as gpuhost counted it, or by the models of gpuhost.costs.
local arguments = require("gpuhost.costs.arguments")
local costs = require("gpuhost.costs")
local serving = require("gpuhost.report.serving")
local types = require("gpuhost.costs.types")

local site_costs = {}

---The work of all of a site's calls, which takes in whatever is below the site.
---@class gpuhost.SiteCost
---@field calls number
---@field flops number?
---@field bytes number?
---@field is_product boolean?
---@field flops_by_type table<string, number>? of a product, if its types are known
---@field given gpuhost.Arguments? of an imported operator

---A replayed graph's operator has kernels but no calls. It ran as often as the rarest of those.
---@param site gpuhost.Site
---@return number
local function call_count(site)
  return site.calls + (site.replays or 0)
end

---@param site gpuhost.Site
---@param known table<string, gpuhost.Cost|false> by signature
---@return gpuhost.Cost?
local function model(site, known)
  local assumed = site.longest_kernel and types.of_kernel(site.longest_kernel.name)
  local key = table.concat({ site.name, site.shapes, site.details or "", assumed and assumed.name or "" }, "\0")
  if known[key] ~= nil then
    return known[key] or nil
  end
  local looked_around = false
  local cost = costs.of({ name = site.name, shapes = site.shapes, details = site.details }, {
    assumed_type = assumed,
    outer = function()
      local outer = site.parent
      looked_around = true
      return outer and outer.shapes and arguments.read(outer.shapes, outer.details, assumed)
    end,
    step = function()
      looked_around = true
      return serving.step_around(site)
    end,
  })
  if not looked_around then
    known[key] = cost or false
  end
  return cost
end

-- Words in the names of kernels that round f32 to TF32.
local TF32_SIGNS = { "tf32", "xf32", "tensorop", "s1688", "nvjet", "_MX_" }

---@param site gpuhost.Site
---@param element string?
---@return string?
local function computed_in(site, element)
  for _, sign in ipairs(element == "f32" and site.longest_kernel and TF32_SIGNS or {}) do
    if site.longest_kernel.name:find(sign, 1, true) then
      return "tf32"
    end
  end
  return element
end

---@param site gpuhost.Site
---@param known table<string, gpuhost.Cost|false>
---@return gpuhost.SiteCost?
local function imported_cost(site, known)
  local cost = site.shapes and costs.kind_of(site.name) and model(site, known)
  if not cost then
    return nil
  end
  local calls, element = call_count(site), computed_in(site, cost.type)
  return {
    calls = calls,
    flops = cost.flops and cost.flops * calls,
    bytes = cost.bytes and cost.bytes * calls or not site.details and site.bytes or nil,
    is_product = cost.is_product,
    flops_by_type = element and cost.flops and { [element] = cost.flops * calls },
    given = cost.given,
  }
end

---Gives each operator that has one its `cost`. An operator that only calls others has none.
---@param sites gpuhost.Site[] parents first, with what floors.lua has found of their kernels
---@param is_own boolean gpuhost ran the operators, and counted their work
function site_costs.add(sites, is_own)
  local known, has_counted_child = {}, {}
  for i = #sites, 1, -1 do
    local site = sites[i]
    local is_counted = site.kind == "op" and (site.flops or site.bytes) ~= nil
    site.cost = site.kind == "op" and not is_own and imported_cost(site, known) or nil
    if not site.cost and is_counted and (not has_counted_child[site] or is_own and site.has_own_kernels) then
      site.cost = { calls = site.calls, flops = site.flops, bytes = site.bytes, flops_by_type = site.product_flops }
      site.cost.is_product = site.product_flops ~= nil
    end
    if site.parent and (is_counted or has_counted_child[site]) then
      has_counted_child[site.parent] = true
    end
  end
end

return site_costs
