-- Makes runs that are large in one way each, for growth.py.
local gh = require("gpuhost")

local opts = gh.options({
  of = { default = "steps", choices = { "metrics", "names", "steps", "depth" }, help = "what there is much of" },
  count = { default = 100, type = "integer", min = 1, help = "how much" },
})

local x = gh.ones({ 4 })
local function add()
  local _ = x + x
end

local makers = {}
function makers.metrics()
  for i = 1, opts.count do
    gh.metric("metric " .. i, i)
  end
end
function makers.names()
  for i = 1, opts.count do
    gh.trace.push("range " .. i)
    gh.trace.pop()
  end
end
-- A step has 1,000 events: ranges, operators, kernels and allocations in equal numbers.
function makers.steps()
  for _ = 1, opts.count do
    gh.trace.step()
    for _ = 1, 250 do
      gh.range("layer", gh.scope, add)
    end
  end
end
-- Twenty chains of ranges, with an operator at every level.
function makers.depth()
  for chain = 1, 20 do
    for level = 1, opts.count do
      gh.trace.push(("level %d.%d"):format(chain, level))
      gh.scope(add)
    end
    for _ = 1, opts.count do
      gh.trace.pop()
    end
  end
end

gh.profile(makers[opts.of])
