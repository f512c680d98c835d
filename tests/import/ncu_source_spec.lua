-- Nsight Compute's source page and advice.
local files = require("gpuhost.files")
local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local nsight = require("gpuhost.import.nsight")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

local QUOTED = [[puts("a","b"); // "]]

-- The instruction at 0x20 was inlined, so it is under two lines.
local function copy_kernel(sectors)
  return {
    name = "copy(float *)",
    lines = {
      { file = "/src/k.cu", number = 5, text = QUOTED, { 0x10, 8 } },
      { file = "/src/k.cu", number = 6, text = "y[i] = get(x);\r", { 0x20, 8, sectors, 32 }, { 0x30, 8, 32, 32 } },
      {
        file = "/src/get.cuh",
        number = 2,
        text = "<Unable to open source file>",
        { 0x20, 8, sectors, 32 },
        { 0x40, 4 },
      },
    },
  }
end
local BARE = { name = "bare(int)", lines = { { { 0x10, 3, 4, 4 } } } }

local SQL = "SELECT kernel_id, file, line, text, instructions, sectors, wavefronts FROM source_counts"

describe("ncu", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  describe("source page that was saved", function()
    local function saved(view, launches)
      return fixtures.ncu_source(folder:path("page.csv"), view, launches)
    end

    it("counts each instruction once, and leaves blank what it lacks", function()
      assert.same({
        { kernel_id = 1, file = "/src/k.cu", line = 5, text = QUOTED, instructions = 8, sectors = 0 },
        { kernel_id = 1, file = "/src/k.cu", line = 6, text = "y[i] = get(x);", instructions = 16, sectors = 288 },
        { kernel_id = 1, file = "/src/get.cuh", line = 2, instructions = 4, sectors = 0 },
      }, (gh.open(saved("cuda,sass", { copy_kernel(256) })):sql(SQL)))
    end)

    it("tells launches of one kernel apart, in either view", function()
      for _, view in ipairs({ "cuda,sass", "sass" }) do
        local file = gh.open(saved(view, { copy_kernel(256), copy_kernel(32) }))
        assert.same({ 288, 64 }, t.column(file, "SELECT sum(sectors) FROM source_counts GROUP BY kernel_id"))
      end
      t.contains(folder:ok("gpuhost report page.csv --by source").out, "without -lineinfo")
    end)

    it("may have grouped digits", function()
      local file = gh.open(saved("sass", { { name = "k", lines = { { { 0x10, "1,048,576", "2.048", "64.0" } } } } }))
      local sql = "SELECT instructions, sectors, ideal_sectors FROM source_counts"
      assert.same({ { instructions = 1048576, sectors = 2048, ideal_sectors = 64 } }, (file:sql(sql)))
    end)

    it("is refused if it is damaged, or has no counts", function()
      local page = t.read(saved("cuda,sass", { copy_kernel(256) }))
      for expected, contents in pairs({
        ["the row on line 5 is cut short or damaged"] = page:match('^.-"0x10","  NOP","8'),
        ["'1.5E+07' on line 5 is no count"] = page:gsub('NOP","8"', 'NOP","1.5E+07"', 1),
        ["profile with --section SourceCounters"] = page:gsub("Instructions Executed", "Samples"):gsub("L2 ", "L3 "),
      }) do
        t.raises(expected, function()
          gh.open(folder:write("bad.csv", contents))
        end)
      end
    end)

    it("keeps no secret of its source", function()
      local line = { file = "k.cu", number = 1, text = 'const char *api_token = "hunter2hunter2";', { 0x10, 1 } }
      saved("cuda,sass", { { name = "k", lines = { line } } })
      folder:ok("gpuhost import page.csv -o secret.sqlite")
      local stored = t.read(folder:path("secret.sqlite"))
      t.contains(stored, "const char *api_token")
      assert.is_nil(stored:find("hunter2", 1, true))
    end)
  end)

  describe("advice", function()
    local function texts(path)
      return tables.pluck(gh.open(path):report().findings, "text")
    end

    it("is ranked by the time that ncu says it would win, and cut short", function()
      local long =
        "Loads are slow. It is so. See the guide (https://example.com/a.b) for more. Consider a cache. That is all."
      local path = fixtures.ncu_rules(folder:path("rules.csv"), {
        { name = "short(int)", ns = 100, rules = { { "A", "OPT", "Much of little.", "global", "90" } } },
        {
          name = "long(int)",
          ns = 10000,
          rules = {
            { "Pipe", "OPT", "Of one unit.", "local", "99" },
            { "Fact", "INF", "A description." },
            { "Slight", "OPT", "Hardly anything.", "global", "4.9" },
            { "Loads", "OPT", long, "global", "20,25" },
          },
        },
      })
      assert.same({
        "ncu estimates a gain of 20% in long: Loads are slow. Consider a cache",
        "ncu estimates a gain of 90% in short: Much of little",
      }, texts(path))
      local rows = gh.open(path):sql("SELECT * FROM advice")
      assert.equal(4, #rows)
      assert.same({ kernel_id = 2, rule = "Loads", text = long, speedup_share = 0.2025, is_local = 0 }, rows[4])
    end)

    it("is shown without an estimate if the report has none", function()
      local launches =
        { { name = "k", ns = 1, rules = { { "Old", "WRN", "A wave is defined as this. The grid is small." } } } }
      assert.same({ "ncu says of k: The grid is small" }, texts(fixtures.ncu_rules(folder:path("old.csv"), launches)))
    end)

    it("is read from plain text", function()
      local path =
        fixtures.ncu_text(folder:path("out.txt"), "C", { { name = "k", metrics = { { "Duration", "us", "2" } } } })
      local more = {
        "    ----- ------------",
        "    OPT   Est. Speedup: 31.07%   ",
        "          One line, and   ",
        "          another.",
        "",
        "    OPT   Est. Local Speedup: 50%",
        "          Local.",
        "the program's own line",
      }
      t.write(path, t.read(path) .. table.concat(more, "\n"))
      assert.same({
        { text = "Advice, in two lines of 1.5 words." },
        { text = "One line, and another.", speedup_share = 0.3107, is_local = 0 },
        { text = "Local.", speedup_share = 0.5, is_local = 1 },
      }, (gh.open(path):sql("SELECT text, speedup_share, is_local FROM advice")))
    end)
  end)

  describe("binary report", function()
    local REPORT = "GPUHOST_NCU=./ncu gpuhost report r.ncu-rep --by source"
    folder:write("r.ncu-rep", "NVR\0")
    folder:write(
      "ncu",
      '#!/bin/sh\ncase "$*" in *raw*) cat raw.csv;; *details*) cat details.csv;; '
        .. "*cuda,sass) cat lines.csv;; *) cat sass.csv;; esac"
    )
    folder:ok("chmod +x ncu")

    local function write_pages(names, launches, metric)
      local metrics = { { "gpu__time_duration.sum", "ns", "1000" }, { metric, "", "0" } }
      fixtures.ncu_csv(
        folder:path("raw.csv"),
        "raw",
        "C",
        tables.map(names, function(name)
          return { name = name, metrics = metrics }
        end)
      )
      local rules = { { "R", "OPT", "Do less.", "global", "50" } }
      fixtures.ncu_rules(
        folder:path("details.csv"),
        { { name = names[1], ns = 1 }, { name = names[2], ns = 1, rules = rules } }
      )
      fixtures.ncu_source(folder:path("sass.csv"), "sass", launches)
      fixtures.ncu_source(folder:path("lines.csv"), "cuda,sass", launches)
    end

    it("gives each launch its own counts and advice, with or without lines", function()
      local names = { "copy(float*)", "unlisted()", "bare(int)", "copy(float*)" }
      write_pages(names, { copy_kernel(256), BARE, copy_kernel(32) }, "memory_l1_wavefronts_shared")
      folder:ok("GPUHOST_NCU=./ncu gpuhost import r.ncu-rep -o r.sqlite")
      local file = gh.open(folder:path("r.sqlite"))
      local sql =
        [[SELECT kernel_id AS id, count(line) AS lines, sum(instructions) AS instructions, sum(sectors) AS sectors,
        sum(wavefronts) AS wavefronts, sum(divergent_branches) AS divergent FROM source_counts GROUP BY 1]]
      assert.same({
        { id = 1, lines = 3, instructions = 28, sectors = 288, wavefronts = 0 },
        { id = 3, lines = 0, instructions = 3, sectors = 4, wavefronts = 0 },
        { id = 4, lines = 3, instructions = 28, sectors = 64, wavefronts = 0 },
      }, (file:sql(sql)))
      assert.same({ 2 }, t.column(file, "SELECT kernel_id FROM advice"))
      t.contains(folder:ok(REPORT).out, "measured on the GPU by Nsight Compute")
    end)

    it("says how to collect the counts that it lacks", function()
      write_pages({ "a", "b" }, {}, "launch__grid_size")
      t.contains(folder:ok(REPORT).out, "ncu collects them with --section SourceCounters")
    end)

    it("is read without a page that ncu cannot print", function()
      write_pages({ "a", "b" }, {}, "inst_executed")
      os.remove(folder:path("sass.csv"))
      local result = folder:ok(REPORT)
      t.contains(result.err, "ncu exited with 1 on the SASS page of 'r.ncu-rep'")
      t.contains(result.out, "in 2 kernels")
    end)
  end)

  it("sample reports have the totals that were measured, and the findings that they are about", function()
    local has_ncu, ncu = pcall(nsight.find, "ncu")
    local home = has_ncu and folder:ok(("dirname \"$(realpath '%s')\""):format(ncu)).out:gsub("\n", "")
    local paths = home and files.glob(home .. "/extras/samples/*/*.ncu-rep") or {}
    if not paths[1] then
      return t.skip(pending, "no ncu with its sample reports")
    end
    local expected = {
      addConstDouble3 = { "sectors", 4718592, 1572864, "uncoalesced" },
      addConstDouble = { "sectors", 1572864, 1572864, "advice" },
      transposeCoalesced = { "wavefronts", 69206016, 4194304, "bank_conflicts" },
      transposeNoBankConflicts = { "wavefronts", 4194304, 4194304, "advice" },
    }
    for _, path in ipairs(paths) do
      local file, name = gh.open(path), path:match("([^/]*)%.ncu%-rep$")
      local report, key = file:report({ by = "source" }), expected[name] and expected[name][1]
      for count, metric in pairs({
        instructions = "inst_executed",
        sectors = "memory_l2_theoretical_sectors_global",
        wavefronts = "memory_l1_wavefronts_shared",
        divergent_branches = "smsp__branch_targets_threads_divergent",
      }) do
        assert.equal(
          file:sql("SELECT value FROM counters WHERE name = ?", metric)[1].value,
          t.sum(report.rows, count),
          name
        )
      end
      assert.is_string(report.rows[1].text)
      if key then
        local found = { key, t.sum(report.rows, key), t.sum(report.rows, "ideal_" .. key), report.findings[1].id }
        assert.same(expected[name], found, name)
        expected[name] = nil
      end
    end
    assert.same({}, expected)
  end)
end)
