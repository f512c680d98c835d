-- Cases of the operators that do the work of several.
local case_list = require("gpuhost.selftest.case_list")

local list = case_list.new()
local case, T, typed = list.add, case_list.any, case_list.typed

case("f", "rotary_rms_norm", T({ 2, 3, 2, 32 }), T({ 3, 1, 16 }), T({ 3, 1, 16 }), { inverse = true, gain = 1.25 })
case("f", "rotary_rms_norm", T({ 3, 66 }), T({ 3, 33 }), T({ 3, 33 }), { eps = 0.5 })
case("f", "rotary_rms_norm", T({ 0, 4 }), T({ 2 }), T({ 2 }))

for _, op in ipairs({ "weighted_sum", "weighted_sum_rms_norm" }) do
  case("f", op, typed("f32", {}), T({ 3, 33 }), typed("f32", {}), T({ 3, 33 }))
  case("f", op, 1, T({ 2, 3, 16 }), T({ 2, 3, 1 }), T({ 2, 3, 16 }))
  case("f", op, T({ 3, 1 }), T({ 2, 3, 5 }), -0.5, T({ 2, 3, 5 }))
end

list.is_large = true
case("f", "rotary_rms_norm", T({ 2, 1200 }), T({ 600 }), T({ 600 }))
case("f", "weighted_sum_rms_norm", T({}), T({ 3, 2056 }), T({ 3, 1 }), T({ 3, 2056 }), { eps = 0.5 })

return list.cases
