-- What format 2 added to run files. The files in tests/fixtures/format2 are never made again.
local files = require("gpuhost.files")
local gh = require("gpuhost")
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
