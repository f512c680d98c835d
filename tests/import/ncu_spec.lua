local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")

local NAME = 'scale<"a", 2>(float *, int)'

local function launch(name, duration, occupancy, fields)
  local made = fields or {}
  made.name = name
  made.metrics = {
    { "gpu__time_duration.sum", "ns", duration },
    { "sm__warps_active.avg.pct_of_peak_sustained_active", "%", occupancy },
    { "dram__bytes.sum", "Kbyte", "1234.56" },
    { "launch__registers_per_thread", "register/thread", "40" },
    { "numa__cpu_affinity", "", "0,1" },
    { "device__attribute_display_name", "", "Some GPU" },
  }
  return made
end

local LAUNCHES = {
  launch(NAME, "84480", "50.00", { ranges = { "step", "aten::mul" } }),
  launch(NAME, "253440", "90.00", { ranges = { "step" }, process = 2, device = 1 }),
  launch("other", "1234567", "10.50"),
}

describe("Nsight Compute's CSV", function()
  local folder = t.folder()
  local path = folder:path("ncu.txt")
  teardown(function()
    folder:remove()
  end)

  it("gives the same figures on either page in every locale", function()
    for locale in pairs(fixtures.LOCALES) do
      for _, page in ipairs({ "details", "raw" }) do
        local file = gh.open(fixtures.ncu_csv(path, page, locale, LAUNCHES))
        local report, label = file:report(), page .. " " .. locale
        local row, totals, run = report.rows[2], report.totals, report.run
        assert.same({ 3, 1572487, 0 }, { totals.kernel_count, totals.kernel_ns, totals.range_count }, label)
        assert.same(
          { NAME, 2, 337920, "[4,2,1]", 40 },
          { row.name, row.calls, row.self_device_ns, row.grid, row.registers }
        )
        assert.near(0.8, row.occupancy, 1e-12)
        assert.same({ "ncu", "cuda:0, cuda:1", "Some GPU" }, { run.source, run.device, run.device_model })
        assert.is_nil(totals.wall_ns or totals.busy_ns or row.compute_share)
        local sql = "SELECT DISTINCT value, unit FROM counters WHERE name = 'dram__bytes.sum'"
        assert.same({ { value = 1234560, unit = "byte" } }, (file:sql(sql)), label)
      end
    end
  end)

  it("shows ranges without times, and counters by kernel", function()
    local file = gh.open(fixtures.ncu_csv(path, "details", "C", LAUNCHES))
    local tree = t.by_name(file:report({ by = "range" }).rows, "path")
    assert.same({ 337920, 84480 }, { tree.step.total_device_ns, tree["step/aten::mul"].self_device_ns })
    assert.is_nil(tree.step.calls or tree.step.total_host_ns)
    local rows = file:report({ by = "counter", match = "warps", ["in"] = "step" }).rows
    assert.same(
      { 1, NAME, 2, 50, 70, 90 },
      { #rows, rows[1].kernel, rows[1].calls, rows[1].min, rows[1].mean, rows[1].max }
    )
    assert.matches("dram__bytes.sum +1,234,560 +byte", folder:ok("gpuhost report ncu.txt --by counter").out)
  end)

  it("mixes units, and keeps apart metrics of one name", function()
    local file = gh.open(fixtures.ncu_csv(path, "details", "de_DE", {
      { name = "k", metrics = { { "Duration", "usecond", "336.70" }, { "Rate", "cycle/nsecond", "1.50" } } },
      {
        name = "k",
        metrics = { { "Duration", "ms", "1.01" }, { "Hits", "%", "1", "L1" }, { "Hits", "%", "2", "L2" } },
      },
    }))
    assert.same({ 336700, 1010000 }, t.column(file, "SELECT end_ns - start_ns FROM kernels"))
    assert.same({ 1.5e9 }, t.column(file, "SELECT value FROM counters WHERE unit = 'cycle/s'"))
    assert.same({ "Hits", "L2: Hits" }, t.column(file, "SELECT name FROM counters WHERE unit = '%'"))
  end)

  it("reads a lone 84.480 as thousands only if ncu printed it", function()
    local lone = { { name = "k", metrics = { { "gpu__time_duration.sum", "ns", "84480" } } } }
    for _, locale in ipairs({ "en_US", "de_DE" }) do
      assert.equal(84480, gh.open(fixtures.ncu_csv(path, "raw", locale, lone)):report().totals.kernel_ns)
    end
    folder:write("saved", "\239\187\191ID;Process ID;Kernel Name;gpu__time_duration.sum\r\n;;;us\r\n0;1;k;84,480\r\n")
    t.contains(folder:shell("gpuhost report saved").err, "'84,480' on line 3 may be a fraction or thousands")
    folder:write("saved", t.read(folder:path("saved")) .. "1;1;k;1,5\r\n")
    assert.equal(85980, gh.open(folder:path("saved")):report().totals.kernel_ns)
  end)

  it("leaves times blank if ncu took none", function()
    fixtures.ncu_csv(path, "details", "C", { { name = "k", metrics = { { "dram__bytes.sum", "byte", "5" } } } })
    local report = gh.open(path):report()
    assert.same({ 1, 1 }, { report.totals.kernel_count, report.rows[1].calls })
    assert.is_nil(report.totals.kernel_ns or report.rows[1].self_device_ns)
    t.contains(folder:ok("gpuhost report ncu.txt").out, "no GPU times")
  end)

  it("is refused when damaged", function()
    local whole = t.read(fixtures.ncu_csv(path, "raw", "en_US", LAUNCHES))
    for expected, contents in pairs({
      ["line 7 is cut short"] = whole:sub(1, -40),
      ["different locales"] = whole:gsub('"10%.50"', '"10,50"'),
      ["'84,480 weeks', is no time"] = whole:gsub('"ns"', '"weeks"'),
      ["the row of units has not come"] = whole:gsub('\n"",[^\n]*', ""),
      ["has no launch"] = whole:match('^(.-)\n"0"'),
      ["ncu's output without any kernel's figures"] = whole:match("[^\n]*"),
    }) do
      folder:write("bad", contents)
      local result = folder:shell("gpuhost report bad")
      assert.equal(1, result.code, expected)
      t.contains(result.err, expected)
    end
  end)
end)

describe("Nsight Compute's plain text", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  it("gives the figures of its CSV", function()
    for _, locale in ipairs({ "C", "en_US", "de_DE" }) do
      local csv = gh.open(fixtures.ncu_csv(folder:path("csv"), "details", locale, LAUNCHES))
      local file = gh.open(fixtures.ncu_text(folder:path("text"), locale, LAUNCHES))
      for _, by in ipairs({ "kernel", "range", "counter" }) do
        assert.same(csv:report({ by = by }).rows, file:report({ by = by }).rows, locale .. " " .. by)
      end
    end
  end)

  it("reads the same with colours and no-break spaces", function()
    local whole = t.read(fixtures.ncu_text(folder:path("text"), "C", LAUNCHES))
    local expected = gh.open(folder:path("text")):report().rows
    local pasted = whole:gsub("other", "\27[1;32mother\27[0m"):gsub("  ", " \194\160")
    assert.same(expected, gh.open(folder:write("pasted", pasted)):report().rows)
  end)

  it("is refused when it is cut short in a row, or sums launches up", function()
    local whole = t.read(fixtures.ncu_text(folder:path("text"), "C", LAUNCHES))
    for expected, contents in pairs({
      ["is cut short"] = whole:match("^.*123456"),
      ["without --print-summary"] = whole:gsub(", Context [^\n]*", ", Device 0, CC 9.0, Invocations 3"),
    }) do
      folder:write("bad", contents)
      t.contains(folder:shell("gpuhost report bad").err, expected)
    end
  end)
end)
