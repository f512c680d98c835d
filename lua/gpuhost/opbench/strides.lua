-- Tensors with given strides, made as views of one flat buffer.
local tables = require("gpuhost.base.tables")

local strides = {}

---The axes that move through memory, from the longest stride to the shortest.
---@param shape integer[]
---@param given integer[]
---@return integer[]
local function moving_axes(shape, given)
  local axes, ranks = {}, {}
  for axis, size in ipairs(shape) do
    if size > 1 and given[axis] ~= 0 then
      axes[#axes + 1], ranks[axis] = axis, { -given[axis], axis }
    end
  end
  tables.sort_by_ranks(axes, ranks)
  return axes
end

---@param shape integer[]
---@param given integer[]
---@return boolean
function strides.are_contiguous(shape, given)
  local expected = 1
  for axis = #shape, 1, -1 do
    if shape[axis] > 1 and given[axis] ~= expected then
      return false
    end
    expected = expected * shape[axis]
  end
  return true
end

---Whether views can give these strides. They can permute, skip and repeat elements, but not overlap windows.
---@param shape integer[]
---@param given integer[]
---@return boolean
function strides.can_make(shape, given)
  local axes, room = moving_axes(shape, given), math.huge
  for i, axis in ipairs(axes) do
    local reach = i < #axes and shape[axis] * given[axis] or (shape[axis] - 1) * given[axis] + 1
    if given[axis] < 0 or reach > room then
      return false
    end
    room = given[axis]
  end
  return true
end

---@param shape integer[]
---@param given integer[] that pass strides.can_make
---@param make_buffer fun(length: integer): gpuhost.Tensor
---@return gpuhost.Tensor
function strides.make(shape, given, make_buffer)
  local axes, sizes = moving_axes(shape, given), {}
  local view = make_buffer(axes[1] and shape[axes[1]] * given[axes[1]] or 1)
  for i, axis in ipairs(axes) do
    sizes[i] = shape[axis]
    view = view:slice(-1, 0, shape[axis] * given[axis], i == #axes and given[axis] or 1)
    view = i < #axes and view:view(tables.join(sizes, { given[axis] })) or view
  end
  local order, unexpanded = {}, {}
  for axis = 1, #shape do
    unexpanded[axis] = 1
    for position, moving in ipairs(axes) do
      if moving == axis then
        order[#order + 1], unexpanded[axis] = position - 1, shape[axis]
      end
    end
  end
  return (order[1] and view:permute(order) or view):view(unexpanded):expand(shape)
end

return strides
