local gh = require("gpuhost")
local t = require("tests.support")

describe("rerun", function()
  local folder
  before_each(function()
    folder = t.folder()
    folder:ok("mkdir -p there/lib there/work/kernels here")
  end)
  after_each(function()
    folder:remove()
  end)

  -- Runs in there/work, and leaves nothing but the run file, in here/.
  local function share(command)
    folder:ok("cd there/work && " .. command .. " -o ../../here/run.sqlite && cd ../.. && rm -r there")
  end

  local function rerun(words)
    return folder:json("cd here && gpuhost rerun run.sqlite --format json " .. (words or ""))
  end

  local function edit(sql)
    folder:write("edit.sql", sql)
    folder:ok("sqlite3 here/run.sqlite <edit.sql")
  end

  it("gives a training step's loss again, bit for bit", function()
    share("gpuhost run profile_step.lua --depth 1 --seq-len 8 --vocab-size 50 --seed 7 --threads 1")
    local loss = "SELECT value FROM metrics WHERE name = 'loss'"
    local again = rerun("-o again.sqlite")
    assert.same(
      t.column(gh.open(folder:path("here/run.sqlite")), loss),
      t.column(gh.open(folder:path("here/again.sqlite")), loss)
    )
    assert.same({ 7, 1, "run.sqlite" }, { again.run.seed, again.run.threads, again.run.rerun_of })
    assert.same({}, again.diff.differences)
    assert.is_true(#again.diff.rows > 5)

    local other = folder:json("cd here && gpuhost rerun again.sqlite --seed 8 --seq-len 4 --format json")
    assert.are_not.equal(again.metrics.loss, other.metrics.loss)
    assert.same({ 4, 50 }, { other.run.options.seq_len, other.run.options.vocab_size })
    assert.same({ "seed", "--seq-len" }, { other.diff.differences[1].what, other.diff.differences[2].what })

    local shown = folder:ok("cd here && gpuhost rerun run.sqlite")
    assert.matches("^gpuhost: running profile_step.lua from run.sqlite with your rights", shown.err)
    assert.matches("Traced:.*\nA: +run.sqlite.*\nloss .* same", shown.out)
  end)

  it("brings modules, --with files and kernels, from wherever they were", function()
    folder:write("there/far.lua", "return 1000")
    folder:write("there/lib/with.lua", "bonus = require('near_with')")
    folder:write("there/lib/near_with.lua", "return 10000")
    folder:write("there/work/near.lua", "return dofile('settings.lua')")
    folder:write("there/work/settings.lua", "return 100")
    folder:write("there/work/kernels/gain.h", "#define GAIN 3")
    folder:write("there/work/kernels/k.cu", '#include "gain.h"\n__global__ void k(float *x) { *x *= GAIN; }')
    folder:script(
      "there/work/s.lua",
      [[
local opts = gh.options({ terms = { default = { 0 } } })
local x = gh.tensor(opts.terms):sum()
gh.kernel({ file = "kernels/k.cu" }, "k"):launch({ grid = 1, block = 1 }, x)
gh.metric("total", x:item() + require("near") + require("far") + bonus)]]
    )
    share(("LUA_PATH='%s/there/?.lua' gpuhost run s.lua --with ../lib/with.lua --terms 1,2"):format(folder.root))
    folder:write("here/near.lua", "error('not the stored one')")
    assert.equal(11109, rerun().metrics.total)
    folder:write("here/more.lua", "bonus = 2 * bonus")
    assert.equal(21115, rerun("--terms 5 --with more.lua").metrics.total)

    local result = folder:ok("gpuhost rerun here/run.sqlite --extract out")
    t.contains(result.err, "gpuhost run --with=out/lib/with.lua --path-map=out/path-map.json out/_/s.lua --terms 1,2")
    assert.equal("#define GAIN 3", t.read(folder:path("out/_/kernels/gain.h")))
    assert.equal("return 1000", t.read(folder:path("out/absolute/far.lua")))
    local command = result.err:match("to run it: ([^\n]*)") .. " --format json"
    assert.equal(11109, folder:json(command).metrics.total)
    folder:write("out/absolute/far.lua", "return 2000")
    assert.equal(12109, folder:json(command .. " -o edited.sqlite").metrics.total)
    assert.equal(12109, folder:json("rm -r out && gpuhost rerun edited.sqlite --format json").metrics.total)
  end)

  it("extracts a command that works as printed, with absolute paths and odd words", function()
    local lib = folder:path("there/lib")
    folder:write("there/lib/gain.h", "#define GAIN 3")
    folder:write("there/lib/k.cu", ('#include "%s/gain.h"\n__global__ void k(float *x) { *x *= GAIN; }'):format(lib))
    folder:write("there/lib/far.lua", "return 1000")
    folder:script(
      "there/work/s.lua",
      ([[local opts, x = gh.options({ text = {} }), gh.ones({ 1 })
      gh.kernel({ file = "@/k.cu" }, "k"):launch({ grid = 1, block = 1 }, x)
      gh.metric(opts.text, x:item() + dofile("@/far.lua"))]]):gsub("@", lib)
    )
    share("gpuhost run s.lua --text \"$(printf 'a\\n\\033$b\\047')\"")
    assert.same({ ["a\n\27$b'"] = 1003 }, rerun().metrics)
    local printed = folder:ok(("PATH= %s rerun here/run.sqlite --extract='-o ut'"):format(t.GPUHOST)).err
    assert.is_nil(printed:find("\27"))
    t.contains(printed, "to run it: " .. t.GPUHOST)
    local command = printed:match("to run it: (.*)\n") .. " --format json"
    assert.same({ ["a\n\27$b'"] = 1003 }, folder:json(command).metrics)
  end)

  it("extracts a ready script with its config", function()
    folder:write("there/work/c.lua", 'return { { op = "add", shape = "4,4" } }')
    share("gpuhost run bench_ops.lua --config c.lua -w 1 -i 3")
    local command = folder:ok("gpuhost rerun here/run.sqlite --extract out").err:match("to run it: ([^\n]*)")
    assert.equal("add", folder:json(command .. " --format json").rows[1].name)
  end)

  it("keeps the lines and the help of an executable script with a BOM and CRLF", function()
    local source = '#!/usr/bin/env gpuhost\n-- About it.\nlocal gh = require("gpuhost")\nio.open("ran", "w")\n'
      .. "gh.profile(function() return gh.ones({ 1 }) end)\n"
    folder:write("there/work/clean", source)
    folder:write("there/work/s.lua", "\239\187\191" .. source:gsub("\n", "\r\n"))
    t.contains(folder:ok("cd there/work && gpuhost run s.lua --help && test ! -e ran").out, "\nAbout it.\n")
    assert.equal(
      "./clean:5",
      folder:json("cd there/work && chmod +x clean && ./clean --by line --format json").rows[1].name
    )
    share("gpuhost run s.lua")
    assert.equal("s.lua:5", rerun("--by line").rows[1].name)
  end)

  it("names a data file that is missing or has changed", function()
    gh.save(folder:path("there/work/w.safetensors"), { w = gh.ones({ 1 }) })
    folder:ok("echo one >there/work/words.txt && cp there/work/w* here")
    folder:script(
      "there/work/s.lua",
      [[
io.open("log.txt", "w"):close()
io.open("log.txt"):close()
gh.profile(function() for _ in io.lines("words.txt") do end end)
gh.metric("w", gh.load("w.safetensors").w:item())]]
    )
    share("gpuhost run s.lua")
    assert.is_nil(folder:ok("cd here && gpuhost rerun run.sqlite").err:find("data file"))
    folder:ok("echo two >here/words.txt && rm here/w.safetensors here/log.txt")
    local result = folder:shell("cd here && gpuhost rerun run.sqlite")
    assert.equal(1, result.code)
    t.contains(result.err, "the data file 'words.txt' has changed")
    t.contains(result.err, "the data file 'w.safetensors' is missing")
    assert.is_nil(result.err:find("log.txt"))
  end)

  it("runs nothing to extract or to help, and writes nothing outside the folder", function()
    folder:script(
      "there/work/s.lua",
      'io.open("ran", "w"):close()\ngh.options({ n = { default = 3 } })\ngh.metric("m", 1)'
    )
    share("gpuhost run s.lua")
    t.contains(folder:ok("gpuhost rerun here/run.sqlite --help").out, "--n 3")
    assert.equal("out/s.lua\n", folder:ok("gpuhost rerun --extract out here/run.sqlite").out)
    assert.is_false(t.exists(folder:path("ran")))
    t.contains(folder:shell("gpuhost rerun here/run.sqlite --extract out").err, "'out/s.lua' exists; --force")

    for _, path in ipairs({ "../../up.lua", "a/../../../b.lua", folder:path("root.lua"), "link/x.lua" }) do
      edit(("INSERT INTO source_files VALUES ('%s', 'module', 'x');"):format(path))
    end
    folder:ok("mkdir -p deep/er/out/_/_ outside && ln -s ../../../../../outside deep/er/out/_/_/link")
    t.contains(folder:shell("gpuhost rerun here/run.sqlite --extract deep/er/out --force").err, "is a symbolic link")
    folder:ok("rm deep/er/out/_/_/link && gpuhost rerun here/run.sqlite --extract deep/er/out")
    assert.equal("", folder:ok("find . -name '*.lua' ! -path './deep/er/out/*' ! -path ./out/s.lua").out)
    assert.equal("5\n", folder:ok("find deep -name '*.lua' | wc -l").out)
  end)

  it("lets no stored setting choose a file or a program, and keeps the original", function()
    folder:script("there/work/s.lua", 'gh.metric("m", 1)')
    share("gpuhost run s.lua")
    edit([[UPDATE facts SET value = '{"output":"mine","force":true,"repeat":2,"seed":5}' WHERE key = 'settings';]])
    assert.equal(5, rerun().run.seed)
    assert.is_false(t.exists(folder:path("here/mine")))
    t.contains(folder:shell("cd here && gpuhost rerun run.sqlite -o ./run.sqlite --force").err, "is the original run")
    folder:ok("cd here && gpuhost rerun run.sqlite --repeat 2 -o two && test -f two/run-2.sqlite")
    edit([[UPDATE facts SET value = '[1]' WHERE key = 'data_files';]])
    t.contains(folder:shell("gpuhost rerun here/run.sqlite").err, "is damaged")
    edit([[DELETE FROM source_files;]])
    t.contains(folder:shell("gpuhost rerun here/run.sqlite").err, "holds no script")
  end)
end)
