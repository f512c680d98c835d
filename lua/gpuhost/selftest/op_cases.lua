-- The one list of operator cases. The tests compare each with PyTorch in f64, and the self-test a GPU with the CPU.

---@type gpuhost.OpCase[]
local op_cases = {}

for _, family in ipairs({ "basic", "fused", "ordering", "vision" }) do
  for _, case in ipairs(require("gpuhost.selftest.cases." .. family)) do
    case.family = family
    table.insert(op_cases, case)
  end
end

return op_cases
