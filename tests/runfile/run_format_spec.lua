-- What formats 2, 3, 5 and 6 added to run files. Their files in tests/fixtures are never made again.
local C = require("gpuhost.base.capi")
local files = require("gpuhost.files")
local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local kineto = require("tests.support.kineto_fixtures")
local t = require("tests.support")

describe("a benchmark's conditions", function()
  local QUERY = "SELECT name, working_set_bytes, cache_bytes, clock_mhz, throttle FROM benchmarks"
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local old, new = t.read("tests/fixtures/format1/run.sqlite"), t.read("tests/fixtures/format2/run.sqlite")
  folder:write("1.sqlite", old)
  folder:write("2.sqlite", new)

  it("are read from a run file of format 2", function()
    local file = gh.open(folder:path("2.sqlite"))
    assert.same({ 2 }, t.column(file, "SELECT user_version FROM pragma_user_version"))
    assert.same(
      { { name = "exp", working_set_bytes = 32, cache_bytes = 50 * 2 ^ 20, clock_mhz = 1200, throttle = "power" } },
      (file:sql(QUERY))
    )
    assert.equal(1200, folder:json("gpuhost report 2.sqlite --format json").rows[1].clock_mhz)
  end)

  it("are unknown in one of format 1, which stays as it was and read-only", function()
    local file = gh.open(folder:path("1.sqlite"))
    assert.same({ { name = "exp" } }, (file:sql(QUERY)))
    assert.same(
      select(2, gh.open(folder:path("2.sqlite")):sql("SELECT * FROM benchmarks")),
      select(2, file:sql("SELECT * FROM benchmarks"))
    )
    t.raises("read-only", function()
      file:sql("DROP VIEW benchmarks")
    end)
    assert.is_number(folder:json("gpuhost diff 1.sqlite 2.sqlite --format json").rows[1].ratio)
    assert.is_true(files.holds(folder:path("1.sqlite"), old))
  end)
end)

describe("a run file of format 3", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  it("obeys the schema's rules, and has a benchmark's cost as the script stated it", function()
    local path = folder:write("3.sqlite", t.read("tests/fixtures/format3/run.sqlite"))
    local file = gh.open(path)
    assert.same({ 3 }, t.column(file, "SELECT user_version FROM pragma_user_version"))
    assert.equal(C.GH_OK, C.gh_run_file_verify(path))
    assert.same(
      { { flops = 4.5, bytes = 32, type = "integer" } },
      (file:sql("SELECT flops, bytes, typeof(bytes) AS type FROM benchmarks"))
    )
    assert.equal("step", file:report({ by = "range" }).rows[1].name)
    assert.same({ unrecorded = {} }, file:facts().tool)
  end)

  it("stores a script without its byte-order mark, and shows an older file's script without it too", function()
    local script = 'require("gpuhost").metric("m", 1)\n'
    folder:write("s.lua", "\239\187\191" .. script)
    folder:ok("gpuhost run s.lua -o marked.sqlite")
    local function stored(path)
      return t.column(gh.open(path), "SELECT text FROM sources")
    end
    assert.same({ script }, stored(folder:path("marked.sqlite")))
    local old = folder:write("2.sqlite", t.read("tests/fixtures/format2/run.sqlite"))
    fixtures.sqlite(old, "UPDATE source_files SET text = char(0xFEFF) || 'return 1'")
    assert.same({ "return 1" }, stored(old))
  end)

  it("says what its tool does not record, and so does a file of an older format", function()
    folder:write("kineto", kineto.trace({ kineto.kernel("k", 1, 2, 1) }))
    fixtures.export():write(folder:path("nsys"))
    local launches = { { name = "k", metrics = { { "gpu__time_duration.sum", "ns", "32" } } } }
    fixtures.ncu_csv(folder:path("ncu"), "raw", "C", launches)
    for name, title in pairs({
      kineto = "PyTorch profiler",
      nsys = "Nsight Systems",
      ncu = "Nsight Compute",
      record = require("gpuhost.base.capi").gh_version_of("cuda") ~= nil and "record" or nil, -- No other build can.
    }) do
      folder:ok(
        (name == "record" and "gpuhost record -o %s.sqlite -- true" or "gpuhost import -o %s.sqlite " .. name):format(
          name
        )
      )
      local function tool()
        local file = gh.open(folder:path(name .. ".sqlite"))
        local facts = file:facts()
        file:close()
        return facts.tool
      end
      local declared = tool()
      assert.equal(title, declared.title)
      assert.is_true(declared.unrecorded.operators)
      assert.equal(name ~= "record" or nil, declared.unrecorded.losses or declared.unrecorded.drops)
      assert.equal(name == "ncu" or nil, declared.unrecorded.timeline)
      fixtures.sqlite(folder:path(name .. ".sqlite"), "DELETE FROM facts WHERE key = 'tool'; PRAGMA user_version = 2")
      -- Before format 5, an import did not count its launches without a kernel.
      declared.unrecorded.losses, declared.unrecorded.drops = name ~= "record" or nil, nil
      assert.same(declared, tool())
    end
  end)
end)

