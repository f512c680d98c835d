-- docs/reference/limits.md: each kind of excess is refused in our own words, with less memory than it would take.
local ffi = require("ffi")
local data = require("tests.support.data_fixtures")
local kineto = require("tests.support.kineto_fixtures")
local t = require("tests.support")

-- AddressSanitizer reserves terabytes of addresses.
local CAP = t.read("/proc/self/maps"):find("libasan") and "" or "ulimit -v 900000; "
local LIST = "run bench_ops.lua --list -c "

describe("a limit", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  local function refuses(line, cause)
    local result = folder:shell(CAP .. "MALLOC_ARENA_MAX=1 OMP_NUM_THREADS=1 gpuhost " .. line)
    assert(result.code == 1 or result.code == 2, result.code .. ": " .. result.err)
    t.contains(result.err, cause)
  end

  local function script_fails(body, cause)
    folder:script("s.lua", body)
    refuses("run s.lua --threads 1", cause)
  end

  -- A sparse file of 8 GB.
  local function huge(name, start)
    folder:write(name, start)
    folder:ok("truncate -s 8G " .. name)
    return name
  end

  local function safetensors(header, claimed)
    return ffi.string(ffi.new("uint64_t[1]", claimed or #header), 8) .. header
  end

  if CAP ~= "" then
    it("holds for Lua's heap, also in compiled code, and the run is kept", function()
      local large = 'assert(not pcall(string.rep, "x", 2 ^ 30)) gh.metric("caught", 1) '
      folder:script("s.lua", large .. "local list while true do list = { list, {}, x = 1 } end")
      refuses("run s.lua --threads 1 -o heap.sqlite", "gpuhost: not enough memory\n")
      local query = "SELECT value AS status, (SELECT name FROM metrics) AS metric FROM run WHERE key = 'status'"
      local rows = folder:json(('gpuhost sql heap.sqlite "%s" --format json'):format(query))
      assert.same({ { status = "failed", metric = "caught" } }, rows)
    end)
  end

  it("holds for JSON", function()
    refuses(LIST .. huge("huge.json", "{"), "'huge.json': it is larger than 64 MiB")
    folder:write("deep.json", ("["):rep(3e7))
    refuses(LIST .. "deep.json", "deep.json:1: values are nested more than 100 deep")
    folder:write("long.json", "[" .. ("0,"):rep(1.5e7))
    refuses(LIST .. "long.json", "long.json:1: it has more than 4,000,000 keys")
  end)

  it("holds for cases, axes and ranges", function()
    local config = '{"add": {"input_iterator": "RangeConfigIterator", "config": [{"input": [{"args": [%s]}]}]}}'
    folder:write("many.json", config:format('{"type": "int", "value": [1, 1e12], "__range__": ["value"]}'))
    refuses(LIST .. "many.json", "the limit is 100,000")
    script_fails("local n = {} for i = 1, 1e4 do n[i] = i end gh.sweep({ a = n, b = n, c = n }, print)", "1,000,000")
    script_fails("gh.zeros({ 1, 1, 1, 1, 1, 1, 1, 1, 1 })", "8")
    script_fails("for _ = 1, 1e9 do gh.trace.push('r') end", "1000")
  end)

  it("holds for weights, tokens and tokenizers", function()
    huge("w", safetensors("{", 4e9))
    script_fails("gh.load('w')", "claims a header of 4000000000 bytes")
    folder:write("w", safetensors('{"x":{"dtype":"F32","shape":[1,1,1,1,1,1,1,1,1],"data_offsets":[0,4]}}') .. "1234")
    script_fails("gh.load('w')", "tensor 'x' has more than 8 axes")
    folder:write("tokens", data.header({ 20240520, 1, 2e9 }))
    script_fails("gh.data.tokens('tokens')", "2000000000")
    folder:write("merges.txt", "#version")
    huge("vocab.json", "{")
    script_fails("gh.data.tokenizer('.')", "vocab.json': it is larger than 256 MiB")
    folder:write("vocab.json", '{"a": 2000000000}')
    script_fails("gh.data.tokenizer('.')", "from 0 to 16777215")
  end)

  it("holds for traces", function()
    folder:write("start", '{"traceEvents": [')
    folder:ok("head -c 4000000 /dev/zero | tr '\\0' ' ' | gzip > spaces && gzip start")
    folder:ok("cat start.gz " .. ("spaces "):rep(2000) .. "> bomb")
    refuses("report bomb", "as a gzip bomb does")
    refuses(
      "report " .. huge("event", '{"traceEvents": [' .. kineto.op("a", 1, 1) .. ', {"a": "' .. ("x"):rep(7e7)),
      "64 MiB"
    )

    local nested = {}
    for i = 1, 10001 do
      nested[i] = kineto.range("r", i, 30000 - 2 * i)
    end
    folder:write("nested", kineto.trace(nested))
    refuses("report nested", "nest more than 10000 deep")

    local header = '"ID","Process ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n'
    refuses("report " .. huge("wide.csv", header .. (" "):rep(5000)), "a line of more than 16 MiB")
    folder:write("open.csv", header .. '"0","1","k\n' .. ("more\n"):rep(1e6))
    refuses("report open.csv", "the row on line 2 is cut short or damaged")
  end)
end)
