local C = require("gpuhost.base.capi")
local gh = require("gpuhost")
local t = require("tests.support")

describe("--force for a run file", function()
  local folder
  before_each(function()
    folder = t.folder()
    folder:script("old.lua", 'gh.metric("old", 1)')
    folder:ok("gpuhost run old.lua -o old.sqlite")
  end)
  after_each(function()
    folder:remove()
  end)

  local function keeps(name, command)
    local before = t.read(folder:path(name))
    local result = folder:shell(command)
    assert.equal(1, result.code, command .. "\n" .. result.err)
    assert.matches("not even %-%-force replaces", result.err)
    assert.is_true(before == t.read(folder:path(name)), command)
    assert.equal("", folder:shell("ls -A | grep -e -wal -e -shm -e '^.gpuhost'").out)
  end

  it("replaces an earlier run, and an empty file", function()
    folder:script("s.lua", 'gh.metric("new", 1) assert(gh.open(gh.trace.file()):facts().script == "s.lua")')
    folder:ok("touch empty && gpuhost run s.lua -o empty --force && gpuhost run s.lua -o old.sqlite --force")
    for _, name in ipairs({ "empty", "old.sqlite" }) do
      assert.same({ "new" }, t.column(gh.open(folder:path(name)), "SELECT name FROM metrics"))
    end
  end)

  it("replaces no source or data file, though the script reads it after the run file is made", function()
    local inputs =
      { ["m.lua"] = "return 1", ["w.lua"] = "x = 1", ["k.cu"] = "// k", ["data.txt"] = "7", args = "-t nvtx" }
    folder:script("s.lua", 'gh.metric("m", 1) require("m") io.open("data.txt") gh.kernel({ file = "k.cu" }, "k")')
    for name, contents in pairs(inputs) do
      folder:write(name, contents)
    end
    folder:ok("ln -s data.txt link && sqlite3 table.sqlite 'CREATE TABLE t (a)'")
    for _, name in ipairs({ "m.lua", "w.lua", "k.cu", "data.txt", "link", "table.sqlite" }) do
      keeps(name, "gpuhost run s.lua --trace --with w.lua --force -o " .. name)
    end
    keeps("args", "gpuhost run s.lua --nsys --nsys-args-file args --force -o args")
    keeps("data.txt", "gpuhost run s.lua --nsys --force -o data.txt")
    gh.save(folder:path("c.safetensors"), { w = gh.ones({ 1 }) })
    keeps("c.safetensors", "gpuhost run train.lua --trace --resume c.safetensors --force -o ./c.safetensors")
  end)

  it("does not take a file that cannot be opened for an empty one", function()
    local inputs = require("gpuhost.files.inputs")
    t.raises("cannot open '/proc/sys/vm/drop_caches': Permission denied", function()
      inputs.may_be_run("/proc/sys/vm/drop_caches") -- Not even root may read it.
    end)
  end)

  it("replaces no run file that the command line names", function()
    folder:script("s.lua", 'gh.open(gh.options({ base = {} }).base) gh.metric("m", 1)')
    keeps("old.sqlite", "gpuhost run s.lua --trace --base=./old.sqlite --force -o old.sqlite")
    folder:ok("gpuhost run old.lua --repeat 1 -o runs")
    keeps("runs/run-1.sqlite", "gpuhost rerun runs/run-1.sqlite --repeat 1 --force -o runs")
    keeps(
      "old.sqlite",
      "mv old.sqlite old.lua; gpuhost rerun old.lua --extract . --force; s=$?; mv old.lua old.sqlite; exit $s"
    )
  end)

  if C.gh_version_of("cuda") ~= nil then -- Only such a build has record.
    it("replaces nothing that a recorded program could read", function()
      folder:write("train.sh", "cat data.bin")
      folder:write("data.bin", "7")
      keeps("train.sh", "gpuhost record --force -o train.sh -- sh train.sh")
      keeps("data.bin", "gpuhost record --force -o data.bin -- sh train.sh")
      keeps("old.sqlite", "gpuhost record --force -o old.sqlite -- sh -c 'cat <old.sqlite'")
    end)
  end

  it("replaces only a tool's report with a tool's report, and only an export with an export", function()
    for _, tool in ipairs({ "nsys", "ncu" }) do
      folder:write("q." .. tool .. "-rep", "notes")
      keeps("q." .. tool .. "-rep", "gpuhost run old.lua -o q.sqlite --force --" .. tool)
    end
    folder:script("s.lua", 'gh.range("r", function() gh.ones({ 1 }) end)')
    folder:ok("gpuhost run s.lua --trace -o r.sqlite")
    folder:write("notes.txt", "a; b\n")
    gh.save(folder:path("c.json"), { w = gh.ones({ 1 }) })
    folder:ok("sqlite3 table.sqlite 'CREATE TABLE results (a)'")
    for _, name in ipairs({ "c.json", "notes.txt", "old.lua", "old.sqlite", "table.sqlite" }) do
      keeps(name, "gpuhost export r.sqlite --to html --force -o " .. name)
    end
    folder:ok(
      "set -e; for to in html chrome folded nsys chrome; do gpuhost export r.sqlite --to $to --force -o out; done"
    )
    keeps("c.json", "gpuhost import out --force -o c.json")
  end)

  it("puts back a run file that the script turns out to read", function()
    folder:script("s.lua", 'gh.range("r", function() gh.ones({ 1 }) io.open("old" .. ".sqlite") end)')
    keeps("old.sqlite", "gpuhost run s.lua --force -o old.sqlite")
    keeps("old.sqlite", "gpuhost run s.lua --trace --force -o old.sqlite")
    folder:script("s.lua", 'gh.metric("m", 1) gh.open("old.sqlite")')
    keeps("old.sqlite", "gpuhost run s.lua --force -o old.sqlite")
  end)
end)
