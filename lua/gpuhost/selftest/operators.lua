-- Checks of every operator case and its gradients against the CPU, in every type and layout.
local expect = require("gpuhost.selftest.expect")
local gh = require("gpuhost")
local op_cases = require("gpuhost.selftest.op_cases")
local op_inputs = require("gpuhost.selftest.op_inputs")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local tolerances = require("gpuhost.selftest.tolerances")

local LARGE_LAYOUTS = { contiguous = true, reversed_axes = true, channels_last = true }
local MOST_KEYS_IN_ALL_LAYOUTS = 512

---Attention by matmul copies its operands into one layout first, so only its short cases try the others.
---@param case gpuhost.OpCase
---@param layout string
---@return boolean
local function is_tried(case, layout)
  if case.op == "attention" and case.args[2].shape[3] > MOST_KEYS_IN_ALL_LAYOUTS then
    return layout == "contiguous"
  end
  return not case.is_large or LARGE_LAYOUTS[layout] == true
end

---@param case gpuhost.OpCase
---@param dtype gpuhost.Dtype
---@param layout string
---@param device string
---@return gpuhost.Tensor[] results
---@return gpuhost.Tensor[] inputs with their gradients
local function run(case, dtype, layout, device)
  local arrange, inputs, is_in_place = op_inputs.layouts_of(case)[layout], {}, case.op:match("_$")
  local results = {
    gh.ops[case.op](op_inputs.arguments(case, dtype, function(input)
      local is_table = case.op:find("^rotary") and #inputs > 0
        or case.op == "batch_norm" and #inputs > 0 and #inputs < 3 and case.args[2].input ~= nil
      inputs[#inputs + 1] =
        arrange(input):requires_grad_(tensor.is_float(input.dtype) and not is_in_place and not is_table)
      return inputs[#inputs]
    end, device)),
  }
  local last = results[#results].requires_grad and results[#results] or results[1] -- A later one comes from the first.
  if last.requires_grad then
    last:backward({ grad = arrange(op_inputs.upstream(case, last)) })
  end
  return results, inputs
end

---Errors add up: both sides may be off by their tolerance, in opposite directions.
---@param tolerance gpuhost.Tolerance
---@param other gpuhost.Tolerance
---@return gpuhost.Tolerance
local function joint(tolerance, other)
  local sum = {}
  for key, value in pairs(tolerance) do
    sum[key] = value + (other[key] or 0)
  end
  return sum
end

---@param case gpuhost.OpCase
---@param dtype gpuhost.Dtype
local function check_case(case, dtype)
  local expected, expected_inputs = run(case, dtype, "contiguous", "cpu")
  for _, layout in ipairs(tables.sorted_keys(op_inputs.layouts_of(case))) do
    gh.scope(function()
      if not is_tried(case, layout) then
        return
      end
      local results, inputs = run(case, dtype, layout, gh.device().name)
      local label = ("%s in %s, %s, "):format(case.id, dtype, layout)
      for i, wanted in ipairs(expected) do
        local tolerance = joint(tolerances.result(case.op, results[i]), tolerances.result(case.op, wanted))
        if case.op == "linear" then -- cuBLASLt may round the product before it adds the bias.
          tolerance = joint(tolerance, tolerances.extra_rounding(wanted.dtype))
        end
        expect.close(results[i], wanted, tolerance, label .. "result " .. i)
      end
      for i, input in ipairs(expected_inputs) do
        if input.grad then
          local tolerance = tolerances.gradient(dtype, input.dtype, expected[1].dtype)
          expect.close(inputs[i].grad, input.grad, joint(tolerance, tolerance), label .. "gradient " .. i)
        end
      end
    end)
  end
end

---@type gpuhost.SelfCheck[]
local checks = {}
local by_name = {}
for _, case in ipairs(op_cases) do
  local name = "operator " .. case.op:gsub("_$", "")
  if not by_name[name] then
    by_name[name] = { name = name, attention = "matmul", parts = {} }
    checks[#checks + 1] = by_name[name]
  end
  for _, dtype in ipairs(case.dtypes) do
    table.insert(by_name[name].parts, function()
      check_case(case, dtype)
    end)
  end
end

return checks
