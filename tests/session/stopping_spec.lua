local gh = require("gpuhost")
local stopped_training = require("tests.support.stopped_training")
local t = require("tests.support")

local HUP, INT, TERM = 1, 2, 15

describe("train.lua, when it is stopped,", function()
  local folder = t.folder()
  local training = stopped_training(folder, "--sample-tokens 6")
  teardown(function()
    folder:remove()
  end)

  for _, case in ipairs({
    { range = "data", visit = 3, signal = TERM, steps_done = 2, instructions = 10 },
    { range = "backward", visit = 6, signal = INT, steps_done = 2 },
    { range = "optimizer", visit = 3, signal = TERM, steps_done = 3, instructions = 30000 },
    { range = "validation", visit = 2, signal = HUP, steps_done = 2 },
    { range = "sample", visit = 1, signal = INT, steps_done = 2, instructions = 100000 },
    { range = "checkpoint", visit = 1, signal = TERM, steps_done = 3, options = "--checkpoint-every 3" },
    { range = "optimizer", visit = 2, signal = INT, steps_done = 1, options = "--graph" }, -- While it is captured.
    { range = "data", visit = 3, signal = TERM, steps_done = 3, options = "--graph", instructions = 10 },
  }) do
    it(("in '%s' %s saves the last whole step"):format(case.range, case.options or "eagerly"), function()
      t.contains(training:expect_saves(case).err, ("saved 'saved' after %d steps"):format(case.steps_done))
    end)
  end

  it("has more than the usual second", function()
    local result =
      training:expect_saves({ range = "optimizer", visit = 2, signal = TERM, steps_done = 2, pause_s = 1.6 })
    t.contains(result.err, "Ctrl-C now quits without that")
  end)

  it("by --profile-exit saves too", function()
    folder:ok("rm -f saved; " .. training.command .. "--checkpoint saved --profile-exit 2")
    training:expect_resumes(3)
  end)

  it("before its first step has ended saves nothing", function()
    local command = "rm -f saved; STOP='forward 1 2 0' INSTRUCTIONS=9 " .. training.command
    assert.equal(130, folder:shell(command .. "--checkpoint saved --with stop.lua").code)
    assert.is_false(t.exists(folder:path("saved")))
  end)

  it("under --interactive saves before the prompt", function()
    local command = "rm -f saved; echo 6 + 1 | STOP='optimizer 2 2 0' INSTRUCTIONS=3000 " .. training.command
    assert.matches("\n7\n$", folder:shell(command .. "--checkpoint saved --with stop.lua --interactive").out)
    training:expect_resumes(2)
  end)

  it("early keeps a checkpoint that has trained further, and saves beside it", function()
    folder:ok("rm -f saved; " .. training.command .. "--checkpoint saved")
    local command = "STOP='optimizer 2 15 0' INSTRUCTIONS=9 " .. training.command
    t.contains(folder:shell(command .. "--checkpoint saved --with stop.lua").err, "'saved' has trained further")
    assert.equal(5, training:steps_done())
    folder:ok("mv saved.step-2 saved")
    training:expect_resumes(2)
  end)

  it("or given --force replaces no checkpoint that has trained further, and no input", function()
    folder:ok("rm -f saved; " .. training.command .. "--checkpoint saved --profile-exit 1 && mv saved older")
    folder:ok(training.command .. "--checkpoint saved --profile-exit 3")
    local before = t.read(folder:path("saved"))
    folder:write("text", ("Some words. "):rep(99))
    for options, expected in pairs({
      ["--checkpoint saved --steps 3"] = "with 4 steps done, and --force replaces none that has trained further",
      ["--checkpoint saved --checkpoint-every 2"] = "trained further",
      ["--checkpoint saved --resume older"] = "trained further",
      ["--checkpoint text --data text"] = "'text' exists and is no checkpoint",
      ["--checkpoint ./new -o new"] = "both the checkpoint and the run file",
    }) do
      local result = folder:shell(training.command .. options)
      assert.is_true(result.code > 0)
      t.contains(result.err, expected)
    end
    assert.is_true(before == t.read(folder:path("saved")))
    assert.equal(("Some words. "):rep(99), t.read(folder:path("text")))
    local gpt2 = "gpuhost run train.lua --init tuned --checkpoint tuned --force --steps 0"
    folder:write("tuned", t.read("tests/fixtures/gpt2.safetensors"))
    t.contains(folder:shell(gpt2).err, "is what --init reads")
  end)
end)

describe("gh.trace.on_stop", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  -- Step 1 says that it is ready between its two operators, and waits for the file `go`.
  local function run(save, commands, ending)
    folder:script(
      "s.lua",
      ([[
local x = gh.zeros({}) require("ffi").cdef("int usleep(unsigned microseconds);")
gh.trace.on_stop(function(last_step) %s end)
for step = 0, 99 do
  gh.trace.step(step)
  x:add_(1)
  if step == 1 then
    io.open("ready", "w"):close()
    local deadline = os.time() + 60
    while not io.open("go") and os.time() < deadline do
      require("ffi").C.usleep(20000)
    end
    %s
  end
  x:add_(1)
end]]):format(save, ending or "")
    )
    local start = "rm -f ready go; gpuhost run s.lua --trace --no-report -o run.sqlite --force 2>log & "
      .. "until [ -e ready ]; do sleep 0.02; done; kill -%s $!; "
      .. "for _ in $(seq 3000); do grep -q 'Ctrl-C now' log && break; sleep 0.02; done; "
    local result = folder:shell(start:format(commands[1]) .. commands[2] .. "; wait $!")
    assert.equal("interrupted", gh.open(folder:path("run.sqlite")):facts().status)
    return result.code, result.out, t.read(folder:path("log"))
  end
  local PRINT = "print(last_step, x:item())"

  it("is called once the step is whole, however long that and the saving take, and whatever signal follows", function()
    local code, out = run("os.execute('sleep 1.3') " .. PRINT, { "TERM", "kill -TERM $!; kill -HUP $!; touch go" })
    assert.same({ 143, "1\t4\n" }, { code, out })
  end)

  it("is given up at a second Ctrl-C", function()
    local code, out, log = run(PRINT, { "INT", "kill -INT $!" })
    assert.same({ 130, "" }, { code, out })
    t.contains(log, "the last whole step was not saved")
  end)

  it("is not called after an error inside the step", function()
    assert.same({ 143, "" }, { unpack({ run(PRINT, { "TERM", "touch go" }, "error('torn')") }, 1, 2) })
  end)

  it("saves in the manual's example", function()
    folder:write("example.lua", t.read("docs/guides/profiling-hooks.md"):match(".*```lua\n(.-on_stop.-)```"))
    folder:ok("gpuhost run example.lua --profile-exit 3")
    assert.equal("3", select(2, gh.load(folder:path("weights.safetensors"))).last_step)
  end)

  it("has its own error shown", function()
    t.contains(select(3, run("error('no room')", { "TERM", "touch go" })), "s.lua:3: no room")
  end)
end)
