-- The tree of modules, with repeated layers folded. A module is a range with a class, or one of the Python calls
-- that PyTorch's profiler names "nn.Module: Class_N".
local modules = {}

---@class gpuhost.Place
---@field parent gpuhost.Place?
---@field class string
---@field label string with each number in it replaced by *
---@field first_label string
---@field instances table<string, true> their whole paths
---@field count integer of those
---@field children table<string, gpuhost.Place>

---@class gpuhost.ModuleTree
---@field places gpuhost.Place[] parents first
---@field place_of table<gpuhost.Site, gpuhost.Place>
---@field private root gpuhost.Place
---@field private by_path table<string, gpuhost.Place>
local Tree = {}
Tree.__index = Tree

---@param parent gpuhost.Place?
---@param label string
---@param class string
---@param instance string
---@return gpuhost.Place
function Tree:enter(parent, label, class, instance)
  local folded = label:gsub("%f[%w_]%d+%f[^%w_]", "*")
  local siblings, key = (parent or self.root).children, folded .. "\0" .. class
  if not siblings[key] then
    siblings[key] =
      { parent = parent, class = class, label = folded, first_label = label, instances = {}, count = 0, children = {} }
    self.places[#self.places + 1] = siblings[key]
  end
  local place = siblings[key]
  place.count, place.instances[instance] = place.count + (place.instances[instance] and 0 or 1), true
  place.first_label = place.first_label == label and label or folded
  return place
end

---@param path string such as "Model_0/Layer_3"
---@return gpuhost.Place?
function Tree:place_at(path)
  if not self.by_path[path] then
    local place
    for name, after in path:gmatch("([^/]+)()") do
      local class = name:match("^(.+)_%d+$") or name
      place = self:enter(place, class, class, path:sub(1, after - 1))
    end
    self.by_path[path] = place
  end
  return self.by_path[path]
end

---@param site gpuhost.Site
---@return string? class if the site is a module's range
function modules.class_of(site)
  return site.kind == "range" and site.details and site.details:match("^class (.*)") or nil
end

---@param tree gpuhost.CallTree
---@return gpuhost.ModuleTree
function modules.read(tree)
  local found = setmetatable({ places = {}, place_of = {}, root = { children = {} }, by_path = {} }, Tree)
  local instance_of = {}
  for _, site in ipairs(tree.sites) do
    local outer, class = found.place_of[site.parent], modules.class_of(site)
    instance_of[site] = instance_of[site.parent]
    if class then
      local label = site.name:gsub(" %(captured%)$", "")
      label = label:sub(-#class - 3) == " (" .. class .. ")" and label:sub(1, -#class - 4) or label
      instance_of[site] = (instance_of[site] or "") .. "/" .. label
      found.place_of[site] = found:enter(outer, label, class, instance_of[site])
    else
      found.place_of[site] = site.module and found:place_at(site.module) or outer
    end
  end
  return found
end

---@param place gpuhost.Place
---@return string
function modules.path_of(place)
  return (place.parent and modules.path_of(place.parent) .. "/" or "") .. place.first_label
end

return modules
