-- Cases of the elementwise operators, views, reductions, products and the operators that work on rows.
local case_list = require("gpuhost.selftest.case_list")

local list = case_list.new()
local case, typed, NIL = list.add, case_list.typed, case_list.NIL
local T, positive, nonzero = case_list.any, case_list.positive, case_list.nonzero
local mask, index, targets = case_list.mask, case_list.index, case_list.targets

local AWKWARD = { {}, { 0 }, { 1 }, { 31 }, { 3, 33 } }

---@param add fun(shape: integer[])
local function each_awkward(add)
  for _, shape in ipairs(AWKWARD) do
    add(shape)
  end
end

for op in ("neg abs square relu relu_squared exp sin cos tanh sigmoid"):gmatch("%S+") do
  each_awkward(function(shape)
    case("f", op, T(shape))
  end)
  case("i", op, T({ 33 }))
end
for op in ("log sqrt rsqrt"):gmatch("%S+") do
  each_awkward(function(shape)
    case("f", op, positive(shape))
  end)
  case("i", op, positive({ 33 }))
end
each_awkward(function(shape)
  case("f", "silu", T(shape))
  case("f", "gelu", T(shape))
  case("f", "gelu", T(shape), { approximate = "tanh" })
  case("fib", "clone", T(shape))
end)
for op in ("neg relu exp tanh sigmoid gelu silu contiguous"):gmatch("%S+") do
  case("f", op, T({ 1025 }))
end
case("fib", "logical_not", T({ 33 }))

for op in ("add sub mul maximum minimum eq ne lt le gt ge logical_and logical_or"):gmatch("%S+") do
  case("fi", op, T({ 3, 33 }), T({ 3, 33 }))
  case("fi", op, T({ 2, 1, 31 }), T({ 3, 1 }))
  case("f", op, T({ 0, 3 }), T({ 3 }))
  case("f", op, T({ 1 }), T({}))
  case("fi", op, T({ 33 }), 2)
  case("fi", op, T({ 31 }), 0.5)
  case(op == "sub" and "" or "b", op, T({ 33 }), T({ 33 }))
end
case("fi", "add", T({ 1025 }), T({ 1025 }))
case("fi", "sub", 3, T({ 33 }))
case("fi", "div", T({ 3, 33 }), nonzero({ 3, 33 }))
case("f", "div", T({ 2, 1, 31 }), nonzero({ 3, 1 }))
case("f", "div", T({ 1025 }), 3)
case("f", "div", 2, nonzero({ 33 }))
case("f", "div", T({ 0 }), nonzero({ 1 }))
case("f", "pow", positive({ 3, 33 }), T({ 33 }))
case("f", "pow", 1.5, T({ 31 }))
case("f", "pow", positive({ 33 }), -0.5)
for _, exponent in ipairs({ 0, 1, 2, 3 }) do
  case("fi", "pow", T({ 33 }), exponent)
end
case("i", "pow", T({ 33 }), index({ 33 }, 7))

-- Promotion between types.
for _, other in ipairs({ "f32", "bf16", "f16", "i32", "i64", "bool" }) do
  case("fib", "mul", T({ 5 }), typed(other, { 5 }))
  case("fib", "add", T({ 5 }), typed(other, {}))
  case("fib", "to", T({ 33 }), other)
end

for op in ("add_ sub_ mul_ maximum_ minimum_ eq_ ne_ lt_ le_ gt_ ge_ copy_"):gmatch("%S+") do
  case("fi", op, T({ 3, 33 }), T({ 33 }))
end
for op in ("neg_ relu_ exp_ tanh_ sigmoid_ gelu_ silu_ zero_"):gmatch("%S+") do
  case("f", op, T({ 2, 31 }))
end
case("f", "div_", T({ 3, 33 }), nonzero({ 3, 1 }))
case("f", "log_", positive({ 33 }))
case("f", "sqrt_", positive({ 33 }))
case("f", "pow_", T({ 33 }), 3)
case("fi", "clamp_", T({ 33 }), -1, 2)
case("fib", "fill_", T({ 3, 33 }), 3)
case("fib", "copy_", T({ 3, 31 }), typed("f32", { 3, 31 }))

