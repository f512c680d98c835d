-- What stacks must show on every device.
local folded = require("gpuhost.export.folded")
local gh = require("gpuhost")
local t = require("tests.support")

local stacks = {}

local SCRIPT = [=[
local x = gh.ones({ 4, 4 }, { requires_grad = true })
local function inner()
  return x:exp()
end
local Model = {}
function Model:forward()
  for _ = 1, 200 do inner() end
end
local fill = gh.kernel([[__global__ void fill(float *x) { x[0] = 1; }]], "fill")
local y = gh.ones({ 4 })
local graph = gh.graph(function() y:tanh() end)
local loss = x:sin():sum()
gh.trace.start()
gh.range("hot", Model.forward)
loss:backward()
fill:launch({ grid = 1, block = 1 }, y)
graph:replay()
coroutine.wrap(function()
  coroutine.resume(coroutine.create(function() y:relu() end))
end)()
gh.trace.stop()]=]

local EXPECTED = {
  exp = "(main chunk):15 Model:forward:8 inner:4",
  sin_backward = "(main chunk):16",
  fill = "(main chunk):17",
  tanh = "(main chunk):12 (anonymous):12",
  relu = "(main chunk):21 (anonymous):20 (anonymous):20",
}

-- A stack from the outside in: Lua frames with their lines, gaps, and the native frames that `shown` lists.
function stacks.outline(file, stack_id, shown)
  local words = {}
  for _, frame in ipairs((file:sql("SELECT * FROM stacks WHERE stack_id = ? ORDER BY depth DESC", stack_id))) do
    local name = frame["function"]
    if frame.kind ~= "native" or (" " .. (shown or "") .. " "):find(" " .. name .. " ", 1, true) then
      words[#words + 1] = frame.kind == "lua" and name .. ":" .. frame.line or name
    end
  end
  return table.concat(words, " ")
end

-- The one stack that all kernels of an operator have, as an outline.
function stacks.of_kernels(file, op, shown)
  local outlines, found = {}, nil
  local sql = "SELECT DISTINCT k.stack_id FROM kernels AS k JOIN ops ON ops.id = k.op_id WHERE ops.name = ?"
  for _, row in ipairs((file:sql(sql, op))) do
    found = stacks.outline(file, row.stack_id, shown)
    outlines[found] = true
  end
  assert(found and next(outlines, (next(outlines))) == nil, op .. " has no stack, or several")
  return found
end

-- `launcher` is the native function that starts a built-in kernel on the device.
function stacks.check(it, assert, folder, device, launcher)
  it("give each operator its Lua frames, and leave the JIT compiler on", function()
    local file = folder:record(SCRIPT .. "\nassert(jit.status())", "--stacks lua -d " .. device)
    for op, expected in pairs(EXPECTED) do
      assert.equal(expected, stacks.of_kernels(file, op))
    end
    assert.same({ 0 }, t.column(file, "SELECT count(*) FROM ops WHERE stack_id IS NULL AND source IS NOT NULL"))
    assert.same({ "lua s.lua" }, t.column(file, "SELECT DISTINCT kind || ' ' || file FROM stacks"))
    assert.same({ "lua" }, { file:facts().stacks, file:facts().jit })
  end)

  it("lead from main through Lua to each launch, in a hot loop too", function()
    local file = folder:record("jit.on() " .. SCRIPT, "--stacks native -d " .. device)
    for op, expected in pairs(EXPECTED) do
      local entry = op == "fill" and "gh_function_call" or "gh_dispatch"
      assert.equal(("main %s %s"):format(expected, entry), stacks.of_kernels(file, op, "main " .. entry))
    end
    local ids = t.column(file, "SELECT DISTINCT stack_id FROM ops WHERE name = 'exp'")
    assert.equal(1, #ids)
    assert.equal(("main %s %s"):format(EXPECTED.exp, launcher), stacks.outline(file, ids[1], "main " .. launcher))
    assert.same({ 0 }, t.column(file, "SELECT count(*) FROM stacks WHERE kind = 'gap'"))
    assert.same({ "native", "off" }, { file:facts().stacks, file:facts().jit })
  end)
end

-- The weight of each path in the folder's latest folded export.
local function read_folded(folder)
  local weights = {}
  for line in t.read(folder:path("folded.txt")):gmatch("(.-)\n") do
    local path, ns = line:match("^(.+) (%d+)$")
    assert(path and not weights[path], line)
    weights[path] = tonumber(ns)
  end
  return weights
end

function stacks.folded(folder, arguments)
  folder:ok("gpuhost export --to folded -o folded.txt --force " .. arguments)
  return read_folded(folder)
end

function stacks.folded_by_host(folder, name)
  local path = folder:path("folded.txt")
  os.remove(path)
  folded.write({ file = gh.open(folder:path(name)), path = path, destination = path, weight = "host" })
  return read_folded(folder)
end

local function sum_of(weights, pattern)
  local total = 0
  for path, ns in pairs(weights) do
    total = total + (path:find(pattern) and ns or 0)
  end
  return total
end

function stacks.check_folded(it, assert, folder, device)
  for mode, hot in pairs({
    none = "^hot;exp;",
    lua = "^hot;%(main chunk%) %(s.lua:15%);Model:forward %(s.lua:8%);inner %(s.lua:4%);exp;",
    native = "^hot;_start;.*;main %(host/vm/main.c:%d+%);.*;inner %(s.lua:4%);.* %[inlined%];.*;exp;",
  }) do
    it("folds to the report's totals with --stacks " .. mode, function()
      local file = folder:record(SCRIPT, ("--stacks %s -d %s"):format(mode, device))
      local report, weights = file:report(), stacks.folded(folder, "run.sqlite")
      local exp = t.by_name(report.rows).exp
      assert.same({ report.totals.kernel_ns, exp.self_device_ns }, { sum_of(weights, ""), sum_of(weights, hot) })
      assert.equal(exp.self_device_ns, sum_of(stacks.folded(folder, "run.sqlite --in hot"), ""))

      weights = stacks.folded_by_host(folder, "run.sqlite")
      assert.equal(exp.self_host_ns, sum_of(weights, ";exp$") + sum_of(weights, ";exp;"))
      assert.equal(t.by_name(file:report({ by = "range" }).rows).hot.total_host_ns, sum_of(weights, "^hot"))
      assert.equal(report.totals.api_ns, sum_of(weights, ";cu%u%w+$"))
    end)
  end
end

return stacks
