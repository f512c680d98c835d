-- The costs of matrix products and convolutions, at 2 FLOPs for each multiply-add.
local arguments = require("gpuhost.costs.arguments")
local types = require("gpuhost.costs.types")

local UNKNOWN, number = arguments.UNKNOWN, arguments.number

local products = {}

---@class gpuhost.ProductForm
---@field first integer the position of the left factor; a bias comes before it
---@field out_size? fun(given: gpuhost.Arguments): number by default, that of the left factor
---@field sums_batches? boolean

---@param form gpuhost.ProductForm
---@return gpuhost.Formula
function products.matrices(form)
  return function(given)
    local a, b = given[form.first], given[form.first + 1]
    local columns = #b.shape >= 2 and b.shape[#b.shape] or b.is_tensor and 1 or UNKNOWN
    local results = a.count / a.shape[#a.shape] * columns / (form.sums_batches and a.shape[1] or 1)
    local out_size = form.out_size and form.out_size(given) or a.size
    local packed = a.type and a.type.name == "fp4" and 2 or 1
    return 2 * a.count * columns * packed, arguments.bytes(given, form.first + 1) + results * out_size, a.type
  end
end

---For the products that name the result's type at this position.
---@param position integer
---@return fun(given: gpuhost.Arguments): number
function products.out_type_at(position)
  return function(given)
    return (types.numbered(given[position].value) or given[1]).size
  end
end

---Positions of the arguments after the input and the weight.
---@class gpuhost.ConvolutionForm
---@field stride integer
---@field padding integer
---@field dilation? integer
---@field transposed? integer followed by the output's padding and the number of groups

---@param form gpuhost.ConvolutionForm
---@return gpuhost.Formula
function products.convolution(form)
  return function(given)
    local input, weight = given[1], given[2]
    local is_transposed = form.transposed and number(given[form.transposed]) == 1
    local positions = #input.shape >= 3 and #weight.shape == #input.shape and input.shape[1] or UNKNOWN
    for axis = 3, #input.shape do
      local stride, padding = number(given[form.stride], axis - 2), number(given[form.padding], axis - 2)
      local reach = (form.dilation and number(given[form.dilation], axis - 2) or 1) * (weight.shape[axis] - 1) + 1
      if is_transposed then
        local added = number(given[form.transposed + 1], axis - 2)
        positions = positions * ((input.shape[axis] - 1) * stride - 2 * padding + reach + added)
      else
        positions = positions * (math.floor((input.shape[axis] + 2 * padding - reach) / stride) + 1)
      end
    end
    local channels = is_transposed and weight.shape[2] * number(given[form.transposed + 2]) or weight.shape[1]
    local flops = 2 * (is_transposed and input.count / input.shape[2] or positions) * weight.count
    return flops, arguments.bytes(given, 3) + positions * channels * input.size, input.type
  end
end

---@param gradient gpuhost.Argument
---@param input gpuhost.Argument
---@param weight gpuhost.Argument
---@param wanted number how many of the input's and the weight's gradients
---@param is_transposed boolean?
---@return number, number, gpuhost.ElementType?
local function gradients(gradient, input, weight, wanted, is_transposed)
  local placed = is_transposed and input or gradient
  local flops = 2 * placed.count / placed.shape[2] * weight.count * wanted
  return flops, gradient.bytes + (input.bytes + weight.bytes) * wanted, gradient.type
end

---@type gpuhost.Formula
function products.convolution_backward(given)
  local wanted = number(given[11], 1) + number(given[11], 2)
  return gradients(given[1], given[2], given[3], wanted, number(given[8]) == 1)
end

---One of the two gradients in PyTorch before 1.11, where only the operator around it has all three shapes.
---@type gpuhost.Formula
function products.convolution_gradient(_, context)
  local outer = context.outer and context.outer()
  if outer and #outer[3].shape >= 3 then
    return gradients(outer[2], outer[1], outer[3], 1)
  end
  return UNKNOWN, UNKNOWN
end

return products