case("fib", "where", mask({ 3, 33 }), T({ 3, 33 }), T({ 33 }))
case("f", "where", mask({ 1025 }), T({ 1 }), 0.5)
case("f", "where", mask({ 0 }), 2, T({ 0 }))
case("f", "where", mask({ 33 }), 0, -1e9)
case("fi", "masked_fill", T({ 3, 31 }), mask({ 31 }), -7)
case("fi", "clamp", T({ 3, 33 }), -1, 2)
case("f", "clamp", T({ 1025 }), 0.5)
case("f", "clamp", T({ 31 }), NIL, 0.25)
case("f", "clamp", T({ 3, 33 }), T({ 33 }), positive({ 3, 1 }))

for op in ("sum mean"):gmatch("%S+") do
  local domains = op == "sum" and "fib" or "f"
  for _, shape in ipairs({ {}, { 0 }, { 1 }, { 31, 33 }, { 1025 } }) do
    case(domains, op, T(shape))
  end
  for _, axes in ipairs({ 0, 1, -1, { 0, 2 }, { 1, 2 } }) do
    case(domains, op, T({ 3, 5, 33 }), axes)
  end
  case("f", op, T({ 31, 1, 9 }), 0, { keepdim = true })
  case("f", op, T({ 0, 9 }), 0)
  case("f", op, T({ 0, 9 }), 1)
  case("fi", op, T({ 5, 31 }), 1, { dtype = "f32" })
end
for op in ("max min argmax argmin"):gmatch("%S+") do
  for _, shape in ipairs({ {}, { 1 }, { 1025 } }) do
    case("fi", op, T(shape))
  end
  for axis = 0, 2 do
    case("fi", op, T({ 3, 5, 33 }), axis)
  end
  case("f", op, T({ 2, 31 }), -1, { keepdim = true })
  case("f", op, T({ 0, 31 }), 1)
end

case("fib", "reshape", T({ 3, 4, 5 }), { 6, -1 })
case("f", "reshape", T({ 0, 4 }), { 2, 0, 7 })
case("f", "view", T({ 3, 33 }), { 3, 3, 11 })
case("f", "flatten", T({ 2, 3, 5 }))
case("f", "flatten", T({ 2, 3, 5, 2 }), 1, -2)
case("f", "flatten", T({}))
case("fi", "transpose", T({ 2, 31, 3 }), 0, -1)
case("f", "t", T({ 31, 3 }))
case("f", "permute", T({ 2, 3, 5, 1 }), { 2, 0, 3, 1 })
case("f", "unsqueeze", T({ 2, 3 }), -1)
case("f", "squeeze", T({ 1, 3, 1 }))
case("f", "squeeze", T({ 1, 3, 1 }), 2)
case("f", "expand", T({ 3, 1 }), { 2, -1, 33 })
case("fib", "slice", T({ 3, 33 }), 1, 1, -1)
case("f", "slice", T({ 1025 }), 0, 3, 2000, 31)
case("f", "slice", T({ 3, 5 }), 0, 2, 1)
case("f", "slice", T({ 3, 5 }), 1)
case("fi", "select", T({ 3, 5, 2 }), 1, -1)
case("fib", "cat", { T({ 2, 31 }), T({ 2, 0 }), T({ 2, 1 }) }, -1)
case("f", "cat", { T({ 1, 33 }), typed("f32", { 2, 33 }) })
case("fi", "stack", { T({ 2, 5 }), T({ 2, 5 }), T({ 2, 5 }) }, 1)

for axis = 0, 2 do
  local shape = { 4, 3, 9 }
  case("fi", "index_select", T(shape), axis, index({ 7 }, shape[axis + 1]))
  local source = { unpack(shape) }
  source[axis + 1] = 7
  case("fi", "index_add", T(shape), axis, index({ 7 }, shape[axis + 1]), T(source))
end
case("fb", "index_select", T({ 33 }), 0, index({ 1025 }, 33))
case("f", "index_select", T({ 3, 5 }), 0, index({ 0 }, 3))
case("f", "index_add", T({ 3, 5 }), 0, index({ 0 }, 3), T({ 0, 5 }))
case("f", "index_add_", T({ 31 }), 0, index({ 33 }, 31), T({ 33 }))
case("f", "embedding", index({ 2, 5 }, 7), T({ 7, 33 }))
case("f", "embedding", index({ 1 }, 2), T({ 2, 1025 }))
case("f", "embedding", index({ 0 }, 3), T({ 3, 4 }))
case("f", "embedding", index({}, 3), T({ 3, 4 }))

