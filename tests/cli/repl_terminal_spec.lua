local open_terminal = require("tests.support.terminal")
local gh = require("gpuhost")
local t = require("tests.support")

local UP, LEFT, BACKSPACE, CTRL_A, CTRL_C, CTRL_D, CTRL_R = "\27[A", "\27[D", "\127", "\1", "\3", "\4", "\18"

describe("the REPL on a terminal", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  local function start(command)
    local terminal = open_terminal(folder, command or "gpuhost")
    terminal:expect("gh> ")
    return terminal
  end

  local function leave(terminal)
    terminal:type(CTRL_D)
    assert.equal(0, terminal:close())
  end

  it("edits lines, and takes several for one entry", function()
    local terminal = start()
    assert.equal("42\n", terminal:enter("6 * 8" .. BACKSPACE .. "7"))
    assert.equal("130\n", terminal:enter("20" .. LEFT .. LEFT .. "1" .. CTRL_A .. "10 + "))
    assert.equal("é\t2\n", terminal:enter('"é", #"éü' .. BACKSPACE .. '"'))
    terminal:enter("local function twice(n)", "..> ")
    terminal:enter("\treturn 2 * n", "..> ")
    terminal:enter("end")
    assert.equal("8\n", terminal:enter("twice(4)"))
    leave(terminal)
  end)

  it("completes names, fields, methods and commands", function()
    local terminal = start()
    terminal:enter("local weights = gh.one\t({ 2, 3 }); local model = { layers = { { width = 5 } } }")
    assert.equal("6\n", terminal:enter("weig\t:nume\t()"))
    assert.equal("f32\n", terminal:enter("weights.dt\t"))
    assert.equal("5\n", terminal:enter("mode\t.la\t[1].w\t"))
    assert.equal("6\n", terminal:enter("weights:sum():ite\t()"))
    t.contains(terminal:enter(":mem\t"), "allocated")
    terminal:type("gh.rand\t")
    assert.matches("rand +rand_like +randint +randint_like +randn +randn_like\n", terminal:expect("gh> gh.rand"))
    assert.equal("1\n", terminal:enter("n({ 1 }):numel()"))
    leave(terminal)
  end)

  it("remembers lines from one start to the next, for their owner alone", function()
    local terminal = start()
    terminal:enter("100 + 23")
    terminal:enter("'other'")
    assert.equal("123\n", terminal:enter(UP .. UP))
    leave(terminal)
    assert.equal("600\n", folder:ok("stat -c %a .local/state/gpuhost/history").out)

    terminal = start()
    assert.equal("other\n", terminal:enter(UP .. UP))
    terminal:type(CTRL_R .. "100\r")
    terminal:expect("\n123\n")
    terminal:expect("gh> ")
    leave(terminal)
  end)

  it("stops any loop at Ctrl-C, with the tensors intact", function()
    local terminal = start()
    terminal:enter("local x = gh.full({ 64 }, 2)")
    for _, loop in ipairs({
      "while true do end",
      "repeat until false",
      "::again:: goto again",
      "local n = 0 for i = 1, math.huge do n = n + i end",
      "local function f(n) return f(n + 1) end f(0)",
      "while true do pcall(function() while true do end end) end",
      "coroutine.wrap(function() while true do end end)()",
      "while true do gh.scope(x.exp, x) end",
      "while true do x:numel() end",
      "gh.bench('b', { roofline = false }, function() while true do end end)",
    }) do
      terminal:type("print('looping') " .. loop .. "\r")
      terminal:expect("\nlooping\n")
      terminal:receive()
      terminal:press(CTRL_C)
      t.contains(terminal:expect("gh> "), "interrupted")
      assert.equal("128\n", terminal:enter("x:sum():item()"), loop)
    end
    terminal:enter("if true then", "..> ")
    terminal:type("half a line" .. CTRL_C)
    terminal:expect("gh> ")
    assert.equal("1\n", terminal:enter("1"))
    leave(terminal)
  end)

  it("closes the ranges of an entry that fails, and saves the others as a script", function()
    local terminal = start("gpuhost repl -o run.sqlite")
    terminal:enter("local x = gh.arange(4):to('f32')")
    terminal:enter("gh.trace.start()")
    t.contains(
      terminal:enter("gh.range('failing', function() gh.trace.push('inner') x:neg() error('boom') end)"),
      "boom"
    )
    terminal:type("gh.trace.push('stuck') print('looping') while true do end\r")
    terminal:expect("\nlooping\n")
    terminal:press(CTRL_C)
    terminal:expect("gh> ")
    terminal:enter("gh.metric('total', x:exp():sum():item())")
    terminal:enter("gh.trace.stop()")
    t.contains(terminal:enter(":save my script.lua"), "gpuhost run 'my script.lua'")
    leave(terminal)

    local file, saved = gh.open(folder:path("run.sqlite")), t.read(folder:path("my script.lua"))
    assert.same({ saved }, t.column(file, "SELECT text FROM sources WHERE role = 'script'"))
    assert.is_nil(saved:match("boom") or saved:match("while"))
    assert.same({ 0 }, t.column(file, "SELECT count(*) FROM ranges WHERE end_ns IS NULL"))
    local exp = file:sql("SELECT range_id, source FROM ops WHERE name = 'exp'")[1]
    assert.is_nil(exp.range_id)

    local again = folder:json("gpuhost run 'my script.lua' --by line --format json")
    assert.equal(file:report().metrics.total, again.metrics.total)
    assert.equal(exp.source:match(":%d+"), again.rows[1].name:match(":%d+"))
  end)

  it("gives up on a call that never returns only when asked twice", function()
    local terminal = start("gpuhost repl -o run.sqlite")
    terminal:enter("gh.metric('kept', 1); local ffi = require('ffi'); ffi.cdef('int mtx_lock(void *);')")
    terminal:enter("local held = ffi.new('int64_t[8]'); ffi.C.mtx_lock(held)")
    terminal:type("print('waiting') ffi.C.mtx_lock(held)\r")
    terminal:expect("\nwaiting\n")
    os.execute("sleep 0.2")
    terminal:press(CTRL_C)
    terminal:expect("Ctrl-C again ends gpuhost")
    terminal:press(CTRL_C)
    assert.equal(130, terminal:close())
    local report = gh.open(folder:path("run.sqlite")):report()
    assert.same({ "interrupted", 1 }, { report.run.status, report.metrics.kept })
  end)

  it("leaves the terminal and the run in order at SIGTERM", function()
    local terminal = start("gpuhost repl -o run.sqlite")
    terminal:enter("gh.metric('kept', 1)")
    terminal:type("half")
    folder:ok("kill $(cat pid)")
    assert.equal(143, terminal:close())
    assert.equal("interrupted", gh.open(folder:path("run.sqlite")):facts().status)
  end)
end)
