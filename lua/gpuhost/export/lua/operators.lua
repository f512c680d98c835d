-- What a run file says about the operator of a site, and what can be guessed of the rest.
local details = require("gpuhost.costs.details")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local types = require("gpuhost.costs.types")

local operators = {}

local FIRST_CALLS = "SELECT site_id, min(id) AS id FROM op_events GROUP BY site_id"
local LATER_SHAPES = [[
SELECT later.shapes FROM ops AS first JOIN ops AS later ON later.id > first.id AND later.id <= first.id + 200
WHERE first.id = ? AND later.thread IS first.thread AND later.start_ns >= first.end_ns AND later.shapes IS NOT NULL
ORDER BY later.id LIMIT 20]]

---The floating type that most calls of a trace begin with.
---@param sites gpuhost.Site[]
---@return string
local function usual_dtype(sites)
  local calls, usual = { f32 = 0, bf16 = 0, f16 = 0 }, "f32"
  for _, site in ipairs(sites) do
    local dtype = (types.named((site.details or ""):match("^types %[([^,%]]*)")) or {}).name
    if calls[dtype] then
      calls[dtype] = calls[dtype] + site.calls
      usual = calls[dtype] > calls[usual] and dtype or usual
    end
  end
  return usual
end

---The guesses for a tensor whose type is not in the file, the likeliest first.
---@param site gpuhost.Site
---@param is_own boolean
---@param usual string
---@return string[]
local function dtypes_of(site, is_own, usual)
  local kernel = site.longest_kernel and site.longest_kernel.name or ""
  local named = is_own and (next(site.product_flops or {}) or kernel:match("_(%w+)$"))
  named = tensor.DTYPE_CODES[named] and named or (types.of_kernel(kernel) or {}).name
  local likeliest = tensor.DTYPE_CODES[named] and named or usual
  return is_own and { likeliest, likeliest == "f32" and "bf16" or "f32" } or { likeliest }
end

---@param site gpuhost.Site
---@return boolean
local function is_in_linear(site)
  local outer = site.parent and site.parent.name == "aten::matmul" and site.parent.parent or site.parent
  return outer ~= nil and outer.name == "aten::linear"
end

---@param file gpuhost.RunFile
---@param tree gpuhost.CallTree
---@param is_own boolean
---@return fun(site: gpuhost.Site): gpuhost.TracedOperator for a site with shapes and calls
function operators.reader(file, tree, is_own)
  local usual, first_calls = usual_dtype(tree.sites), nil
  local function later_shapes(site)
    if not first_calls then
      first_calls = {}
      for _, row in ipairs((file:sql(FIRST_CALLS))) do
        first_calls[row.site_id] = row.id
      end
    end
    return tables.map(file:sql(LATER_SHAPES, first_calls[site.id] or 0), function(row)
      local shapes = details.value(tostring(row.shapes))
      return type(shapes) == "table" and type(shapes[1]) == "table" and shapes[1] or {}
    end)
  end
  return function(site)
    local cost, later = is_own and site or site.cost or {}, nil ---@type table, integer[][]?
    return {
      name = site.name,
      shapes = site.shapes,
      details = site.details,
      is_own = is_own,
      dtypes = dtypes_of(site, is_own, usual),
      flops = cost.flops and cost.flops / cost.calls,
      bytes = cost.bytes and cost.bytes / cost.calls,
      is_in_linear = is_in_linear(site),
      later_shapes = function()
        later = later or later_shapes(site)
        return later
      end,
    }
  end
end

return operators
