-- The FLOPs and bytes of one call of an imported operator, by the rows of gpuhost.costs.models.
local arguments = require("gpuhost.costs.arguments")
local models = require("gpuhost.costs.models")

local costs = {}

---@class gpuhost.Cost
---@field flops number?
---@field bytes number?
---@field is_product boolean? its FLOPs are those of matrix products
---@field type string? that the products multiply in
---@field given gpuhost.Arguments

local ROWS = {}
for _, row in ipairs(models) do
  for name in row[2]:gmatch("%S+") do
    if name:find("::") or name:find("*", 1, true) then
      ROWS[name] = row
    else
      ROWS["aten::" .. name], ROWS["aten::" .. name .. "_"] = row, ROWS["aten::" .. name .. "_"] or row
    end
  end
end

local PRODUCT_KINDS = { matmul = true, convolution = true, attention = true }

---SGLang numbers some names, and Inductor's begin with their kind.
---@param name string
---@return [string, string, gpuhost.Formula?]?
local function row_of(name)
  return ROWS[name] or ROWS[name:match("^(.*)_%d+$")] or ROWS[(name:match("^triton_%l+_") or "") .. "*"]
end

---@param operator string
---@return string? kind of its work, if it has a row
function costs.kind_of(operator)
  return (row_of(operator) or {})[1]
end

---@param amount number
---@return number?
local function known(amount)
  return amount >= 0 and amount < 2 ^ 62 and math.floor(amount + 0.5) or nil
end

---@class gpuhost.CostedOperator
---@field name string
---@field shapes string?
---@field details string?

---@param operator gpuhost.CostedOperator
---@param around { assumed_type: gpuhost.ElementType?, outer: function?, step: function? }? as in gpuhost.CostContext
---@return gpuhost.Cost? nil if the operator has no model, or the trace does not say enough
function costs.of(operator, around)
  local row = operator.shapes and row_of(operator.name)
  if not (row and row[3]) then
    return nil
  end
  around = around or {}
  local given = arguments.read(operator.shapes, operator.details, around.assumed_type)
  local are_types_assumed = not (operator.details or ""):find("^types ")
  local flops, bytes, element = row[3](
    given,
    { name = operator.name, are_types_assumed = are_types_assumed, outer = around.outer, step = around.step }
  )
  local cost = { flops = known(flops), bytes = known(bytes), is_product = PRODUCT_KINDS[row[1]], given = given }
  cost.type = element and element.name
  return (cost.bytes or cost.flops and cost.flops > 0) and cost or nil
end

return costs
