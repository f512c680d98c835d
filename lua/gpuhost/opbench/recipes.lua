-- Sensible arguments for each operator, from a shape or two.
local tables = require("gpuhost.base.tables")

local recipes = {}

---@class gpuhost.Recipe
---@field shape string the default
---@field rank? integer the fewest axes that the first shape may have, if more than one
---@field dtype? string the default, if not f32
---@field tensors fun(...: integer[]): gpuhost.Input[] takes the shapes, and derives those that are left out
---@field args? any[]|fun(shape: integer[]): any[] the plain arguments that follow
---@field kwargs? table<string, any>

local SQUARE, IMAGES = "2048x2048", "16x64x56x56"

---A tensor; without a dtype, it has the case's.
---@param shape integer[]
---@param dtype? string
---@return gpuhost.Input
local function of(shape, dtype)
  return { shape = shape, dtype = dtype }
end

---A tensor that models do not train.
---@param shape integer[]
---@return gpuhost.Input
local function fixed(shape)
  return { shape = shape, requires_grad = false }
end

---@param shape integer[]
---@return integer[]
local function transposed(shape)
  local swapped, rank = tables.join(shape), #shape
  if rank > 1 then
    swapped[rank - 1], swapped[rank] = shape[rank], shape[rank - 1]
  end
  return swapped
end

