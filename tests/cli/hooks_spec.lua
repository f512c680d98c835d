local gh = require("gpuhost")
local t = require("tests.support")

describe("the profiling hooks", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  -- Step N makes N + 1 calls of exp, so the count of operators tells which steps were captured.
  local function loop(first, after_work)
    return ([[
local x = gh.ones({ 4 })
gh.trace.on_exit(function(last) print("summary " .. last) end)
for i = %d, 7 do
  gh.trace.step(i)
  gh.range("work", function() for _ = 0, i do x:exp() end end)
  print(i)
  %s
end
print("end")]]):format(first, after_work or "")
  end
  local LOOP = loop(0)

  local function run(body, options, variables)
    folder:script("s.lua", body)
    local command = "rm -rf run.sqlite d; %s gpuhost run s.lua -o run.sqlite --no-report %s"
    local result = folder:shell(command:format(variables or "", options or ""))
    result.out = result.out:gsub("\n", " ")
    if t.exists(folder:path("run.sqlite")) then
      local file = gh.open(folder:path("run.sqlite"))
      result.steps = t.column(file, "SELECT name FROM ranges WHERE name GLOB 'step *' AND end_ns ORDER BY id")
      result.ops = t.column(file, "SELECT name || ' ' || count(*) FROM ops GROUP BY name")
      result.status = file:facts().status
      file:close()
    end
    return result
  end

  local function exported()
    local steps, op_count = {}, 0
    for _, event in ipairs(folder:json("cat d/*.pt.trace.json").traceEvents) do
      steps[#steps + 1] = event.name:match("^ProfilerStep#(%d+)$")
      op_count = op_count + (event.cat == "cpu_op" and 1 or 0)
    end
    return { table.concat(steps, " "), op_count }
  end

  it("do nothing when unset or -1", function()
    local result = run(LOOP, "--profile-exit -1", "NANOCHAT_PROFILE_START=2 GPUHOST_PROFILE_START=-1")
    assert.same({ code = 0, err = "", out = "0 1 2 3 4 5 6 7 end " }, result)
  end)

  it("run six steps and record the fourth and fifth, by any of their names", function()
    for _, way in ipairs({
      { "--profile-start 3 --profile-stop 4 --profile-exit 5 --profile-dir d", "GPUHOST_PROFILE_START=junk" },
      { "", "GPUHOST_PROFILE_START=3 GPUHOST_PROFILE_STOP=4 GPUHOST_PROFILE_EXIT=5 GPUHOST_PROFILE_DIR=d" },
      { "", "NANOCHAT_PROFILE_START=3 NANOCHAT_PROFILE_STOP=4 NANOCHAT_PROFILE_EXIT=5 NANOCHAT_TORCH_PROFILE_DIR=d" },
    }) do
      local result = run(LOOP, way[1], way[2])
      assert.same({ 0, "finished", "0 1 2 3 4 5 summary 5 " }, { result.code, result.status, result.out })
      assert.same({ { "step 3", "step 4" }, { "exp 9" } }, { result.steps, result.ops })
      assert.same({ "3 4", 9 }, exported())
    end
  end)

  it("capture an evaluation between their steps, but none after the last", function()
    local result = run(loop(0, "gh.trace.step_end() x:relu()"), "--profile-start 3 --profile-stop 4")
    assert.same({ "exp 9", "relu 1" }, result.ops)
    assert.equal(4, folder:json("gpuhost report run.sqlite --in 'step 3' --format json").totals.op_count)
  end)

  it("close the capture at an early exit, at the script's end and at an error", function()
    local result = run(LOOP, "--profile-start 3 --profile-stop 6 --profile-exit 4 --profile-dir d")
    assert.same({ "finished", { "step 3", "step 4" }, { "3 4", 9 } }, { result.status, result.steps, exported() })
    result = run(LOOP, "--profile-start 7 --profile-stop 9 --profile-exit 7 --profile-dir d")
    assert.same({ "0 1 2 3 4 5 6 7 end ", { "step 7" }, { "7", 8 } }, { result.out, result.steps, exported() })
    result = run(loop(0, "assert(i < 3)"), "--profile-start 2 --profile-stop 6 --profile-dir d")
    assert.same({ 1, "failed", { "2 3", 7 } }, { result.code, result.status, exported() })
  end)

  it("without a stop, capture to the end and export one step", function()
    local result = run(LOOP, "--profile-start 6 --profile-dir d")
    assert.same({ { "step 6", "step 7" }, { "exp 15" }, { "6", 7 } }, { result.steps, result.ops, exported() })
  end)

  it("keep a resumed run's numbers", function()
    local result = run(loop(5), "--profile-start 4 --profile-stop 5 --profile-exit 2")
    assert.same({ "5 summary 5 ", { "step 5" } }, { result.out, result.steps })
    t.contains(run("gh.trace.step(1.5)").err, "s.lua:2: a step's number")
  end)

  it("refuse bad values before any work", function()
    folder:write("plain", "")
    for _, case in ipairs({
      { "--profile-stop 2", "GPUHOST_PROFILE_START=3", "--profile-stop=2 is before GPUHOST_PROFILE_START=3" },
      { "", "NANOCHAT_PROFILE_EXIT=soon", "NANOCHAT_PROFILE_EXIT must be a whole number, got 'soon'" },
      { "--profile-start -2", "", "--profile-start must be at least -1" },
      { "--profile-start 1 --profile-dir plain/d", "", "cannot write in the folder of --profile-dir=plain/d" },
    }) do
      local result = run("print('work')\n" .. LOOP, case[1], case[2])
      assert.same({ 2, "" }, { result.code, result.out })
      t.contains(result.err, case[3])
    end
  end)

  it("warn when they had no effect", function()
    t.contains(run(LOOP, "--profile-start 8").err, "--profile-start=8 captured nothing: the steps ran from 0 to 7")
    t.contains(run(LOOP, "--profile-dir d").err, "--profile-dir=d has no effect")
    t.contains(run(LOOP, "--profile-stop 1").err, "found no capture to stop")
    local result = run("gh.profile(gh.ones, { 1 })", "--profile-start 1")
    t.contains(result.err, "never called gh.trace.step()")
    assert.equal(1, #result.ops)
  end)

  it("overrule the script's own captures, and leave --trace whole", function()
    local options = "--profile-start 3 --profile-stop 4 --profile-dir d"
    local result = run(loop(0, "gh.profile(x.relu, x)"), options)
    assert.same({ 0, { "exp 9", "relu 2" } }, { result.code, result.ops })
    result = run("gh.trace.start()\n" .. LOOP .. "\ngh.trace.stop()", options)
    assert.same({ 0, { "step 3", "step 4" }, { "3 4", 9 } }, { result.code, result.steps, exported() })
    result = run(LOOP, "--trace " .. options)
    assert.same({ 8, "exp 36", { "3 4", 9 } }, { #result.steps, result.ops[1], exported() })
  end)

  it("write a trace for each process of --repeat", function()
    folder:script("s.lua", LOOP)
    folder:ok("gpuhost run s.lua --repeat 2 -o both --profile-start 1 --profile-exit 1 --profile-dir two")
    assert.equal("2\n", folder:ok("ls two/*.pt.trace.json | wc -l").out)
  end)
end)

describe("steps in a report", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  -- Each step begins inside one range and ends inside the next.
  folder
    :record(
      [[
local x = gh.ones({ 64, 64 })
gh.trace.push("train")
for i = 0, 5 do
  gh.range("turn", gh.scope, function()
    gh.trace.step()
    gh.range("work", function() for _ = 1, i == 4 and 400 or 1 do x:matmul(x) end end)
  end)
end
gh.trace.pop()]],
      "--trace"
    )
    :close()
  local function report(options)
    return folder:json("gpuhost report run.sqlite --format json " .. options)
  end

  it("have a row each, beside ranges that are added up", function()
    local rows = report("--by range").rows
    for i = 0, 5 do
      local row = rows[i + 1]
      assert.same({ "step " .. i, i, 0 }, { row.path, row.step, row.depth })
      assert.equal(report(("--in 'step %d'"):format(i)).totals.kernel_ns, row.total_device_ns)
    end
    assert.equal(6, t.by_name(rows, "path")["train/turn/work"].calls)
    assert.equal(405, report("--in work").totals.op_count)
    t.contains(folder:ok("gpuhost report run.sqlite --by range --top 2").out, "6 steps (2 slowest shown)")
  end)

  it("can be looked into", function()
    local inside = report("--by range --in 'step 4'")
    local rows = t.by_name(inside.rows, "path")
    assert.same({ 400, 1 }, { inside.totals.op_count, rows["train/turn/work"].calls })
    assert.equal(inside.totals.wall_ns, rows.train.total_host_ns)
    assert.equal(inside.totals.wall_ns, t.sum(inside.rows, "self_host_ns"))
    assert.equal(1, report("--in 'step 3/work'").totals.op_count)
    t.contains(folder:shell("gpuhost report run.sqlite --in 'step 9'").err, "no range 'step 9'")
  end)

  it("are not compared by diff", function()
    local rows = t.by_name(folder:json("gpuhost diff run.sqlite run.sqlite --by range --format json").rows)
    assert.is_table(rows["train/turn/work"])
    assert.is_nil(rows["step 4"])
  end)
end)
