-- Every operator with every mix of tensors, 0-d tensors and plain numbers, in every type.
-- tests/reference/make_mixed_fixtures.py gives PyTorch's answers.
local tables = require("gpuhost.base.tables")

local DTYPES = { "f32", "bf16", "f16", "i32", "i64", "bool" }
-- For the first, second and third operand. 0.1 differs from type to type, and bf16 cannot hold 257.
local FLOATS = { { -1.5, 0, 0.1, 256 }, { 2, -0.5, 0.1, 3 }, { 1, 2, 0.5, 4 } }
local INTEGERS = { { -2, 0, 1, 257 }, { 2, -1, 1, 3 }, { 1, 2, 0, 4 } }
local BOOLS = { { 1, 0, 1, 0 }, { 1, 1, 0, 0 }, { 0, 1, 1, 0 } }
local NUMBERS = { 0, 2, -3, 0.1, -3e9, true }
local LAST_NUMBERS = { 0, 2, -3, 0.7, -3e9, true } -- Whether two bounds of 0.1 tie would hang on their types.

local function tensor(dtype, place, shape)
  local values = (dtype == "bool" and BOOLS or dtype:match("^i") and INTEGERS or FLOATS)[place]
  local first, count = #shape == 0 and 3 or 1, 1
  for _, size in ipairs(shape) do
    count = count * size
  end
  return { dtype = dtype, shape = shape, values = { unpack(values, first, first + count - 1) } }
end

local function typed(place, shape)
  return tables.map(DTYPES, function(dtype)
    return tensor(dtype, place, shape)
  end)
end

local function tensors(place)
  return tables.join(typed(place, { 4 }), typed(place, {}))
end

local function operands(place)
  return tables.join(tensors(place), place == 3 and LAST_NUMBERS or NUMBERS)
end

-- For operators that need axes: one 0-d tensor and one number are enough to see them refused.
local function shaped(place, shape)
  return tables.join(typed(place, shape), { tensor("f32", place, {}), 2 })
end

local function indices(values)
  local all = shaped(3, { #values })
  for _, index in ipairs(all) do
    if type(index) == "table" and #index.shape == 1 then
      index.values = values
    end
  end
  return all
end

local cases, by_op = {}, {}

-- Adds a call for each way of taking one argument from each list.
local function add(names, ...)
  local calls = { {} }
  for _, choices in ipairs({ ... }) do
    local longer = {}
    for _, call in ipairs(calls) do
      for _, choice in ipairs(choices) do
        longer[#longer + 1] = tables.join(call, { choice })
      end
    end
    calls = longer
  end
  for op in names:gmatch("%S+") do
    if not by_op[op] then
      by_op[op] = { op = op, calls = {} }
      cases[#cases + 1] = by_op[op]
    end
    by_op[op].calls = tables.join(by_op[op].calls, calls)
  end
end

local function in_place(names)
  return (names:gsub("%S+", "%0_"))
end

local UNARY = "neg abs square relu relu_squared exp log sqrt rsqrt sin cos tanh sigmoid silu gelu logical_not floor"
local BINARY = "add sub mul div pow maximum minimum eq ne lt le gt ge logical_and logical_or remainder floor_divide"
local NIL, MASKS = { is_nil = true }, { tensor("bool", 1, { 4 }), tensor("bool", 1, {}) }

add(UNARY .. " clone contiguous flatten squeeze t zero_ " .. in_place(UNARY), tensors(1))
add(BINARY, tensors(1), operands(2))
add(BINARY, NUMBERS, tensors(2))
add(in_place(BINARY) .. " fill_", tensors(1), operands(2))
add("copy_", tensors(1), tensors(2))
add("clamp clamp_", tensors(1), tables.join(operands(2), { NIL }), tables.join(operands(3), { NIL }))
add("where", MASKS, operands(2), operands(3))
add("where", shaped(1, { 4 }), { 1 }, { 0 })
add("masked_fill", typed(2, { 4 }), MASKS, NUMBERS)
add("masked_fill", typed(2, {}), { MASKS[2] }, NUMBERS)
add("full_like", tensors(1), NUMBERS)
add("to", tensors(1), DTYPES)
add("sum mean max min argmax argmin sort var", tensors(1))
add("sum mean max min argmax argmin unsqueeze cumsum", tensors(1), { 0 })
add("reshape view expand", tensors(1), { { 1, -1 } })
add("softmax log_softmax", typed(2, { 4 }), { 0 })
add("select", tensors(1), { 0 }, { 1 })
add("slice", tensors(1), { 0 }, { 1 }, { 3 })
add("transpose", typed(1, { 2, 2 }), { 0 }, { 1 })
add("permute", typed(1, { 2, 2 }), { { 1, 0 } })
for _, first in ipairs(operands(1)) do
  for _, second in ipairs(operands(2)) do
    add("cat stack", { { first, second } })
  end
end
add("matmul", shaped(2, { 2, 2 }), shaped(3, { 2, 2 }))
add("linear", shaped(2, { 2, 2 }), shaped(3, { 2, 2 }), shaped(1, { 2 }))
add("layer_norm", shaped(2, { 4 }), shaped(3, { 4 }), shaped(2, { 4 }))
add("rms_norm", shaped(2, { 4 }), shaped(3, { 4 }))
add("weighted_sum", tables.join(typed(3, {}), { 0.5 }), typed(2, { 4 }), { 2 }, { tensor("bf16", 3, { 4 }) })
add("weighted_sum_rms_norm", typed(1, {}), { tensor("f32", 2, { 4 }) }, { 2 }, typed(3, { 4 }))
add("rotary rotary_rms_norm", shaped(2, { 4 }), shaped(3, { 2 }), shaped(2, { 2 }))
add("attention", shaped(2, { 1, 1, 2, 2 }), shaped(3, { 1, 1, 2, 2 }), shaped(2, { 1, 1, 2, 2 }))
add("cross_entropy", shaped(2, { 2, 2 }), indices({ 1, 0 }))
add("embedding", indices({ 1, 0 }), shaped(2, { 2, 2 }))
add("index_select gather", shaped(1, { 4 }), { 0 }, indices({ 1, 0 }))
add("index_add index_add_", shaped(2, { 4 }), { 0 }, indices({ 1, 1 }), shaped(3, { 2 }))
for _, name in ipairs({ "scatter", "scatter_add", "index_copy" }) do
  add(name .. " " .. in_place(name), shaped(2, { 4 }), { 0 }, indices({ 3, 1 }), shaped(3, { 2 }))
end
add("scatter scatter_", typed(2, { 4 }), { 0 }, { tensor("i64", 3, { 2 }) }, NUMBERS)
add("topk", typed(1, { 4 }), { 2 })
add("pad", tensors(1), { { 1, -1 } }, NUMBERS)
add("channels_last", shaped(1, { 1, 2, 1, 2 }))
add("conv2d", shaped(2, { 1, 1, 2, 2 }), shaped(3, { 2, 1, 1, 2 }), shaped(1, { 2 }))
add("max_pool2d avg_pool2d", shaped(2, { 1, 1, 2, 2 }), { 2 })
add("batch_norm", shaped(2, { 2, 2 }), { NIL }, { NIL }, shaped(3, { 2 }), shaped(2, { 2 }), { { training = true } })

return cases
