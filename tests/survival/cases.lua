-- Runs many commands, each in a folder of its own, and reads what they left.
local C = require("gpuhost.base.capi")
local files = require("gpuhost.files")
local gh = require("gpuhost")
local t = require("tests.support")
local text = require("gpuhost.base.text")

-- full.sh sets the variable.
local SWEEPS = os.getenv("GPUHOST_SWEEPS")
local cases = { IS_FULL = SWEEPS ~= nil, IS_EXHAUSTIVE = SWEEPS == "exhaustive" }

local BATCH, MOST_SHOWN = 400, 12

-- The command that runs a script of this folder into run.sqlite.
function cases.command(script, options)
  local path = text.shell_word(assert(t.absolute("tests/survival/" .. script)))
  return ("gpuhost run %s -o run.sqlite --device cpu --threads 1 %s"):format(path, options or "")
end

local function run_batch(batch, lane_count, judge, failures)
  local folder, lanes = t.folder(), {}
  for i, case in ipairs(batch) do
    assert(C.gh_folder_create(folder:path(i)) == C.GH_OK)
    local lane = (i - 1) % lane_count + 1
    lanes[lane] = (lanes[lane] or "") .. ("cd %d; { %s\n} >out 2>err; echo $? >code; cd ..\n"):format(i, case.command)
  end
  folder:write("all.sh", "ulimit -c 0\n{\n" .. table.concat(lanes, "} &\n{\n") .. "} &\nwait\n")
  folder:ok("sh all.sh")
  for i, case in ipairs(batch) do
    local left = { folder = folder:path(i), path = folder:path(i .. "/run.sqlite") }
    left.out, left.err = t.read(left.folder .. "/out"), t.read(left.folder .. "/err")
    left.code = tonumber(t.read(left.folder .. "/code"))
    local ok, problem = pcall(judge, case, left)
    if not ok then
      failures[#failures + 1] = ("%s: %s (exit code %d)\n%s"):format(case.name, problem, left.code, left.err)
    end
  end
  folder:remove()
end

-- Runs each case's `command`, some at a time, and calls judge(case, left). It fails at the end if any judge did.
function cases.run(list, lane_count, judge)
  assert(#list > 0, "there are no cases")
  local failures = {}
  for first = 1, #list, BATCH do
    run_batch({ unpack(list, first, math.min(first + BATCH - 1, #list)) }, lane_count, judge, failures)
  end
  local shown = table.concat(failures, "\n", 1, math.min(#failures, MOST_SHOWN))
  assert(#failures == 0, ("%d of %d cases failed:\n%s"):format(#failures, #list, shown))
end

local CONTENTS = [[
  SELECT (SELECT count(*) FROM run WHERE key IN ('script', 'device', 'started_at')) AS facts,
         (SELECT count(*) FROM sources) AS sources,
         (SELECT group_concat(name) FROM ranges) AS ranges,
         (SELECT group_concat(name || shapes || source) FROM ops) AS ops,
         (SELECT group_concat(name) FROM kernels) AS kernels,
         (SELECT group_concat(name) FROM marks) AS marks,
         (SELECT group_concat(name || value) FROM metrics) AS metrics,
         (SELECT group_concat(device || bytes) FROM allocations) AS allocations]]

-- Opens a run file as a user's command would, checks its integrity, and returns what matters of it; nil if there is
-- no file. `steps` is how many of the metric "step" it has, which must count from 1 and lie in ranges of that name.
function cases.read(path)
  if not t.exists(path) then
    return nil
  end
  local file = gh.open(path)
  local ok, run = pcall(function()
    local verdict = t.column(file, "PRAGMA integrity_check")[1]
    assert(verdict == "ok", verdict)
    local run, steps = file:facts(), t.column(file, "SELECT value FROM metrics WHERE name = 'step' ORDER BY id")
    for i, step in ipairs(steps) do
      assert(step == i, ("step %d is missing"):format(i))
    end
    local ranges = t.column(file, "SELECT count(*) FROM ranges WHERE name = 'step' AND end_ns NOT NULL")[1]
    assert(ranges == #steps or ranges == #steps + 1, ("%d ranges for %d steps"):format(ranges, #steps))
    run.steps, run.contents = #steps, file:sql(CONTENTS)[1]
    assert(file:report().run.status == run.status)
    return run
  end)
  file:close()
  return ok and run or error(run, 0)
end

-- Whether the run file stands alone: no log and no draft.
function cases.is_single(left)
  for _, name in ipairs(files.list(left.folder)) do
    if name:match("^run%.sqlite%-") or name:match("^%.gpuhost") then
      return false
    end
  end
  return true
end

-- The last step that a script has announced.
function cases.last_step(left)
  return tonumber(left.out:match(".*committed (%d+)\n") or left.out:match(".*step (%d+) at [%d.]+\n")) or 0
end

return cases
