-- Show where a graph's replayed kernels came from: the operator, range and line of the capture.
-- One graph is captured before tracing begins and one during it. Try it with --by range, line or kernel.
local gh = require("gpuhost")

local opts = gh.options({
  width = { default = 256, type = "integer", min = 1, help = "rows and columns of the matrices" },
  replays = { default = 3, type = "integer", min = 1, help = "replays of each graph" },
})
local x = gh.randn({ opts.width, opts.width })
local w = gh.randn({ opts.width, opts.width })

local function layer()
  local hidden = gh.range("project", function()
    return (x:matmul(w):relu())
  end)
  return gh.range("normalize", function()
    return (hidden:rms_norm())
  end)
end

local function replay(name, graph)
  gh.range(name, function()
    for _ = 1, opts.replays do
      graph:replay()
    end
    gh.sync()
  end)
end

local expected = layer()
local early, early_result = gh.graph(layer)

gh.trace.start()
replay("replay of the early graph", early)
local late, late_result = gh.range("capture", gh.graph, layer)
replay("replay of the late graph", late)
gh.trace.stop()

local difference = gh.ops.maximum((early_result - expected):abs(), (late_result - expected):abs()):max():item()
if not gh.device().dry_run then
  gh.metric("largest_difference", difference)
  print(
    ("%d replays of each graph; their results differ from the eager one by at most %g"):format(opts.replays, difference)
  )
end

local file = gh.open(assert(gh.trace.file()))
local rows = file:sql([[
  WITH RECURSIVE paths(id, path) AS (
    SELECT id, name FROM ranges WHERE parent_id IS NULL
    UNION ALL
    SELECT ranges.id, path || ' / ' || name FROM ranges JOIN paths ON paths.id = ranges.parent_id
  )
  SELECT path, ops.name AS op, ops.source, count(*) AS kernels
  FROM kernels LEFT JOIN ops ON ops.id = kernels.op_id LEFT JOIN paths ON paths.id = kernels.range_id
  WHERE graph_node IS NOT NULL
  GROUP BY path, op, source ORDER BY min(kernels.id)
]])
file:close()
local ROW = "%-48s  %-14s  %7s  %s"
print("\n" .. ROW:format("range at replay / ranges at capture", "operator", "kernels", "line"))
for _, row in ipairs(rows) do
  print(ROW:format(row.path or "", row.op or "(unattributed)", row.kernels, row.source or ""))
end
