-- Counts by source line, from the recorder to reports.
local C = require("gpuhost.base.capi")
local counted = require("tests.support.counted_kernels")
local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

local STEPS = [[
-- tile[y][x] = "<b>in</b>"[i];
-- out[j] = tile[x][y];
for step = 1, 3 do
  gh.trace.step()
  local load, store = { "a.lua", 3, 500, 128, 128, 32, 32, 0 }, { "a.lua", 4, 100, 128, 128, 1024, 32, 0 }
  gh.range("first", launch, "transpose", { load, store })
  local inlined, unplaced = { "lib/util.cuh", 9, 10 * step, 320, 40, 0, 0, 1 }, { false, 0, 7, 0, 0, 0, 0, 0 }
  gh.range("second", launch, "gather", { inlined, unplaced })
end
]]

describe("--by source", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local path = counted.record(folder, "a", STEPS)

  it("adds up each kernel's lines, with the worst waste first", function()
    local rows = folder:json("gpuhost report a.sqlite --by source --format json").rows
    assert.same({ "a.lua:4", "lib/util.cuh:9", "a.lua:3", "(no line)" }, tables.pluck(rows, "name"))
    assert.same({
      name = "a.lua:4",
      kernel = "transpose (emulated)",
      file = "a.lua",
      line = 4,
      text = "-- out[j] = tile[x][y];",
      calls = 3,
      instructions = 300,
      sectors = 384,
      ideal_sectors = 384,
      wavefronts = 3072,
      ideal_wavefronts = 96,
      divergent_branches = 0,
      sector_ratio = 1,
      wavefront_ratio = 32,
    }, rows[1])
    assert.same({ 60, 8 }, { rows[2].instructions, rows[2].sector_ratio })
    assert.same({}, { rows[2].text, rows[2].wavefront_ratio, rows[4].file, rows[4].line })
    assert.equal(C.GH_OK, C.gh_run_file_verify(path))
  end)

  it("follows --in, --match, --sort and --top", function()
    local file = gh.open(path)
    local function instructions(options)
      return t.values(file:report(tables.merge(options, { by = "source" })), "instructions")
    end
    assert.same({ ["lib/util.cuh:9"] = 60, ["(no line)"] = 21 }, instructions({ ["in"] = "second" }))
    local step = t.column(file, "SELECT name FROM ranges WHERE name LIKE 'step%' ORDER BY start_ns")[2]
    assert.same({ ["lib/util.cuh:9"] = 20, ["(no line)"] = 7 }, instructions({ ["in"] = step .. "/second" }))
    assert.same({ ["a.lua:4"] = 300 }, instructions({ match = "out[j]" }))
    assert.same({ ["a.lua:3"] = 1500 }, instructions({ sort = "instructions", top = 1 }))
  end)

  it("fits 80 columns, and says that no GPU did the counting", function()
    local shown = folder:ok("COLUMNS=80 gpuhost report a.sqlite --by source").out
    for line in shown:gmatch("[^\n]+") do
      assert.is_true(#line <= 80, line)
    end
    assert.matches("\na%.lua:4 +transpose[^\n]* 32x", shown)
    t.contains((shown:gsub("%s+", " ")), "from the PTX run on the CPU, not from a GPU")
  end)

  it("gives its findings to the default report", function()
    local found = folder:json("gpuhost report a.sqlite --format json").findings
    assert.same({ "bank_conflicts", "uncoalesced" }, tables.pluck(found, "id"))
    assert.same({ "a.lua:4", "lib/util.cuh:9" }, tables.pluck(found, "line"))
    t.contains(found[1].text, "in transpose (emulated), 32-way bank conflicts at a.lua:4")
    assert.equal(1, #folder:json("gpuhost report a.sqlite --in second --format json").findings)
  end)

  it("gives them to a run with benchmarks too", function()
    local body = [[
gh.bench("b", { budget_ms = 10 }, function() end)
gh.profile(launch, "k", { { "k.cu", 1, 5, 320, 40, 0, 0, 0 } })
]]
    counted.record(folder, "bench", body, "")
    local shown = folder:ok("gpuhost report bench.sqlite").out
    t.contains(shown, "Median")
    t.contains(shown, "in k (emulated), uncoalesced global accesses at k.cu:1")
  end)

  it("is a tab of the page, where source stays text", function()
    folder:ok("gpuhost export a.sqlite --to html -o a.html")
    local page = t.read(folder:path("a.html"))
    assert.matches('"tab": ?"Source"', page)
    t.contains(page, "\\u003cb>in\\u003c/b>")
    assert.is_nil(page:find("<b>in</b>", 1, true))
  end)

  it("keeps no counts from outside a capture, and gives none to a kernel of an earlier capture", function()
    local body = [[
local lines = { { "k.cu", 1, 5, 0, 0, 0, 0, 0 } }
launch("before", lines)
gh.profile(launch, "inside", lines)
gh.profile(count, lines)
]]
    local sql = "SELECT name, instructions FROM source_counts LEFT JOIN kernels ON id = kernel_id"
    local file = gh.open(counted.record(folder, "b", body, ""))
    assert.same({ { name = "inside (emulated)", instructions = 5 } }, (file:sql(sql)))
  end)

  it("keeps every line of thousands of launches", function()
    local body = [[
local lines = {}
for i = 1, 30 do lines[i] = { "k.cu", i, 2 ^ 33, i, i, 0, 0, 0 } end
for _ = 1, 2000 do launch("k", lines) end
]]
    local rows = gh.open(counted.record(folder, "many", body)):report({ by = "source" }).rows
    assert.same({ 30, 2000, 2000 * 465 }, { #rows, rows[1].calls, t.sum(rows, "sectors") })
    assert.equal(2000 * 2 ^ 33, rows[1].instructions)
  end)

  it("says where counts come from if a run has none", function()
    counted.record(folder, "none", "gh.ones({ 2 })")
    t.contains(folder:ok("gpuhost report none.sqlite --by source").out, "a gh.kernel that is traced on the cpu device")
  end)

  it("has a damaged count found by the file's check", function()
    local copy = folder:write("damaged.sqlite", t.read(path))
    fixtures.sqlite(copy, "UPDATE line_counts SET kernel_id = kernel_id + 1000")
    assert.not_equal(C.GH_OK, C.gh_run_file_verify(copy))
  end)
end)

describe("the findings of counts", function()
  local of = require("gpuhost.report.findings.source_lines").of
  local function line(number, counts)
    local zeros = { sectors = 0, ideal_sectors = 0, wavefronts = 0, ideal_wavefronts = 0, divergent_branches = 0 }
    return tables.merge(zeros, { file = "src/k.cu", line = number, instructions = 1000 }, counts)
  end

  it("name the lines that waste sectors, the worst first", function()
    local found = of({
      line(3, { sectors = 400, ideal_sectors = 100 }),
      line(4, { sectors = 101, ideal_sectors = 100 }),
      line(5, { sectors = 999, ideal_sectors = 100 }),
    })
    assert.equal(1, #found)
    t.contains(found[1].text, "at k.cu:5 and 3 make the kernel touch 5 times the ideal sectors (1,500 for 300)")
    assert.same({ sectors = 1500, ideal_sectors = 300, ratio = 5 }, found[1].evidence)
    assert.same({ line = "src/k.cu:5" }, found[1].where)
  end)

  it("take a conflict's ways from the lines that have it", function()
    local lines =
      { line(1, { wavefronts = 64, ideal_wavefronts = 64 }), line(2, { wavefronts = 512, ideal_wavefronts = 64 }) }
    assert.matches("^8%-way bank conflicts at k%.cu:2 .* 4%.5 times .* pad .* swizzle", of(lines)[1].text)
  end)

  it("tell heavy divergence from a check of bounds", function()
    assert.matches("^warps diverge at k%.cu:7, 50 times", of({ line(7, { divergent_branches = 50 }) })[1].text)
    assert.same({}, of({ line(7, { divergent_branches = 20 }) }))
    assert.same({}, of({ line(7, { divergent_branches = 1, instructions = 12 }) }))
  end)

  it("leave out trivial waste, and what is unknown", function()
    assert.same({}, of({}))
    assert.same({}, of({ line(1, { sectors = 5000, ideal_sectors = 4000 }) }))
    assert.same({}, of({ line(1, { sectors = 8, ideal_sectors = 1 }) }))
    assert.same(
      {},
      of({ line(1, { sectors = 1e6, ideal_sectors = 1e6 }), line(2, { sectors = 320, ideal_sectors = 40 }) })
    )
    assert.same({}, of({ { file = "k.cu", line = 1, sectors = 5000 } }))
  end)

  it("name no place without line information", function()
    local found = of({ line(0, { file = "", wavefronts = 512, ideal_wavefronts = 64 }) })
    assert.matches("^bank conflicts make", found[1].text)
    assert.same({}, found[1].where)
  end)
end)
