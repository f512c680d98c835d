-- Each allocation and each write of a small run goes wrong in turn, through faults.c.
local cases = require("tests.survival.cases")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local PRELOAD = "LD_PRELOAD=" .. text.shell_word(t.GPUHOST:match("(.*)/") .. "/tests/survival/libfaults.so")
local LANES = tonumber(assert(io.popen("nproc")):read("*a"))
local SIGINT, SIGKILL, SIGTERM = 2, 9, 15

-- What other people's libraries print as they end a process that has no memory. gpuhost cannot prevent it.
local GIVING_UP = {
  ["libgomp: Out of memory"] = "libgomp",
  ["at 0x0, in libgcc_s"] = "libgcc, as LuaJIT registers compiled code,",
  ["std::bad_alloc"] = "a C++ library",
  ["cannot allocate memory for thread-local data"] = "the loader",
}

local function disturbed(kind, at, action, options)
  local variables = ("FAULT_IN=%s FAULT_NOTE=note FAULT_DOES=%s "):format(kind, action)
  return variables
    .. (at and "FAULT_AT=" .. at .. " " or "")
    .. PRELOAD
    .. " "
    .. cases.command("small_run.lua", options)
end

-- How many such calls an undisturbed run makes, and what it records.
local function survey(kind, options, before)
  local count, whole
  local command = (before or "") .. disturbed(kind, nil, "fail", options)
  cases.run({ { name = "undisturbed", command = command } }, 1, function(_, left)
    count, whole = tonumber(t.read(left.folder .. "/note")), assert(cases.read(left.path))
    assert.same({ 0, "finished", 2, true }, { left.code, whole.status, whole.steps, cases.is_single(left) })
  end)
  assert.is_true(count > 20)
  return count, whole.contents
end

