-- Tensors as text.
local native = require("gpuhost.base.native")
local scope = require("gpuhost.tensor.scope")
local span = require("gpuhost.tensor.span")
local tensor = require("gpuhost.tensor")

local EDGE_ITEMS, ELIDE_ABOVE = 3, 200

---@param value any
---@return string
local function element(value)
  if type(value) == "number" then
    return (value == math.floor(value) and math.abs(value) < 2 ^ 63 and "%.0f" or "%.5g"):format(value)
  end
  return tostring(value)
end

---@param x gpuhost.Tensor
---@param indent string
---@param elides boolean
---@return string
local function values(x, indent, elides)
  if x:dim() == 0 then
    return element(x:item())
  end
  local items, size, position = {}, x:size(0), 0
  while position < size do
    if elides and position == EDGE_ITEMS and size > 2 * EDGE_ITEMS then
      items[#items + 1], position = "...", size - EDGE_ITEMS
    end
    items[#items + 1] = values(x:select(0, position), indent .. " ", elides)
    position = position + 1
  end
  return "[" .. table.concat(items, x:dim() == 1 and ", " or ",\n " .. indent) .. "]"
end

---@param x gpuhost.Tensor
---@return string
local function describe(x)
  local body = x:numel() == 0 and "[]" or values(x:detach(), "       ", x:numel() > ELIDE_ABOVE)
  local suffix = x.requires_grad and ", requires_grad" or ""
  return ("tensor(%s, %s %s, %s%s)"):format(body, x.dtype, tensor.shape_text(x:shape()), x.device, suffix)
end

tensor.metatable.__tostring = function(x)
  if not x.handle then
    return ("tensor(released, %s)"):format(x.dtype)
  end
  local about = { name = "tostring", shapes = span.shapes(x), source = native.source_line(true) }
  return scope.run(span.run, about, describe, x)
end
