-- Writes the operator cases, with their inputs, for make_op_fixtures.py. Run it from the project's root.
local gh = require("gpuhost")
local json = require("gpuhost.json")
local op_cases = require("tests.lua.op_cases")

local opts = gh.options({
  to = { type = "string", required = true, help = "the safetensors file to write" },
  large = { default = false, help = "include the large cases" },
})

local tensors, cases = {}, {}
for _, case in ipairs(op_cases.list) do
  if opts.large or not case.is_large then
    local count = 0
    local result = gh.ops[case.op](op_cases.arguments(case, case.dtypes[1], function(input)
      tensors[case.id .. "/input" .. count], count = input:clone(), count + 1
      return input
    end))
    tensors[case.id .. "/upstream"] = op_cases.upstream(case, result)
    cases[#cases + 1] = case
  end
end
gh.save(opts.to, tensors, { cases = json.encode(cases) })
