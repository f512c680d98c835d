-- How many times as fast the output layer of profile_step.lua is in bf16, forward and backward, on its own.
local gh = require("gpuhost")

local head = gh.nn.Linear(320, 32768, { bias = false })
local x = gh.nn.parameter(gh.randn({ 2048, 320 }))

local function pass_in(dtype)
  local grad = gh.randn({ 2048, 32768 }, { dtype = dtype })
  return function()
    head(x:to(dtype)):backward({ grad = grad })
    head.weight.grad, x.grad = nil, nil
  end
end

local results = gh.bench("head", { samples = 7, cache = "warm" }, { f32 = pass_in("f32"), bf16 = pass_in("bf16") })
gh.metric("factor", results.f32.median_ns / results.bf16.median_ns)