-- Disturbs every Nth call in a full sweep, and about `quick_count` of them otherwise.
local function sweep(plan, judge)
  local count, whole = survey(plan.kind, plan.options, plan.before)
  local stride = cases.IS_FULL and 1 or math.ceil(count / plan.quick_count)
  local list, struck = {}, 0
  for at = 1, not cases.IS_FULL and plan.quick_last or count, stride do
    local command = (plan.before or "") .. disturbed(plan.kind, at, plan.action, plan.options)
    list[#list + 1] = { name = ("%s %d of %d"):format(plan.kind, at, count), command = command }
  end
  cases.run(list, LANES, function(_, left)
    struck = struck + (t.exists(left.folder .. "/note") and 1 or 0)
    left.has_log = t.exists(left.path .. "-wal")
    left.err = left.err:gsub("gpuhost: measuring the peak [^\n]*\n", "") -- Said until the cache has this CPU's limits.
    local run = cases.read(left.path)
    if not (run and run.script == "old.lua") then
      assert((run and run.steps or 0) >= cases.last_step(left), "a committed step is lost")
    end
    if left.code == 0 or run and run.status == "finished" and run.script ~= "old.lua" then
      assert.equal("finished", run.status)
      for key, value in pairs(whole) do
        assert(run.contents[key] == value, ("the run seems whole, but its %s differ"):format(key))
      end
    end
    judge(left, run)
  end)
  -- The count varies a little, with the moments at which the writer commits.
  assert(struck >= 0.8 * #list, ("only %d of %d faults struck"):format(struck, #list))
  print(("%s, %s: %d of %d calls tried"):format(plan.kind, plan.action, struck, count))
end

describe("a failed allocation", function()
  local gave_up = {}

  local function judge(left, run)
    for message, library in pairs(GIVING_UP) do
      if left.err:find(message, 1, true) then
        gave_up[library] = (gave_up[library] or 0) + 1
        return assert(not run or run.status ~= "interrupted")
      end
    end
    assert(left.code <= 1 or left.code == 2 and left.err:match("cannot read the script"), "the run crashed")
    local is_clear = left.err:match("^gpuhost: [^\n]*memory") or left.err:match("cannot start the writer thread")
    assert(left.code == 0 or is_clear, "the error does not name the cause")
    assert(not run or run.status == "finished" or run.status == "failed", "the status is wrong")
  end

  teardown(function()
    for _, library in ipairs(tables.sorted_keys(gave_up)) do
      print(("%s ended the process itself in %s"):format(library, text.counted(gave_up[library], "case")))
    end
  end)

  it("gives a clear error or the whole run, and loses nothing committed", function()
    sweep({ kind = "allocation", action = "fail", quick_count = 50 }, judge)
  end)

  it("within SQLite does the same", function()
    sweep({ kind = cases.IS_EXHAUSTIVE and "sqlite-all" or "sqlite", action = "fail", quick_count = 20 }, judge)
  end)
end)

describe("a failed write", function()
  local function judge(left, run)
    assert(left.code == 0 or left.code == 1, "the run crashed")
    if left.code == 1 then
      assert(left.err:match("^gpuhost: [^\n]*'run%.sqlite'"), "the error does not name the file")
    end
    if run and left.has_log and run.status == "finished" then
      t.contains(left.err, "run.sqlite-wal")
    end
  end

  it("gives a clear error or the whole run, and loses nothing committed", function()
    sweep({ kind = "write", action = "fail", options = "--no-report", quick_count = 25 }, function(left, run)
      judge(left, run)
      assert(not run or run.status == (left.code == 0 and "finished" or "failed"), "the status is wrong")
    end)
  end)

  it("on a disk that stays full does the same", function()
    sweep({ kind = "write", action = "fail-on", options = "--no-report", quick_count = 25 }, function(left, run)
      judge(left, run)
      assert(left.code == 0 or left.err:match("disk is full") or left.err:match("No space left"), "no cause is named")
    end)
  end)
end)

describe("a signal at any write", function()
  local folder
  setup(function()
    folder = t.folder()
    folder:script("old.lua", 'gh.metric("old", 1) gh.trace.file() os.execute("kill -KILL $PPID")')
    assert.equal(137, folder:shell("gpuhost run old.lua -o run.sqlite").code)
    assert.is_true(t.exists(folder:path("run.sqlite-wal")))
  end)
  teardown(function()
    folder:remove()
  end)

  it("that kills leaves no file, or one that opens", function()
    sweep({ kind = "write", action = SIGKILL, options = "--no-report", quick_count = 40 }, function(left, run)
      assert(left.code == 137 or left.code == 0)
      assert(not run or run.status == "unfinished" or run.status == "finished", "the status is wrong")
    end)
  end)

  it("that kills never mixes a replaced run with the new one", function()
    local before = ("cp %s/run.sqlite* .; "):format(text.shell_word(folder.root))
    local plan = { kind = "write", action = SIGKILL, options = "--no-report --force", before = before }
    sweep(tables.merge(plan, { quick_count = 200, quick_last = 12 }), function(_, run)
      local metrics = run and run.contents.metrics or ""
      assert.equal(run ~= nil and run.script == "old.lua", metrics:find("old") ~= nil)
    end)
  end)

  for name, number in pairs({ SIGINT = SIGINT, SIGTERM = SIGTERM }) do
    it("that is " .. name .. " leaves a single, closed file", function()
      sweep({ kind = "write", action = number, options = "--no-report", quick_count = 10 }, function(left, run)
        assert(left.code == 128 + number or not t.exists(left.folder .. "/note"), "the exit code is wrong")
        assert(not run or run.status == "finished" or run.status == "interrupted" and run.exit_code == 128 + number)
        assert(cases.is_single(left), "the file is not alone")
      end)
    end)
  end
end)

describe("a disk that cannot keep up", function()
  it("makes the script spool, drops nothing, and is in the report", function()
    local folder = t.folder()
    finally(function()
      folder:remove()
    end)
    folder:script(
      "s.lua",
      [[
      gh.trace.start()
      repeat until io.open("note")
      for _ = 1, 1000000 do gh.mark("m") end]]
    )
    local variables = "FAULT_IN=write FAULT_AT=1 FAULT_DOES=stall FAULT_NOTE=note "
    t.contains(folder:ok(variables .. PRELOAD .. " gpuhost run s.lua -o run.sqlite").out, "waiting for the recorder")
    local query = "SELECT (SELECT count(*) FROM marks) AS marks, dropped FROM captures"
    assert.same(
      { { marks = 1000000, dropped = 0 } },
      folder:json(("gpuhost sql run.sqlite '%s' --format json"):format(query))
    )
  end)
end)
