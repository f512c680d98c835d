-- What the models' definitions share.
local check = require("gpuhost.base.check")
local tensor = require("gpuhost.tensor")

local common = {}

---A checker of integers.
---@param least integer
---@return fun(value: any, role: string): integer
function common.at_least(least)
  return function(value, role)
    return check.integer(value, role, least)
  end
end

---A layer's `init`.
---@param deviation number
---@return fun(weight: gpuhost.Tensor)
function common.normal(deviation)
  return function(weight)
    weight:normal_(0, deviation)
  end
end

---Checks a model's input, and gives the length of its rows.
---@param model_name string
---@param tokens any
---@param least integer
---@param most integer
---@return integer
function common.positions(model_name, tokens, least, most)
  local count = tensor.is_tensor(tokens) and tokens:dim() == 2 and tokens:size(1) or 0
  if count < least or count > most then
    local got = tensor.is_tensor(tokens) and tensor.shape_text(tokens:shape()) or type(tokens)
    check.fail("%s takes tokens of shape [batch, %d to %d], got %s", model_name, least, most, got)
  end
  return count
end

return common
