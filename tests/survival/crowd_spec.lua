-- Runs that share a folder, or a file, with other processes.
local cases = require("tests.survival.cases")
local files = require("gpuhost.files")
local gh = require("gpuhost")
local t = require("tests.support")

describe("a run among others", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  -- Starts steady_run.lua as $run, and waits for its first step. The run ends with the shell at the latest.
  local function start(options)
    return cases.command("steady_run.lua", options)
      .. " >steps & run=$!; trap 'touch stop' EXIT; until [ -s steps ]; do kill -0 $run || exit; sleep 0.05; done; "
  end

  -- Each waits until all have started, so that they create their files together.
  local function twenty(options)
    folder:script(
      "s.lua",
      [[
      local n = gh.options({ n = { default = 0 } }).n
      local go = io.open("go")
      io.open("ready-" .. n, "w"):close()
      go:read("*a")
      gh.metric("n", n)]]
    )
    local command = [[
      mkfifo go; exec 3<>go
      for n in $(seq 20); do
        { gpuhost run s.lua --n $n --no-report %s 2>err-$n; echo $? >code-$n; touch ready-$n; } 3>&- &
      done
      until [ $(ls ready-* 2>/dev/null | wc -l) = 20 ]; do sleep 0.05; done
      exec 3>&-; wait; cat code-* | sort | xargs]]
    return folder:ok(command:format(options)).out
  end

  it("gets a file of its own, though twenty start at once", function()
    assert.equal(("0 "):rep(19) .. "0\n", twenty(""))
    local seen, count = {}, 0
    for _, name in ipairs(files.list(folder:path("gpuhost-runs"))) do
      if name ~= "." and name ~= ".." then
        local run = assert(cases.read(folder:path("gpuhost-runs/" .. name)))
        assert.same({ "finished", ("n%.1f"):format(run.options.n) }, { run.status, run.contents.metrics })
        assert.is_nil(seen[run.options.n])
        seen[run.options.n], count = true, count + 1
      end
    end
    assert.equal(20, count)
  end)

  it("is the only one of twenty to get a name that all ask for", function()
    assert.equal("0" .. (" 1"):rep(19) .. "\n", twenty("-o run.sqlite"))
    assert.equal("19\n", folder:ok("grep -l \"'run.sqlite'.*exists\" err-* | wc -l").out)
    assert.is_true(cases.is_single({ folder = folder.root }))
    local run = assert(cases.read(folder:path("run.sqlite")))
    assert.equal("0\n", t.read(folder:path("code-" .. run.options.n)))
  end)

  it("can be reported while it is written and while it closes, and still ends as a single file", function()
    local report = "gpuhost report run.sqlite --format json >now || exit; "
    folder:ok(
      start("--no-report")
        .. ("until grep -q '\"step\": [0-9]' now 2>/dev/null; do %s done; cp now first; "):format(report)
        .. ("while cmp -s first now; do %s done; cp now second; touch stop; "):format(report)
        .. ("until grep -q '\"finished\"' now; do %s done; wait $run"):format(report)
    )
    local first, second, last = folder:json("cat first"), folder:json("cat second"), folder:json("cat now")
    assert.same({ "unfinished", "unfinished" }, { first.run.status, second.run.status })
    assert.is_true(first.totals.op_count > 0 and first.totals.wall_ns < second.totals.wall_ns)
    assert.equal(cases.last_step({ out = t.read(folder:path("steps")) }), last.totals.op_count)
    assert.equal("finished", cases.read(folder:path("run.sqlite")).status)
  end)

  it("ends as a single file though its own script is reading it", function()
    folder:script("s.lua", 'gh.metric("a", 1) rawset(_G, "held", gh.open(gh.trace.file())) gh.metric("b", 2)')
    assert.equal("", folder:ok("gpuhost run s.lua -o run.sqlite").err)
    assert.is_true(cases.is_single({ folder = folder.root }))
    assert.equal("a1.0,b2.0", cases.read(folder:path("run.sqlite")).contents.metrics)
  end)

  it("says so if a reader keeps its log from being merged", function()
    folder:ok("(" .. start("--no-report 2>err") .. "trap - EXIT; wait $run; touch ended) >/dev/null 2>&1 &")
    folder:ok("until [ -s steps ] || [ -e ended ]; do sleep 0.05; done")
    local held = gh.open(folder:path("run.sqlite"))
    folder:ok("touch stop; until [ -e ended ]; do sleep 0.05; done")
    held:close()
    t.contains(t.read(folder:path("err")), "part of the run stays in 'run.sqlite-wal' (another program is reading it)")
    assert.equal("finished", cases.read(folder:path("run.sqlite")).status)
  end)

  it("fails if --force gives its name to another, and leaves that one's log alone", function()
    folder:script("s.lua", 'gh.metric("new", 1) gh.trace.file() os.execute("kill -KILL $PPID")')
    local result = folder:shell(start("") .. "gpuhost run s.lua -o run.sqlite --force; touch stop; wait $run")
    assert.equal(1, result.code)
    t.contains(result.err, "cannot write 'run.sqlite': it was moved, removed or replaced during the run")
    local run = assert(cases.read(folder:path("run.sqlite")))
    assert.same({ "unfinished", "new1.0" }, { run.status, run.contents.metrics })
  end)
end)
