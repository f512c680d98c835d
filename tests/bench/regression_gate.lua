-- The workload of regression_gate.sh: a fixed number of matrix products in each sample.
local gh = require("gpuhost")

local opts = gh.options({
  products = { default = 4, min = 1, help = "products in a sample; 5 is 25% more work than 4" },
  budget_ms = { default = 250, min = 1, help = "time for sampling" },
})

local x, y = gh.randn({ 256, 256 }), gh.randn({ 256, 256 })
gh.bench("products", { cache = "warm", budget_ms = opts.budget_ms }, function()
  for _ = 1, opts.products do
    x:matmul(y):free()
  end
end)
