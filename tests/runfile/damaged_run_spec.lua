local f = require("tests.support.kineto_fixtures")
local fixtures = require("tests.support.nsight_fixtures")
local t = require("tests.support")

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

  it("is refused with the column that is wrong, also if a table is gone", function()
    for _, gone in ipairs({ "", "DROP TABLE frames;" }) do
      t.contains(
        refusal(gone .. "UPDATE range_events SET start_ns = 'x'", "report run --by latency"),
        "'run' is damaged: a value of range_events.start_ns is no number"
      )
    end
    t.contains(
      refusal("UPDATE source_files SET path = NULL", "report run --by line"),
      "'run' is damaged: a value of source_files.path is missing"
    )
  end)

  it("is refused if a table was rebuilt and has lost an id", function()
    local function rebuilt(name)
      local sql = "CREATE TABLE copy AS SELECT * FROM @; DROP TABLE @; CREATE TABLE @ AS SELECT * FROM copy;"
      return sql:gsub("@", name) .. "DROP TABLE copy;"
    end
    t.contains(
      refusal(rebuilt("sites") .. "UPDATE sites SET id = NULL WHERE kind = 1", "report run"),
      "'run' is damaged: a value of sites.id is missing"
    )
    local unstacked = rebuilt("stack_frames") .. "UPDATE stack_frames SET stack_id = NULL"
    t.contains(
      refusal(unstacked, "export run --to folded -o out", "--stacks lua"),
      "'run' is damaged: a value of stack_frames.stack_id is missing"
    )
  end)

  it("is refused if a kernel has an end and no start", function()
    folder:write("trace", f.trace({ f.range("r", 0, 20), f.call("cudaLaunchKernel", 5, 1), f.kernel("k", 9, 2, 1) }))
    folder:ok("gpuhost import trace -o run")
    fixtures.sqlite(folder:path("run"), "UPDATE kernel_events SET start_ns = NULL")
    local result = folder:shell("gpuhost report run --by range --attribute process")
    assert.equal(1, result.code)
    t.contains(result.err, "'run' is damaged: a value of kernel_events.start_ns is missing")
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
