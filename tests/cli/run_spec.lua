local gh = require("gpuhost")
local t = require("tests.support")

local OPTIONS = [[
-- What this measures.
local opts = require("gpuhost").options({
  batch_size = { default = 4, min = 1, max = 9, short = "b", help = "rows" },
  rate = { default = 1 },
  sizes = { default = { 1, 2 } },
  label = { default = "none" },
  check = { default = true },
})
print(opts.batch_size, opts.rate, table.concat(opts.sizes, "+"), opts.label, opts.check)
]]

describe("gpuhost run", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  it("gives a script its options", function()
    folder:write("s.lua", OPTIONS)
    assert.equal("4\t1\t1+2\tnone\ttrue\n", folder:ok("gpuhost run s.lua").out)
    assert.equal(
      "7\t-0.5\t3+4+5\ta b\tfalse\n",
      folder:ok(
        "gpuhost s.lua -b 2 --threads 1 --batch-size=7 --rate -0.5 --sizes 3,4 --sizes 5 --label 'a b' --no-check"
      ).out
    )
    t.contains(folder:shell("gpuhost run s.lua --sizes 1,x").err, "s.lua:2: --sizes must be a number, got 'x'")
    t.contains(folder:shell("gpuhost run s.lua -b 10").err, "at most 9")
  end)

  it("shows a script's help without doing its work", function()
    folder:write("s.lua", OPTIONS)
    local out = folder:ok("gpuhost run s.lua --help").out
    assert.matches("What this measures%..*%-%-batch%-size N +rows %(also %-b; default: 4%).*%-%-device", out)
    assert.is_nil(out:find("true\n", 1, true))
    folder:write("plain.lua", "-- Plain.\nos.exit(9)")
    t.contains(folder:ok("gpuhost run plain.lua -h").out, "Plain.")
  end)

  it("lets a script's option hide the host's after the script's name only", function()
    folder:script("s.lua", 'gh.metric("seed", gh.options({ seed = { default = 0 }, output = { default = "" } }).seed)')
    local command = "gpuhost run --seed 5 s.lua --seed 6 --output elsewhere --format json"
    local report = folder:json(command)
    assert.same({ 5, 6, "elsewhere" }, { report.run.seed, report.metrics.seed, report.run.options.output })
    assert.is_false(t.exists(folder:path("elsewhere")))
    t.contains(folder:ok(command).err, "the script's --seed hides the host's")
  end)

  it("gives a flag to the script that declares it, however its text spells that", function()
    folder:script("s.lua", 'print("first") print(gh["opt" .. "ions"]({ ["se" .. "ed"] = { default = 0 } }).seed)')
    assert.equal("first\n7\n", folder:ok("gpuhost run s.lua --seed 7").out)
    assert.equal("first\n7\n", folder:ok("gpuhost run --seed 1 s.lua --trace --no-report -- --seed 7").out)
    local late = folder:shell("gpuhost run s.lua --trace --seed 7")
    assert.equal(2, late.code)
    t.contains(late.err, "gpuhost took --seed before the script declared it")
  end)

  it("lets a script do nothing before it shows the help or refuses a wrong flag", function()
    folder:script("s.lua", 'print("ran") io.open("mark", "w"):close()')
    t.contains(folder:ok("gpuhost run s.lua --help").out, "Usage: ")
    local refused = folder:shell("gpuhost run s.lua --threads many")
    assert.same({ 2, "", false }, { refused.code, refused.out, t.exists(folder:path("mark")) })
  end)

  it("gives the same numbers on any number of threads and any instruction set", function()
    folder:script(
      "s.lua",
      [[
      local x = gh.randn({ 300007 })
      gh.save("out", { x = x, u = gh.rand({ 70001 }), i = gh.randint(1e9, { 70001 }) })
      print(("%a"):format(x:sum():item()))]]
    )
    local sum, saved = folder:ok("gpuhost run s.lua --threads 1").out, t.read(folder:path("out"))
    assert.equal(sum, folder:ok("gpuhost run s.lua --threads 3").out)
    assert.is_true(saved == t.read(folder:path("out")))
    folder:ok("GPUHOST_CPU_ISA=baseline gpuhost run s.lua")
    assert.is_true(saved == t.read(folder:path("out")))
    assert.are_not.equal(sum, folder:ok("gpuhost run s.lua --seed 1").out)
  end)

  it("finds and stores the modules beside a script, and no other environment than the listed", function()
    folder:ok("mkdir 'my exp'")
    folder:write("my exp/helper.lua", "\239\187\191return function(x)\r\n  return x:relu()\r\nend\r\n")
    folder:script("my exp/s.lua", 'require("helper")(gh.ones({ 2 }))')
    local report =
      folder:json("SECRET=hush OMP_NUM_THREADS=1 gpuhost run 'my exp/s.lua' --trace --by line --format json")
    assert.equal("return x:relu()", t.by_name(report.rows)["my exp/helper.lua:2"].text)
    assert.same({ "1", 1 }, { report.run.environment.OMP_NUM_THREADS, report.run.threads })
    local file = folder:path(report.run.file)
    assert.same(
      { { role = "module" }, { role = "script" } },
      (gh.open(file):sql("SELECT role FROM sources ORDER BY path"))
    )
    assert.is_nil(t.read(file):find("hush", 1, true))
  end)

  it("keeps standard output for the result in other formats", function()
    folder:script("s.lua", 'print("chatter") io.write("more") os.execute("echo child")')
    assert.same(
      { "finished", {} },
      { folder:json("gpuhost run s.lua --format json").run.status, folder:json("gpuhost run s.lua --format json").rows }
    )
    t.contains(folder:ok("gpuhost run s.lua --format csv").err, "chatter")
    assert.is_false(t.exists(folder:path("gpuhost-runs")))
  end)

  it("takes signals on no thread that computes, and lets its children take them", function()
    folder:script(
      "s.lua",
      [[
      gh.ones({ 512, 512 }):matmul(gh.ones({ 512, 512 }))
      local files, threads, listening = require("gpuhost.files"), 0, 0
      for _, task in ipairs(files.list("/proc/self/task")) do
        local mask = task:match("^%d") and files.read("/proc/self/task/" .. task .. "/status"):match("SigBlk:%s*(%x+)")
        threads = threads + (mask and 1 or 0)
        listening = listening + (mask and bit.band(tonumber(mask:sub(-4), 16), 0x4003) ~= 0x4003 and 1 or 0)
      end
      print(threads >= 4, listening, io.popen("kill -TERM $$; echo survived"):read("*a"))]]
    )
    assert.equal("true\t1\t\n", folder:ok("gpuhost run s.lua --threads 3").out)
  end)

  it("closes the run when the script exits by itself", function()
    folder:script("s.lua", 'gh.metric("m", 1)\npcall(os.exit, 7)\nprint("unreachable")')
    assert.equal(7, folder:shell("gpuhost run s.lua -o 'a?b#%.sqlite'").code)
    local facts = gh.open(folder:path("a?b#%.sqlite")):facts()
    assert.same({ "failed", 7 }, { facts.status, facts.exit_code })
  end)

  it("leaves one file for each of several runs at once, which list and report find", function()
    folder:script("s.lua", 'gh.metric("n", gh.options({ n = { default = 0 } }).n)')
    folder:ok("for n in 1 2 3 4 5; do gpuhost run s.lua --n $n & done; wait; gpuhost run s.lua --n 6")
    assert.equal("6\n", folder:ok("ls -A gpuhost-runs | wc -l").out)
    folder:write("gpuhost-runs/zz.sqlite", "junk")
    assert.equal(6, folder:json("gpuhost report --format json").metrics.n)
    local runs = folder:json("gpuhost list --format json")
    assert.same({ 6, "s.lua --n 6", "finished" }, { #runs, runs[6].command, runs[6].status })
    t.contains(folder:ok("gpuhost list --scripts").out, "profile_step.lua      Profile one phase")
  end)
end)
