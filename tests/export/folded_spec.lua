local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local stacks = require("tests.support.stacks")
local t = require("tests.support")

describe("the folded export", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  stacks.check_folded(it, assert, folder, "cpu")

  it("gives a foreign trace's kernels and calls to their ranges", function()
    local export = fixtures.export()
    export:nvtx({ process = 1, thread = 1, name = "outer", from = 0, to = 1000 })
    export:nvtx({ process = 1, thread = 1, name = "layer 2", from = 100, to = 300 })
    export:nvtx({ process = 1, thread = 1, type = 60, name = "loose", from = 2000, to = 2100 })
    export:kernel({ process = 1, thread = 1, from = 110, to = 120, name = "a", start = 500, ns = 7 })
    export:kernel({ process = 1, thread = 1, from = 130, to = 150, name = "a", start = 600, ns = 8 })
    export:kernel({ process = 1, thread = 1, from = 400, to = 440, name = "b", start = 700, ns = 30 })
    export:kernel({ process = 1, thread = 1, from = 2010, to = 2015, name = "c", start = 2200, ns = 100 })
    export:kernel({ process = 1, correlation = 99, name = "stray", start = 50, ns = 3 })
    export:write(folder:path("trace.sqlite"))
    assert.same(
      { ["(before the capture);stray"] = 3, ["loose;c"] = 100, ["outer;b"] = 30, ["outer;layer 2;a"] = 15 },
      stacks.folded(folder, "trace.sqlite")
    )
    assert.same({
      ["(unattributed);cudaLaunchKernel"] = 5,
      outer = 760,
      ["outer;cudaLaunchKernel"] = 40,
      ["outer;layer 2;(self)"] = 170,
      ["outer;layer 2;cudaLaunchKernel"] = 30,
    }, stacks.folded_by_host(folder, "trace.sqlite"))
    assert.same({ ["layer 2;a"] = 15 }, stacks.folded(folder, "trace.sqlite --in 'layer 2'"))
  end)

  it("takes Nsight Compute's ranges, which have no times", function()
    local launch = { name = "k", ranges = { "a", "b" }, metrics = { { "Duration", "us", "2" } } }
    fixtures.ncu_csv(folder:path("ncu.csv"), "details", "C", { launch, launch })
    assert.same({ ["a;b;k"] = 4000 }, stacks.folded(folder, "ncu.csv"))
  end)

  it("keeps any name as harmless text", function()
    folder:record([[gh.profile(gh.range, "#a;b\n\27[2J\255", gh.range, " ", gh.ops.exp, gh.ones({ 4 }))]])
    assert.equal(
      "\\x23a\\x3bb\\n\\x1b[2J\239\191\189;(unnamed);exp;exp_f32",
      (next(stacks.folded(folder, "run.sqlite")))
    )
  end)

  it("says so when there is no time to show", function()
    folder:record([[gh.profile(gh.range, "idle", function() end)]])
    local result = folder:shell("gpuhost export run.sqlite --to folded -o empty.txt")
    t.contains(result.err, "has no kernel time")
    assert.same({ 1, false }, { result.code, t.exists(folder:path("empty.txt")) })
    local idle = gh.open(folder:path("run.sqlite")):report({ by = "range" }).rows[1]
    assert.same({ idle = idle.total_host_ns }, stacks.folded(folder, "run.sqlite --weight host"))
    assert.equal(2, folder:shell("gpuhost export run.sqlite --weight host -o t.json").code)
  end)
end)