for _, pair in ipairs({
  { { 31, 9 }, { 9, 33 } },
  { { 1, 1025 }, { 1025, 1 } },
  { { 33, 1 }, { 1, 31 } },
  { { 1, 1 }, { 1, 1 } },
  { { 0, 3 }, { 3, 4 } },
  { { 3, 0 }, { 0, 4 } },
  { { 0, 2, 3 }, { 3, 4 } },
  { { 33 }, { 33 } },
  { { 5 }, { 2, 5, 3 } },
  { { 2, 3, 5 }, { 5 } },
  { { 5 }, { 5, 3 } },
  { { 2, 3, 5 }, { 5, 7 } },
  { { 3, 5 }, { 2, 5, 7 } },
  { { 2, 1, 3, 5 }, { 3, 5, 4 } },
}) do
  case("f", "matmul", T(pair[1]), T(pair[2]))
end
case("f", "linear", T({ 2, 3, 33 }), T({ 31, 33 }), T({ 31 }))
case("f", "linear", T({ 5, 7 }), T({ 1, 7 }))
case("f", "linear", T({ 7 }), T({ 3, 7 }), T({ 3 }))
case("f", "linear", T({ 0, 7 }), T({ 3, 7 }), T({ 3 }))
case("f", "linear", T({ 2, 0 }), T({ 3, 0 }), T({ 3 }))

