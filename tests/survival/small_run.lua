-- The run that the sweeps disturb. It says on standard output what has been committed.
local gh = require("gpuhost")

local x = gh.ones({ 4, 4 }):requires_grad_()
gh.trace.start()
for step = 1, 2 do
  gh.range("step", function()
    x:mul(step):sum():backward()
    gh.mark("done")
  end)
  gh.metric("step", step)
  gh.trace.file()
  io.stdout:write("committed ", step, "\n")
end
gh.trace.stop()
