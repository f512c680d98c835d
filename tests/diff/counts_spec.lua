-- gpuhost diff of kernels' counts.
local counted = require("tests.support.counted_kernels")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

describe("a diff of counts", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  -- The kernel has two lines, which `shift` moves down.
  local function record(name, options)
    local o = tables.merge({ kernel = "tile", shift = 0, wavefronts = 32, divergent = 0, launches = 2 }, options)
    local body = [[
%s-- load
-- store
local path, shift = "%s.lua", %d
gh.profile(function()
  for _ = 1, %d do
    launch("%s", { { path, 3 + shift, 50, 128, 128, 0, 0, %d }, { path, 4 + shift, 50, 0, 0, %d, 32, 0 } })
  end
end)
]]
    body = body:format(("\n"):rep(o.shift), name, o.shift, o.launches, o.kernel, o.divergent, o.wavefronts)
    counted.record(folder, name, body, "")
  end
  local function rows_of(line)
    return tables.map(folder:json(line .. " --format json").rows, function(row)
      return table.concat({ row.name, row.line or "-", row.case, row.a or "-", row.b or "-", row.verdict }, " ")
    end)
  end
  local function code(line)
    return folder:shell("gpuhost diff " .. line).code
  end
  record("good", {})
  record("bad", { wavefronts = 1024, shift = 2 })

  it("is the default for emulated kernels, with totals first and lines matched by their text", function()
    assert.same({
      "tile (emulated) - wavefronts 32 1024 larger",
      "tile (emulated) bad.lua:6 wavefronts 32 1024 larger",
      "tile (emulated) - sectors 128 128 same",
      "tile (emulated) - instructions 100 100 same",
    }, rows_of("gpuhost diff good.sqlite bad.sqlite"))
    local shown = folder:ok("gpuhost diff good.sqlite bad.sqlite").out
    t.contains(shown, "per launch, from the PTX run on the CPU, not from a GPU")
    assert.is_nil(shown:find("noise"))
  end)

  it("fails a gate on any count that grew by more than the limit", function()
    local failed = folder:shell("gpuhost diff good.sqlite bad.sqlite --fail-above 0%")
    assert.equal(3, failed.code)
    t.contains(failed.out, "failed: tile (emulated) wavefronts is more than 0% worse")
    assert.equal(0, code("bad.sqlite good.sqlite --fail-above 0%"))
    assert.equal(0, code("good.sqlite good.sqlite --fail-above 0% --strict"))
    assert.equal(0, code("good.sqlite bad.sqlite --fail-above 3100%"))
    assert.equal(0, code("good.sqlite bad.sqlite --fail-above 0% --match sectors"))
    assert.equal(3, code("good.sqlite bad.sqlite --fail-above 0% --match lua:4"))
  end)

  it("fails it on a count that was 0", function()
    record("diverges", { divergent = 1 })
    assert.equal(3, code("good.sqlite diverges.sqlite --fail-above 50%"))
    assert.equal(3, code("good.sqlite diverges.sqlite --fail-above 50% --match divergent"))
    assert.equal(0, code("good.sqlite good.sqlite --fail-above 0% --match divergent"))
  end)

  it("takes more launches for a longer capture, and says so", function()
    record("longer", { launches = 5 })
    local passed = folder:ok("gpuhost diff good.sqlite longer.sqlite --fail-above 0%")
    t.contains(passed.out, "has 5 launches in B and 2 in A")
  end)

  it("compares kernels of other names by their sum", function()
    record("renamed", { kernel = "padded", wavefronts = 64 })
    local rows = rows_of("gpuhost diff good.sqlite renamed.sqlite")
    assert.same({ 9, "(all kernels) - wavefronts 32 64 larger" }, { #rows, rows[2] })
    assert.equal(3, code("good.sqlite renamed.sqlite --fail-above 10%"))
    assert.equal(0, code("renamed.sqlite good.sqlite --fail-above 10%"))
  end)

  it("cannot pass a run without counts", function()
    counted.record(folder, "none", "gh.ones({ 2 })")
    local result = folder:shell("gpuhost diff good.sqlite none.sqlite --by source --fail-above 0%")
    assert.equal(4, result.code)
    t.contains(result.out, "none.sqlite has no counts by source line")
  end)

  it("gives emulated times no verdict", function()
    local rows = folder:json("gpuhost diff good.sqlite bad.sqlite --by kernel --format json").rows
    assert.same({ "tile (emulated)" }, { rows[1].name, rows[1].verdict })
    assert.equal(4, code("good.sqlite bad.sqlite --by kernel --match tile --fail-above 10%"))
  end)
end)
