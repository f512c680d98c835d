-- Runs that are stopped from outside at seeded moments, or that native code brings down.
local cases = require("tests.survival.cases")
local secrets = require("gpuhost.base.secrets")
local t = require("tests.support")

local SIGNALS = { { "KILL", 9 }, { "INT", 2 }, { "TERM", 15 } }
local GUARANTEE_S, LANES = 2, 12

local function steady(options)
  return cases.command("steady_run.lua", options)
end

-- Half of the moments count from the launch, and so fall into start-up and the file's creation. The others count from
-- the first step. A shell's background jobs ignore SIGINT until they have a handler, so the early ones use timeout.
local function signalled(signal, delay_s, is_early)
  local command = is_early
      and ("timeout --foreground --preserve-status -s %s %.4f %s"):format(signal[1], delay_s, steady())
    or ("%s & until [ -s out ] || ! kill -0 $!; do sleep 0.05; done; sleep %.4f; kill -%s $!; wait $!"):format(
      steady(),
      delay_s,
      signal[1]
    )
  local name = ("SIG%s %.4f s after the %s"):format(signal[1], delay_s, is_early and "launch" or "first step")
  return { name = name, command = command, signal = signal[2] }
end

-- The last step that was older than the guarantee when the script spoke for the last time.
local function last_old_step(left)
  local last_s, found = tonumber(left.out:match(".*step %d+ at ([%d.]+)\n")) or 0, 0
  for step, time_s in left.out:gmatch("step (%d+) at ([%d.]+)\n") do
    found = tonumber(time_s) <= last_s - GUARANTEE_S and tonumber(step) or found
  end
  return found
end

describe("a signal at a seeded moment", function()
  it("leaves a sound file with the right status, and all that is older than two seconds", function()
    math.randomseed(8)
    local list = {}
    for i = 1, cases.IS_FULL and 300 or 12 do -- 100 for each signal
      local is_early = i % 2 == 0
      local delay_s = is_early and 0.001 + 0.15 * math.random() or i == 1 and 2.9 or 3.5 * math.random()
      list[i] = signalled(SIGNALS[(i - 1) % #SIGNALS + 1], delay_s, is_early)
    end

    local late, old_steps = {}, 0
    local function judge(case, left)
      assert.equal(128 + case.signal, left.code)
      local is_single, run = cases.is_single(left), cases.read(left.path)
      if not run then
        return assert.equal(0, cases.last_step(left))
      elseif case.signal == 9 then
        assert.equal("unfinished", run.status)
        old_steps = old_steps + last_old_step(left)
        late[#late + 1] = run.steps < last_old_step(left) and case or nil
      else
        assert.same({ "interrupted", left.code, true }, { run.status, run.exit_code, is_single })
        assert(run.steps >= cases.last_step(left), "a step is lost")
        t.contains(left.err, "interrupted")
      end
    end
    cases.run(list, LANES, judge)
    assert(old_steps > 0, "no kill came late enough to test the guarantee")

    -- A busy machine can hold up any thread for seconds, so a late commit gets one more try.
    local again = late
    late = {}
    if #again > 0 then
      cases.run(again, 1, judge)
    end
    assert(#late == 0, late[1] and late[1].name .. ": steps older than two seconds are lost")
  end)
end)

-- A run file has ~ for the home folder, which a message may spell out.
local function with_home(message)
  return (message:gsub("~/", secrets.expand_home))
end

describe("native code", function()
  local function ending(name, code, message, status)
    local command = "ulimit -s 8192; ASAN_OPTIONS=handle_segv=0:detect_leaks=0 "
      .. steady("--steps 3 --ending " .. name)
    return { name = name, command = command, code = code, message = message, status = status or "failed" }
  end

  it("that crashes or exits leaves the run, and the user is told what happened and where it is", function()
    local list = {
      ending("segfault", 139, "gpuhost: crashed with SIGSEGV (invalid memory access) at 0x"),
      ending("overflow", 139, "gpuhost: crashed with SIGSEGV"),
      ending("abort", 134, "gpuhost: crashed with SIGABRT"),
      ending("exit", 3, "gpuhost: a library ended the process with exit code 3"),
      ending("kernel", 1, "out of bounds"),
      cases.IS_FULL and ending("segfault_with_lock", 139, "what had been committed is in", "unfinished") or nil,
    }
    cases.run(list, LANES, function(case, left)
      assert.equal(case.code, left.code)
      t.contains(left.err, case.message)
      t.contains(left.out .. left.err, "run.sqlite")
      local is_single, run = cases.is_single(left), assert(cases.read(left.path))
      assert.equal(case.status, run.status)
      if case.status == "failed" then
        assert.same({ 3, case.code, true }, { run.steps, run.exit_code, is_single })
        t.contains(with_home(left.err), with_home(run.error))
      end
    end)
  end)
end)
