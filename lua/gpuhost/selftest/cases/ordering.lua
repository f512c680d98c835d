-- Cases of the operators that sort, scan and move single elements by index, and of division, var and pad.
local case_list = require("gpuhost.selftest.case_list")

local list = case_list.new()
local case, NIL = list.add, case_list.NIL
local T, nonzero, rounded, index = case_list.any, case_list.nonzero, case_list.rounded, case_list.index

for _, shape in ipairs({ {}, { 0 }, { 1 }, { 3, 33 } }) do
  case("f", "sort", T(shape))
  case("f", "cumsum", T(shape), -1)
  case("f", "floor", T(shape))
end
case("fib", "sort", rounded({ 2, 9, 3 }), 1, { descending = true })
case("fi", "sort", T({ 300 }), 0)
case("fib", "topk", rounded({ 5, 8 }), 2)
case("fi", "topk", T({ 40, 3 }), 12, 0, { largest = false })
case("f", "topk", T({ 3, 4 }), 0)
case("f", "topk", T({ 700 }), 9)
case("fib", "cumsum", T({ 2, 5, 9 }), 1)
case("fi", "cumsum", T({ 2, 70 }), 1)

case("fib", "gather", T({ 3, 7 }), 1, index({ 3, 9 }, 7))
case("f", "gather", T({ 3, 4, 5 }), 1, index({ 2, 6, 4 }, 4))
case("f", "gather", T({ 5, 2 }), 0, index({ 40, 2 }, 5))
case("f", "gather", T({ 3, 4 }), 1, index({ 3, 0 }, 4))
case("f", "gather", T({}), 0, index({}, 1))
for _, op in ipairs({ "scatter", "scatter_add" }) do
  case("fib", op, T({ 3, 7 }), -1, index({ 3, 5 }, 7), T({ 3, 5 }))
  case("f", op, T({ 3, 4, 5 }), 1, index({ 2, 6, 4 }, 4), T({ 2, 6, 4 }))
  case("fi", op, T({ 9, 2 }), 0, index({ 40, 2 }, 9), T({ 40, 2 }))
  case("f", op, T({ 3, 4 }), 0, index({ 0, 4 }, 3), T({ 0, 4 }))
  case("f", op, T({}), 0, index({}, 1), T({}))
  case("f", op .. "_", T({ 4, 3 }), 0, index({ 2, 2 }, 4), T({ 5, 3 }))
end
case("fib", "scatter", T({ 3, 7 }), 1, index({ 3, 4 }, 7), 1)
case("fib", "index_copy", T({ 2, 3, 7, 9 }), 2, index({ 4 }, 7), T({ 2, 3, 4, 9 }))
case("fi", "index_copy", T({ 3, 7 }), -1, index({ 40 }, 7), T({ 3, 40 }))
case("f", "index_copy", T({ 5 }), 0, index({ 2 }, 5), T({ 2 }))
case("f", "index_copy", T({ 3, 2 }), 0, index({ 0 }, 3), T({ 0, 2 }))
case("f", "index_copy_", T({ 1, 2, 5, 16 }), 2, index({ 1 }, 5), T({ 1, 2, 1, 16 }))

for _, op in ipairs({ "remainder", "floor_divide" }) do
  case("fi", op, T({ 3, 33 }), nonzero({ 33 }))
  case("fi", op, T({ 33 }), -3)
  case("fi", op, T({ 31 }), 0.75)
  case("fi", op, 5, nonzero({ 33 }))
end
case("i", "floor", T({ 33 }))

case("f", "var", T({ 3, 33 }))
case("f", "var", T({ 3, 33 }), -1, { correction = 0, keepdim = true })
case("f", "var", T({ 5, 16 }), 0)
case("f", "var", T({ 3, 2, 5 }), { 0, 2 }, { correction = 2 })
case("f", "var", T({}), NIL, { correction = 0 })

case("fib", "pad", T({ 2, 3, 4 }), { 1, 2, 0, 1 }, 1)
case("f", "pad", T({ 4, 5 }), { -1, 2, 3, -2 })
case("f", "pad", T({ 2, 0 }), { 1, 1 }, -0.5)
case("f", "pad", T({ 2, 3 }), { -1, -2 })

list.is_large = true
case("fi", "sort", T({ 8201 }), -1, { descending = true })
case("f", "sort", rounded({ 2049, 3 }), 0)
case("fi", "topk", T({ 33001 }), 50)
case("f", "topk", rounded({ 9001 }), 2500, 0, { largest = false })
case("f", "topk", T({ 70, 64 }), 8)
case("fi", "cumsum", T({ 2, 9001 }), 1)
case("f", "cumsum", T({ 70, 1030 }), 0)
case("f", "gather", T({ 9, 1100 }), 0, index({ 30, 1100 }, 9))
case("f", "scatter", T({ 2, 3000 }), 1, index({ 2, 5000 }, 3000), T({ 2, 5000 }))
case("fi", "scatter_add", T({ 2, 700 }), 1, index({ 2, 2100 }, 700), T({ 2, 2100 }))
case("f", "index_copy", T({ 2, 9, 1104 }), 1, index({ 8 }, 9), T({ 2, 8, 1104 }))
case("f", "index_copy", T({ 900 }), 0, index({ 1025 }, 900), T({ 1025 }))
case("f", "index_copy", T({ 9000 }), 0, index({ 16385 }, 9000), T({ 16385 }))
case("f", "var", T({ 2, 40001 }), 1)
case("f", "var", T({ 1100, 40 }), 0)

return list.cases
