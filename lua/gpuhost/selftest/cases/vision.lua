-- Cases of convolution, pooling and batch norm.
local case_list = require("gpuhost.selftest.case_list")

local list = case_list.new()
local case, T, positive, NIL = list.add, case_list.any, case_list.positive, case_list.NIL

case("fi", "channels_last", T({ 2, 3, 2, 5 }))

case("f", "conv2d", T({ 2, 3, 6, 5 }), T({ 4, 3, 3, 3 }), T({ 4 }), { padding = 1 })
case("f", "conv2d", T({ 1, 3, 9, 8 }), T({ 2, 3, 7, 7 }), { stride = 2, padding = 3 })
case("f", "conv2d", T({ 2, 17, 3, 4 }), T({ 8, 17, 1, 1 }), NIL, { stride = 2 })
case(
  "f",
  "conv2d",
  T({ 1, 2, 7, 9 }),
  T({ 3, 2, 2, 3 }),
  { stride = { 2, 1 }, padding = { 0, 3 }, dilation = { 3, 2 } }
)
case("f", "conv2d", T({ 2, 4, 4, 4 }), T({ 6, 2, 3, 3 }), T({ 6 }), { groups = 2 })
case("f", "conv2d", T({ 1, 8, 5, 4 }), T({ 8, 1, 3, 3 }), { groups = 8, stride = 2, padding = 1 })
case("f", "conv2d", T({ 1, 2, 2, 2 }), T({ 2, 2, 1, 1 }), T({ 2 }), { padding = 2 })
case("f", "conv2d", T({ 2, 3, 3, 2 }), T({ 2, 3, 3, 3 }), { stride = { 2, 3 }, padding = 1 })
case("f", "conv2d", T({ 1, 1, 5, 33 }), T({ 2, 1, 3, 3 }), { dilation = 2 })
case("f", "conv2d", T({ 3, 2, 6, 6 }), T({ 5, 2, 1, 1 }), { stride = 2 })
case("f", "conv2d", T({ 1, 3, 3 }), T({ 1, 1, 3, 3 }), T({ 1 }))
case("f", "conv2d", T({ 0, 2, 3, 3 }), T({ 3, 2, 2, 2 }), T({ 3 }))

for _, op in ipairs({ "max_pool2d", "avg_pool2d" }) do
  case("f", op, T({ 2, 3, 5, 4 }), 2)
  case("f", op, T({ 1, 8, 6, 5 }), 3, { stride = 2, padding = 1 })
  case("f", op, T({ 1, 33, 3, 4 }), { 2, 3 }, { stride = 1, padding = { 1, 0 } })
  case("f", op, T({ 1, 7, 8 }), 2, { stride = { 3, 4 } })
  case("f", op, T({ 2, 16, 3, 3 }), 3)
  case("f", op, T({ 0, 2, 2, 2 }), 2)
end

local TRAINING = { training = true }
case("f", "batch_norm", T({ 2, 3, 5, 4 }), NIL, NIL, T({ 3 }), T({ 3 }), TRAINING)
case("f", "batch_norm", T({ 3, 8, 2, 3 }), T({ 8 }), positive({ 8 }), T({ 8 }), NIL, { training = true, eps = 0.5 })
case("f", "batch_norm", T({ 5, 33 }), TRAINING)
case("f", "batch_norm", T({ 2, 1, 17 }), NIL, NIL, NIL, T({ 1 }), TRAINING)
case("f", "batch_norm", T({ 2, 16, 3, 2 }), T({ 16 }), positive({ 16 }), T({ 16 }), T({ 16 }))
case("f", "batch_norm", T({ 1, 2, 2, 3, 3 }), T({ 2 }), positive({ 2 }))
case("f", "batch_norm", T({ 1, 3, 1, 1 }), T({ 3 }), positive({ 3 }), T({ 3 }))

list.is_large = true
case("f", "conv2d", T({ 2, 32, 15, 14 }), T({ 48, 32, 3, 3 }), T({ 48 }), { padding = 1 })
case("f", "conv2d", T({ 2, 3, 32, 32 }), T({ 64, 3, 7, 7 }), { stride = 2, padding = 3 })
case("f", "max_pool2d", T({ 2, 40, 23, 24 }), 3, { stride = 2, padding = 1 })
case("f", "avg_pool2d", T({ 2, 40, 23, 24 }), 3, { stride = 2, padding = 1 })
case("f", "batch_norm", T({ 3, 8, 40, 41 }), NIL, NIL, T({ 8 }), T({ 8 }), TRAINING)
case("f", "batch_norm", T({ 3, 1040, 2, 2 }), NIL, NIL, T({ 1040 }), T({ 1040 }), TRAINING)

return list.cases
