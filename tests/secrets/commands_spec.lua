local C = require("gpuhost.base.capi")
local fixtures = require("tests.support.nsight_fixtures")
local gh = require("gpuhost")
local t = require("tests.support")
local terminal = require("tests.support.terminal")

-- Each planted value has this in it.
local CORE = "Zq7" .. "PLANTED"
local PLAIN, OTHER, SHAPED = CORE .. "one", CORE .. "two", "hf_" .. CORE .. ("x"):rep(24)

local function mark(label)
  return ("<withheld:%s>"):format(label)
end

describe("what gpuhost writes", function()
  local folder
  before_each(function()
    folder = t.folder()
    folder:ok("mkdir in out")
  end)
  after_each(function()
    folder:remove()
  end)

  -- Fails if the text is in the command's output, or in the name or the bytes of any file outside in/.
  local function without(text, command, exit_code)
    local result = folder:shell(command)
    assert.equal(exit_code or 0, result.code, result.err)
    assert.is_nil((result.out .. result.err):find(text, 1, true), result.out .. result.err)
    local search = "grep -rlaF --exclude-dir=in -e '%s' .; find . -path ./in -prune -o -name '*%s*' -print"
    assert.equal("", folder:shell(search:format(text, text:gsub("/", "?"))).out)
    return result
  end

  local function every_view(path)
    local commands = [[set -e; for by in op range line metric bench; do gpuhost report @ --by $by; done
      gpuhost report @ --format json; gpuhost diff @ @; gpuhost rerun @ --help; gpuhost rerun @ --extract out/sources
      for view in run sources marks stacks benchmarks ops; do gpuhost sql @ "SELECT * FROM $view" --format csv; done
      for ending in html json sqlite folded; do gpuhost export @ -o out/export.$ending; done]]
    return (commands:gsub("@", path))
  end

  local LEAKY = [[
local fallback = "%s"
local opts = gh.options({ hf_token = { short = "t" }, api_key = { default = fallback }, max_tokens = { default = 1 } })
gh.range("as " .. opts.hf_token, function() return gh.ones({ 4 }):sum(), "%s" end)
gh.mark(os.getenv("MY_PASSWORD") or "none")
gh.metric("with " .. opts.api_key, #opts.hf_token + opts.max_tokens)
local params = { url = "ftp://me:" .. opts.hf_token .. "x@host" }
gh.bench(opts.api_key, { params = params, samples = 3, roofline = false }, function() end)
assert(not os.getenv("FAIL"), "refused " .. opts.hf_token)]]

  it("has no secret from an option, a default, a variable or a source", function()
    folder:script("in/s.lua", LEAKY:format(OTHER, SHAPED))
    local run = "MY_PASSWORD=" .. CORE .. "env gpuhost run in/s.lua --trace --stacks lua --max-tokens 20 "
    without(CORE, "FAIL=1 " .. run .. "-l debug --hf-token=" .. PLAIN, 1)
    without(CORE, run .. "--repeat 1 --hf-token " .. PLAIN)
    without(CORE, run .. "--help")
    without(CORE, run .. "--typo-token=" .. PLAIN, 2)
    local shown = without(CORE, run .. "-o out/r.sqlite -t " .. PLAIN).out
    t.contains(shown, "--max-tokens 20")
    without(CORE, every_view("out/r.sqlite") .. "; gpuhost list")
    local file = gh.open(folder:path("out/r.sqlite"))
    -- The token in the source is stored first, and so takes the label without a number.
    assert.same({ hf_token = mark("HF_TOKEN_2"), api_key = mark("API_KEY"), max_tokens = 20 }, file:facts().options)
    assert.same({ "as " .. mark("HF_TOKEN_2") }, t.column(file, "SELECT name FROM ranges LIMIT 1"))
  end)

  it("has none in the log of a run that is killed, or in the JSON of one that records nothing", function()
    folder:script(
      "in/s.lua",
      ('gh.mark(gh.options({ password = { default = "%s" } }).password) gh.trace.file()\n'):format(PLAIN)
        .. 'if os.getenv("KILL") then os.execute("kill -KILL $PPID") end'
    )
    without(CORE, "KILL=1 gpuhost run in/s.lua --trace -o out/r.sqlite --password " .. OTHER, 137)
    assert.is_true(t.exists(folder:path("out/r.sqlite-wal")))
    t.contains(without(CORE, "gpuhost run in/s.lua --format json").out, mark("PASSWORD"))
  end)

  if C.gh_version_of("cuda") ~= nil then -- Only such a build has record.
    it("has none from a recorded program's command line", function()
      folder:write("in/train", '#!/bin/sh\necho "$HF_TOKEN" "$@" >in/seen\n')
      local words =
        "env HF_TOKEN=@1 sh -c 'in/train --api_key @2 \"$@\"' sh --hf-token=@3 db.password=@4 --max-tokens 20"
      local shown =
        without(CORE, "chmod +x in/train; gpuhost record -o out/r.sqlite -- " .. words:gsub("@(%d)", CORE .. "%1"))
      t.contains(shown.err, "--max-tokens 20")
      local expected = ("@1 --api_key @2 --hf-token=@3 db.password=@4 --max-tokens 20\n"):gsub("@", CORE)
      assert.equal(expected, t.read(folder:path("in/seen")))
      without(CORE, "gpuhost export out/r.sqlite -o out/page.html; gpuhost report out/r.sqlite --format json")
    end)
  end

  it("repeats none that an older run file holds", function()
    folder:script("in/s.lua", LEAKY:format("one", "two"))
    folder:ok("gpuhost run in/s.lua --trace --stacks lua --hf-token none -o in/old.sqlite")
    fixtures.sqlite(
      folder:path("in/old.sqlite"),
      ([[UPDATE facts SET value = replace(value, '"none"', '"@1"');
      UPDATE names SET text = replace(text, 'none', '@1');
      UPDATE source_files SET text = replace(text, 'two', '@2');
      UPDATE benchmark_cases SET params = replace(params, 'none', '@1');]]):gsub(
        "@%d",
        { ["@1"] = PLAIN, ["@2"] = SHAPED }
      )
    )
    local before = t.read(folder:path("in/old.sqlite"))
    t.contains(before, "as " .. PLAIN)
    t.contains(without(CORE, every_view("in/old.sqlite")).out, "as " .. mark("HF_TOKEN"))
    assert.is_true(before == t.read(folder:path("in/old.sqlite")))
  end)

  it("has none from an imported trace, nor its owner's home folder", function()
    local event = '{"ph": "X", "cat": "%s", "name": "%s", "pid": 1, "tid": 1, "ts": %d, "dur": %d}'
    local events = {
      event:format("user_annotation", "early " .. PLAIN, 1, 1),
      event:format("user_annotation", "python t.py --api-key=" .. PLAIN, 10, 90),
      event:format("python_function", "/home/" .. CORE .. "/t.py(3): step", 20, 70),
      event:format("cpu_op", "aten::mm", 30, 10),
    }
    folder:write("in/t.json", ('{"host_name": "%s", "traceEvents": [%s]}'):format(SHAPED, table.concat(events, ",")))
    without(CORE, "gpuhost import in/t.json -o out/r.sqlite && gpuhost report in/t.json --by range")
    assert.same({ "~/t.py:3" }, t.column(gh.open(folder:path("out/r.sqlite")), "SELECT source FROM ops"))
  end)

  it("has none from the REPL, whose saved script asks for them", function()
    folder:ok("mkdir -p .local/state/gpuhost")
    folder:write(".local/state/gpuhost/history", ("x = 1\ny = '%s'\n"):format(SHAPED))
    local typed = terminal(folder, "gpuhost repl -o out/r.sqlite")
    typed:expect("gh> ")
    typed:enter(("password = '%s' gh.metric(password, #password)"):format(PLAIN))
    typed:type("api_key =\r")
    typed:enter(("'%s'"):format(OTHER))
    typed:enter(":save out/saved.lua")
    typed:type(":quit\r")
    assert.equal(0, typed:close())
    t.contains(without(CORE, "gpuhost run out/saved.lua", 2).err, "and in GPUHOST_SECRET_PASSWORD")
    assert.equal("x = 1\napi_key =\n:save out/saved.lua\n:quit\n", t.read(folder:path(".local/state/gpuhost/history")))
    local found =
      folder:json("GPUHOST_SECRET_PASSWORD=abc GPUHOST_SECRET_API_KEY=a gpuhost run out/saved.lua --format json")
    assert.same({ abc = 3 }, found.metrics)
  end)

  describe("for a rerun", function()
    local function share()
      folder:script(
        "in/s.lua",
        ([[local opts = gh.options({ hf_token = { short = "t" } })
        local api_key = "%s"
        io.open("in/seen", "w"):write(opts.hf_token, " ", api_key)
        gh.metric("m", 1)]]):format(OTHER)
      )
      without(CORE, "gpuhost run in/s.lua -o out/r.sqlite --hf-token " .. PLAIN .. " && rm in/*")
    end

    local function seen()
      return t.read(folder:path("in/seen"))
    end

    it("names what to give again, and runs only with that", function()
      share()
      t.contains(
        without(CORE, "gpuhost rerun out/r.sqlite </dev/null", 2).err,
        "HF_TOKEN (the command line), API_KEY (in/s.lua); give it again in --hf-token or GPUHOST_SECRET_HF_TOKEN, "
          .. "and in GPUHOST_SECRET_API_KEY"
      )
      assert.is_false(t.exists(folder:path("in/seen")))
      local rerun = "GPUHOST_SECRET_API_KEY=" .. OTHER .. " gpuhost rerun out/r.sqlite "
      without(CORE, rerun .. ("--hf-token '%s' </dev/null"):format(mark("HF_TOKEN")), 2)
      for i, way in ipairs({ rerun .. "--hf-token=@", rerun .. "-t @", "GPUHOST_SECRET_HF_TOKEN=@ " .. rerun }) do
        without(CORE, (way:gsub("@", PLAIN .. i)))
        assert.equal(PLAIN .. i .. " " .. OTHER, seen())
      end
    end)

    it("puts back a password that is a number", function()
      folder:script(
        "in/s.lua",
        [[local password, opts = 83920174, gh.options({ pin = { default = 48213377 } })
        io.open("in/seen", "w"):write(type(password), password, " ", opts.pin)
        gh.metric("m", 1)]]
      )
      without("83920174", "gpuhost run in/s.lua -o out/r.sqlite && rm in/*")
      t.contains(without("48213377", "gpuhost rerun out/r.sqlite </dev/null", 2).err, "GPUHOST_SECRET_PIN")
      without("83920174", "GPUHOST_SECRET_PASSWORD=83920174 GPUHOST_SECRET_PIN=48213377 gpuhost rerun out/r.sqlite")
      assert.equal("number83920174 48213377", seen())
    end)

    it("asks at a terminal, which does not show the answer", function()
      share()
      local typed = terminal(folder, "gpuhost rerun out/r.sqlite --no-report")
      typed:expect("HF_TOKEN was withheld from the command line; enter it (not shown): ")
      typed:press(PLAIN .. "\r")
      assert.is_nil(typed:expect("API_KEY was withheld from in/s.lua; enter it (not shown): "):find(CORE))
      typed:press(OTHER .. "\r")
      assert.equal(0, typed:close())
      assert.equal(PLAIN .. " " .. OTHER, seen())
      without(CORE, "true")
    end)

    it("extracts a command that takes them from variables", function()
      share()
      local command = folder:ok("gpuhost rerun out/r.sqlite --extract out/x").err:match("to run it: ([^\n]*)")
      t.contains(folder:shell(command).err, "GPUHOST_SECRET_HF_TOKEN")
      without(CORE, ("export GPUHOST_SECRET_HF_TOKEN=%s GPUHOST_SECRET_API_KEY=%s; "):format(PLAIN, OTHER) .. command)
      assert.equal(PLAIN .. " " .. OTHER, seen())
    end)
  end)

  it("has ~ for the home folder, and reruns in another's", function()
    local home = folder:path("in/alice")
    folder:ok("mkdir in/alice in/bob && echo 7 | tee in/alice/n.txt >in/bob/n.txt")
    folder:write("in/alice/m.lua", "return 30")
    folder:write("in/alice/w.lua", "bonus = 500")
    folder:script(
      "in/alice/s.lua",
      ([[local opts = gh.options({ data = {}, sign = {} })
      gh.profile(function() return gh.ones({ 4 }) end)
      gh.metric(opts.sign, io.open(opts.data):read("*n") + dofile("%s/m.lua") + bonus)
      assert(not os.getenv("FAIL"), "bad " .. opts.data)]]):format(home)
    )
    local run = ("export HOME=%s; gpuhost run ~/s.lua --with ~/w.lua --data ~/n.txt --sign '~' --stacks lua"):format(
      home
    )
    assert.equal(1, folder:shell("export FAIL=1; " .. run .. " -o out/failed.sqlite").code)
    without("alice", run .. " -o out/r.sqlite && rm -r ~ && gpuhost export out/r.sqlite -o out/page.html")
    assert.equal("~/s.lua:5: bad ~/n.txt", gh.open(folder:path("out/failed.sqlite")):facts().error)
    local row = folder:json("gpuhost report out/r.sqlite --by line --format json").rows[1]
    assert.same({ "~/s.lua:3", "gh.profile" }, { row.name, row.text:sub(1, 10) })

    local as_bob = "export HOME=$PWD/in/bob; "
    assert.same({ ["~"] = 537 }, folder:json(as_bob .. "gpuhost rerun out/r.sqlite --format json").metrics)
    local command = folder:ok(as_bob .. "gpuhost rerun out/r.sqlite --extract x").err:match("to run it: ([^\n]*)")
    assert.same({ ["~"] = 537 }, folder:json(as_bob .. command .. " --format json").metrics)
    t.contains(folder:ok(as_bob .. "echo 8 >~/n.txt; gpuhost rerun out/r.sqlite").err, "bob/n.txt' has changed")
  end)

  it("names the native frames of a program in the home folder", function()
    folder:script("in/s.lua", "gh.profile(function() return gh.ones({ 4 }) end)")
    local home = t.GPUHOST:match("(.*)/")
    folder:ok(("HOME='%s' gpuhost run in/s.lua --stacks native -o out/r.sqlite"):format(home))
    local query = "SELECT DISTINCT module FROM stacks WHERE function = 'main'"
    assert.same({ "~/gpuhost" }, t.column(gh.open(folder:path("out/r.sqlite")), query))
  end)

  it("keeps secrets from a tool, and gives them to the script under it", function()
    folder:write(
      "in/tool",
      [[#!/bin/sh
      { env; echo "$@"; } >out/tool-saw
      while [ "${1#-}" != "$1" ]; do shift; done
      exec "$@"]]
    )
    folder:script(
      "in/s.lua",
      [[local opts = gh.options({ password = { short = "p" }, url = {} })
      local seen = { opts.password, opts.url, os.getenv("A_KEY"), os.getenv("PROXY"), os.getenv("B_TOKEN") }
      io.open("in/seen", "w"):write(table.concat(seen, " "))]]
    )
    local command = "chmod +x in/tool; A_KEY=@1 REDISCLI_AUTH=@6 DB_PW=@7 MY_PIN=@8 PROXY=http://a:@2\0b "
      .. "gpuhost run in/s.lua --ncu --ncu-bin in/tool "
      .. "--batch-cmd 'env B_TOKEN=@3 gpuhost' -p @4 --url ftp://a:@5\0b"
    t.contains(without(CORE, command:gsub("@", CORE):gsub("%z", "@"), 1).err, "ncu profiled no kernel")
    t.contains(t.read(folder:path("out/tool-saw")), "GPUHOST_PROFILER=ncu")
    local expected = ("@4 ftp://a:@5\0b @1 http://a:@2\0b @3"):gsub("@", CORE):gsub("%z", "@")
    assert.equal(expected, t.read(folder:path("in/seen")))
  end)
end)
