-- Copying one set of named tensors into another.
local errors = require("gpuhost.base.errors")
local scope = require("gpuhost.tensor.scope")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")

local state_dicts = {}

---Why a file's tensors cannot fill the targets, in words that follow the file's name; nil if they can.
---@param targets table<string, gpuhost.Tensor>
---@param found table<string, gpuhost.Tensor>
---@return string? mismatch
function state_dicts.mismatch(targets, found)
  for _, name in ipairs(tables.sorted_keys(targets)) do
    local wanted, given = tensor.shape_text(targets[name]:shape()), found[name]
    if not given then
      return ("has no tensor '%s'"):format(name)
    elseif tensor.shape_text(given:shape()) ~= wanted then
      return ("has '%s' in shape %s, and the model needs %s"):format(name, tensor.shape_text(given:shape()), wanted)
    elseif tensor.is_float(given.dtype) ~= tensor.is_float(targets[name].dtype) then
      return ("has '%s' as %s, and the model needs %s"):format(name, given.dtype, targets[name].dtype)
    end
  end
  for _, name in ipairs(tables.sorted_keys(found)) do
    if not targets[name] then
      return ("has a tensor '%s', for which the model has no place"):format(name)
    end
  end
  return nil
end

---Copies by name, converting types and devices. Nothing changes unless all names and shapes match.
---@param targets table<string, gpuhost.Tensor>
---@param tensors table<string, gpuhost.Tensor>
---@param owner string what the targets belong to, for messages
function state_dicts.load(targets, tensors, owner)
  for _, name in ipairs(tables.sorted_keys(tables.merge(targets, tensors))) do
    if not targets[name] or not tensors[name] then
      errors.raise("load_state_dict: the %s has no '%s'", targets[name] and "state" or owner, name)
    end
    local given = tensor.shape_text(tensor.check(tensors[name], "'" .. name .. "'"):shape())
    local wanted = tensor.shape_text(targets[name]:shape())
    if given ~= wanted then
      errors.raise("load_state_dict: '%s' must have shape %s, got %s", name, wanted, given)
    end
  end
  for name, target in pairs(targets) do
    scope.run(function()
      target:detach():copy_(tensors[name]:detach():to(target.device))
    end)
  end
end

return state_dicts
