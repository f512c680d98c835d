-- What has been released keeps working. The files in tests/fixtures/format1 are never made again.
local files = require("gpuhost.files")
local gh = require("gpuhost")
local t = require("tests.support")
local text = require("gpuhost.base.text")

describe("a later version", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  folder:ok("cp " .. text.shell_word(t.absolute("tests/fixtures/format1")) .. "/* .")

  it("has every public name of the list, and the list has every public name", function()
    local line = "cd %s && gpuhost run tests/support/public_names.lua -d cpu --no-report"
    local now, listed =
      folder:ok(line:format(text.shell_word(t.absolute(".")))).out, t.read("tests/fixtures/public_names.txt")
    local function lacking(wanted, from)
      return (
        wanted:gsub("[^\n]+\n", function(name)
          return ("\n" .. from):find("\n" .. name, 1, true) and "" or name
        end)
      )
    end
    assert.equal("", lacking(listed, now), "these have vanished")
    assert.equal("", lacking(now, listed), "these are new; tests/support/public_names.lua says how to list them")
  end)

  it("gives every row and column of a run file of format 1", function()
    local file, count = gh.open(folder:path("run.sqlite")), 0
    for view, rows in pairs(require("dkjson").decode(t.read(folder:path("views.json")))) do
      local found = file:sql("SELECT * FROM " .. view)
      assert.equal(#rows, #found, view)
      for i, row in ipairs(rows) do
        for column, value in pairs(row) do
          assert.equal(value, found[i][column], view .. "." .. column)
          count = count + 1
        end
      end
    end
    assert.is_true(count > 1000)
    local totals = file:report({ by = "op" }).totals
    assert.equal(t.column(file, "SELECT sum(end_ns - start_ns) FROM kernels")[1], totals.kernel_ns)
  end)

  it("reports on it, exports it and runs it again, and leaves it as it was", function()
    for _, by in ipairs(require("gpuhost.report.by").NAMES) do
      assert.equal("finished", folder:json("gpuhost report run.sqlite --format json --by " .. by).run.status)
    end
    for _, format in ipairs(require("gpuhost.export").FORMATS) do
      folder:ok(("gpuhost export run.sqlite --to %s -o exported-%s.sqlite"):format(format, format))
    end
    local loss = folder:json("gpuhost report run.sqlite --format json").metrics.loss
    t.all_close(folder:json("gpuhost rerun run.sqlite -d cpu --format json").metrics.loss, loss, { rtol = 1e-5 })
    assert.is_true(files.holds(folder:path("run.sqlite"), t.read("tests/fixtures/format1/run.sqlite")))
  end)

  it("resumes from a checkpoint of format 1", function()
    local straight =
      folder:json("gpuhost run train.lua --format json --steps 4 " .. t.read(folder:path("checkpoint.args")))
    local resumed = folder:json("gpuhost run train.lua --format json --steps 4 --resume checkpoint.safetensors")
    t.all_close(resumed.metrics.loss, straight.metrics.loss, { rtol = 1e-4 })
  end)
end)
