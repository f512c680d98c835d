-- How findings speak of shares, names and places.
local call_tree = require("gpuhost.report.call_tree")
local modules = require("gpuhost.report.modules")
local text = require("gpuhost.base.text")

local wording = {}

local NAME_WIDTH = 60

---@param share number
---@return string
function wording.percent(share)
  return ("%.0f%%"):format(share < 1 and math.min(100 * share, 99) or 100)
end

---@param name string
---@return string
function wording.short(name)
  return text.shorten(text.valid_utf8(name), NAME_WIDTH)
end

---@class gpuhost.Where
---@field line string?
---@field module string? its path, with layers folded
---@field class string? of that module
---@field range string? the innermost

---@param site gpuhost.Site?
---@param tree gpuhost.ModuleTree
---@return gpuhost.Where
function wording.where(site, tree)
  local place, operator = tree.place_of[site], call_tree.operator_at(site)
  local range = site
  while range and range.kind == "op" do
    range = range.parent
  end
  return {
    line = operator and operator.source,
    module = place and modules.path_of(place),
    class = place and place.class,
    range = range and range.name,
  }
end

---Such as " in Attention (model.py:12)"; empty if nothing is known.
---@param where gpuhost.Where
---@return string
function wording.place(where)
  local around, line = where.class or where.range, where.line and where.line:match("[^/]*/?[^/]*$")
  if around then
    return " in " .. wording.short(around) .. (line and (" (%s)"):format(wording.short(line)) or "")
  end
  return line and " at " .. wording.short(line) or ""
end

return wording
