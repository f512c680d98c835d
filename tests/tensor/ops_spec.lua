local gh = require("gpuhost")
local op_cases = require("gpuhost.selftest.op_cases")
local op_inputs = require("gpuhost.selftest.op_inputs")
local t = require("tests.support")
local tolerances = require("gpuhost.selftest.tolerances")

-- The full tests point this at a fresh folder that has the large cases too.
local all_cases = os.getenv("GPUHOST_OP_FIXTURES")
local files = {}
for _, case in ipairs(op_cases) do
  local family = case.family
  files[family] = files[family] or { gh.load(("%s/%s.safetensors"):format(all_cases or "tests/fixtures/ops", family)) }
end

local function expectations(case)
  local fixtures, descriptions = unpack(files[case.family])
  local description = assert(descriptions[case.id], "no fixture: run tests/reference/make_op_fixtures.py")
  local values, parts, types, at = t.numbers(fixtures[case.id]), {}, {}, 0
  for dtype in description:match("^[^;]*"):gmatch("%S+") do
    types[#types + 1] = dtype
  end
  for name, shape in description:gmatch(";(%w+)=([%dx]*)") do
    local count = 1
    for size in shape:gmatch("%d+") do
      count = count * tonumber(size)
    end
    parts[name] = { shape = shape, values = {} }
    for i = 1, count do
      parts[name].values[i] = values[at + i]
    end
    at = at + count
  end
  return parts, types
end

local function check_part(got, expected, tolerance, label)
  assert(got, label .. " is missing")
  assert.equal(expected.shape, table.concat(got:shape(), "x"), label)
  t.all_close(got, expected.values, tolerance, label)
end

local function check_case(case, dtype, layout, expected, result_dtype)
  local inputs, label = {}, dtype .. ", " .. layout .. ", "
  local arrange = op_inputs.layouts_of(case)[layout]
  local results = {
    gh.ops[case.op](op_inputs.arguments(case, dtype, function(input)
      local has_gradient = expected["grad" .. #inputs] ~= nil
      inputs[#inputs + 1] = arrange(input):requires_grad_(has_gradient)
      return inputs[#inputs]
    end)),
  }
  assert.equal(result_dtype, results[1].dtype, label .. "result type")
  assert.is_nil(expected["result" .. #results])
  for i, result in ipairs(results) do
    check_part(result, expected["result" .. i - 1], tolerances.result(case.op, result), label .. "result " .. i)
  end
  if case.op:match("_$") then
    assert.equal(inputs[1], results[1])
  end

  for i, input in ipairs(inputs) do
    if input.requires_grad then
      if not input.grad then
        results[1]:backward({ grad = arrange(op_inputs.upstream(case, results[1])) })
      end
      assert.equal(input.dtype, input.grad.dtype)
      check_part(
        input.grad,
        expected["grad" .. i - 1],
        tolerances.gradient(dtype, input.dtype, result_dtype),
        label .. "gradient " .. i
      )
    end
  end
end

describe("against PyTorch in f64:", function()
  for _, case in ipairs(op_cases) do
    if all_cases or not case.is_large then
      it(case.id, function()
        local expected, result_dtypes = expectations(case)
        for i, dtype in ipairs(case.dtypes) do
          for layout in pairs(op_inputs.layouts_of(case)) do
            gh.scope(check_case, case, dtype, layout, expected, result_dtypes[i])
          end
        end
      end)
    end
  end

  it("every operator that computes has a case", function()
    local is_covered = { item = true, tolist = true, split = true }
    for _, draws in ipairs({ "uniform_", "normal_", "multinomial", "dropout" }) do -- These have specs of their own.
      is_covered[draws] = true
    end
    for _, case in ipairs(op_cases) do
      is_covered[case.op], is_covered[case.op .. "_"] = true, true
    end
    for name in pairs(gh.ops) do
      assert(is_covered[name] or name:match("^spec_"), name .. " has no case")
    end
  end)
end)
