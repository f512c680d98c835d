-- Writes the operator cases, with their inputs, for make_op_fixtures.py. Run it from the project's root.
local gh = require("gpuhost")
local json = require("gpuhost.base.json")
local op_cases = require("gpuhost.selftest.op_cases")
local op_inputs = require("gpuhost.selftest.op_inputs")

local opts = gh.options({
  to = { type = "string", required = true, help = "the safetensors file to write" },
  large = { default = false, help = "include the large cases" },
})

local tensors, cases = {}, {}
for _, case in ipairs(op_cases) do
  if opts.large or not case.is_large then
    local count = 0
    local result = gh.ops[case.op](op_inputs.arguments(case, case.dtypes[1], function(input)
      tensors[case.id .. "/input" .. count], count = input:clone(), count + 1
      return input
    end))
    tensors[case.id .. "/upstream"] = op_inputs.upstream(case, result)
    cases[#cases + 1] = case
  end
end
gh.save(opts.to, tensors, { cases = json.encode(cases) })
