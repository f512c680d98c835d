local child = require("gpuhost.cli.children.child")
local files = require("gpuhost.files")
local gh = require("gpuhost")
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")

describe("running in other processes", function()
  local folder
  before_each(function()
    folder = t.folder()
    folder:script(
      "my s.lua",
      [[local opts = gh.options({ text = { default = "" }, code = { default = 0 } })
        gh.metric("n", #opts.text) os.exit(opts.code)]]
    )
  end)
  after_each(function()
    folder:remove()
  end)
  local RUN = "gpuhost run 'my s.lua' "

  local function listing(name)
    return table.concat(files.list(folder:path(name)), " ", 3)
  end

  it("splits words as a shell does, and expands nothing", function()
    assert.same(
      { "a b", 'c"$x\\n', "d e", "", "f#g", "$HOME", "*" },
      child.split("'a b' \"c\\\"\\$x\\n\" d\\ e '' # no\r\nf#g \\\n $HOME *\n", "it")
    )
    assert.has_error(function()
      child.split('a "b\\"', "it")
    end)
  end)

  it("--repeat fills a folder, passes the options on, and prints the last report", function()
    local odd = [[it's "$x" `y`]]
    local found =
      folder:json(RUN .. ("--repeat 3 --seed=7 -o %s --text %s --format json"):format(shell_word(odd), shell_word(odd)))
    assert.same({ odd .. "/run-3.sqlite", 7, odd }, { found.run.file, found.run.seed, found.run.options.text })
    assert.equal("run-1.sqlite run-2.sqlite run-3.sqlite", listing(odd))
    folder:ok(RUN .. "--repeat 1")
    assert.equal("run-1.sqlite", listing("gpuhost-runs/" .. listing("gpuhost-runs")))
  end)

  it("--repeat replaces earlier runs only with --force, and then all of them", function()
    folder:ok(RUN .. "--repeat 3 -o out && touch out/notes")
    t.contains(folder:shell(RUN .. "--repeat 2 -o out").err, "--force replaces")
    assert.equal(2, folder:shell(RUN .. "--repeat 2 -o out --force --typo").code)
    assert.equal("notes run-1.sqlite run-2.sqlite run-3.sqlite", listing("out"))
    folder:ok(RUN .. "--repeat 2 -o out --force")
    assert.equal("notes run-1.sqlite run-2.sqlite", listing("out"))
    t.contains(folder:shell(RUN .. "--repeat 2 -o out/notes --force").err, "is a file")
  end)

  it("--repeat stops at a run that fails or records nothing", function()
    assert.equal(7, folder:shell(RUN .. "--repeat 3 -o out --code 7").code)
    assert.equal("run-1.sqlite", listing("out"))
    folder:script("idle.lua", "")
    t.contains(folder:shell("gpuhost run idle.lua --repeat 2 -o idle").err, "recorded nothing")
  end)

  -- Signals gpuhost alone, as kill does, once the file `ready` is there.
  local function stopped(name, command)
    return folder:shell(("%s & until [ -e ready ]; do sleep 0.02; done; kill -%s $!; wait $!"):format(command, name))
  end

  it("--repeat passes a signal on to the run, and starts no other", function()
    folder:script(
      "loop.lua",
      'gh.metric("n", 1) io.open("ready", "w"):close() while os.clock() < 30 do gh.ones({ 4 }) end'
    )
    assert.equal(143, stopped("TERM", "gpuhost run loop.lua --repeat 3 -o out").code)
    assert.equal("run-1.sqlite", listing("out"))
    assert.equal("interrupted", gh.open(folder:path("out/run-1.sqlite")):facts().status)
  end)

  it("passes a signal on to a tool, waits for it, and leaves no working folder", function()
    folder:write(
      "tool",
      '#!/bin/sh\ntrap "sleep 1.5; echo last words; exit" TERM\ntouch ready\nfor _ in $(seq 200); do sleep 0.05; done\n'
    )
    local result = stopped("TERM", "chmod +x tool; mkdir out; " .. RUN .. "--nsys --nsys-bin ./tool -o out/r.sqlite")
    t.contains(result.err, "last words\ngpuhost: interrupted before nsys had a report")
    assert.same({ 143, "" }, { result.code, listing("out") })
  end)

  it("leaves no working folder when a signal ends an import that is stuck", function()
    folder:write("tool", "#!/bin/sh\ntouch ready\nexec sleep 3\n")
    folder:write("r.nsys-rep", "NVIDIA Tegra Profiler Report\n")
    local result = stopped("TERM", "chmod +x tool; mkdir out; GPUHOST_NSYS=./tool gpuhost import r.nsys-rep -o out/r")
    assert.same({ 143, "" }, { result.code, listing("out") })
  end)

  it("leaves a flag that the script declares to the script", function()
    folder:script("own.lua", 'gh.metric("n", gh.options({ ["repeat"] = { default = 0 } })["repeat"])')
    assert.equal(5, folder:json("gpuhost run --repeat 2 -o out own.lua --repeat 5 --format json").metrics.n)
    assert.equal("run-1.sqlite run-2.sqlite", listing("out"))
  end)

  it("--batch-cmd stands in for gpuhost", function()
    folder:ok(RUN .. [[--repeat 1 -o out --batch-cmd "env 'OMP_PLACES=cores' gpuhost"]])
    assert.equal("cores", gh.open(folder:path("out/run-1.sqlite")):facts().environment.OMP_PLACES)
  end)

  it("takes PARAM's names for log levels", function()
    assert.equal("", folder:ok(RUN .. "--repeat 1 -l CRITICAL").err)
    t.contains(folder:ok(RUN .. "--repeat 1 -l INFO").err, "run 1 of 1")
    assert.equal(2, folder:shell(RUN .. "-l LOUD").code)
  end)

  it("gives ncu its options, lets a file replace them, and checks its status", function()
    folder:write(
      "tool",
      '#!/bin/sh\nprintf "%s\\n" "$GPUHOST_PROFILER" "$@" >words\necho "==ERROR== No way."\nexit 9\n'
    )
    folder:write("args", "-c 3 # three\n--section 'a b'\n")
    local result =
      folder:shell("chmod +x tool; " .. RUN .. "--ncu --ncu-bin ./tool --ncu-args-file args --ncu-kernel 'x|y' -o 5%p")
    assert.equal(1, result.code)
    t.contains(result.err, "gpuhost: ncu ended with exit code 9: No way.")
    local words = t.read(folder:path("words")):gsub("\n", ";")
    t.contains(words, "ncu;--profile-from-start=off;")
    t.contains(words, "--filter-mode=per-launch-config;--kernel-name-base=demangled;--kernel-name=regex:x|y;")
    t.contains(words, "--export=./5%%p.ncu-rep;-c;3;--section;a b;" .. t.GPUHOST .. ";run;")
    t.contains(words, ";--trace;my s.lua;") -- The script has no capture of its own.
  end)

  it("has ncu take one launch of each kernel by name, and leave the clocks alone", function()
    local function options(values)
      return table.concat(require("gpuhost.cli.children.tool_arguments").build("ncu", values, "r"), " ")
    end
    t.contains(options({}), " --clock-control=none ")
    t.contains(options({}), " --kernel-name-base=demangled --kernel-id=::regex:.*:1 ")
    assert.is_nil(options({}):find("launch-count", 1, true))
    t.contains(options({ ncu_kernel = "a|b" }), " --kernel-id=::regex:a|b:1 --nvtx")
    t.contains(options({ ncu_kernel = "at::a" }), " --kernel-id=::regex:.*:1 --kernel-name=regex:at::a ")
    local own = options({ ncu_args_file = folder:write("args", "--clock-control base -k exact") })
    assert.same({}, { own:match("=none"), own:match("demangled") })
    assert.matches(" %-%-section=regex:%S*SourceCounters", own)
    assert.is_nil(options({ ncu_args_file = folder:write("args", "--set full") }):find("--section", 1, true))
  end)

  it("keeps of nsys's events those inside the script's captures", function()
    local tables, COLUMNS = "", "(start, end, globalTid, globalPid, deviceId, nameId, shortName)"
    for _, kind in ipairs({ "RUNTIME", "KERNEL", "MEMCPY", "MEMSET" }) do
      tables = tables
        .. ("CREATE TABLE CUPTI_ACTIVITY_KIND_%s %s;"):format(kind, COLUMNS)
        .. ("INSERT INTO CUPTI_ACTIVITY_KIND_%s SELECT value, value + 7, 1, 0, 0, 1, 1"):format(kind)
        .. " FROM json_each('[50, 100, 150, 250, 310, 450]');"
    end
    folder:write("export.sql", tables .. [[
      CREATE TABLE StringIds (id, value); INSERT INTO StringIds VALUES (1, 'k');
      CREATE TABLE PROFILER_OVERHEAD (start, end, globalTid);
      CREATE TABLE NVTX_EVENTS (start, end, eventType, rangeId, text, globalTid, endGlobalTid, textId, domainId);
      INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid) VALUES
        (100, 200, 60, 'gpuhost capture', 1), (300, 400, 60, 'gpuhost capture', 1), (10, 350, 59, 'around', 1),
        (20, 30, 59, 'early', 1), (120, NULL, 34, 'mark', 1), (220, NULL, 34, 'between', 1);]])
    -- This nsys runs the child and leaves an empty report, whose export is the one above.
    folder:write(
      "tool",
      [[#!/bin/sh
      verb=$1; shift
      while [ "${1#-}" != "$1" ]; do
        case $1 in --output=*) output=${1#--output=} ;; esac
        shift
      done
      if [ $verb = export ]; then sqlite3 "$output" <export.sql; else touch "$output"; exec "$@"; fi]]
    )
    local found = folder:json("chmod +x tool; " .. RUN .. "--nsys --nsys-bin ./tool -o run.sqlite --format json")
    local totals = found.totals
    assert.same({ "k", 21, 200, 2 }, { found.rows[1].name, totals.kernel_ns, totals.wall_ns, totals.capture_count })
    assert.same({ 6, 3, 9 }, { totals.transfer_count, totals.api_call_count, totals.launch_count })
    local file = gh.open(folder:path("run.sqlite"))
    assert.same(
      { "around 100 200", "around 300 350" },
      t.column(file, "SELECT name || ' ' || start_ns || ' ' || end_ns FROM ranges ORDER BY start_ns")
    )
    assert.same({ "mark" }, t.column(file, "SELECT name FROM marks"))
    assert.same({ "my s.lua" }, t.column(file, "SELECT path FROM sources"))
    assert.equal(2, folder:shell(RUN .. "--nsys --nsys-bin ./tool -o other.sqlite --typo").code)
    assert.same({}, { listing(""):match("other"), listing(""):match("%.gpuhost") })
  end)

  it("starts nsys three times if its handshake fails, and once if the script may have run", function()
    for printed, expected in pairs({
      ["End of file"] = { "xxx", "could not reach its own agent process in 3 tries" },
      ["Collecting data...\nEnd of file"] = { "x", "nsys ended with exit code 1" },
    }) do
      folder:write("tool", ("#!/bin/sh\nprintf x >>starts; echo '%s' >&2; exit 1"):format(printed))
      local result = folder:shell("rm -f starts; chmod +x tool; " .. RUN .. "--nsys --nsys-bin ./tool -o run.sqlite")
      assert.same({ 1, expected[1] }, { result.code, t.read(folder:path("starts")) })
      t.contains(result.err, expected[2])
    end
  end)

  it("exits with 1 after a benchmark case failed, and reports the others", function()
    folder:script(
      "b.lua",
      [[gh.sweep({ n = { 1, 2 } }, function(params)
          assert(params.n == 2, "boom")
          gh.bench("case", { params = params, samples = 3 }, function() end)
        end)]]
    )
    local result = folder:shell("gpuhost run b.lua")
    assert.equal(1, result.code)
    t.contains(result.err, "gpuhost: 1 benchmark case failed\n")
    assert.matches("Benchmark.*n=2", result.out)
  end)

  it("refuses options that cannot work, before it starts anything", function()
    folder:write("args", "--output=x")
    for arguments, expected in pairs({
      ["--nsys --ncu"] = { 2, "a run of their own" },
      ["--ncu-kernel x"] = { 2, "--ncu-kernel goes with --ncu" },
      ["--batch-cmd x"] = { 2, "goes with" },
      ['--repeat 2 --batch-cmd "\'x"'] = { 2, "never closed" },
      ["--nsys --nsys-args-file absent"] = { 2, "cannot read" },
      ["--nsys --nsys-args-file args"] = { 2, "beside the run file" },
      ["--nsys --nsys-bin ./absent"] = { 1, "there is no nsys at './absent'" },
    }) do
      local result = folder:shell(RUN .. arguments)
      assert.equal(expected[1], result.code, arguments)
      t.contains(result.err, expected[2])
    end
  end)
end)
