-- Measure what it costs to change the arguments of a graph's kernels between replays, and check the result.
-- The cost is the host's, from Lua, with the checks of the arguments. Plain CUDA is reported to take about 0.7 us.
local gh = require("gpuhost")

local opts = gh.options({
  nodes = { default = 1000, type = "integer", min = 1, max = 100000, help = "kernels in the graph" },
  rounds = { default = 20, type = "integer", min = 1, max = 1000, help = "times that every node is updated" },
})

if gh.device().dry_run then
  gh.usage_error("a dry run has no times to measure and no values to check")
end

local store = gh.kernel("__global__ void store(int *slots, int slot, int value) { slots[slot] = value; }", "store")
local slots = gh.zeros({ opts.nodes }, { dtype = "i32" })

local graph, nodes = gh.graph(function()
  local captured = {}
  for i = 1, opts.nodes do
    captured[i] = store:launch({ grid = 1, block = 1 }, slots, i - 1, -1)
  end
  return captured
end, { attribution = false }) -- CUPTI would slow the driver's calls.
graph:replay()

local function update_all(round)
  for i = 1, opts.nodes do
    nodes[i]:update(slots, i - 1, round * i)
  end
end

local times_us = {}
for round = 1, opts.rounds do
  times_us[round] = 1000 * gh.time_ms(update_all, round) / opts.nodes
  graph:replay()
  for i, value in ipairs(slots:tolist()) do
    if value ~= round * i then
      error(("in round %d, node %d stored %d instead of %d"):format(round, i - 1, value, round * i))
    end
  end
end

table.sort(times_us)
local median_us, device = times_us[math.ceil(opts.rounds / 2)], gh.device()
gh.metric("update_us_per_node", median_us)
print(("%d nodes were updated %d times, and every replay stored the new values"):format(opts.nodes, opts.rounds))
print(
  ("%.2f us for each node (median; least %.2f) on %s, %s"):format(median_us, times_us[1], device.name, device.model)
)
if device.kind == "cpu" then
  print("The cpu device only copies the arguments, so this says nothing about a GPU's driver.")
end