---@param shape integer[]
---@return integer[]
local function leading(shape)
  return { unpack(shape, 1, #shape - 1) }
end

local function one(x)
  return { of(x) }
end

local function two(a, b)
  return { of(a), of(b or a) }
end

local function product(a, b)
  return { of(a), of(b or transposed(a)) }
end

local function product_and_bias(a, b, c)
  return c and { of(a), of(b), of(c) } or { of({ (b or transposed(a))[#(b or a)] }), unpack(product(a, b)) }
end

local function joined(...)
  local parts = tables.map({ ... }, of)
  parts[2] = parts[2] or of((...))
  return { { items = parts } }
end

---@type table<string, gpuhost.Recipe>
local RECIPES = {}

---@param names string
---@param recipe table a gpuhost.Recipe, by default of one square tensor
local function define(names, recipe)
  for name in names:gmatch("%S+") do
    RECIPES[name] = tables.merge({ shape = SQUARE, tensors = one }, recipe)
  end
end

define("neg abs square sqrt rsqrt exp log sin cos tanh sigmoid relu relu_squared silu gelu", {})
define("clone zero uniform normal softmax log_softmax sum mean max min flatten squeeze t", {})
define("add sub mul div remainder floor_divide pow minimum maximum eq ne lt le gt ge copy", { tensors = two })
define("logical_and logical_or", { tensors = two, dtype = "bool" })
define("logical_not", { dtype = "bool" })
define("clamp", { args = { 0.25, 0.75 } })
define("fill", { args = { 1 } })
define("topk multinomial", { args = { 1 } })
define("pad", { args = { { 1, 1 } } })
define("argmax argmin cumsum", { args = { -1 } })
define("to", { args = { "f16" } })
define("item", { shape = "1" })
define("tolist", { shape = "64x64" })
define("cat stack", { tensors = joined })
define("view reshape", { args = { { -1 } } })
define("unsqueeze", { args = { 0 } })
define("transpose", { args = { 0, -1 } })
define("select", { args = { 0, 0 } })
define("slice", { args = { 0, 0, 1 } })
define("split", {
  args = function(x)
    return { math.ceil(x[1] / 2) }
  end,
})
define("expand", {
  args = function(x)
    return { tables.join({ 2 }, x) }
  end,
})
define("permute", {
  args = function(x)
    local reversed = {}
    for axis = 1, #x do
      reversed[axis] = #x - axis
    end
    return { reversed }
  end,
})
define("contiguous", {
  rank = 2,
  tensors = function(x)
    return { { shape = x, is_transposed = true } } -- Otherwise there would be nothing to do.
  end,
})
define("where", {
  tensors = function(condition, a, b)
    return { of(condition, "bool"), of(a or condition), of(b or a or condition) }
  end,
})
define("masked_fill", {
  args = { 0 },
  tensors = function(x, mask)
    return { of(x), of(mask or x, "bool") }
  end,
})
define("matmul mm", { shape = "1024x1024,1024x1024", tensors = product })
define("bmm", { shape = "16x256x256,16x256x256", tensors = product })
define("addmm", { shape = "1024x1024,1024x1024", tensors = product_and_bias })
define("baddbmm", { shape = "16x256x256,16x256x256", tensors = product_and_bias })
define("linear", {
  shape = "1024x1024,1024x1024",
  tensors = function(x, weight, bias)
    return { of(x), of(weight or { x[#x], x[#x] }), bias and of(bias) }
  end,
})
define("layer_norm", {
  tensors = function(x, weight, bias)
    return { of(x), of(weight or { x[#x] }), of(bias or { x[#x] }) }
  end,
})
define("rms_norm", {
  tensors = function(x, weight)
    return { of(x), of(weight or { x[#x] }) }
  end,
})
define("weighted_sum weighted_sum_rms_norm", {
  tensors = function(x, y)
    return { of({}), of(x), of({}), of(y or x) }
  end,
})
define("rotary rotary_rms_norm", {
  shape = "4x8x1024x128",
  rank = 2,
  tensors = function(x, cos, sin)
    cos = cos or { x[#x - 1], math.floor(x[#x] / 2) }
    return { of(x), fixed(cos), fixed(sin or cos) }
  end,
})
local function attending(q, k, v)
  return { of(q), of(k or q), of(v or k or q) }
end
define("attention", { shape = "2x8x512x64", rank = 4, tensors = attending, kwargs = { causal = true } })
define("scaled_dot_product_attention", { shape = "2x8x512x64", rank = 4, tensors = attending })
define("cross_entropy", {
  shape = "512x16384",
  tensors = function(logits, targets)
    return { of(logits), of(targets or leading(logits), "i64") }
  end,
})
define("embedding", {
  shape = "8x1024,16384x512",
  tensors = function(ids, weight)
    return { of(ids, "i64"), of(weight or { 16384, 512 }) }
  end,
})
define("index_select", {
  tensors = function(x, index)
    return { of(x), { value = 0 }, of(index or { x[1] }, "i64") }
  end,
})
define("gather", {
  tensors = function(x, index)
    return { of(x), { value = 0 }, of(index or x, "i64") }
  end,
})
define("scatter scatter_add", {
  tensors = function(x, index, source)
    return { of(x), { value = 0 }, of(index or x, "i64"), of(source or index or x) }
  end,
})
define("index_add index_copy", {
  tensors = function(x, index, source)
    index = index or { x[1] }
    return { of(x), { value = 0 }, of(index, "i64"), of(source or { index[1], unpack(x, 2) }) }
  end,
})

define("channels_last", { shape = IMAGES, rank = 4 })
define("max_pool2d avg_pool2d", { shape = IMAGES, rank = 4, args = { 2 } })
define("conv2d", {
  shape = IMAGES,
  rank = 4,
  kwargs = { padding = 1 },
  tensors = function(x, weight, bias)
    return { of(x), of(weight or { x[2], x[2], 3, 3 }), bias and of(bias) }
  end,
})
define("batch_norm", {
  shape = IMAGES,
  rank = 2,
  kwargs = { training = true },
  tensors = function(x)
    return { of(x), fixed({ x[2] }), fixed({ x[2] }), of({ x[2] }), of({ x[2] }) }
  end,
})

---For a user's own operator: one tensor for each shape.
---@type gpuhost.Recipe
local GENERIC = {
  shape = SQUARE,
  tensors = function(...)
    return tables.map({ ... }, of)
  end,
}

---An operator's recipe, which its in-place form shares.
---@param name string? nil for a config's own operator
---@return gpuhost.Recipe
function recipes.find(name)
  return name and RECIPES[name:gsub("_$", "")] or GENERIC
end

return recipes
