-- Small sources of every shape, for the tests of exports. Each function writes one into a folder and returns its name.
local fixtures = require("tests.support.nsight_fixtures")

local sources = {}

sources.HOSTILE_NAMES = {
  "</script><b>",
  "<!--<script>",
  "=1+1",
  "two\nlines",
  "\27[31mred\155",
  "broken \255\192 text",
  "'); DROP TABLE names; --",
}

local function recorded(folder, name, body, options)
  folder:script(name .. ".lua", body)
  folder:ok(("gpuhost run %s.lua -d cpu -o %s.sqlite --force %s"):format(name, name, options or ""))
  return name .. ".sqlite"
end

local function copy(export, start, kind, bytes)
  export:add(kind and "CUPTI_ACTIVITY_KIND_MEMCPY" or "CUPTI_ACTIVITY_KIND_MEMSET", {
    start = start + 20,
    ["end"] = start + 20 + bytes / 10000,
    deviceId = 0,
    streamId = 9,
    globalPid = 5 * 2 ^ 24,
    correlationId = export:call({ process = 5, thread = 5, from = start, to = start + 7, call = "cudaMemcpyAsync" }),
    copyKind = kind,
    bytes = bytes,
  })
end

local function written(folder, name, export)
  export:write(folder:path(name))
  return name
end

function sources.untraced(folder)
  return recorded(folder, "untraced", 'gh.metric("answer", 42)')
end

function sources.copies(folder)
  local export = fixtures.export()
  copy(export, 100, 1, 4000000)
  copy(export, 900, 2, 2000000)
  return written(folder, "copies.sqlite", export)
end

function sources.one_kernel(folder)
  local export = fixtures.export()
  export:kernel({ process = 5, name = "only", start = 50, ns = 7 })
  return written(folder, "one_kernel.sqlite", export)
end

-- Two processes, with times that begin below 0.
function sources.gpu(folder)
  local export = fixtures.export()
  for step = 0, 5 do
    local at, process = step * 40000 - 30000, 5 + step % 2
    export:nvtx({ process = process, thread = 5, name = "turn", from = at, to = at + 9000 })
    export:nvtx({ process = process, thread = 5, name = "inner", from = at + 100, to = at + 3000 })
    export:nvtx({ process = process, thread = 6, name = "load", from = at + 50, to = at + 12000, type = 60 })
    export:nvtx({ process = process, thread = 5, name = "tick", from = at + 70, type = 34 })
    for i, name in ipairs({ "void ns::gemm<float, (int)4>(float *)", "scale", "scale" }) do
      local from = at + 2000 * i
      local launch = { process = process, thread = 5, device = step % 2, from = from, to = from + 300 + step }
      launch.name, launch.start, launch.ns = name, at + 8000 * i, i == 1 and 7001 + step or 450 * i
      export:kernel(launch)
    end
    copy(export, at + 30000, ({ 1, 2, 8, 1, 10 })[step + 1], 1000000 * (step + 1))
  end
  return written(folder, "gpu.sqlite", export)
end

-- Short kernels with long gaps, of which the longest is the 2 ms before the last kernel.
function sources.launch_bound(folder)
  local export = fixtures.export()
  for i = 0, 300 do
    local at = 1000 + 50000 * i + (i == 300 and 1952000 or 0)
    export:kernel({ process = 5, thread = 5, name = "tiny", from = at, to = at + 4000, start = at + 5000, ns = 2000 })
  end
  return written(folder, "launch_bound.sqlite", export)
end

function sources.counters(folder)
  local launches = {}
  for i, name in ipairs({ "reduce", "gemm", "reduce" }) do
    local metrics = { { "Duration", "ns", tostring(1000 * i) }, { "Compute (SM) Throughput", "%", tostring(25 * i) } }
    metrics[3] = { "Memory Throughput", "%", tostring(90 - 20 * i) }
    launches[i] = { name = name, metrics = metrics, ranges = { "outer" } }
  end
  fixtures.ncu_csv(folder:path("counters.csv"), "details", "C", launches)
  return "counters.csv"
end

function sources.training(folder)
  return recorded(
    folder,
    "training",
    [[
local w = gh.randn({ 64, 64 }, { requires_grad = true })
for step = 0, 2 do
  gh.trace.step()
  gh.scope(function()
    local loss = gh.range("forward", function() return w:matmul(w):relu():sum() end)
    gh.range("backward", function() loss:backward() end)
    gh.metric("loss", 3 - step)
  end)
end]],
    "--trace"
  )
end

-- Each hostile name is a range, a mark and a metric.
function sources.hostile(folder)
  local names = {}
  for i, name in ipairs(sources.HOSTILE_NAMES) do
    names[i] = ("%q"):format(name)
  end
  local body = [[
local x = gh.ones({ 4 })
for _, name in ipairs({ %s }) do
  gh.range(name, function() x:exp() gh.mark(name) end)
  gh.metric(name, 1)
  gh.metric(name, 2)
end]]
  return recorded(folder, "hostile", body:format(table.concat(names, ", ")), "--trace")
end

-- And a kernel, an API call and the model of a GPU.
function sources.hostile_gpu(folder)
  local export = fixtures.export()
  export:add("TARGET_INFO_GPU", { id = 0, name = table.concat(sources.HOSTILE_NAMES) })
  for i, name in ipairs(sources.HOSTILE_NAMES) do
    local at = 1000 * i
    export:nvtx({ process = 5, thread = 5, name = name, from = at, to = at + 500 })
    export:kernel({
      process = 5,
      thread = 5,
      name = name,
      call = name,
      from = at + 10,
      to = at + 90,
      start = at + 99,
      ns = 50 * i,
    })
  end
  return written(folder, "hostile_gpu.sqlite", export)
end

return sources
