-- diff on traces that hold other numbers of steps, calls or ranks. All times are made up.
local dkjson = require("dkjson")
local kineto = require("tests.support.kineto_fixtures")
local t = require("tests.support")

describe("gpuhost diff compares like with like:", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  -- `body` calls op(name, kernel_us, shapes), range(name, fn) and wait(us).
  local function events_of(body, process)
    local events, now_us, pid = {}, 1000, process or 9
    local function op(name, kernel_us, shapes)
      local args, id = shapes and '"Input Dims": ' .. shapes, 1e6 * pid + #events
      events[#events + 1] = kineto.span({ cat = "cpu_op", name = name, ts = now_us, dur = 5, args = args, pid = pid })
      events[#events + 1] = kineto.call("cudaLaunchKernel", now_us + 1, id, 1, pid)
      events[#events + 1] = kineto.kernel(name .. "_kernel", now_us + 3, kernel_us, id, process)
      now_us = now_us + kernel_us + 10
    end
    local function range(name, fn)
      local start_us = now_us
      now_us = now_us + 1
      fn()
      events[#events + 1] = kineto.range(name, start_us, now_us - start_us, pid)
      now_us = now_us + 1
    end
    body(op, range, function(us)
      now_us = now_us + us
    end)
    return events
  end

  local function write(path, body, after)
    folder:ok("mkdir -p " .. (path:match("(.*)/") or "."))
    folder:write(path, kineto.trace(events_of(body), after))
  end

  -- A loop whose turn is a list of { name, kernel_us, shapes }, and is a range if `name` gives one.
  local function loop(turns, turn, name)
    return function(op, range)
      local function one()
        for _, call in ipairs(turn) do
          op(unpack(call))
        end
      end
      for i = 1, turns do
        if name then
          range(name:format(i), one)
        else
          one()
        end
      end
    end
  end

  local function gate(arguments)
    local result = folder:shell("gpuhost diff --format json --fail-above 10% " .. arguments)
    return assert(dkjson.decode(result.out), result.err), result.code
  end

  local function gate_on(a, b, options)
    write("a.json", a)
    write("b.json", b)
    return gate("a.json b.json " .. (options or ""))
  end

  local STEP, MM, RELU = "ProfilerStep#%d", { "mm", 100 }, { "relu", 20 }

  local function run_steps(options, variables)
    folder:script(
      "steps.lua",
      [[
local opts = gh.options({ steps = { default = 4 }, rows = { default = 4 }, slow_rank = { default = -1 } })
local rows = tonumber(os.getenv("RANK")) == opts.slow_rank and 2 * opts.rows or opts.rows
local x, w = gh.ones({ rows, 1 }), gh.ones({ 1, 1 })
gh.profile(function()
  for _ = 1, opts.steps do
    gh.trace.step()
    gh.range("pair", function() x:matmul(w); x:matmul(w) end)
  end
end)]]
    )
    folder:ok((variables or "") .. " gpuhost run steps.lua -d cpu --no-report " .. options)
  end

  -- Gives each kernel a millisecond for each row that it multiplies.
  local function set_times(pattern)
    folder:write(
      "edit.sql",
      [[UPDATE kernel_events SET end_ns = start_ns + 1000000 * (SELECT flops / 2 FROM op_events WHERE id = op_id);
      DELETE FROM facts WHERE key = 'cpu_wait_share';]]
    )
    folder:ok(("for file in %s; do sqlite3 -bail $file < edit.sql; done"):format(pattern))
  end

  it("runs with steps per step", function()
    run_steps("--steps 8 -o eight.sqlite")
    run_steps("--steps 4 --rows 6 -o four.sqlite")
    set_times("eight.sqlite four.sqlite")
    for _, by in ipairs({ "op", "kernel", "range" }) do
      local found, code = gate("eight.sqlite four.sqlite --by " .. by)
      local row = found.rows[1]
      assert.same({ 3, "step", 8, 4 }, { code, found.per, found.a.steps, found.b.steps }, by)
      assert.same({ 8e6, 12e6, 1.5, "slower" }, { row.a, row.b, found.total.ratio, row.verdict }, by)
    end
    assert.equal(8e6, gate("eight.sqlite four.sqlite --in 'step 2'").total.a)
    assert.matches("4 steps.*Times: +per step.*A/step", folder:ok("gpuhost diff eight.sqlite four.sqlite").out)
  end)

  it("PyTorch's steps, but for an empty last one", function()
    local found, code = gate_on(loop(6, { MM, RELU }, STEP), function(op, range)
      loop(2, { MM, RELU }, STEP)(op, range)
      loop(1, {}, "ProfilerStep#3")(op, range)
    end)
    assert.same({ 0, 6, 2, 120e3, 120e3 }, { code, found.a.steps, found.b.steps, found.total.a, found.total.b })
    found, code = gate_on(loop(6, { MM }, STEP), loop(3, { MM, MM }, STEP))
    assert.same({ 3, 2, 1, 2 }, { code, found.total.ratio, found.total.a_calls, found.total.b_calls })
  end)

  -- Each list of calls is a step.
  local function steps_of(...)
    local turns = { ... }
    return function(op, range)
      for i, turn in ipairs(turns) do
        loop(1, turn, STEP:format(i))(op, range)
      end
    end
  end

  it("a fragment of a step at either end as work outside the steps", function()
    local whole, slow, bit = { MM, RELU }, { { "mm", 136 }, RELU }, { { "relu", 2 } }
    local long = steps_of(whole, whole, whole, whole, whole, whole, bit)
    for name, case in pairs({
      last = { steps_of(whole, whole, bit), 2 },
      first = { steps_of(bit, whole, whole), 2 },
      both = { steps_of({}, bit, whole, bit, {}), 1 },
      ["after one step"] = { steps_of(whole, bit), 1 },
      ["of many calls"] = { steps_of(whole, whole, { { "sum", 2 }, { "div", 2 }, { "sqrt", 2 } }), 2 },
    }) do
      local found, code = gate_on(case[1], long)
      assert.same({ 0, case[2], 6, 1 }, { code, found.a.steps, found.b.steps, found.total.ratio }, name)
    end
    local found, code = gate_on(long, steps_of(slow, slow, bit))
    assert.same({ 3, 1.3, 2e3 }, { code, found.total.ratio, t.by_name(found.rows)["relu (outside steps)"].b })
  end)

  it("a few calls after the loop as a fragment, however slow", function()
    local whole = { MM, RELU, RELU }
    write("a.json", steps_of(whole, whole, { { "sum", 400 } }))
    local found = gate("a.json a.json")
    assert.same({ 2, 140e3 }, { found.a.steps, found.total.a })
  end)

  it("a fragment in a trace without kernels", function()
    local events = {}
    for i, call in ipairs({ MM, MM, { "item", 3 } }) do
      events[#events + 1] = kineto.range(STEP:format(i), 1000 * i, 900, 9)
      events[#events + 1] = kineto.span({ cat = "cpu_op", name = call[1], ts = 1000 * i + 1, dur = call[2], pid = 9 })
    end
    folder:write("host.json", kineto.trace(events))
    local found = gate("host.json host.json")
    assert.same({ 2, 100e3 }, { found.a.steps, t.by_name(found.rows).mm.a })
  end)

  it("steps that hold only ranges, though operators ran outside them", function()
    local events = { kineto.span({ cat = "cpu_op", name = "empty", ts = 10, dur = 5, pid = 9 }) }
    for i = 1, 2 do
      events[#events + 1] = kineto.range(STEP:format(i), 1000 * i, 900, 9)
      events[#events + 1] = kineto.range("load", 1000 * i + 1, 800, 9)
    end
    folder:write("host.json", kineto.trace(events))
    assert.equal(2, gate("host.json host.json --by range").a.steps)
  end)

  it("steps that differ in their work as steps", function()
    local prefill, decode = { { "mm", 5000 }, { "relu", 900 } }, { MM, RELU }
    local update = { MM, RELU, { "adam", 700 } }
    for name, turns in pairs({
      ["one decoding step"] = { prefill, decode },
      ["other operators in the prefill"] = { { { "flash", 5000 } }, decode, decode },
      ["an optimizer now and then"] = { decode, update, decode, update, decode },
      ["an optimizer at the end"] = { decode, decode, update },
    }) do
      write("a.json", steps_of(unpack(turns)))
      assert.equal(#turns, gate("a.json a.json").a.steps, name)
    end
  end)

  it("without the kernels that were launched before the capture", function()
    local events = events_of(loop(2, { MM }, STEP))
    for i = 1, 3 do -- The last is inside the first step.
      events[#events + 1] = kineto.kernel("mm_kernel", 990 + 4 * i, 1, i)
    end
    write("a.json", loop(2, { MM }, STEP))
    folder:write("b.json", kineto.trace(events))
    local found, code = gate("a.json b.json --by kernel")
    assert.same({ 0, 1, 1 }, { code, #found.rows, found.total.ratio })
    assert.equal("left out of B: 3 kernels launched before the capture", found.warnings[2])
  end)

  it("ranges inside steps that are pushed ranges", function()
    local function steps(first, last)
      return function(op, range)
        for i = first, last do
          range("step " .. i, function()
            loop(1, { MM }, "forward")(op, range)
          end)
        end
      end
    end
    local rows = gate_on(steps(1, 2), steps(5, 9), "--by range").rows
    assert.same({ 1, "forward", 100e3, 100e3 }, { #rows, rows[1].name, rows[1].a, rows[1].b })
  end)

  it("work outside the steps apart from them", function()
    local function with_setup(steps, setup_us)
      return function(op, range)
        loop(1, { { "mm", setup_us } }, "setup")(op, range)
        loop(steps, { MM }, STEP)(op, range)
      end
    end
    local found, code = gate_on(with_setup(8, 5000), with_setup(2, 5000))
    local rows = t.by_name(found.rows)
    assert.same({ 0, 100e3, 100e3, 1 }, { code, rows.mm.a, rows.mm.b, rows["mm (outside steps)"].ratio })
    assert.equal(5e6, gate("a.json b.json --in setup").rows[1].b)
    assert.equal(3, select(2, gate_on(with_setup(2, 5000), with_setup(2, 5750))))
  end)

  it("captures of different length per call", function()
    write("a.json", loop(68, { { "mm", 90 } }))
    write("b.json", loop(50, { { "mm", 99 } }))
    local result = folder:shell("gpuhost diff a.json b.json --fail-above 5%")
    assert.equal(4, result.code)
    assert.matches("per call, as the captures hold different amounts.*90.0 us +99.0 us +1.10x.*68 to 50", result.out)

    for _, by in ipairs({ "op", "kernel" }) do
      local found, code = gate_on(loop(10, { MM, RELU, MM }), loop(25, { MM, RELU, MM }), "--by " .. by)
      assert.same({ 0, "call", 100e3 }, { code, found.per, found.rows[1].b })
      t.all_close(found.total.ratio, 1, { rtol = 1e-12 })
    end
    local found, code = gate_on(loop(30, { MM, RELU }), loop(10, { { "mm", 160 }, RELU }))
    assert.same({ 3, 1.6 }, { code, found.rows[1].ratio })
    t.all_close(found.total.ratio, 1.5, { rtol = 1e-12 })

    local function wrapped(turns)
      return function(op, range)
        range("all", function()
          loop(turns, { MM, RELU }, "turn")(op, range)
        end)
      end
    end
    found, code = gate_on(wrapped(4), wrapped(8), "--by range")
    assert.same({ 0, 1, 1 }, { code, found.rows[1].ratio, found.rows[2].ratio })
  end)

  it("more calls for the same work as a regression", function()
    for name, pair in pairs({
      ["one operator of two"] = { loop(20, { MM, RELU }), loop(20, { MM, MM, RELU }) },
      ["in a longer capture"] = { loop(10, { MM, RELU }), loop(20, { MM, MM, RELU }) },
      ["in as many turns"] = { loop(20, { MM, RELU }, "turn"), loop(20, { MM, RELU, MM, RELU }, "turn") },
      ["in one pass"] = { loop(1, { MM, RELU }, "forward"), loop(1, { MM, RELU, MM, RELU }, "forward") },
      ["in more layers"] = { loop(4, { MM, RELU }, "layer %d"), loop(8, { MM, RELU }, "layer %d") },
    }) do
      local found, code = gate_on(pair[1], pair[2])
      assert.same({ 3 }, { code, found.per }, name)
    end
  end)

  it("a script's longer loop per call, but not the calls that new code or a deeper model adds", function()
    local body = [[
      local opts = gh.options({ turns = { default = 2 }, depth = { default = 2 }, k = { default = 1 } })
      local x, w = gh.ones({ 4, 1 }), gh.ones({ 1, 1 })
      local function work()
        for _ = 1, %d * opts.turns * opts.depth * opts.k do x:matmul(w):relu() end
      end
      gh.profile(function() %s end)]]
    local function record(name, calls, call, options)
      folder:script("model.lua", body:format(calls, call))
      folder:ok(("gpuhost run model.lua -d cpu --no-report --force -o %s %s"):format(name, options))
      folder:write(
        "edit.sql",
        "UPDATE kernel_events SET end_ns = start_ns + 1000000; DELETE FROM facts WHERE key = 'cpu_wait_share';"
      )
      folder:ok(("sqlite3 -bail %s < edit.sql"):format(name))
    end
    for call, cases in pairs({
      ["work()"] = {
        { 1, "--k 2" },
        { 2, "--turns 1 --k 2", "the code changed" },
        { 1, "--depth 4", "--depth changed" },
      },
      ['gh.range("forward", work)'] = {
        { 1, "--turns 4" },
        { 2, "", "the code changed" },
        { 2, "--turns 4", "the code changed" },
        { 1, "--k 2", "the range 'forward' ran as often" },
      },
    }) do
      record("base.sqlite", 1, call, "")
      for _, case in ipairs(cases) do
        record("more.sqlite", case[1], call, case[2])
        local found, code = gate("base.sqlite more.sqlite")
        assert.same(case[3] and { 3 } or { 0, "call" }, { code, found.per }, call .. case[2])
        if case[3] then
          t.contains(table.concat(found.warnings), "more work, since " .. case[3])
        end
      end
    end
  end)

  it("fewer calls as a gain, unless they hide slower ones", function()
    local batched, code = gate_on(loop(20, { { "mm", 100, "[[1, 8]]" } }), loop(1, { { "mm", 500, "[[20, 8]]" } }))
    assert.same({ 0, "faster" }, { code, batched.total.verdict })
    assert.equal(0, select(2, gate_on(loop(20, { MM, MM, RELU }), loop(20, { MM, RELU }))))
    local found
    found, code = gate_on(loop(20, { MM, RELU }), loop(10, { { "mm", 150 }, { "gelu", 20 } }))
    assert.equal(4, code)
    t.contains(found.problems[1], "B makes fewer calls, and would take 1.50x as long")
  end)

  it("a total that is over the limit, though no row proves it", function()
    assert.equal(3, select(2, gate_on(loop(1, { MM, RELU }), loop(1, { { "mm", 117 }, RELU }))))
    assert.equal(0, select(2, gate_on(loop(1, { MM, RELU }), loop(1, { MM, { "relu", 23 } }))))
    assert.equal(3, select(2, gate("a.json b.json --match relu")))
  end)

  -- Each turn waits, and then makes one call. The first waits `setup_us` more.
  local function waiting(turns, wait_us, name, setup_us)
    return function(op, range, wait)
      op("init", 1)
      for i = 1, turns do
        local function turn()
          wait(wait_us + (i == 1 and setup_us or 0))
          op(unpack(MM))
        end
        if name then
          range(name:format(i), turn)
        else
          turn()
        end
      end
    end
  end

  it("the time between kernels", function()
    local found, code = gate_on(waiting(4, 90, STEP), waiting(4, 190, STEP))
    assert.same({ 3, 1, 201e3, 301e3 }, { code, found.total.ratio, found.elapsed.a, found.elapsed.b })
    local result = folder:shell("gpuhost diff a.json b.json --fail-above 10%")
    assert.matches("%(elapsed%) +201 us +301 us +1.50x.*failed: %(elapsed%) is more than 10%% worse", result.out)
    assert.equal(0, select(2, gate("a.json b.json --match mm")))
    for _, name in ipairs({ STEP, "turn", false }) do
      assert.equal(3, select(2, gate_on(waiting(4, 90, name), waiting(4, 190, name))))
      assert.equal(0, select(2, gate_on(waiting(4, 190, name), waiting(4, 90, name))))
    end
    assert.equal(3, select(2, gate_on(waiting(4, 90, "turn"), waiting(4, 190, "turn"), "--in turn")))
  end)

  it("the time between kernels without a set-up that weighs more in a shorter capture", function()
    local found, code = gate_on(waiting(8, 90, STEP, 5000), waiting(3, 90, STEP, 5000))
    assert.same({ 0, 201e3, 201e3 }, { code, found.elapsed.a, found.elapsed.b })
    assert.equal(3, select(2, gate_on(waiting(30, 90, STEP, 5000), waiting(20, 120, STEP, 5000))))
    assert.equal(3, select(2, gate_on(waiting(3, 90, STEP), waiting(3, 90, STEP, 50000))))

    local function calls(turns, wait_us, setup_us)
      return function(op, _, wait)
        for i = 1, turns do
          op(unpack(MM))
          wait(i == 1 and setup_us or wait_us)
        end
      end
    end
    found, code = gate_on(calls(40, 0, 5000), calls(10, 0, 5000))
    assert.same({ 0, "call", "inconclusive" }, { code, found.per, found.elapsed.verdict })
    assert.equal(3, select(2, gate_on(calls(10, 0), calls(40, 100))))
  end)

  it("the time between kernels, of which one short delay may be chance", function()
    local found, code = gate_on(waiting(3, 90, STEP), waiting(3, 90, STEP, 5000))
    assert.same({ 0, "inconclusive", "unproven" }, { code, found.elapsed.verdict, found.elapsed.gate })
    assert.equal(3, select(2, gate_on(waiting(30, 90, STEP), waiting(30, 120, STEP))))
    assert.equal(0, select(2, gate_on(waiting(3, 90, nil, 1e6), waiting(3, 90, nil, 2e6))))
  end)

  it("kernels that no longer overlap", function()
    for name, start_us in pairs({ a = 1010, b = 1510 }) do
      local events = { kineto.range("ProfilerStep#1", 1000, 20) }
      for i, at_us in ipairs({ 1010, start_us }) do
        events[#events + 1] = kineto.call("cudaLaunchKernel", 1000 + i, i)
        events[#events + 1] = kineto.kernel("k" .. i, at_us, 500, i)
      end
      folder:write(name .. ".json", kineto.trace(events))
    end
    local found, code = gate("a.json b.json")
    assert.same({ 3, 1, 510e3, 1010e3 }, { code, found.total.ratio, found.elapsed.a, found.elapsed.b })
  end)

  it("a replaced operator without the check of its first use", function()
    folder:script("with.lua", 'gh.override_op("matmul", { forward = gh.ops.matmul })')
    run_steps("-o plain.sqlite")
    run_steps("-o replaced.sqlite --with with.lua")
    for _, options in ipairs({ "", "--by kernel", "--by range", "--in 'step 0'", "--in pair" }) do
      local found = gate("plain.sqlite replaced.sqlite " .. options)
      assert.same({ 1, found.total.a_calls }, { #found.rows, found.total.b_calls }, options)
      assert.matches("left out of B: .* checked or compiled", table.concat(found.warnings))
    end
  end)

  it("a job as one run, as slow as its slowest rank", function()
    for rank = 0, 3 do
      local variables = ("RANK=%d LOCAL_RANK=%d WORLD_SIZE=4"):format(rank, rank)
      run_steps("-o even", variables)
      run_steps("-o uneven --slow-rank 2", variables)
    end
    set_times("even/*.sqlite uneven/*.sqlite")
    local found, code = gate("even uneven")
    assert.same({ 3, 2, 1, 4 }, { code, found.total.ratio, found.b.runs, found.b.ranks })
    t.contains(folder:ok("gpuhost diff even uneven").out, "uneven, 1 run, slowest of 4 ranks")

    -- Repeats of a job, as --repeat lays them out and in a folder each.
    folder:ok([[for rank in 0 1 2 3; do
      mkdir -p repeated/rank-$rank
      cp uneven/rank-$rank.sqlite repeated/rank-$rank/run-1.sqlite
      cp even/rank-$rank.sqlite repeated/rank-$rank/run-2.sqlite
    done
    mkdir both && cp -r uneven both/1 && cp -r uneven both/2]])
    found, code = gate("repeated both")
    assert.same({ 2, 2, 2, 4 }, { found.total.ratio, found.a.runs, found.b.runs, found.a.ranks })
    assert.equal(3, code)

    folder:ok("rm uneven/rank-2.sqlite")
    found, code = gate("even uneven")
    assert.same({ 4, "the job of uneven/rank-0.sqlite has 3 of its 4 ranks" }, { code, found.problems[1] })
  end)

  it("ranks that PyTorch traced, in a file each or in one", function()
    for name, slow_us in pairs({ level = 100, lagging = 200 }) do
      local merged = {}
      for rank = 0, 1 do
        local body = loop(3, { { "mm", rank == 1 and slow_us or 100 } }, STEP)
        local place = ('"distributedInfo": {"rank": %d, "world_size": 2}'):format(rank)
        write(("%s/node%d.json"):format(name, rank), body, place)
        merged[rank + 1] = table.concat(events_of(body, rank + 1), ",\n")
      end
      folder:write(name .. ".json", kineto.trace(merged))
    end
    for _, sides in ipairs({ "level lagging", "level.json lagging.json" }) do
      local found, code = gate(sides)
      assert.same({ 3, 2, 100e3, 200e3 }, { code, found.b.ranks, found.total.a, found.total.b }, sides)
    end
  end)
end)
