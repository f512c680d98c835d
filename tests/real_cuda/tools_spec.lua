local blocks = require("tests.support.report_blocks")
local files = require("gpuhost.files")
local gh = require("gpuhost")
local nsight = require("gpuhost.import.nsight")
local programs = require("gpuhost.files.programs")
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")
local tables = require("gpuhost.base.tables")
local tool_arguments = require("gpuhost.cli.children.tool_arguments")

describe("run --nsys and --ncu with the real tools", function()
  local folder
  before_each(function()
    folder = t.folder()
  end)
  after_each(function()
    folder:remove()
  end)

  local function need(name, pending)
    local is_found, path = pcall(nsight.find, name)
    if not is_found then
      t.skip(pending, ("there is no %s; scripts/setup.sh test-full fetches one"):format(name))
    end
    return path
  end

  local function range_counts(path)
    return t.column(gh.open(folder:path(path)), "SELECT name || ' ' || count(*) FROM ranges GROUP BY name ORDER BY 1")
  end

  it("nsys gives the ranges of the captures alone, as our own trace does, under odd names", function()
    need("nsys", pending)
    local odd = [[a b'c"%p$x]]
    folder:ok("mkdir " .. shell_word(odd))
    folder:script(
      odd .. "/s.lua",
      [[local opts = gh.options({ label = { default = "" } })
        gh.range("warm-up", function() end)
        gh.range("outer", gh.range, "inner", function()
          for _ = 1, 3 do
            gh.profile(gh.range, opts.label, function() gh.ones({ 4 }):sum() end)
            gh.range("between", function() end)
          end
        end)
        gh.metric("profiled", os.getenv("GPUHOST_PROFILER") == "nsys" and 1 or 0)]]
    )
    local run = ("gpuhost run %s/s.lua --label %s "):format(shell_word(odd), shell_word(odd))
    local found = folder:json(run .. ("--nsys -o %s/%s.sqlite --format json"):format(shell_word(odd), shell_word(odd)))
    assert.same({ "finished", "cpu", odd }, { found.run.status, found.run.device, found.run.options.label })
    assert.same({ 1, "outer", 3 }, { found.metrics.profiled, found.rows[1].name, found.totals.capture_count })
    assert.equal("outer/inner/" .. odd, found.rows[3].path)
    assert.same({ ".", "..", odd .. ".nsys-rep", odd .. ".sqlite", "s.lua" }, files.list(folder:path(odd)))
    folder:ok(run .. "-o own.sqlite")
    assert.same({ odd .. " 3", "inner 3", "outer 3" }, range_counts("own.sqlite"))
    assert.same(range_counts("own.sqlite"), range_counts(odd .. "/" .. odd .. ".sqlite"))
  end)

  it("nsys gives all of a script that never traces, and passes on its failure", function()
    need("nsys", pending)
    folder:script("s.lua", 'gh.range("all", function() end) error("boom")')
    folder:write("args", "-t nvtx\n")
    local result = folder:shell("gpuhost run s.lua --nsys --nsys-args-file args -o run.sqlite")
    assert.equal(1, result.code)
    t.contains(result.err, "s.lua:2: boom")
    assert.same({ "all 1" }, range_counts("run.sqlite"))
    assert.equal("failed", gh.open(folder:path("run.sqlite")):facts().status)
    t.contains(folder:shell("rm run.sqlite; gpuhost run s.lua --nsys -o run.sqlite").err, "run.nsys-rep' exists")
  end)

  it("nsys gives what it saw until a signal came", function()
    need("nsys", pending)
    folder:script(
      "s.lua",
      [[gh.trace.start()
        gh.range("early", function() end)
        io.open("ready", "w"):close()
        for _ = 1, 600 do gh.ones({ 4 }) os.execute("sleep 0.05") end]]
    )
    local result = folder:shell(
      "mkdir out; gpuhost run s.lua --nsys -o out/r.sqlite & until [ -e ready ]; do sleep 0.02; done; kill $!; wait $!"
    )
    assert.same({ 143, { ".", "..", "r.nsys-rep", "r.sqlite" } }, { result.code, files.list(folder:path("out")) })
    assert.same({ "early 1" }, range_counts("out/r.sqlite"))
    assert.equal("interrupted", gh.open(folder:path("out/r.sqlite")):facts().status)
  end)

  it("nsys sees the calls of a benchmark, in each of --repeat's runs", function()
    need("nsys", pending)
    folder:script("s.lua", 'local x = gh.ones({ 4 }) gh.bench("summing", {}, function() x:sum() end)')
    folder:ok("gpuhost run s.lua --nsys --repeat 2 -o out")
    local found = folder:json("gpuhost diff out out --format json")
    assert.same({ "range", 2, 1 }, { found.by, #found.a.files, found.rows[1].ratio })
    t.contains(found.rows[1].name, "summing")
  end)

  it("nsys is started again after a failed handshake, and the script runs once, with its secrets", function()
    folder:write(
      "flaky",
      ([[#!/bin/sh
      if mkdir failed 2>/dev/null; then echo "Connection reset by peer" >&2; exit 1; fi
      exec %s "$@"]]):format(shell_word(need("nsys", pending)))
    )
    folder:script("s.lua", 'os.execute("printenv MY_API_KEY >>keys") gh.range("all", print)')
    folder:ok("chmod +x flaky; MY_API_KEY=once gpuhost run s.lua --nsys --nsys-bin ./flaky -o run.sqlite")
    assert.same({ "once\n", { "all 1" } }, { t.read(folder:path("keys")), range_counts("run.sqlite") })
  end)

  it("nsys keeps no secret, not even another process's, while the script and its children get theirs", function()
    local nsys, planted = need("nsys", pending), "Zq7" .. "PLANTED"
    folder:script(
      "s.lua",
      [[local token, variable = gh.options({ hf_token = {} }).hf_token, io.popen("printenv MY_API_KEY"):read("*l")
        gh.profile(gh.range, "as " .. token, function() end)
        gh.metric("lengths", 100 * #token + #variable)
        error("refused " .. variable)]]
    )
    folder:write(
      "outer",
      'env -u ITS_PASSWORD ORDINARY=kept-by-nsys gpuhost run s.lua "$3" "$4" --nsys -o r.sqlite; exit'
    )
    local command = "ITS_PASSWORD=@outer MY_API_KEY=@env sh outer --its-secret @word --hf-token @x"
    assert.equal(1, folder:shell((command:gsub("@", planted)) .. " >printed 2>&1").code)
    assert.same({ 1113 }, t.column(gh.open(folder:path("r.sqlite")), "SELECT value FROM metrics"))
    folder:ok(shell_word(nsys) .. " export --type=sqlite --output=export.sqlite r.nsys-rep")
    t.contains(t.read(folder:path("export.sqlite")), "ORDINARY=")
    assert.equal("", folder:shell("grep -rla " .. planted .. " .").out)
    local unpacked = blocks.unpack(t.read(folder:path("r.nsys-rep"))) -- A failure must not print this.
    assert(unpacked:find("ITS_PASSWORD=x") and unpacked:find("%-%-its%-secret"), "the shell above is not in the report")
    assert(not unpacked:find(planted), "the report has a secret")
  end)

  it("ncu's parser takes our options", function()
    local ncu = need("ncu", pending)
    local function complaint(words)
      return select(2, programs.run(tables.join({ ncu }, words, { "/bin/true" })))
    end
    t.contains(complaint({ "--kernel-id=::regex:a::b:1" }), "Invalid kernel identifier")
    for _, values in ipairs({ {}, { ncu_kernel = "a|b" }, { ncu_kernel = "at::native" } }) do
      local said = complaint(tool_arguments.build("ncu", values, folder:path("r")))
      assert(said:find("failed to connect to the CUDA driver") or said:find("No kernels were profiled"), said)
    end
  end)

  it("ncu's own error is reported where there is no GPU", function()
    need("ncu", pending)
    folder:script("s.lua", "gh.ones({ 4 }):sum()")
    local result = folder:shell("gpuhost run s.lua --ncu --ncu-kernel sum -o run.sqlite")
    assert.equal(1, result.code)
    assert.matches("gpuhost: ncu [^\n]*", result.err)
    if not t.exists("/proc/driver/nvidia/version") then
      t.contains(result.err, "gpuhost: ncu ended with exit code 1: Nsight Compute failed to connect to the CUDA driver")
    end
    assert.is_false(t.exists(folder:path("run.sqlite")))
  end)

  it("ncu's report becomes the run file", function()
    local ncu, reports = need("ncu", pending), t.reference_data("traces/ncu", pending)
    local report = shell_word(reports .. "/" .. table.concat(files.list(reports), "\n"):match("[^\n]*%.ncu%-rep"))
    -- Profiling is played by copying a real report and running the child; the real ncu reads it.
    folder:write(
      "the ncu",
      ([[#!/bin/sh
      case "$*" in *--export=*) ;; *) exec %s "$@" ;; esac
      while [ "${1#-}" != "$1" ]; do
        case $1 in --export=*) cp %s "${1#--export=}" ;; esac
        shift
      done
      exec "$@"
      ]]):format(shell_word(ncu), report)
    )
    folder:script("s.lua", 'gh.metric("m", 3)')
    local found =
      folder:json([[chmod +x 'the ncu'; gpuhost run s.lua --ncu --ncu-bin './the ncu' -o "it's.sqlite" --format json]])
    assert.same(folder:json("gpuhost report --by kernel --format json " .. report).rows, found.rows)
    assert.is_true(#found.rows > 0 and t.exists(folder:path("it's.ncu-rep")))
    assert.same({ "s.lua", 3 }, { found.run.script, found.metrics.m })
  end)

  it("ncu's lines of our own kernels get their text with no checkout at hand", function()
    local ncu, report = need("ncu", pending), t.reference_data("traces/ncu", pending) .. "/nvtx.ncu-rep"
    local path = "host/device/cuda/kernels/formula.cu"
    -- As above, with a real report whose source file is renamed to one of ours.
    folder:write(
      "renaming",
      ([[#!/bin/sh
      case "$*" in *--export=*) ;; *) %s "$@" | sed 's|^"File Path".*|"File Path","%s"|'; exit ;; esac
      while [ "${1#-}" != "$1" ]; do
        case $1 in --export=*) cp %s "${1#--export=}" ;; esac
        shift
      done
      exec "$@"
      ]]):format(shell_word(ncu), path, shell_word(report))
    )
    folder:script("s.lua", "")
    local command = "chmod +x renaming; gpuhost run s.lua --ncu --ncu-bin ./renaming --by source --format json"
    local lines, with_text = {}, 0
    for line in t.read(path):gmatch(" *(.-)\n") do
      lines[#lines + 1] = line
    end
    for _, row in ipairs(folder:json(command).rows) do
      assert.equal(lines[row.line], row.text)
      with_text = with_text + (row.text and 1 or 0)
    end
    assert.is_true(with_text > 3)
  end)
end)