describe("a run file of format 5", function()
  it("has waits, and an owner for what was launched before the capture", function()
    local folder = t.folder()
    finally(function()
      folder:remove()
    end)
    local path = folder:write("5.sqlite", t.read("tests/fixtures/format5/run.sqlite"))
    local file = gh.open(path)
    assert.same({ 5 }, t.column(file, "SELECT user_version FROM pragma_user_version"))
    assert.equal(C.GH_OK, C.gh_run_file_verify(path))
    assert.same(
      { backward = 40000, ["(before the capture)"] = 3000 },
      t.values(file:report({ by = "range" }), "self_device_ns")
    )
    assert.same({ cuda_sync = 1 }, file:facts().skipped)
  end)
end)

describe("a run file of format 6", function()
  it("has its operators' types, and what its streams waited for", function()
    local folder = t.folder()
    finally(function()
      folder:remove()
    end)
    local path = folder:write("6.sqlite", t.read("tests/fixtures/format6/run.sqlite"))
    local file = gh.open(path)
    assert.same({ 6 }, t.column(file, "SELECT user_version FROM pragma_user_version"))
    assert.equal(C.GH_OK, C.gh_run_file_verify(path))
    assert.same({ { stream = 8, awaited_stream = 7 } }, (file:sql("SELECT stream, awaited_stream FROM syncs")))
    assert.equal(1e6, file:report().totals.floor_ns)
    assert.equal(1208e3, folder:json("gpuhost predict 6.sqlite --speedup all=floor --format json").predicted_ns)
    for format = 1, 5 do
      local old = gh.open(folder:write(format .. "", t.read(("tests/fixtures/format%d/run.sqlite"):format(format))))
      assert.same({}, (old:sql("SELECT * FROM syncs")))
      assert.is_table(old:report({ by = "critical" }).rows)
    end
  end)
end)

describe("a run file of format 7", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local function copy(format)
    return folder:write(format .. ".sqlite", t.read(("tests/fixtures/format%d/run.sqlite"):format(format)))
  end

  it("has its kernels' counts by line", function()
    local file = gh.open(copy(7))
    assert.same({ 7 }, t.column(file, "SELECT user_version FROM pragma_user_version"))
    assert.equal(C.GH_OK, C.gh_run_file_verify(file.path))
    local row = file:report({ by = "source" }).rows[1]
    assert.same({ "script.lua:9", "x:exp()", 256, 32 }, { row.name, row.text, row.sectors, row.ideal_sectors })
  end)

  it("has the same views as older ones, even those with a secret to hide", function()
    local newest = gh.open(copy(7))
    for format = 1, 6 do
      for _, change in ipairs({ "", "INSERT INTO names (text) VALUES ('TOKEN=hunter2hunter2')" }) do
        local old = gh.open(require("tests.support.nsight_fixtures").sqlite(copy(format), change))
        for _, view in ipairs({ "source_counts", "advice" }) do
          assert.same({ newest:sql("SELECT * FROM " .. view .. " LIMIT 0") }, { old:sql("SELECT * FROM " .. view) })
        end
        assert.same({}, old:report({ by = "source" }).rows)
        old:close()
      end
    end
  end)
end)
