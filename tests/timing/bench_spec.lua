local gh = require("gpuhost")
local t = require("tests.support")

describe("gh.bench", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  require("tests.support.bench_behaviour")(it, assert, folder, "cpu")

  local QUICK = 'cache = "warm", roofline = false, warmup = 1, batch = 1, '

  it("samples variants in turn, and prints them as ratios", function()
    folder:script(
      "s.lua",
      [[
local x, turns, last = gh.ones({ 64 }), 0, nil
local function body(name) return function() turns, last = turns + (last ~= name and 1 or 0), name; x:exp() end end
local by_name = gh.bench("pair", { cache = "warm", roofline = false, baseline = "b", budget_ms = 100 },
  { a = body("a"), b = body("b") })
gh.metric("turns", turns)
gh.metric("ratio", by_name.a.ratio)]]
    )
    local report = folder:json("gpuhost run s.lua --format json")
    local a, b = unpack(report.rows)
    assert.same({ "a", "b", "b", 1 }, { a.variant, b.variant, a.baseline, b.ratio })
    assert.same({ a.median_ns / b.median_ns, a.ci_low_ns / b.ci_high_ns }, { report.metrics.ratio, a.ratio_low })
    assert.is_true(report.metrics.turns > 8)
    t.contains(folder:ok("gpuhost report").out, "Time vs baseline")
    t.contains(folder:ok("gpuhost report --format csv").out, "pair,a,{},")
    folder:ok("gpuhost report --sort params")
  end)

  it("warns of an empty body, of drift and of a rate above the peak", function()
    folder:script(
      "s.lua",
      ([[
gh.bench("empty", { budget_ms = 20 }, function() end)
local ffi, x, calls = require("ffi"), gh.ones({ 2 ^ 20 }), 0
ffi.cdef("int usleep(unsigned)")
gh.bench("growing", { %s samples = 30 }, function()
  calls = calls + 1
  if calls > 18 then ffi.C.usleep(50000) end
end)
gh.bench("boastful", { samples = 2, flops = 1e18 }, function() x:neg() end)]]):format(QUICK)
    )
    local rows = t.by_name(folder:json("gpuhost run s.lua --threads 1 --format json").rows)
    t.contains(table.concat(rows.empty.warnings), "the body launched nothing")
    t.contains(table.concat(rows.growing.warnings), "the time drifted by +")
    t.contains(table.concat(rows.boastful.warnings), "GFLOP/s is above the measured peak")
  end)

  it("counts a user's operator at the cost that it declares", function()
    folder:script(
      "s.lua",
      ([[
gh.define_op("mine", { forward = function(x) return x:exp():exp() end, cost = function() return { flops = 1000 } end })
local x = gh.ones({ 4 })
gh.bench("b", { %s samples = 1 }, function() x:neg():mine() end)]]):format(QUICK)
    )
    local row = folder:json("gpuhost run s.lua --format json").rows[1]
    assert.same({ 1004, 3 * 32 }, { row.flops, row.bytes })
  end)

  it("takes the roofline from the cache", function()
    folder:script(
      "s.lua",
      'local x = gh.ones({ 4 })\ngh.bench("b", { samples = 1, flops = 0, bytes = 50 }, function() x:neg() end)'
    )
    local device = folder:json("gpuhost run s.lua --threads 1 --format json").run
    folder:ok("mkdir -p cache/gpuhost")
    folder:write(
      "cache/gpuhost/roofline.txt",
      ("junk\n0.25 bandwidth; %s; %s; 1\n"):format(device.device_model, device.device_details)
    )
    local row = folder:json("XDG_CACHE_HOME=$PWD/cache gpuhost run s.lua --threads 1 --format json").rows[1]
    t.all_close({ row.roofline_share }, { 50 / row.median_ns / 0.25 }, { rtol = 1e-12 })
    assert.is_nil(t.read(folder:path(".err")):match("measuring"))
  end)

  it("flags a rate that is only just above the peak, with the working set and the cache", function()
    folder:script(
      "s.lua",
      [[
local sampler, x = require("gpuhost.bench.sampler"), gh.ones({ 256 })
local open = sampler.open
function sampler.open(...) -- Every median is a microsecond.
  local opened = open(...)
  local summarize = opened.summarize
  function opened.summarize()
    local samples, summary = summarize(opened)
    summary.median_ns = 1000
    return samples, summary
  end
  return opened
end
require("gpuhost.bench.roofline").peak = function(_, what) return what == "bytes" and 10 or nil end
for _, bytes in ipairs({ 9900, 10100 }) do
  gh.bench("b", { cache = "warm", samples = 1, bytes = bytes }, function() for _ = 1, 9 do x:neg_() end end)
end]]
    )
    local under, over = unpack(folder:json("gpuhost run s.lua -o run.sqlite --force --format json").rows)
    assert.is_nil(table.concat(under.warnings):match("peak"))
    local cache = over.cache_bytes and require("gpuhost.base.text").bytes(over.cache_bytes) or "unknown size"
    t.contains(
      table.concat(over.warnings),
      "10.1 GB/s is above the measured peak of 10.0, with a working set of 1.00 KiB and a cache of " .. cache
    )
    local stored = gh.open(folder:path("run.sqlite")):sql("SELECT * FROM benchmarks")[2]
    assert.same({ 1024, true }, { stored.working_set_bytes, stored.throttle ~= nil })
    assert.equal(t.read("/proc/cpuinfo"):find("cpu MHz") ~= nil or stored.clock_mhz ~= nil, (over.clock_mhz or 0) > 0)
  end)

  it("goes through a sweep in order of the axes' names, and outlives what fails", function()
    folder:script(
      "s.lua",
      ([[
local peak = 0
for p in gh.sweep({ n = { 1, 2 }, kind = { "x", "y" } }) do
  local x, calls = gh.ones({ 1000 }), 0
  peak = math.max(peak, gh.memory().allocated_bytes)
  gh.bench("b", { %s samples = 1, params = p, check = function() calls = calls + 1; return p.n == 1 or calls == 1 end },
    function() assert(p.kind == "x" or p.n == 2, "broken"); x:neg() end)
end
gh.metric("peak", peak)
gh.sweep({ { n = 5 }, { n = 6 } }, function(p) gh.ones({ p.n }):view(2, 3); gh.metric("last", p.n) end)]]):format(
        QUICK
      )
    )
    local result = folder:shell("gpuhost run s.lua -o run.sqlite --force")
    assert.equal(1, result.code)
    t.contains(result.err, "[3/4] kind=y n=1\n")
    local report, outcomes = gh.open(folder:path("run.sqlite")):report(), {}
    for i, row in ipairs(report.rows) do
      outcomes[i] = row.case .. " " .. (row.error or "ok"):gsub("view: .*", "view")
    end
    assert.same({
      "kind=x n=1 ok",
      "kind=x n=2 s.lua:6: the check failed after timing",
      "kind=y n=1 s.lua:7: broken",
      "kind=y n=2 s.lua:6: the check failed after timing",
      "n=5 s.lua:10: view",
    }, outcomes)
    assert.same({ 4000, 6 }, { report.metrics.peak, report.metrics.last })
  end)

  it("leaves memory in order after a sweep that was left early", function()
    folder:script(
      "s.lua",
      [[
local kept = gh.scope(function()
  for _ in gh.sweep({ n = { 1, 2 } }) do gh.ones({ 100 }); return gh.ones({ 1 }) end
end)
assert(kept:item() == 1 and gh.memory().allocated_bytes == 4)
for _ in gh.sweep({ n = { 1, 2 } }) do break end
for _ = 1, 12 do gh.empty({ math.floor(gh.memory().capacity_bytes / 4) }, { dtype = "bool" }) end]]
    )
    folder:ok("gpuhost run s.lua")
  end)

  it("stops at a failure outside a sweep, and at a signal inside one", function()
    folder:script("s.lua", 'gh.bench("b", function() error("broken") end)\nprint("went on")')
    local result = folder:shell("gpuhost run s.lua")
    assert.same({ 1 }, { result.code, result.out:match("went on") })
    t.contains(result.err, "s.lua:2: broken")
    folder:script(
      "s.lua",
      'for _ in gh.sweep({ n = { 1, 2 } }) do gh.bench("b", function() os.execute("kill $PPID; sleep 0.1") end) end'
    )
    result = folder:shell("gpuhost run s.lua")
    assert.same({ 143 }, { result.code, result.err:match("2/2") })
  end)

  for expected, arguments in pairs({
    ["unknown option 'reps'"] = { "b", { reps = 1 }, print },
    ["cannot have a cold cache"] = { "b", { mode = "continuous", cache = "cold" }, print },
    ["setup cannot run untimed"] = { "b", { mode = "graph", setup = print }, print },
    ["baseline must be one of the variants, got 'c'"] = { "b", { baseline = "c" }, { a = print } },
    ["params must be a table of numbers"] = { "b", { params = { f = print } }, print },
    ["what gh.bench runs must be"] = { "b", {}, 3 },
  }) do
    it("refuses with: " .. expected, function()
      t.raises(expected, function()
        gh.bench(unpack(arguments))
      end)
    end)
  end
end)
