local dkjson = require("dkjson")
local t = require("tests.support")

describe("gpuhost diff", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local empty

  -- A run file with made-up contents. A case is "name, variant, params, median_ns".
  local function make(path, cases, sql)
    if not empty then
      folder:record('gh.metric("m", 1)'):close()
      folder:ok([[sqlite3 run.sqlite "DELETE FROM metric_events; DELETE FROM facts WHERE key = 'cpu_wait_share'"]])
      empty = t.read(folder:path("run.sqlite"))
    end
    local lines = { "PRAGMA synchronous = OFF;" }
    for _, case in ipairs(cases) do
      lines[#lines + 1] = ("INSERT INTO benchmark_cases (name, variant, params, median_ns) VALUES (%s);"):format(case)
    end
    lines[#lines + 1] = "UPDATE benchmark_cases SET timer = 'host', cache = 'warm';" .. (sql or "")
    folder:ok("mkdir -p " .. (path:match("(.*)/") or "."))
    folder:write(path, empty)
    folder:write("edit.sql", table.concat(lines, "\n"))
    folder:ok("sqlite3 -bail " .. path .. " < edit.sql")
  end

  local function case(name, median_ns)
    return ([['%s', NULL, '{"n": 8}', %s]]):format(name, median_ns)
  end

  local function metric(name, ...)
    local sql = ("INSERT INTO names (text) VALUES ('%s');"):format(name)
    for _, value in ipairs({ ... }) do
      sql = sql .. ("INSERT INTO metric_events (name_id, value) SELECT max(id), %s FROM names;"):format(value)
    end
    return sql
  end

  local function fact(key, value)
    return ("INSERT OR REPLACE INTO facts VALUES ('%s', '%s');"):format(key, value)
  end

  local function diff(arguments)
    local result = folder:shell("gpuhost diff --format json " .. arguments)
    return assert(dkjson.decode(result.out), result.err), result.code
  end

  setup(function()
    for i, noise in ipairs({ 1.4, 1, 1.01 }) do
      make("a/" .. i .. ".sqlite", { case("up", 1000 * noise), case("down", 1000), case("flat", 1000 * noise) })
      make("b/" .. i .. ".sqlite", { case("up", 1250 * noise), case("down", 500), case("flat", 1010) })
    end
    make("one.sqlite", { case("x", 1000) })
  end)

  it("compares folders by their best runs, and gates on their ratio", function()
    local found, code = diff("a b/")
    assert.same({ 0, "bench", 3 }, { code, found.by, #found.b.files })
    local rows = t.by_name(found.rows)
    assert.same({ "slower", "faster", "same" }, { rows.up.verdict, rows.down.verdict, rows.flat.verdict })
    assert.same({ 1000, 1250, 1.25, { n = 8 } }, { rows.up.a, rows.up.b, rows.up.ratio, rows.up.params })
    t.all_close(rows.up.ratio_low, 1.25 / math.exp(0.04 / 3 * math.sqrt(2)), { rtol = 1e-12 })
    for arguments, expected in pairs({
      ["10%"] = 3,
      ["24%"] = 3,
      ["26%"] = 0,
      ["26% --strict"] = 3,
      ["30% --strict"] = 0,
      ["10% --match FLAT --strict"] = 0,
    }) do
      assert.equal(expected, select(2, diff("a b --fail-above " .. arguments)), arguments)
    end
    local printed = folder:shell("gpuhost diff a b --fail-above 10%").out
    assert.matches("up +n=8 +1.00 us +1.25 us +1.25x +1.23%-1.27 +slower %(FAILS%)", printed)
    t.contains(printed, "failed: up n=8 is more than 10% worse")
  end)

  it(
    "calls a small difference between single runs inconclusive, which passes only if it is within the limit",
    function()
      make("small.sqlite", { case("x", 1080) })
      make("large.sqlite", { case("x", 1250) })
      local found, code = diff("one.sqlite small.sqlite --fail-above 5%")
      assert.same({ "inconclusive", "inconclusive", 4 }, { found.rows[1].verdict, found.outcome, code })
      t.contains(
        folder:shell("gpuhost diff one.sqlite small.sqlite --fail-above 5%").out,
        "cannot tell: x n=8 looks more"
      )
      assert.equal(0, select(2, diff("one.sqlite small.sqlite --fail-above 9%")))
      t.contains(found.warnings[1], "--repeat")
      assert.equal(3, select(2, diff("one.sqlite small.sqlite --fail-above 50% --strict")))
      assert.equal(3, select(2, diff("one.sqlite large.sqlite --fail-above 10%")))
    end
  )

  it("exits with 4 for runs that cannot be compared, but only as a gate", function()
    for sql, expected in pairs({
      ["UPDATE facts SET value = 'Other' WHERE key = 'device_model';"] = "and cpu (Other) in B",
      ["UPDATE facts SET value = 'unfinished' WHERE key = 'status';"] = "the status of odd.sqlite is unfinished",
      ["INSERT INTO facts VALUES ('source', 'ncu');"] = "the timer is gpuhost in A and ncu in B",
      ["UPDATE benchmark_cases SET timer = 'events';"] = "the timer is host in A and events in B",
      ["UPDATE benchmark_cases SET cache = 'cold';"] = "the cache is warm in A and cold in B",
      ["UPDATE benchmark_cases SET error = 'boom';"] = "x n=8 failed in B: boom",
      ["UPDATE benchmark_cases SET variant = 'v';"] = "x n=8 is gone from B",
    }) do
      make("odd.sqlite", { case("x", 9000) }, sql)
      local found, code = diff("one.sqlite odd.sqlite --fail-above 10%")
      assert.same({ 4, "incomparable" }, { code, found.outcome }, sql)
      t.contains(found.problems[1], expected)
      t.contains(folder:ok("gpuhost diff one.sqlite odd.sqlite").out, expected)
    end
    assert.same({ "no row was measured on both sides" }, diff("a b --match nothing --fail-above 10%").problems)
    make("partial/1.sqlite", { case("x", 1000) })
    make("partial/2.sqlite", {})
    assert.same({ "x n=8 is missing from some runs of B" }, diff("one.sqlite partial").problems)
  end)

  it("passes a new case, and tells apart the copies of one case", function()
    make("more.sqlite", { case("x", 1000), case("y", 5) })
    local found, code = diff("one.sqlite more.sqlite --fail-above 10%")
    assert.same({ 0, "new" }, { code, found.rows[2].verdict })
    local cold = "UPDATE benchmark_cases SET cache = 'cold' WHERE median_ns > 100;"
    make("twice-a.sqlite", { case("x", 10), case("x", 20), case("x", 400) }, cold)
    make("twice-b.sqlite", { case("x", 800), case("x", 10), case("x", 60) }, cold)
    local rows = diff("twice-a.sqlite twice-b.sqlite").rows
    assert.same({ 1, 3, 2, "x #2" }, { rows[1].ratio, rows[2].ratio, rows[3].ratio, rows[2].name })
  end)

  it("knows which way a metric is better", function()
    make("m1.sqlite", {}, metric("tokens_per_s", 90, 100, 900) .. metric("loss", 9, 2) .. metric("gap", 0))
    make("m2.sqlite", {}, metric("tokens_per_s", 50) .. metric("loss", 9, 1) .. metric("gap", 3))
    local rows = t.by_name(diff("m1.sqlite m2.sqlite").rows)
    assert.same({ 0.5, "slower" }, { rows.tokens_per_s.ratio, rows.tokens_per_s.verdict })
    assert.same({ 0.5, "faster" }, { rows.loss.ratio, rows.loss.verdict })
    for arguments, expected in pairs({
      ["tokens_per_s"] = 3,
      ["tokens_per_s --better lower"] = 0,
      ["loss"] = 0,
      ["loss --better higher"] = 3,
      ["gap"] = 4,
      ["loss --metric lost"] = 4,
    }) do
      assert.equal(expected, select(2, diff("m1.sqlite m2.sqlite --fail-above 10% --metric " .. arguments)), arguments)
    end
    assert.equal("same", diff("m1.sqlite m1.sqlite --metric gap").rows[1].verdict)
  end)

  it("gives no verdict on a metric of unknown direction, and no pass if it moved", function()
    make("u1.sqlite", {}, metric("hits", 100) .. metric("lr", 0.1) .. metric("grad_norm", 1) .. metric("loss", 2))
    make("u2.sqlite", {}, metric("hits", 50) .. metric("lr", 0) .. metric("grad_norm", 3) .. metric("loss", 2))
    local hits = diff("u1.sqlite u2.sqlite").rows[1]
    assert.same({ 0.5 }, { hits.ratio, hits.verdict, hits.better })
    for arguments, expected in pairs({
      ["10%"] = 4,
      ["150%"] = 0,
      ["10% --metric hits --better lower"] = 0,
      ["10% --metric hits --better higher"] = 3,
      ["10% --match r"] = 0, -- lr and grad_norm only describe a run.
      ["10% --metric grad_norm"] = 4,
    }) do
      assert.equal(expected, select(2, diff("u1.sqlite u2.sqlite --fail-above " .. arguments)), arguments)
    end
    t.contains(folder:shell("gpuhost diff u1.sqlite u2.sqlite --fail-above 10%").out, "--metric hits --better lower|")
  end)

  it("compares a loss at the last step that both runs have", function()
    local numbered = "UPDATE metric_events SET step = id;"
    make("long.sqlite", {}, metric("loss", 9, 4, 1) .. numbered)
    make("short.sqlite", {}, metric("loss", 9, 4) .. numbered)
    local found, code = diff("long.sqlite short.sqlite --fail-above 10%")
    assert.same({ 0, 4, 4, "at step 2" }, { code, found.rows[1].a, found.rows[1].b, found.rows[1].case })
    make("late.sqlite", {}, metric("loss", 1) .. "UPDATE metric_events SET step = 9;")
    assert.equal("at different steps", diff("late.sqlite short.sqlite").rows[1].case)
  end)

  it("does not call a loss's drift a change if a kernel does not repeat", function()
    local function make_pair(name, loss, bytes, sql)
      local values = metric("loss", loss) .. metric("reward", -loss) .. metric("peak_bytes", bytes)
      make(name .. "/1.sqlite", {}, values .. (sql or ""))
      folder:ok(("cp %s/1.sqlite %s/2.sqlite"):format(name, name))
    end
    make_pair("exact", 2, 1000)
    make_pair("moved", 2.002, 1001)
    make_pair("drifted", 2.002, 1001, fact("nondeterministic", "the kernel k"))
    make_pair("diverged", 3, 1000, fact("nondeterministic", "the kernel k"))
    assert.equal("slower", diff("exact moved --fail-above 0%").rows[1].verdict)
    local found = diff("exact drifted --fail-above 0%")
    local loss, reward, bytes = unpack(found.rows)
    assert.same({ "same", "pass", "same", "slower" }, { loss.verdict, loss.gate, reward.verdict, bytes.verdict })
    t.contains(found.warnings[1], "B used the kernel k, which does not repeat bit for bit")
    loss = diff("exact diverged --fail-above 10%").rows[1]
    assert.same({ "regression", true }, { loss.gate, loss.ratio_low < loss.ratio })

    folder:record('gh.metric("loss", 2)'):close()
    folder:write("edit.sql", fact("nondeterministic", "the kernel k") .. "UPDATE metric_events SET value = 2.002;")
    local shown = folder:ok("sqlite3 run.sqlite < edit.sql && gpuhost rerun run.sqlite").out
    assert.matches("\nloss [^\n]* same.*A used the kernel k", shown)
  end)

  it("does not pass what a wait for cores in A could hide", function()
    local waited = fact("cpu_wait_share", 0.5) .. fact("threads", 1)
    make("busy.sqlite", { case("x", 1600) }, waited)
    make("busy-case.sqlite", { case("x", 1600) }, "UPDATE benchmark_cases SET cpu_wait_share = 0.5;")
    make("quiet-case.sqlite", { case("x", 1600) }, waited .. "UPDATE benchmark_cases SET cpu_wait_share = 0.01;")
    make("worse.sqlite", { case("x", 1500) })
    make("halved.sqlite", { case("x", 800) })
    for sides, expected in pairs({
      ["busy.sqlite worse.sqlite"] = 4,
      ["busy-case.sqlite worse.sqlite"] = 4,
      ["quiet-case.sqlite worse.sqlite"] = 0,
      ["busy.sqlite halved.sqlite"] = 0,
      ["one.sqlite busy.sqlite"] = 4,
    }) do
      assert.equal(expected, select(2, diff(sides .. " --fail-above 10%")), sides)
    end
    local shown = folder:shell("gpuhost diff busy.sqlite worse.sqlite --fail-above 10%").out
    t.contains(shown, "A's threads waited for a core 50.0% of the time")
  end)

  it("says if a GPU's clock differed, and trusts its events whatever the host waited for", function()
    for name, mhz in pairs({ slow = 1200, fast = 1980 }) do
      local sql = ("UPDATE benchmark_cases SET timer = 'device events', cpu_wait_share = 0.5, clock_mhz = %d;"):format(
        mhz
      )
      make(name .. ".sqlite", { case("x", 1000) }, fact("device", "cuda:0") .. sql)
    end
    local found, code = diff("slow.sqlite fast.sqlite --fail-above 10%")
    assert.same({ 0, "x n=8: the GPU's clock was 1200 MHz in A and 1980 MHz in B" }, { code, found.warnings[2] })
  end)

  it("takes a job's benchmarks and rates from its slowest rank", function()
    for name, slow_rank in pairs({ even = -1, uneven = 1 }) do
      for rank = 0, 1 do
        local cost = rank == slow_rank and 2 or 1
        local sql = fact("rank", rank) .. fact("world_size", 2) .. metric("tokens_per_s", 100 / cost)
        make(("%s/rank-%d.sqlite"):format(name, rank), { case("x", 1000 * cost) }, sql)
      end
    end
    assert.equal(2, diff("even uneven").rows[1].ratio)
    assert.equal(0.5, diff("even uneven --by metric").rows[1].ratio)
  end)

  it("takes more files than a process may have open", function()
    folder:record("gh.profile(function() gh.trace.step() gh.ones({ 4 }):exp() end)"):close()
    folder:ok("mkdir many && for i in $(seq 40); do cp run.sqlite many/$i.sqlite; done")
    local found = folder:json("ulimit -n 32 && gpuhost diff many many --format json")
    assert.same({ 40, 40 }, { found.total.a_runs, found.total.b_runs })
  end)

  it("compares traces by operator, kernel and range, and says what else differs", function()
    local body = [[
      local opts = gh.options({ other_op = { default = false } })
      local x = gh.ones({ 4 })
      gh.profile(gh.range, "work", function() x:exp() x[opts.other_op and "tanh" or "relu"](x) end)]]
    for name, ns in pairs({ ta = 1e7, tb = 3e7 }) do
      folder:record(body .. "--" .. name, name == "tb" and "--other-op --seed 1" or ""):close()
      folder:ok(("sqlite3 run.sqlite 'UPDATE kernel_events SET end_ns = start_ns + %d'"):format(ns))
      folder:ok([[sqlite3 run.sqlite "DELETE FROM facts WHERE key = 'cpu_wait_share'"]])
      folder:ok(("mv run.sqlite %s.sqlite"):format(name))
    end
    local found, code = diff("ta.sqlite tb.sqlite --fail-above 10%")
    local rows = t.by_name(found.rows)
    assert.same({ 3, "op", 3, 3 }, { code, found.by, rows.exp.ratio, found.total.ratio })
    assert.same({ "gone", "new" }, { rows.relu.verdict, rows.tanh.verdict })
    assert.same({
      { what = "seed", a = "42", b = "1" },
      { what = "--other-op", a = "false", b = "true" },
      { what = "text of the script" },
    }, found.differences)
    assert.equal(3, #diff("ta.sqlite tb.sqlite --by kernel --in work").rows)
    local range = diff("ta.sqlite tb.sqlite --by range").rows[1]
    assert.same({ "work", 2e7, 6e7, "device" }, { range.name, range.a, range.b, range.timer })

    local function low_end(doubt_a_ns, doubt_b_ns)
      local terms = math.log(1.1) ^ 2 + math.log(1 + doubt_a_ns / 1e7) ^ 2 + math.log(1 + doubt_b_ns / 3e7) ^ 2
      return 3 / math.exp(math.sqrt(terms))
    end
    t.all_close(diff("ta.sqlite tb.sqlite --match exp").rows[1].ratio_low, low_end(60000, 140000), { rtol = 1e-12 })
    local delay_ns = 0.03 * 6e7 + 1e6
    t.all_close(rows.exp.ratio_low, low_end(60000, 140000) * (1 - delay_ns / 3e7), { rtol = 1e-12 })
    folder:ok([[for f in ta tb; do sqlite3 $f.sqlite "UPDATE facts SET value = 'cuda:0' WHERE key = 'device'"; done]])
    t.all_close(diff("ta.sqlite tb.sqlite --match exp").rows[1].ratio_low, low_end(250, 250), { rtol = 1e-12 })
  end)

  it("takes a small row's delay on the host for chance, unless runs repeat it or it is asked for", function()
    folder:record("local x = gh.ones({ 4 }) gh.profile(function() x:exp() x:relu() end)"):close()
    -- relu takes 0.9 ms beside exp's 100, and then 3.8 ms.
    for name, relu_ns in pairs({ calm = 9e5, delayed = 3.8e6 }) do
      folder:write(
        "edit.sql",
        ([[UPDATE kernel_events SET end_ns = start_ns + iif(id = (SELECT min(id) FROM kernel_events), 100000000, %d);
        DELETE FROM facts WHERE key = 'cpu_wait_share';]]):format(relu_ns)
      )
      folder:ok("sqlite3 -bail run.sqlite < edit.sql")
      folder:ok(("mkdir %s && for i in 1 2 3 4 5; do cp run.sqlite %s/$i.sqlite; done"):format(name, name))
    end
    local function relu_in(arguments)
      local found, code = diff(arguments .. " --fail-above 10%")
      return { code, t.by_name(found.rows).relu.verdict }
    end
    assert.same({ 0, "inconclusive" }, relu_in("calm/1.sqlite delayed/1.sqlite"))
    assert.same({ 0, "inconclusive" }, relu_in("delayed/1.sqlite calm/1.sqlite"))
    assert.same({ 3, "slower" }, relu_in("calm/1.sqlite delayed/1.sqlite --match relu"))
    assert.equal("faster", relu_in("delayed/1.sqlite calm/1.sqlite --strict")[2])
    assert.same({ 3, "slower" }, relu_in("calm delayed"))
    assert.same({ 0, "faster" }, relu_in("delayed calm"))
    for _, name in ipairs({ "calm", "delayed" }) do
      folder:ok(([[sqlite3 %s/1.sqlite "UPDATE facts SET value = 'cuda:0' WHERE key = 'device'"]]):format(name))
    end
    assert.same({ 3, "slower" }, relu_in("calm/1.sqlite delayed/1.sqlite"))
  end)

  it("keeps names as text in Markdown and CSV", function()
    make("text.sqlite", { case('=a|<b>"c"', 10) })
    t.contains(folder:ok("gpuhost diff text.sqlite text.sqlite --format markdown").out, '| =a\\|\\<b\\>"c" | n=8')
    local csv = folder:ok("gpuhost diff text.sqlite text.sqlite --format csv").out
    t.contains(csv, '\n"\'=a|<b>""c""",,"{""n"": 8}",10,10,ns,1,')
  end)

  it("explains wrong usage and unreadable sides", function()
    folder:ok("mkdir nothing")
    for arguments, expected in pairs({
      ["a"] = { 2, "two files or folders" },
      ["a b --fail-above 0.1"] = { 2, "a percentage" },
      ["a b --strict"] = { 2, "goes with --fail-above" },
      ["a b --metric m --by op"] = { 2, "does not go with" },
      ["a nothing"] = { 1, "holds no run" },
      ["a absent.sqlite"] = { 1, "absent.sqlite" },
    }) do
      local result = folder:shell("gpuhost diff " .. arguments)
      assert.equal(expected[1], result.code, arguments)
      t.contains(result.err, expected[2])
    end
  end)
end)
