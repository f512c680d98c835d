local gh = require("gpuhost")
local t = require("tests.support")

local WORK = 'gh.trace.start()\ngh.trace.push("outer")\nlocal x = gh.ones({ 2, 3 }) + 1\n'

describe("bad input", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  local function expect(command, code, ...)
    local result = folder:shell(command)
    assert.equal(code, result.code, result.err)
    assert.matches("^gpuhost: [^\n]*\n$", result.err)
    for _, expected in ipairs({ ... }) do
      t.contains(result.err, expected)
    end
    return result
  end

  local function kept(status)
    local report = gh.open(folder:path("run.sqlite")):report({ ["in"] = "outer" })
    assert.same({ status, 1 }, { report.run.status, t.by_name(report.rows).ones.calls })
    return report
  end

  it("on the command line exits 2 before any work", function()
    expect("gpuhost run profile_step.lua --phse bwd", 2, "profile_step.lua:", "'--phse'", "'--phase'")
    expect("gpuhost run profile_step.lua --phase bdw", 2, "profile_step.lua:", "'bdw'", "all, fwd, bwd, opt")
    expect("gpuhost run profile_step.lua --depth 2.5", 2, "--depth must be a whole number, got '2.5'")
    expect("gpuhost run profile_step.lua --depth -1", 2, "--depth must be at least 1, got '-1'")
    expect("gpuhost run profile_step.lua --depth", 2, "--depth")
    expect("gpuhost run profile_step.lua --head-dim 33", 2, "--head-dim", "33")
    expect("gpuhost run profile_step.lua --depth 1 --head-dim 8 --aspect-ratio 8", 2, "width of 8")
    expect("gpuhost run profile_step.lua bwd", 2, "'bwd'")
    expect("gpuhost run profile_step.lua -d gpu", 2, "'gpu'")
    expect("gpuhost run profile_step.lua --sort self_devic_ns", 2, "did you mean 'self_device_ns'")
    expect("gpuhost run profile_step.lua --with gone.lua", 2, "'gone.lua'")
    expect("gpuhost run --thread 2 profile_step.lua", 2, "'--threads'")
    expect("gpuhost run profile_stp.lua", 2, "'profile_stp.lua'; did you mean 'profile_step.lua'")
    expect("gpuhost run", 2, "needs a script")
    expect("gpuhost reprot", 2, "did you mean 'report'")
    folder:script("s.lua", 'print("worked")')
    assert.equal("", expect("gpuhost run s.lua --size 3", 2, "'--size'").out)
    assert.is_false(t.exists(folder:path("gpuhost-runs")))
  end)

  for name, case in pairs({
    ["a Lua error"] = { "local y = nil + 1", "attempt to perform arithmetic" },
    ["an error without a position"] = { 'error("two\\nlines", 0)', "two lines" },
    ["an error that is no text"] = { "error({})", "the script raised a table" },
    ["a missing module"] = { 'require("gone")', "module 'gone' not found" },
    ["mismatched shapes"] = { "return x:matmul(x)", "[2, 3] and [2, 3]" },
    ["a token id out of range"] = {
      'gh.nn.Embedding(5, 2)(gh.tensor({ 5 }, { dtype = "i32" }))',
      "index 5 is out of range [0, 5)",
    },
    ["a freed tensor"] = { "x:free(); print(x + 1)", "freed by :free()" },
    ["a pop without a push"] = { "gh.trace.pop(); gh.trace.pop()", "no matching push" },
    ["pushes without pops"] = { 'while true do gh.trace.push("r") end', "is a push missing its pop?" },
    ["a second start"] = { "gh.trace.start()", "already started" },
    ["a tensor too large for memory"] = { "gh.zeros({ 2 ^ 45 })", "out of memory on cpu: no room for 128.00 TiB" },
    ["a cut-off file"] = { 'gh.load("cut.safetensors")', "'cut.safetensors': it is cut off" },
    ["a misused library"] = { "gh.nn.Linear(2, 2).parameters()", "must be a module, got nil" },
  }) do
    it("such as " .. name .. " names the line, exits 1 and keeps what was recorded", function()
      folder:write("cut.safetensors", t.read("tests/fixtures/nanochat.safetensors"):sub(1, 99999))
      folder:script("s.lua", WORK .. case[1])
      expect("gpuhost run s.lua -o run.sqlite", 1, "gpuhost: s.lua:5: ", case[2])
      assert.matches("^s.lua:5: ", kept("failed").run.error)
    end)
  end

  it("such as endless recursion names the script, since LuaJIT may have no room to find the line", function()
    folder:script("s.lua", WORK .. "local function f() return 1 + f() end f()")
    expect("gpuhost run s.lua -o run.sqlite", 1, "gpuhost: s.lua:", "stack overflow")
    assert.matches("^s.lua:5?:? stack overflow", kept("failed").run.error)
  end)

  it("inside the built-in model names the script's line", function()
    folder:script(
      "s.lua",
      [[
      local nanochat = require("gpuhost.models.nanochat")
      local sizes = { n_layer = 1, n_head = 1, head_dim = 24, vocab_size = 10, sequence_len = 2 }
      nanochat.Model(nanochat.config(sizes))(gh.tensor({ { 1, tonumber(os.getenv("ID")) } }, { dtype = "i64" }))]]
    )
    expect("ID=64 gpuhost run s.lua", 1, "s.lua:4: ", "64 is out of range [0, 10)")
    expect("ID=10 gpuhost run s.lua", 1, "s.lua:4: ", "10 is out of range [0, 10)")
  end)

  it("in a script's text is found before it runs", function()
    folder:script("s.lua", "\nif then")
    expect("gpuhost run s.lua", 1, "s.lua:3: ")
    folder:write("s.lua", string.dump(function() end))
    expect("gpuhost run s.lua", 1, "not Lua source")
  end)

  it("asking for more than the machine has exits 1", function()
    expect("gpuhost run profile_step.lua --depth 2000", 1, "profile_step.lua:", "out of memory", "--depth 2000")
    expect("gpuhost run profile_step.lua --batch-size 1000000", 1, "out of memory", "--batch-size 1000000")
    expect("gpuhost run profile_step.lua --device cuda", 1, "cannot use the device 'cuda'")
  end)

  it("for the output is found before the work starts, and replaces nothing", function()
    folder:script("s.lua", 'print("worked")\ngh.metric("m", 1)')
    folder:write("taken", "precious")
    assert.equal("", expect("gpuhost run s.lua -o /proc/run.sqlite", 1, "'/proc'").out)
    assert.equal("", expect("gpuhost run s.lua -o gone/run.sqlite", 1, "'gone'").out)
    assert.equal("", expect("GPUHOST_RUNS=taken/runs gpuhost run s.lua", 1, "'taken/runs'").out)
    assert.equal("", expect("gpuhost run s.lua -o taken", 1, "--force").out)
    assert.equal("", expect("gpuhost run s.lua -o . --force", 1, "is a folder").out)
    expect("gpuhost run profile_step.lua --phase none -o taken --force", 2)
    assert.equal("precious", t.read(folder:path("taken")))
    expect("gpuhost run s.lua -o s.lua --force", 1, "the script itself")
  end)

  it("from a disk that fills up is reported, and leaves a file that opens", function()
    folder:script("s.lua", WORK .. 'for _ = 1, 1e5 do gh.mark("m") end')
    expect("ulimit -f 1000; gpuhost run s.lua -o run.sqlite", 1, "cannot write 'run.sqlite'")
    assert.same({ { integrity_check = "ok" } }, (gh.open(folder:path("run.sqlite")):sql("PRAGMA integrity_check")))
  end)

  -- Starts s.lua, waits until it says that it is ready, and signals it.
  local function signal(name, pause)
    return (
      "gpuhost run s.lua -o run.sqlite --force & until [ -e ready ]; do sleep 0.02; done; rm ready; sleep %s; "
      .. "kill -%s $!; wait $!"
    ):format(pause or 0, name)
  end
  local READY = 'io.open("ready", "w"):close()\n'

  it("or a signal ends the run in order, even in a loop that never calls the host", function()
    for _, loop in ipairs({ "x:neg_()", "", "pcall(x.neg_, x)" }) do
      folder:script("s.lua", WORK .. READY .. "while true do " .. loop .. " end")
      expect(signal("INT"), 130, "interrupted")
      kept("interrupted")
    end
    expect(signal("TERM"), 143, "interrupted")
    kept("interrupted")
  end)

  it("or a kill leaves what was committed, as unfinished", function()
    folder:script("s.lua", WORK .. READY .. "while true do end")
    assert.equal(137, folder:shell(signal("KILL", 2)).code)
    assert.is_true(kept("unfinished").totals.wall_ns > 0)
    assert.same(
      { { name = "outer" } },
      (gh.open(folder:path("run.sqlite")):sql("SELECT name FROM ranges WHERE end_ns IS NULL"))
    )
  end)
end)
