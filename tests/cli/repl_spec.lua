local gh = require("gpuhost")
local help = require("gpuhost.cli.repl.help")
local t = require("tests.support")

describe("the REPL with piped input", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  local function feed(input, command)
    folder:write("input", input)
    return folder:ok((command or "gpuhost repl") .. " <input")
  end

  it("reports each of many profiles by itself, and stores the whole transcript", function()
    local input = "local x = gh.ones({ 4 })\n" .. (":profile x + x\n"):rep(300) .. ":profile x:exp():exp()\n"
    local out = feed(input, "gpuhost repl -o run.sqlite").out
    assert.equal(300, select(2, out:gsub(" in 1 operator,", "")))
    assert.matches("profile 301.* in 2 operators,", out)
    t.contains(t.column(gh.open(folder:path("run.sqlite")), "SELECT text FROM sources")[1], "x:exp():exp()")
  end)

  local function feed_failing(input, command)
    folder:write("input", input)
    local result = folder:shell((command or "gpuhost repl") .. " <input")
    assert.equal(1, result.code, result.err)
    return result
  end

  it("prints values and nothing else, and leaves no file if nothing was recorded", function()
    local result =
      feed('1 + 1\ngh.arange(2)\n{ 1, a = { "b\\27" } }\n\nreturn nil, 2 +\n3;\nprint(4)\n"\\27[2J"', "gpuhost")
    assert.equal('2\ntensor([0, 1], i64 [2], cpu)\n{ 1, a = { "b\\x1b" } }\nnil\t5\n4\n\\x1b[2J\n', result.out)
    assert.equal("", result.err)
    assert.is_false(t.exists(folder:path("gpuhost-runs")))
    assert.equal("1\n2\n", feed("\239\187\1911\r\nif true then\r\nprint(2) end\r\n").out)
  end)

  it("gives locals the meaning that they have in the saved script", function()
    local lines = {
      "local n, unused = 1",
      "local function get() return n end",
      "n = 2",
      "local n = n + 10 -- shadows",
      "do local n = 0 end",
      "get(), n, unused -- values",
      "(print)('bracket')",
      "local last = 5 return last, ...",
      "last",
      "local n = error('lost')",
      "local text = [[a\nb]]",
      "n, text, rawget(_G, 'n')",
    }
    for i = 1, 320 do
      lines[#lines + 1] = ("local v%d = n + %d"):format(i, i)
    end
    local out = feed_failing(table.concat(lines, "\n") .. "\nv1 + v320\n:save s.lua").out
    assert.equal("2\t12\tnil\nbracket\n5\n5\n12\ta\nb\tnil\n345\n", out)
    assert.equal(out:gsub("5\n5", "5"), folder:ok("gpuhost run s.lua").out)
  end)

  it("outlives errors, and keeps the saved script in step with what they did", function()
    local result = feed_failing([[
1 +* 2
:tim 1
:time
:report
gh.trace.start() gh.trace.push("outer")
error({})
gh.ones({ 1 })
gh.trace.pop() gh.trace.stop() error("after the stop")
gh.trace.start() gh.trace.range_start("loose") error("inside")
for _ = 1, 3 do gh.trace.start() gh.zeros({ 1 }) gh.trace.stop() end
:save s.lua
:sql SELECT ops.name, ranges.name AS inside FROM ops LEFT JOIN ranges ON ranges.id = range_id WHERE ops.name = 'ones'
if true then]])
    for _, expected in ipairs({
      "repl.lua:2: unexpected symbol",
      "did you mean 'time'?",
      "the command is :time EXPR",
      "nothing has been recorded yet",
      "after the stop",
      "'end' expected",
    }) do
      t.contains(result.err, expected)
    end
    assert.matches("\nones +outer\n", result.out)
    assert.equal(4, folder:json("gpuhost run s.lua --format json").totals.capture_count)
  end)

  it("times, profiles and reports", function()
    local result = feed(
      [[
local x = gh.ones({ 8, 8 })
:time x:matmul(x) -- a comment
:profile x:exp()
:profile for _ = 1, 2 do
  x:neg()
end
:report --by op --format csv
:memory
:save s.lua
:quit
error("not reached")]],
      "gpuhost repl --threads 1 -o run.sqlite"
    )
    assert.matches("^median [%d.]+ .-s %(.* samples.*GFLOP/s.*warm cache\n", result.out)
    local first, second, whole = result.out:match("profile 1(.*)profile 2(.*)\nname,(.*)")
    assert.is_truthy(first:find("\nexp ") and second:find("\nneg ") and not second:find("\nexp "))
    assert.is_truthy(whole:find("\nexp,") and whole:find("\nneg,"))
    assert.matches("\ncpu +256 B ", whole)
    assert.is_nil(result.err:find("not reached"))
    assert.equal("finished", gh.open(folder:path("run.sqlite")):facts().status)
    assert.equal("x:matmul(x) -- a comment", folder:json("gpuhost run s.lua --format json").rows[1].name)
  end)

  it("saves over another file only when told to", function()
    folder:write("mine.lua", "mine")
    t.contains(feed_failing("1\n:save mine.lua").err, "'mine.lua' exists; :save! replaces it")
    assert.equal("mine", t.read(folder:path("mine.lua")))
    t.contains(feed_failing(":save no/such/s.lua").err, "cannot write 'no/such/s.lua'")
    t.contains(feed_failing("gh.metric('m', 1)\n:save! r.sqlite", "gpuhost repl -o r.sqlite").err, "is this run's file")
    feed("1\n:save! mine.lua\n2\n:save mine.lua")
    assert.equal("1\n2\n", folder:ok("gpuhost run mine.lua").out)
  end)

  it("goes on after a script, with its locals and options", function()
    folder:script(
      "s.lua",
      [[
local opts = gh.options({ n = { default = 1 } })
local x = gh.ones({ opts.n })
assert(opts.n < 5, "big")
return x]]
    )
    local result =
      feed("gh.metric('sum', x:sum():item())\n:save all.lua", "gpuhost run --interactive s.lua --n 3 -o r.sqlite")
    t.contains(result.err, "gpuhost run all.lua --n 3")
    assert.equal(3, folder:json("gpuhost run all.lua --n 3 --format json").metrics.sum)
    assert.equal(4, folder:json("gpuhost rerun r.sqlite --n 4 --format json").metrics.sum)

    result = feed_failing("x:numel()", "gpuhost run s.lua --n 7 --interactive")
    t.contains(result.err, "s.lua:4: big")
    assert.equal("7\n", result.out)
    assert.equal(2, folder:shell("gpuhost run s.lua --n x --interactive <input").code)
  end)

  it("starts in a folder that not even root can write in, and records elsewhere if it can", function()
    local function in_proc(variables)
      return ("root=$PWD; (cd /proc; %s gpuhost)"):format(variables)
    end
    local result = feed(":profile gh.ones({ 2 })", in_proc("XDG_STATE_HOME=$root/state"))
    t.contains(result.out, "\nones ")
    t.contains(result.err, "this run is in " .. folder:path("state/gpuhost/runs/"))
    result = feed(":profile gh.ones({ 2 })", in_proc("XDG_STATE_HOME=/proc TMPDIR=$root"))
    t.contains(result.err, "this run is in " .. folder.root)
    assert.equal("2\n", feed("1 + 1", in_proc("XDG_STATE_HOME=/proc TMPDIR=/proc")).out)
  end)

  it("takes its help from the annotations", function()
    local out =
      feed_failing("---Doubles it.\nlocal function twice(n) end\n:help gh.randn\n:help matmull\n:help\n:help twice").out
    t.contains(out, "gh.randn(shape: integer[], options?: TensorOptions): Tensor\nStandard normal.")
    t.contains(out, "requires_grad?: boolean")
    t.contains(out, ":profile EXPR")
    t.contains(out, "twice(n)\nDoubles it.")
    t.contains(help.about("gh.trace"), "Closes the innermost pushed range.")

    local undescribed = {}
    for prefix, members in pairs({ gh = gh, ["gh.trace"] = gh.trace, ["gh.ops"] = gh.ops, ["gh.optim"] = gh.optim }) do
      for name, value in pairs(members) do
        local is_described = type(value) ~= "function" or help.about(prefix .. "." .. name):match("^[^\n]*%)[^\n]*\n%S")
        undescribed[#undescribed + 1] = not is_described and prefix .. "." .. name or nil
      end
    end
    table.sort(undescribed)
    assert.equal("", table.concat(undescribed, " "))
  end)
end)

describe("the REPL's :diff and :predict", function()
  it("take the last profiles", function()
    local own = t.folder()
    finally(function()
      own:remove()
    end)
    own:write("typed", "x = gh.ones({ 64, 64 })\n:profile x:exp()\n:profile x:matmul(x)\n:diff\n:predict matmul=2\n")
    local out = own:ok("gpuhost repl -d cpu <typed").out
    assert.matches("A: +profile 1.*B: +profile 2.*matmul +were 2x as fast +1 .*Predicts:", out)
    t.contains(own:shell("echo :diff | gpuhost repl").err, "needs two things to compare")
  end)
end)