for _, shape in ipairs({ { 0, 3 }, { 2, 1 }, { 2, 31 }, { 2, 2, 33 }, { 1025 } }) do
  local width = { shape[#shape] }
  case("f", "softmax", T(shape), -1)
  case("f", "log_softmax", T(shape), -1)
  case("f", "layer_norm", T(shape), T(width), T(width))
  case("f", "rms_norm", T(shape), T(width), { eps = 0.01 })
end
case("f", "softmax", T({ 31, 3, 2 }), 0)
case("f", "log_softmax", T({ 2, 33, 3 }), 1)
case("f", "layer_norm", T({ 3, 33 }))
case("f", "layer_norm", T({ 3, 33 }), NIL, T({ 33 }), { eps = 0.5 })
case("f", "rms_norm", T({ 3, 33 }))

case("f", "rotary", T({ 2, 3, 2, 62 }), T({ 3, 1, 31 }), T({ 3, 1, 31 }))
case("f", "rotary", T({ 3, 66 }), T({ 3, 33 }), T({ 3, 33 }), { inverse = true })
case("f", "rotary", T({ 1, 2 }), T({ 1 }), T({ 1 }))
case("f", "rotary", T({ 0, 4 }), T({ 2 }), T({ 2 }))

local function attention(batch, heads, key_heads, queries, keys, depth, value_depth, options)
  case(
    "f",
    "attention",
    T({ batch, heads, queries, depth }),
    T({ batch, key_heads, keys, depth }),
    T({ batch, key_heads, keys, value_depth }),
    options
  )
end
attention(2, 2, 2, 5, 7, 8, 3, { scale = 0.125 })
attention(1, 1, 1, 1, 1, 1, 1, { causal = true })
attention(0, 2, 1, 3, 3, 4, 4, { causal = true })
attention(1, 2, 1, 0, 3, 4, 4, { causal = true })
attention(1, 4, 2, 33, 33, 4, 4, { causal = true, scale = 0.125 })
attention(1, 1, 1, 31, 31, 33, 2, { window = 3, scale = 0.0625 })
attention(1, 1, 1, 9, 9, 2, 2, { window = 0 })
attention(1, 2, 1, 3, 33, 4, 4, { window = 7, scale = 0.125 })
attention(1, 1, 1, 1025, 1025, 1, 2, { window = 300, scale = 0.25 })
attention(1, 1, 1, 65, 513, 2, 1, { scale = 0.25 })

for _, classes in ipairs({ 1, 31, 33, 1025 }) do
  case("f", "cross_entropy", T({ 2, classes }), index({ 2 }, classes))
end
case("f", "cross_entropy", T({ 0, 3 }), index({ 0 }, 3), { reduction = "sum" })
case("f", "cross_entropy", T({ 33 }), index({}, 33))
for _, reduction in ipairs({ "mean", "sum", "none" }) do
  case("f", "cross_entropy", T({ 2, 5, 9 }), targets({ 2, 5 }, 9), { ignore_index = -1, reduction = reduction })
end
case("f", "cross_entropy", T({ 7, 33 }), targets({ 7 }, 33), { ignore_index = -1, softcap = 15 })
case("f", "cross_entropy", T({ 7, 33 }), index({ 7 }, 33), { softcap = 1.5 })

-- Large enough for threads and every tiling. Their results are not kept, so of the tests only the full ones run them.
list.is_large = true
case("fi", "mul", T({ 257, 1, 129 }), T({ 5, 129 }))
case("f", "gelu", T({ 100003 }))
case("fi", "sum", T({ 3, 70001 }), 1)
case("fi", "sum", T({ 301, 1025 }), 0)
case("fi", "max", T({ 2, 70001 }), 1)
case("fi", "argmin", T({ 301, 1025 }), 0)
case("f", "matmul", T({ 9, 65, 33 }), T({ 9, 33, 67 }))
case("f", "linear", T({ 65, 9 }), T({ 8200, 9 }), T({ 8200 }))
case("f", "embedding", index({ 3, 211 }, 97), T({ 97, 129 }))
case("f", "softmax", T({ 67, 1025 }), -1)
case("f", "layer_norm", T({ 67, 1025 }), T({ 1025 }), T({ 1025 }))
case("f", "rms_norm", T({ 1025, 67 }), T({ 67 }))
case("f", "rotary", T({ 2, 129, 5, 64 }), T({ 129, 1, 32 }), T({ 129, 1, 32 }))
attention(2, 4, 2, 600, 600, 16, 16, { window = 256, scale = 0.0625 })
attention(1, 3, 3, 333, 777, 24, 40, { causal = true, scale = 0.0625 })
case("f", "cross_entropy", T({ 37, 4099 }), targets({ 37 }, 4099), { ignore_index = -1, softcap = 15 })

-- Whole packs of 16 bytes, for a GPU's fast variants, and reductions that it cuts into parts.
for op in ("add sub mul maximum minimum"):gmatch("%S+") do
  case("f", op, T({ 5, 24 }), T({ 24 }))
  case("f", op, T({ 5, 24 }), T({ 5, 1 }))
end
case("f", "add", T({ 4100 }), typed("f32", {}))
case("f", "to", T({ 4100 }), "f32")
for op in ("sum mean max argmin"):gmatch("%S+") do
  case("f", op, T({ 3, 40, 24 }), 1)
  case("f", op, T({ 3, 5, 24 }), 2)
  case("f", op, T({ 20003 }))
end
case("f", "sum", T({ 3, 5, 24 }), { 0, 2 })
case("f", "index_add", T({ 5, 3, 16 }), 0, index({ 40 }, 5), T({ 40, 3, 16 }))
case("f", "embedding", index({ 3, 50 }, 11), T({ 11, 72 }))
for _, width in ipairs({ 8, 264, 2056 }) do
  case("f", "softmax", T({ 9, width }), -1)
  case("f", "log_softmax", T({ 9, width }), -1)
  case("f", "layer_norm", T({ 9, width }), T({ width }), T({ width }))
  case("f", "rms_norm", T({ 9, width }), T({ width }))
  case("f", "cross_entropy", T({ 9, width }), targets({ 9 }, width), { ignore_index = -1, softcap = 15 })
end
case("f", "linear", T({ 3, 16, 264 }), T({ 40, 264 }), T({ 40 }))
case("f", "matmul", T({ 2, 3, 16, 24 }), T({ 2, 3, 24, 8 }))

-- Tiles of a transposing copy, a row with many sources, and logits far beyond their cap.
case("fib", "contiguous", T({ 33, 40 }))
case("f", "to", T({ 3, 300 }), "f32")
case("fi", "index_add", T({ 2, 40 }), 0, index({ 200 }, 2), T({ 200, 40 }))
case("f", "cross_entropy", T({ 9, 40 }), index({ 9 }, 40), { softcap = 0.5 })

return list.cases
