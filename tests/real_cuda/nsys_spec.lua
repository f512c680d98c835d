local gh = require("gpuhost")
local nsight = require("gpuhost.import.nsight")
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")

describe("the real Nsight Systems", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local BUILD = t.GPUHOST:match("(.*)/")

  -- Runs a command that writes run.sqlite under nsys, and compares the two tools' counts of each name.
  local function compare(command, pending)
    local nsys = os.getenv("GPUHOST_NSYS") or folder:shell("command -v nsys").out:match("[^\n]+")
    if not nsys then
      t.skip(pending, "there is no nsys on the PATH or in GPUHOST_NSYS; scripts/setup.sh test-full fetches one")
    end
    local profile = " profile -t nvtx --sample=none --cpuctxsw=none -f true -o theirs --export=sqlite "
    local code, printed = nsight.profile(function()
      local result = folder:shell(shell_word(nsys) .. profile .. command)
      return result.code, result.out .. result.err
    end)
    assert.equal(0, code, printed)
    local theirs = folder:ok(
      [[sqlite3 theirs.sqlite "
      SELECT iif(eventType = 34, 'mark ', 'range ') || text || ' ' || count(*) FROM NVTX_EVENTS
      WHERE eventType = 34 OR (eventType IN (59, 60) AND end IS NOT NULL) GROUP BY text, eventType = 34 ORDER BY 1"]]
    ).out
    local ours = t.column(
      gh.open(folder:path("run.sqlite")),
      [[
      SELECT 'mark ' || name || ' ' || count(*) FROM marks GROUP BY name UNION ALL
      SELECT 'range ' || name || ' ' || count(*) FROM ranges GROUP BY name ORDER BY 1]]
    )
    assert.equal(table.concat(ours, "\n") .. "\n", theirs)
    return theirs, printed
  end

  local STEP =
    " run profile_step.lua --depth 2 --seq-len 16 --batch-size 1 --vocab-size 50 --trace -o run.sqlite --force"

  it("sees a training step's ranges on the cpu, replayed ones too", function()
    t.contains(compare(shell_word(t.GPUHOST) .. STEP .. " -d cpu --graph", pending), "range forward 4\n")
  end)

  it("sees them on the fake GPU, where gpuhost leaves CUPTI to it", function()
    local variable = shell_word("LD_LIBRARY_PATH=" .. BUILD .. "/fake_cuda")
    local counts, printed = compare(("env %s %s%s -d cuda"):format(variable, shell_word(t.GPUHOST), STEP), pending)
    t.contains(counts, "range transformer.h.1 8\n")
    t.contains(printed, "CUPTI is left to Nsight Systems")
  end)

  it("sees ranges and marks from every thread", function()
    assert.equal(
      "mark tick 100\nrange common 80\nrange ended by another thread 4\nrange rare 20\n",
      (compare(shell_word(BUILD .. "/tests/real_cuda/threaded_ranges") .. " run.sqlite", pending))
    )
  end)
end)
