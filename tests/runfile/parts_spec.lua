-- One step of a long run is found through the summaries of schema.sql, whether or not the file has stored them.
local C = require("gpuhost.base.capi")
local cut = require("gpuhost.runfile.cut")
local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local import = require("gpuhost.import")
local t = require("tests.support")
local trace = require("tests.support.made_up_trace")

describe("one step of a long run", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local STEPS, LAUNCHES = 200, 100

  -- The GPU runs 15 steps behind the host, which is further than a block of ids. Step N's kernels last N % 7 + 1 us.
  local made = trace():work("early", 0, 5, { device = 1 }):memory(1, 1, 1000, 1000)
  for step = 0, STEPS - 1 do
    made:range("ProfilerStep#" .. step, 1000 * step + 10, 1000 * step + 1010)
    for i = 1, LAUNCHES do
      local at = 1000 * step + 10 + 9 * i
      made:op("op", at - 1, at + 3):work("k", at + 15000, at + 15001 + step % 7, { launch = at })
      made:memory(at, 2, step + 1, 1001 + step):memory(at + 1, 2, -step - 1, 1000)
    end
  end
  import.convert(made:write(folder:path("trace.json")), folder:path("stored"))
  folder:ok("cp stored bare")
  fixtures.sqlite(folder:path("bare"), "DELETE FROM time_blocks; DELETE FROM memory_peaks")

  for name, summaries in pairs({ stored = true, bare = false }) do
    it("has the work that it launched, every device and its own peak: " .. name, function()
      local file = gh.open(folder:path(name))
      assert.equal(summaries, file:sql("SELECT 1 FROM time_blocks")[1] ~= nil)
      for _, step in ipairs({ 0, 100, 101, STEPS - 1 }) do
        local built = file:report({ ["in"] = "step " .. step, by = "memory" })
        assert.same(
          { LAUNCHES, LAUNCHES, LAUNCHES * 1000 * (step % 7 + 1), 2 },
          { built.totals.op_count, built.totals.kernel_count, built.totals.kernel_ns, #built.devices }
        )
        assert.equal(1001 + step, built.rows[1].live_bytes + built.rows[2].live_bytes)
      end
    end)
  end

  it("copies few of the run's rows", function()
    local file = gh.open(folder:path("stored"))
    cut.named_step(file, "step 100").head()
    for _, events in ipairs({ "op_events", "kernel_events", "api_call_events", "allocation_events" }) do
      assert.is_true(t.column(file, "SELECT count(*) FROM temp.nearby_" .. events)[1] < STEPS * LAUNCHES / 2, events)
    end
  end)

  it("is read from the fixture of format 4, which is never made again", function()
    local path = folder:write("4.sqlite", t.read("tests/fixtures/format4/run.sqlite"))
    local file = gh.open(path)
    assert.same({ 4 }, t.column(file, "SELECT user_version FROM pragma_user_version"))
    assert.equal(C.GH_OK, C.gh_run_file_verify(path))
    local built = file:report({ ["in"] = "step 3", by = "range" })
    assert.same({ 3, 1 }, { built.totals.op_count, t.by_name(built.rows).forward.calls })
  end)
end)
