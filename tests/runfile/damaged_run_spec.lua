local C = require("gpuhost.base.capi")
local f = require("tests.support.kineto_fixtures")
local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")

-- A script that opens a run file, and then makes the library fail.
local FAILS_INSIDE = 'gh.open(%q) require("gpuhost.files").name_of(nil)'

describe("a damaged run file", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  local function refusal(sql, command, run_options)
    folder:script("s.lua", 'gh.profile(function() gh.range("r", function() gh.ones({ 4 }):sum() end) end)')
    folder:ok("gpuhost run s.lua -o run --force " .. (run_options or ""))
    fixtures.sqlite(folder:path("run"), sql)
    local result = folder:shell("gpuhost " .. command)
    assert.equal(1, result.code, result.err)
    return result.err
  end

  -- As a program that knows nothing of the rules would leave it.
  local function without_rules(name)
    local sql = "CREATE TABLE copy AS SELECT * FROM @; DROP TABLE @; CREATE TABLE @ AS SELECT * FROM copy;"
    return sql:gsub("@", name) .. "DROP TABLE copy;"
  end

  it("cannot be made by a write that breaks a rule", function()
    folder:record('gh.profile(gh.range, "r", gh.ones, { 4 })', "-d cpu"):close()
    for sql, rule in pairs({
      ["UPDATE range_events SET start_ns = 'x'"] = "cannot store TEXT value in INTEGER column range_events.start_ns",
      ["UPDATE source_files SET path = NULL"] = "NOT NULL constraint failed: source_files.path",
      ["UPDATE sites SET parent_id = id"] = "CHECK constraint failed: parent_id < id",
      ["UPDATE op_events SET end_ns = NULL"] = "CHECK constraint failed: end_ns IS NOT NULL OR is_open",
    }) do
      assert.error_matches(function()
        fixtures.sqlite(folder:path("run.sqlite"), sql)
      end, rule, 1, true)
    end
  end)

  it("is refused with the column that is wrong, also if a table is gone", function()
    for _, gone in ipairs({ "", "DROP TABLE frames;" }) do
      local damage = gone .. without_rules("range_events") .. "UPDATE range_events SET start_ns = 'x'"
      t.contains(
        refusal(damage, "report run --by latency"),
        "'run' is damaged in its table range_events: cannot store TEXT value in INTEGER column range_events.start_ns"
      )
    end
    t.contains(
      refusal(without_rules("source_files") .. "UPDATE source_files SET path = NULL", "report run --by line"),
      "'run' is damaged in its table source_files: NOT NULL constraint failed: source_files.path"
    )
  end)

  it("is refused in one line if it has format 1, whose own tables have no rules", function()
    folder:write("old", t.read("tests/fixtures/format1/run.sqlite"))
    fixtures.sqlite(folder:path("old"), "UPDATE range_events SET start_ns = 'x'")
    local result = folder:shell("gpuhost report old --by latency")
    assert.equal(1, result.code)
    assert.matches("^gpuhost: 'old' is damaged in its table range_events: [^\n]*start_ns\n$", result.err)
  end)

  it("is refused if a row has lost its id, or refers to no row", function()
    t.contains(
      refusal(without_rules("sites") .. "UPDATE sites SET id = NULL WHERE kind = 1", "report run"),
      "'run' is damaged in its table sites: datatype mismatch"
    )
    local unstacked = without_rules("stack_frames") .. "UPDATE stack_frames SET stack_id = NULL"
    t.contains(
      refusal(unstacked, "export run --to folded -o out", "--stacks lua"),
      "'run' is damaged in its table stack_frames: NOT NULL constraint failed: stack_frames.stack_id"
    )
    folder:script("fails.lua", FAILS_INSIDE:format("run"))
    t.contains(
      refusal("UPDATE sites SET parent_id = 0 WHERE kind = 1", "run fails.lua"),
      "'run' is damaged in its table sites: a row refers to no row of sites"
    )
  end)

  it("is refused if a kernel has an end and no start", function()
    folder:write("trace", f.trace({ f.range("r", 0, 20), f.call("cudaLaunchKernel", 5, 1), f.kernel("k", 9, 2, 1) }))
    folder:ok("gpuhost import trace -o run")
    fixtures.sqlite(
      folder:path("run"),
      "PRAGMA ignore_check_constraints = ON; UPDATE kernel_events SET start_ns = NULL"
    )
    local result = folder:shell("gpuhost report run --by range --attribute process")
    assert.equal(1, result.code)
    t.contains(result.err, "'run' is damaged in its table kernel_events: CHECK constraint failed: (start_ns IS NULL)")
  end)

  it("is not blamed for an error inside the library if it is healthy, however odd", function()
    local unended = fixtures.export()
    unended:nvtx({ process = 1, thread = 1, name = "never ends", from = 0 })
    unended:add("CUPTI_ACTIVITY_KIND_KERNEL", { start = 5, ["end"] = 9, deviceId = 0, globalPid = 0 }) -- No name.
    unended:write(folder:path("unended"))
    local untimed = { { name = "k", metrics = { { "launch__registers_per_thread", "register/thread", "32" } } } }
    fixtures.ncu_csv(folder:path("untimed"), "raw", "C", untimed)
    folder:write("decades", f.trace({ f.range("r", "1700000000000000", 20), f.kernel("at time 0", 0, 2, 1) }))
    local runs = { "old", "killed" }
    folder:script(
      "killed.lua",
      [[gh.profile(gh.range, "open", function()
        gh.ones({ 4 }):sum()
        while #gh.open(gh.trace.file()):sql("SELECT 1 FROM ops") == 0 do
          os.execute("sleep 0.1")
        end
        os.execute("kill -KILL $PPID")
      end)]]
    )
    folder:shell("gpuhost run killed.lua -o killed")
    assert.equal("unfinished", gh.open(folder:path("killed")):facts().status)
    folder:write("old", t.read("tests/fixtures/format1/run.sqlite"))
    for _, name in ipairs({ "unended", "untimed", "decades" }) do
      folder:ok(("gpuhost import %s -o %s.sqlite"):format(name, name))
      runs[#runs + 1] = name .. ".sqlite"
    end
    for _, name in ipairs(runs) do
      assert.equal(C.GH_OK, C.gh_run_file_verify(folder:path(name)), name)
      folder:script("s.lua", FAILS_INSIDE:format(name))
      t.contains(folder:shell("gpuhost run s.lua").err, "attempt to index local 'path'")
    end
  end)

  it("is not run again with settings that are no table", function()
    t.contains(
      refusal("UPDATE facts SET value = '9007199254740993' WHERE key = 'settings'", "rerun run --extract out"),
      "'run' is damaged: its 'settings' is not what gpuhost writes"
    )
  end)

  it("shows a benchmark without an interval that has only one end", function()
    folder:ok("gpuhost run bench_ops.lua --op add --shape 2,2 -i 5 -o run")
    fixtures.sqlite(
      folder:path("run"),
      "UPDATE benchmark_cases SET ci_low_ns = 1, ci_high_ns = NULL, ratio = 2, ratio_low = 1, ratio_high = NULL"
    )
    local printed = folder:ok("gpuhost report run --by bench").out
    t.contains(printed, "2.00x")
    assert.is_nil(printed:find("±") or printed:find("(1.00", 1, true))
  end)

  it("has no negative time when its kernels add up to more than 64 bits", function()
    local events = {}
    for i = 1, 8 do
      events[i] = f.kernel("k", i, 1, i)
    end
    folder:write("trace", f.trace(events))
    folder:ok("gpuhost import trace -o run")
    fixtures.sqlite(folder:path("run"), "UPDATE kernel_events SET end_ns = 2000000000000000000")
    local printed = folder:ok("gpuhost report run --by kernel --format json").out
    t.contains(printed, '"kernel_ns"')
    assert.is_nil(printed:find('_ns": *%-'))
  end)
end)
