-- gpuhost record, on a program that is built with NVIDIA's own NVTX.
local gh = require("gpuhost")
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")

describe("gpuhost record", function()
  local folder
  before_each(function()
    folder = t.folder()
    folder:ok("mkdir tmp && ln -s " .. shell_word(t.GPUHOST:match("(.*)/") .. "/tests/real_cuda/nvtx_program") .. " p")
  end)
  after_each(function()
    folder:remove()
  end)

  local RECORD = "env TMPDIR=tmp gpuhost record -o run.sqlite --force "
  local function rows(query)
    return t.column(gh.open(folder:path("run.sqlite")), query)
  end
  local function counts(view)
    return rows(("SELECT name || ' ' || count(*) FROM %s GROUP BY name ORDER BY name"):format(view))
  end
  local function status()
    return rows("SELECT value FROM run WHERE key = 'status'")[1]
  end
  local function start_dying(next_step)
    return folder:shell(RECORD .. "./p die 0 >said & until [ -s said ]; do sleep 0.02; done; " .. next_step)
  end

  it("keeps every form of range and mark, from threads that outrun their buffers", function()
    folder:ok(RECORD .. "-- ./p forms 600")
    assert.equal(
      "ended by another thread 4,library:registered 2400,library:start 2400,push W 2400,registered wide 2400,"
        .. "start Ex 2400,start W 2400,turn 0 800,turn 1 800,turn 2 800,wide:unicode 2400,work 4",
      table.concat(counts("(SELECT * FROM ranges WHERE end_ns >= start_ns)"), ",")
    )
    assert.same({ "library:mark 2400", "mark A 2400", "mark Ex 2400", "mark W 2400" }, counts("marks"))
    assert.same(
      { "library:registered" },
      rows("SELECT DISTINCT p.name FROM ranges r JOIN ranges p ON p.id = r.parent_id WHERE r.name = 'wide:unicode'")
    )
    assert.same({ "main 1", "worker 4" }, counts("threads"))
    assert.same({ 4 }, rows("SELECT count(*) FROM ranges r JOIN threads USING (process, thread) WHERE r.name = 'work'"))
    assert.equal("finished", status())
    assert.equal("", folder:ok("ls -A tmp").out)
  end)

  it("lets the ranges of two domains cross, and counts each moment once", function()
    assert.equal("0 1 0 1 0 -1 0\n", folder:ok(RECORD .. "./p crossed").out)
    assert.same({ "first", "library:second", "outer" }, rows("SELECT name FROM ranges ORDER BY end_ns"))
    local report = folder:json("gpuhost report run.sqlite --by range --format json")
    assert.equal(t.by_name(report.rows).outer.total_host_ns, t.sum(report.rows, "self_host_ns"))
    assert.is_nil(report.totals.peak_bytes)
  end)

  it("leaves no range open after NCCL's calls", function()
    if folder:ok(RECORD .. "./p nccl 3").out ~= "" then
      return t.skip(pending, "this CUDA toolkit has no nvToolsExtPayload.h")
    end
    assert.same(
      { "NCCL:group 1", "NCCL:ncclAllReduce 3", "NCCL:ncclCommInitRankConfig 1", "set-up 1", "step 3" },
      counts("(SELECT * FROM ranges WHERE end_ns NOT NULL)")
    )
    assert.same({ 0 }, rows("SELECT count(parent_id) FROM ranges WHERE name = 'step'"))
  end)

  it("makes operators of emit_nvtx's ranges, with shapes and the backward pass's links", function()
    folder:ok(RECORD .. "./p torch")
    assert.same({ "forward 1" }, counts("ranges"))
    assert.same({ "[[2,3],[3,5]]" }, rows("SELECT shapes FROM ops WHERE name = 'aten::mm'"))
    assert.same({ "aten::mm" }, rows("SELECT f.name FROM ops AS b JOIN ops AS f ON f.id = b.forward_id"))
  end)

  -- `ask` returns when the program has made the range.
  local function serve(options, lines)
    return folder:ok(([[mkfifo in out; export TMPDIR=tmp; %s %s ./p serve <in >out & exec 3>in 4<out
      ask() { echo "$1" >&3; read -r answer <&4; }
      %s; exec 3>&-; wait $!]]):format(RECORD, options, lines))
  end

  it("records only while gpuhost window has it open, and the file is readable in between", function()
    local result = serve(
      "--paused",
      [[ask before; gpuhost window open; ask first; gpuhost window close $!; ask between
      gpuhost sql run.sqlite 'SELECT name FROM ranges' --format csv
      gpuhost window open; ask second; gpuhost window close; ask after]]
    )
    assert.same({ "name\nfirst\n", { "first 1", "second 1" } }, { result.out, counts("ranges") })
    t.contains(folder:shell("TMPDIR=tmp gpuhost window open").err, "no gpuhost record --paused is running")
  end)

  it("opens its window at SIGUSR1, and closes it after --duration", function()
    serve(
      "--paused --duration 0.3 2>said",
      [[ask before; kill -USR1 $!; for i in $(seq 3000); do
      grep -q 'has closed' said && break; ask during; sleep 0.01; done; ask after]]
    )
    assert.same({ "during" }, rows("SELECT DISTINCT name FROM ranges"))
  end)

  it("says what to do when its window took nothing", function()
    for options, advice in pairs({
      ["--delay 1000"] = "ended within the delay of 1000 s; give a shorter one",
      ["--paused"] = "run gpuhost window open",
      ["--steps 1:2"] = "no process imported PyTorch",
    }) do
      t.contains(folder:ok(RECORD .. options .. " ./p pairs 3").err, advice)
      assert.same({}, counts("ranges"))
    end
    for _, options in ipairs({ "--steps 3:1", "--steps x", "--steps 1 --delay 2", "--window --duration 1" }) do
      assert.equal(2, folder:shell(RECORD .. options .. " true").code, options)
    end
  end)

  it("keeps names as they are", function()
    folder:ok(RECORD .. "./p odd_names")
    local names = rows("SELECT name FROM marks ORDER BY time_ns")
    assert.equal(3000000, #table.remove(names))
    assert.same({ "é€😀", "</script>\n\255", "(unnamed)", "(unnamed)" }, names)
  end)

  it("takes any number of short threads, and adds none of its own", function()
    folder:ok("timeout 60 " .. RECORD .. "./p threads 2000")
    assert.same({ "brief 2000" }, counts("ranges"))
  end)

  it("follows fork, exec and _exit", function()
    folder:ok("timeout 60 " .. RECORD .. "sh -c './p family 10; ./p pairs 1'")
    assert.same({ "before exec 5", "pair 6", "parent 1", "shared name 11" }, counts("ranges"))
    assert.same({ 12 }, rows("SELECT count(DISTINCT process) FROM ranges"))
    assert.same({ "before exec" }, rows("SELECT DISTINCT name FROM ranges WHERE end_ns IS NULL"))
    assert.same({ 0 }, rows("SELECT count(parent_id) FROM ranges WHERE name = 'pair'"))
    assert.same({ 20000 }, rows("SELECT count(DISTINCT name) FROM marks"))
  end)

  it("loses no range to a crash or a kill", function()
    for signal, expected in pairs({ [11] = "failed", [9] = "interrupted" }) do
      assert.equal(128 + signal, folder:shell("ulimit -c 0; " .. RECORD .. "./p die " .. signal).code)
      assert.same({ "never ended 1", "pair 5000" }, counts("ranges"))
      assert.equal(expected, status())
    end
  end)

  it("passes a signal on", function()
    for name, number in pairs({ TERM = 15, USR1 = 10 }) do
      assert.equal(128 + number, start_dying(("kill -%s $!; rm said; wait $!"):format(name)).code)
      assert.same({ "ended by signal " .. number }, rows("SELECT value FROM run WHERE key = 'error'"))
    end
  end)

  it("writes as it goes, and takes the program along when it is killed", function()
    start_dying([[for i in $(seq 400); do
      gpuhost sql run.sqlite 'SELECT count(*) FROM ranges' --format csv | grep -q 5001 && break; sleep 0.05; done
      kill -KILL $!; wait]])
    assert.same({ "never ended 1", "pair 5000" }, counts("ranges"))
    assert.equal("unfinished", status())
    folder:ok("flock --timeout 20 tmp/.gpuhost-record-*/*.spool true")
  end)

  it("leaves the program its streams, arguments, descriptors, signal state and exit code", function()
    local result = folder:shell("echo in | " .. RECORD .. [[-- sh -c 'cat; echo "$@" >&2; exit 7' sh --help -- '']])
    assert.same({ 7, "in\n", "failed" }, { result.code, result.out, status() })
    assert.matches("^%-%-help %-%- \n.*no PyTorch, NVTX or CUDA call", result.err)
    -- The C library keeps the signals from 32 on to itself.
    for _, probe in ipairs({ [[sed -En 's/^Sig[BI].*(.{7})$/\1/p' /proc/self/status]], "ls /proc/self/fd" }) do
      local prefix = "trap '' PIPE USR2; "
      assert.equal(folder:ok(prefix .. probe).out, folder:ok(prefix .. RECORD .. probe).out)
    end
  end)

  it("reports on standard error, unless told otherwise", function()
    local result = folder:ok(RECORD .. "./p forms 1")
    assert.equal("", result.out)
    t.contains(result.err, "wide:unicode")
    assert.equal(40, folder:json(RECORD .. "--report-to stdout --format json ./p forms 1").totals.range_count)
    assert.equal("", folder:ok(RECORD .. "--no-report ./p forms 1").err)
    assert.equal(1, folder:shell(RECORD .. "--in absent ./p forms 1").code)
  end)

  it("lets the program go on when its spool file cannot grow, and counts what is lost", function()
    local result = folder:shell(RECORD .. "sh -c 'ulimit -f 1000; ./p pairs 200000 >/dev/null && echo done'")
    assert.same({ 1, "done\n" }, { result.code, result.out })
    t.contains(result.err, "File too large")
    local kept, dropped = rows("SELECT count(*) FROM ranges")[1], rows("SELECT dropped FROM captures")[1]
    assert.is_true(kept > 0 and dropped > 0)
    assert.equal(400000, 2 * kept + dropped)
  end)

  it("says so when a spool file is damaged", function()
    local damage = "printf %048d 9 | tr 0 x >$(dirname $NVTX_INJECTION64_PATH)/1.spool"
    local result = folder:shell(RECORD .. "sh -c " .. shell_word("./p pairs 3; " .. damage))
    t.contains(result.err, "it is damaged")
    assert.equal(1, result.code)
    assert.same({ "pair 3" }, counts("ranges"))
  end)

  it("injects a library that exports its entry points and needs only the C library", function()
    local function about(tool)
      return folder:ok(RECORD .. "sh -c " .. shell_word(tool .. " $NVTX_INJECTION64_PATH")).out
    end
    assert.equal(
      "InitializeInjection\nInitializeInjectionNvtx2\nInitializeInjectionNvtxExtension\n",
      (about("nm -Dj --defined-only"):gsub("gh_hook_%S+\n", ""))
    )
    for needed in about("objdump -p"):gmatch("NEEDED%s+(%S+)") do
      assert(needed == "libc.so.6" or needed:match("^ld%-linux"), needed)
    end
  end)

  it("refuses before it runs anything or replaces a file", function()
    folder:write("run.sqlite", "precious")
    for line, expected in pairs({
      [RECORD .. "no-such-program"] = { 127, "cannot run 'no-such-program': it is not on the PATH" },
      [RECORD .. "./tmp"] = { 126, "cannot run './tmp': Is a directory" },
      [RECORD .. "--"] = { 2, "record needs a command" },
      ["gpuhost record -o run.sqlite touch ran"] = { 1, "'run.sqlite' exists" },
      ["NVTX_INJECTION64_PATH=/other.so " .. RECORD .. "touch ran"] = { 1, "another profiler is at work" },
    }) do
      local result = folder:shell(line)
      assert.equal(expected[1], result.code, line)
      t.contains(result.err, expected[2])
    end
    assert.equal("precious", t.read(folder:path("run.sqlite")))
    assert.is_false(t.exists(folder:path("ran")))
  end)

  it("spools beside the run file when TMPDIR will not do, and writes one file for each rank", function()
    folder:ok("TMPDIR=missing PMI_RANK=1 PMI_SIZE=2 gpuhost record -o job ./p pairs 1")
    local file = gh.open(folder:path("job/rank-1.sqlite"))
    assert.same({ 1, "pair" }, { tonumber(file:facts().rank), t.column(file, "SELECT name FROM ranges")[1] })
  end)
end)
