-- Arrays as plainly as they can be done, as a reference for tensors. An array is a shape and a list of cells in
-- row-major order, and a view is an array with another's cells. Axes count from 1 here, and positions from 0.
local plain = {}

-- Calls fn(position) for each position of the shape, and makes an array of the cells that it returns.
function plain.gather(shape, fn)
  local count, cells = 1, {}
  for _, size in ipairs(shape) do
    count = count * size
  end
  for flat = 0, count - 1 do
    local position, rest = {}, flat
    for axis = #shape, 1, -1 do
      position[axis], rest = rest % shape[axis], math.floor(rest / shape[axis])
    end
    cells[flat + 1] = fn(position)
  end
  return { shape = shape, cells = cells }
end

-- As gather, with new cells for the numbers that fn returns.
function plain.compute(shape, fn)
  return plain.gather(shape, function(position)
    return { value = fn(position) }
  end)
end

-- Broadcasts: extra leading axes, and those of size 1, are ignored.
function plain.cell(array, position)
  local flat, extra = 0, #position - #array.shape
  for axis, size in ipairs(array.shape) do
    flat = flat * size + (size == 1 and 0 or position[axis + extra])
  end
  return array.cells[flat + 1]
end

function plain.at(array, position)
  return plain.cell(array, position).value
end

function plain.values(array)
  local values = {}
  for i, cell in ipairs(array.cells) do
    values[i] = cell.value
  end
  return values
end

-- A copy of a shape or position with one entry changed, or removed if there is no value.
function plain.with(list, axis, value)
  local copy = { unpack(list) }
  if value then
    copy[axis] = value
  else
    table.remove(copy, axis)
  end
  return copy
end

function plain.inserted(list, axis, value)
  local copy = { unpack(list) }
  table.insert(copy, axis, value)
  return copy
end

-- The numbers along an axis, through a position.
function plain.line(array, axis, position)
  local values = {}
  for i = 1, array.shape[axis] do
    values[i] = plain.at(array, plain.with(position, axis, i - 1))
  end
  return values
end

function plain.sum(values)
  local total = 0
  for _, value in ipairs(values) do
    total = total + value
  end
  return total
end

return plain
