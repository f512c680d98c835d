-- A training loop that knows nothing of profiling. It prints the number of each step that it completes.
local gh = require("gpuhost")

local w = gh.randn({ 32, 32 }, { requires_grad = true })
local x = gh.randn({ 8, 32 })

local function train()
  local loss = gh.range("forward", function()
    return x:matmul(w):relu():mean()
  end)
  gh.range("backward", function()
    loss:backward()
  end)
  gh.metric("loss", loss:item())
end

for _ = 1, 10 do
  local step = gh.trace.step()
  gh.scope(train)
  print(step)
end
