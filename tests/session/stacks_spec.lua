local gh = require("gpuhost")
local stacks = require("tests.support.stacks")
local t = require("tests.support")
local text = require("gpuhost.base.text")

describe("stacks", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local ONE = "local x = gh.ones({ 4 })\ngh.trace.start()\nx:exp()\n"

  stacks.check(it, assert, folder, "cpu", "gh_run_launch")

  it("are not kept by default", function()
    local file = folder:record(ONE)
    assert.same({ 0 }, t.column(file, "SELECT count(stack_id) + (SELECT count(*) FROM stacks) FROM ops"))
    assert.equal("s.lua:4", file:report({ by = "line" }).rows[1].name)
  end)

  it("have the functions and lines that addr2line finds, inlined ones too", function()
    local file = folder:record(ONE, "--stacks native")
    local ours, addresses, inlined = {}, {}, 0
    local sql = "SELECT * FROM stacks WHERE module GLOB '*/gpuhost' AND file IS NOT NULL ORDER BY stack_id, depth"
    for _, frame in ipairs((file:sql(sql))) do
      ours[#ours + 1] = ("%s\n%s:%d\n"):format(frame["function"], frame.file, frame.line)
      addresses[#addresses + 1] = frame.is_inlined == 0 and ("%x"):format(frame.address) or nil
      inlined = inlined + frame.is_inlined
    end
    local out =
      folder:ok(("addr2line -f -i -e %s %s"):format(text.shell_word(t.GPUHOST), table.concat(addresses, " "))).out
    assert.equal(out:gsub(" %(discriminator %d+%)", ""):gsub("\n[^\n]*/host/", "\nhost/"), table.concat(ours))
    assert.is_true(inlined > 0)
  end)

  it("have the report say that the JIT compiler was off", function()
    folder:record(ONE, "--stacks native")
    t.contains(folder:ok("gpuhost report run.sqlite").out:gsub("%s+", " "), "JIT compiler off")
  end)

  -- A library that calls back into Lua, which runs an operator.
  local function through_library(flags, variables)
    folder:write("relay.cpp", 'extern "C" int relay(void (*f)()) { f(); return 1; }')
    folder:ok("${CXX:-c++} -shared -fPIC -O1 relay.cpp -o librelay.so " .. flags)
    return folder:record(
      [[
local ffi, x = require("ffi"), gh.ones({ 4 })
ffi.cdef("int relay(void (*f)(void));")
local function called_back() x:exp() end
local function caller() ffi.load("./librelay.so").relay(called_back) end
gh.profile(caller)
collectgarbage()
os.remove("librelay.so")]],
      "--stacks native",
      variables
    )
  end

  it("keep their order where C calls Lua, and ask no server for what a library lacks", function()
    local file = through_library("", "DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/asked")
    assert.equal(
      "main (main chunk):6 caller:5 relay called_back:4 gh_dispatch",
      stacks.of_kernels(file, "exp", "main relay gh_dispatch")
    )
    assert.is_false(t.exists(folder:path("asked")))
  end)

  it("have a gap at code without unwind tables, and the Lua frames beyond it", function()
    local file = through_library("-fno-exceptions -fno-asynchronous-unwind-tables -fno-unwind-tables")
    assert.equal(
      "(main chunk):6 caller:5 (gap) relay called_back:4 gh_dispatch",
      stacks.of_kernels(file, "exp", "main relay gh_dispatch")
    )
  end)

  it("have a gap in place of the outer part of a very deep recursion, and still reach main", function()
    local file = folder:record(
      "local x = gh.ones({ 4 })\nlocal function f(n) if n > 0 then f(n - 1) else x:exp() end end\ngh.profile(f, 3000)",
      "--stacks native"
    )
    assert.equal("main (gap) gh_dispatch", (stacks.of_kernels(file, "exp", "main gh_dispatch"):gsub(" f:3", "")))
  end)

  it("of a killed run name native frames by module and offset", function()
    folder:script("s.lua", ONE .. 'gh.trace.file()\nos.execute("kill -KILL $PPID")')
    local at_home = ("export HOME=$(dirname %s); "):format(text.shell_word(t.GPUHOST))
    assert.equal(137, folder:shell(at_home .. "gpuhost run s.lua --stacks native -o killed.sqlite").code)
    local file = gh.open(folder:path("killed.sqlite"))
    assert.same({ "unfinished", "(main chunk):4" }, { file:facts().status, stacks.of_kernels(file, "exp") })
    local top = file:sql("SELECT s.* FROM kernels JOIN stacks AS s USING (stack_id) WHERE depth = 0")[1]
    assert.equal(("gpuhost+0x%x"):format(top.address), top["function"])
    assert.equal("~/gpuhost", top.module)
    t.contains(folder:ok(at_home .. ("addr2line -f -e ~/gpuhost %x"):format(top.address)).out, "gh_run_launch")
  end)
end)
