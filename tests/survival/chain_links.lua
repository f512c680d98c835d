-- The links of random operator chains. Each takes a tensor and its plain twin, and returns their successors, or
-- nothing if it does not apply. Values are small whole numbers, so every result is exact.
local gh = require("gpuhost")
local plain = require("tests.survival.plain_array")

local links = { views = {}, linear = {}, others = {} }

local random, with = math.random, plain.with
local SIZES, MOST_ELEMENTS = { 1, 1, 2, 2, 3, 3, 4, 5, 8, 17, 33 }, 1500

function links.pick(list)
  return list[random(#list)]
end

function links.shape()
  local shape, count = {}, 1
  for axis = 1, random(4) do
    local size = links.pick(SIZES)
    shape[axis] = count * size <= MOST_ELEMENTS / 8 and size or 1
    count = count * shape[axis]
  end
  return shape
end

function links.dense(shape, dtype)
  local array = plain.compute(shape, function()
    return random(-4, 4)
  end)
  return gh.tensor(plain.values(array), { dtype = dtype }):view(shape), array
end

-- As the tensor takes it: from 0, or from the end.
local function named(axis, array)
  return axis - 1 - random(0, 1) * #array.shape
end

local function sliced(x, a, axis, start, stop, step)
  return x:slice(named(axis, a), start, stop, step),
    plain.gather(with(a.shape, axis, math.ceil((stop - start) / step)), function(at)
      return plain.cell(a, with(at, axis, start + at[axis] * step))
    end)
end

local function transposed(x, a, i, j)
  local function swap(list)
    return with(with(list, i, list[j]), j, list[i])
  end
  return x:transpose(named(i, a), named(j, a)),
    plain.gather(swap(a.shape), function(at)
      return plain.cell(a, swap(at))
    end)
end

-- A second operand of this shape, with an offset, gaps and two axes swapped in memory.
local function strided(shape, dtype)
  local i, j, step = random(#shape), random(#shape), random(2)
  local stored = with(with(shape, i, shape[j]), j, shape[i])
  local x, a = links.dense(with(stored, j, 1 + stored[j] * step), dtype)
  x, a = sliced(x, a, j, 1, a.shape[j], step)
  return transposed(x, a, i, j)
end

local function broadcasting(shape, dtype)
  local smaller = {}
  for axis = random(#shape), #shape do
    smaller[#smaller + 1] = random(3) == 1 and 1 or shape[axis]
  end
  return strided(smaller, dtype)
end

function links.views.slice(x, a, axis)
  local start = random(0, math.floor(a.shape[axis] / 3))
  return sliced(x, a, axis, start, random(start + 1, a.shape[axis]), random(3))
end

function links.views.transpose(x, a, axis)
  return transposed(x, a, axis, random(#a.shape))
end

function links.views.select(x, a, axis)
  local index = random(0, a.shape[axis] - 1)
  if #a.shape > 1 then
    return x:select(named(axis, a), index),
      plain.gather(with(a.shape, axis), function(at)
        return plain.cell(a, plain.inserted(at, axis, index))
      end)
  end
end

function links.views.unsqueeze(x, a, axis)
  if #a.shape < 6 then
    return x:unsqueeze(axis - 1), { shape = plain.inserted(a.shape, axis, 1), cells = a.cells }
  end
end

function links.linear.expand(x, a, axis)
  if a.shape[axis] == 1 and #a.cells < MOST_ELEMENTS / 3 then
    local shape = with(a.shape, axis, 3)
    return x:expand(shape), plain.gather(shape, function(at)
      return plain.cell(a, at)
    end)
  end
end

function links.linear.reshape(x, a, axis)
  local shape = { a.shape[axis], #a.cells / a.shape[axis] }
  return x:reshape(shape), { shape = shape, cells = a.cells }
end

function links.linear.contiguous(x, a)
  return x:contiguous(), a
end

function links.linear.sum(x, a, axis)
  return x:sum(named(axis, a), { keepdim = true, dtype = x.dtype }),
    plain.compute(with(a.shape, axis, 1), function(at)
      return plain.sum(plain.line(a, axis, at))
    end)
end

function links.linear.cat(x, a, axis)
  if #a.cells < MOST_ELEMENTS / 2 then
    return gh.cat({ x, -x }, named(axis, a)),
      plain.compute(with(a.shape, axis, 2 * a.shape[axis]), function(at)
        return (at[axis] < a.shape[axis] and 1 or -1) * plain.at(a, with(at, axis, at[axis] % a.shape[axis]))
      end)
  end
end

function links.linear.index_select(x, a, axis)
  local index = {}
  for i = 1, random(math.min(a.shape[axis] + 1, 4)) do
    index[i] = random(0, a.shape[axis] - 1)
  end
  return x:index_select(named(axis, a), gh.tensor(index, { dtype = "i64" })),
    plain.gather(with(a.shape, axis, #index), function(at)
      return plain.cell(a, with(at, axis, index[at[axis] + 1]))
    end)
end

function links.linear.matmul(x, a)
  local last = #a.shape
  if x.dtype == "f32" and #a.cells < MOST_ELEMENTS / 5 then
    local y, b = strided({ a.shape[last], random(5) }, "f32")
    return x:matmul(y),
      plain.compute(with(a.shape, last, b.shape[2]), function(at)
        local total = 0
        for k, value in ipairs(plain.line(a, last, at)) do
          total = total + value * plain.at(b, { k - 1, at[last] })
        end
        return total
      end)
  end
end

-- stylua: ignore
local FORMULAS = {
  add = function(p, q) return p + q end,
  sub = function(p, q) return p - q end,
  mul = function(p, q) return p * q end,
  maximum = math.max,
  minimum = math.min,
}

for name, formula in pairs(FORMULAS) do
  links[name == "mul" and "linear" or "others"][name] = function(x, a)
    local y, b = broadcasting(a.shape, x.dtype)
    return x[name](x, y),
      plain.compute(a.shape, function(at)
        return formula(plain.at(a, at), plain.at(b, at))
      end)
  end
end

function links.others.where(x, a)
  local y, b = broadcasting(a.shape, x.dtype)
  return gh.where(x:gt(y), x:abs(), y),
    plain.compute(a.shape, function(at)
      return plain.at(a, at) > plain.at(b, at) and math.abs(plain.at(a, at)) or plain.at(b, at)
    end)
end

function links.others.max(x, a, axis)
  return (x:max(named(axis, a), { keepdim = true })),
    plain.compute(with(a.shape, axis, 1), function(at)
      return math.max(unpack(plain.line(a, axis, at)))
    end)
end

function links.others.to(x, a)
  return x:to(x.dtype == "f32" and "i32" or x.dtype == "i32" and "i64" or "f32"), a
end

-- Writes through a view of a copy, and goes on with the whole copy.
function links.others.write(x, a)
  x, a = x:clone(), plain.compute(a.shape, function(at)
    return plain.at(a, at)
  end)
  local view, part = links.views.slice(x, a, random(#a.shape))
  view, part = links.views.transpose(view, part, random(#a.shape))
  local name, y, b = links.pick({ "add", "mul", "maximum" }), broadcasting(part.shape, x.dtype)
  view[name .. "_"](view, y)
  plain.gather(part.shape, function(at)
    plain.cell(part, at).value = FORMULAS[name](plain.at(part, at), plain.at(b, at))
  end)
  return x, a
end

return links
