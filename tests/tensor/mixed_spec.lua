local cases = require("tests.support.mixed_cases")
local gh = require("gpuhost")
local json = require("gpuhost.base.json")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")
local tolerances = require("gpuhost.selftest.tolerances")

-- The full tests point this at a fresh file.
local outcomes, numbers_of = {}, {}
for line in io.lines(os.getenv("GPUHOST_MIXED_FIXTURES") or "tests/fixtures/mixed.txt") do
  local op, numbers = line:match("^([%w_]+): (.*)")
  if op then
    numbers_of[op] = numbers
  else
    outcomes[#outcomes + 1] = line
  end
end

local function numbers_in(text)
  local numbers = {}
  for word in text:gmatch("%S+") do
    numbers[#numbers + 1] = assert(tonumber(word))
  end
  return numbers
end

local ULP = { f32 = 2 ^ -20, bf16 = 2 ^ -7, f16 = 2 ^ -10 } -- For f32 a few, as two libraries' functions differ.
local F16_OVERFLOW = 65520

local function check_call(op, specs, outcome)
  local leaves, dtypes = {}, {}
  local function build(spec)
    if type(spec) ~= "table" then
      return spec
    elseif spec.dtype then
      local x = gh.tensor(#spec.shape == 0 and spec.values[1] or spec.values, { dtype = spec.dtype })
      x = #spec.shape > 1 and x:view(spec.shape) or x
      if ULP[x.dtype] and not op:match("_$") then
        leaves[#leaves + 1], dtypes[#dtypes + 1] = x:requires_grad_(), x.dtype
      end
      return x
    end
    return not spec.is_nil and (spec[1] and tables.map(spec, build) or spec) or nil
  end
  local ok, result = pcall(function()
    local made = (rawget(gh.ops, op) or gh[op])(unpack(tables.map(specs, build), 1, #specs))
    gh.sync() -- A GPU reports a bad index or divisor here.
    return made
  end)

  local dtype, shape, values, gradients = outcome:match("^(%w+)|([%dx]*)|([^|]*)(.*)")
  if not ok and (not dtype or dtype == "any") then
    return assert(result:match("^[^:]*_spec%.lua:%d+: "), result) -- A message of ours, not Lua's.
  end
  assert(ok, result)
  assert(dtype, "it was not refused")
  assert(dtype == "any" or dtype == result.dtype, "the type is " .. result.dtype)
  assert(shape == table.concat(result:shape(), "x"), "the shape differs")
  local expected = numbers_in(values)
  for i, value in ipairs(expected) do
    expected[i] = result.dtype == "f16" and math.abs(value) >= F16_OVERFLOW and value * math.huge or value
  end
  t.all_close(result, expected, { rtol = ULP[result.dtype] }, "result")
  if gradients ~= "" then
    result:sum():backward()
  end
  local i = 0
  for gradient in gradients:gmatch("|([^|]*)") do
    i = i + 1
    local tolerance = tolerances.gradient(result.dtype, unpack(dtypes))
    t.all_close(leaves[i].grad or {}, numbers_in(gradient), tolerance, "gradient " .. i)
  end
end

describe("every mix of tensors, 0-d tensors and numbers, against PyTorch:", function()
  for _, case in ipairs(cases) do
    it(case.op, function()
      local numbers, failures = numbers_in(numbers_of[case.op] or ""), {}
      assert.equal(#case.calls, #numbers, "run tests/reference/make_mixed_fixtures.py")
      for i, specs in ipairs(case.calls) do
        local ok, problem = pcall(gh.scope, check_call, case.op, specs, outcomes[numbers[i]])
        if not ok then
          failures[#failures + 1] = ("%s should give %s: %s"):format(json.encode(specs), outcomes[numbers[i]], problem)
        end
      end
      assert(#failures == 0, #failures .. " calls differ:\n" .. table.concat(failures, "\n", 1, math.min(#failures, 5)))
    end)
  end

  it("every operator that computes has a case", function()
    local takes_no_operand = { item = true, tolist = true, split = true, uniform_ = true, normal_ = true }
    local is_random = { multinomial = true, dropout = true }
    for name in pairs(gh.ops) do
      assert(
        numbers_of[name] or takes_no_operand[name] or is_random[name] or name:match("^spec_"),
        name .. " has no case"
      )
    end
  end)
end)
