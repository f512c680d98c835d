local events = require("tests.support.chrome_events")
local gh = require("gpuhost")
local t = require("tests.support")

describe("export --to chrome", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local function export(arguments)
    return folder:json(("gpuhost export %s -o out.json --force && cat out.json"):format(arguments))
  end
  local function count(trace, members)
    return #events.having(trace, members)
  end
  local function record(body, options)
    folder:record(body, options):close()
    return export("run.sqlite"), gh.open(folder:path("run.sqlite"))
  end
  local TRAINING = [[
local w = gh.randn({ 8, 8 }, { requires_grad = true })
for _ = 1, 3 do
  gh.range("turn", gh.scope, function()
    gh.trace.step()
    local loss = gh.range("forward", function() return w:matmul(w):sum() end)
    gh.mark("between")
    local id = gh.trace.range_start("late")
    gh.range("backward", function() loss:backward() gh.trace.range_end(id) end)
    gh.metric("loss", loss:item())
    gh.metric("broken", 1 / 0)
  end)
end]]

  it("writes each event to the nanosecond, in PyTorch's form", function()
    local trace, file = record(TRAINING, "--trace")
    events.match_view(trace, "cpu_op", file, "ops")
    events.match_view(trace, "kernel", file, "kernels")
    local renamed = "(SELECT replace(name, 'step ', 'ProfilerStep#') AS name, start_ns, end_ns FROM ranges)"
    events.match_view(trace, "user_annotation", file, renamed)
    events.are_well_formed(trace)
    local product = events.having(trace, { name = "matmul", cat = "cpu_op" })[1]
    assert.same({ { { 8, 8 }, { 8, 8 } }, "s.lua:6" }, { product.args["Input Dims"], product.args.source })
    assert.equal(count(trace, { cat = "kernel" }), count(trace, { cat = "ac2g", ph = "f" }))
    assert.equal(#file:sql("SELECT 1 FROM ops WHERE forward_id"), count(trace, { cat = "fwdbwd", ph = "f" }))
    assert.same({ 3, 3 }, { count(trace, { name = "between", ph = "i" }), count(trace, { cat = "metric" }) })
    t.contains(t.read(folder:path("out.json")), '"baseTimeNanoseconds": ' .. file:facts().start_epoch_ns)
    file:close()
  end)

  it("gives operators their stacks, if the run has any", function()
    local body = "local function work() gh.ones({ 1 }) end\ngh.trace.start()\nwork()"
    local function stack(options)
      folder:record(body, options):close()
      return events.having(export("run.sqlite"), { cat = "cpu_op" })[1].args["Call stack"]
    end
    assert.equal("s.lua(2): work;s.lua(4): (main chunk)", stack("--stacks lua"))
    assert.is_nil(stack())
  end)

  it("cuts out a range, a step or a start/end range", function()
    record(TRAINING, "--trace")
    for _, within in ipairs({ "forward", "turn/backward", "'step 1'", "'step 1/backward'" }) do
      local trace = export("run.sqlite --in " .. within)
      local totals = folder:json("gpuhost report run.sqlite --format json --in " .. within).totals
      events.are_well_formed(trace)
      assert.same({ totals.op_count, totals.kernel_count, totals.range_count }, {
        count(trace, { cat = "cpu_op" }),
        count(trace, { cat = "kernel" }),
        count(trace, { cat = "user_annotation" }),
      })
    end
    local trace = export("run.sqlite --in late")
    assert.same(
      { 3, 0 },
      { count(trace, { name = "matmul_backward" }), count(trace, { name = "sum", cat = "cpu_op" }) }
    )
    t.contains(folder:shell("gpuhost export run.sqlite -o no.json --in forwart").err, "did you mean 'forward'")
  end)

  it("counts memory rightly across what happened between captures", function()
    local trace = record([[
local a = gh.empty({ 100 })
gh.trace.start()
local b = gh.empty({ 10 })
gh.trace.stop()
a:free()
local c = gh.empty({ 1000 })
gh.trace.start()
gh.range("release", b.free, b)
gh.trace.stop()
c:free()]])
    local function totals(exported)
      local found = {}
      for i, point in ipairs(events.having(exported, { ph = "C", name = "memory cpu" })) do
        found[i] = point.args.bytes
      end
      return found
    end
    assert.same({ 400, 440, 4040, 4000 }, totals(trace))
    assert.same({ 4040, 4000 }, totals(export("run.sqlite --in release")))
    assert.equal(-40, events.having(trace, { name = "[memory]" })[2].args.Bytes)
  end)

  it("keeps any name as text", function()
    local trace = record([[gh.trace.start()
        for _, name in ipairs({ '"}]\\\n\1', "é€😀", "a\255\192\128\237\160\128b\226\130", ("x"):rep(300000) }) do
          gh.range(name, function() end)
        end]])
    local names = {}
    for i, range in ipairs(events.having(trace, { cat = "user_annotation" })) do
      names[i] = range.name
    end
    local UNKNOWN = "\239\191\189"
    assert.same({ '"}]\\\n\1', "é€😀", "a" .. UNKNOWN:rep(6) .. "b" .. UNKNOWN:rep(2), ("x"):rep(300000) }, names)
  end)

  it("writes shapes as a list only if they are one", function()
    folder:record("gh.profile(gh.ops.exp, gh.ones({ 7 }))"):close()
    for _, shapes in ipairs({ "[[7]", "[7]]", "[7,]", "[07]", "[1],[2]", "[[1][2]]", "7", '[1],"x":[2]' }) do
      folder:write(
        "edit.sql",
        ("UPDATE names SET text = '%s' WHERE id IN (SELECT shapes_id FROM sites);"):format(shapes)
      )
      folder:ok("sqlite3 run.sqlite <edit.sql")
      assert.equal(shapes, events.having(export("run.sqlite"), { cat = "cpu_op" })[1].args["Input Dims"])
    end
  end)

  it("compresses to a name that ends in .gz", function()
    local plain = record(TRAINING, "--trace")
    local packed =
      folder:json("gpuhost export run.sqlite --to chrome -o t.json.gz && gzip -t t.json.gz && zcat t.json.gz")
    assert.same(plain.traceEvents, packed.traceEvents)
  end)

  it("loses nothing that exists, and leaves nothing when it fails", function()
    record(TRAINING, "--trace")
    folder:ok("mkdir safe && cp run.sqlite safe && echo old >safe/old.json && ln -s run.sqlite safe/link")
    for _, case in ipairs({
      { "gpuhost export run.sqlite -o old.json", 1, "'old.json' exists; --force replaces it" },
      { "gpuhost export run.sqlite -o link --force", 1, "not even --force" },
      { "gpuhost export run.sqlite -o . --force", 1, "is a folder" },
      { "gpuhost export run.sqlite -o no/x.json", 1, "cannot write 'no/x.json'" },
      { "gpuhost export run.sqlite", 2, "needs -o OUT" },
      { "gpuhost export run.sqlite --to pdf -o x", 2, "--to must be one of" },
      { "gpuhost export old.json -o x", 1, "'old.json'" },
      { "trap '' XFSZ; ulimit -f 4; gpuhost export run.sqlite -o old.json --force", 1, "'old.json': File too large" },
    }) do
      local result = folder:shell(("(cd safe; %s)"):format(case[1]))
      t.contains(result.err, case[3])
      assert.equal(case[2], result.code)
      assert.equal("link\nold.json\nrun.sqlite\nold\n", folder:ok("ls -A safe; cat safe/old.json").out)
    end
  end)

  it("exports other tools' traces", function()
    local data = t.reference_data("traces", pending)
    for _, name in ipairs(data and { "nsys/2025.5-graph-nodes.x.sqlite", "nsys/2020-cudf-groupby.sqlite" } or {}) do
      local trace, file = export(data .. "/" .. name), gh.open(data .. "/" .. name)
      events.are_well_formed(trace)
      events.match_view(trace, "kernel", file, "kernels")
      file:close()
    end
  end)
end)
