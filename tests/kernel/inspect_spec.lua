local files = require("gpuhost.files")
local gh = require("gpuhost")
local nsight = require("gpuhost.import.nsight")
local t = require("tests.support")

local MEMORY_KEYS = { "sectors", "ideal_sectors", "wavefronts", "ideal_wavefronts" }

local function picked(counts, keys)
  return require("gpuhost.base.tables").map(keys, function(key)
    return counts[key] or 0
  end)
end

describe("kernel:inspect", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  folder:write(
    "strided.cu",
    [[
template <class T>
__global__ void strided(const T *x, T *y, int stride, int first) {
  __shared__ T tile[1100];
  T value = x[first + threadIdx.x * stride];
  tile[threadIdx.x * stride] = value;
  __syncthreads();
  y[threadIdx.x] = tile[threadIdx.x * stride];
}

__global__ void uneven(float *y) {
  for (int i = 0; i < threadIdx.x % 4; i++)
    atomicAdd(y, 1);
  y[32 + blockIdx.x * 32 + threadIdx.x] = 1;
}
]]
  )
  local function kernel(name)
    return gh.kernel({ file = folder:path("strided.cu") }, name)
  end

  it("counts sectors and wavefronts as the addresses give them", function()
    -- The type, the stride and the first element; the load's sectors and the store's wavefronts, with their ideals.
    for _, case in ipairs({
      { "float", 1, 0, 4, 4, 1, 1 },
      { "float", 1, 1, 5, 4, 1, 1 },
      { "float", 0, 0, 1, 1, 1, 1 },
      { "float", 2, 0, 8, 4, 2, 1 },
      { "float", 32, 0, 32, 4, 32, 1 },
      { "float", 33, 0, 32, 4, 1, 1 },
      { "char", 1, 0, 1, 1, 1, 1 },
      { "char", 8, 0, 8, 1, 2, 1 },
      { "float2", 1, 0, 8, 8, 2, 2 },
      { "float2", 2, 0, 16, 8, 4, 2 },
      { "float4", 1, 0, 16, 16, 4, 4 },
      { "float4", 8, 0, 32, 16, 32, 4 },
    }) do
      local name, x, y = ("strided<%s>"):format(case[1]), gh.zeros({ 2048 }), gh.empty({ 128 })
      local lines = t.by_name(kernel(name):inspect({ grid = 1, block = 32 }, x, y, case[2], case[3]).lines, "line")
      local load = lines[4].sectors > 0 and lines[4] or lines[5] -- The compiler moves a struct's load to its use.
      local counted = { load.sectors, load.ideal_sectors, lines[5].wavefronts, lines[5].ideal_wavefronts }
      assert.same({ unpack(case, 4) }, counted, table.concat(case, " "))
      assert.same(
        { folder:path("strided.cu"), "tile[threadIdx.x * stride] = value;" },
        { lines[5].file, lines[5].text }
      )
    end
  end)

  it("sees a warp part, and come together again after a loop", function()
    local y = gh.zeros({ 32 * 9 })
    local inspected = kernel("uneven"):inspect({ grid = 8, block = 32 }, y)
    local lines = t.by_name(inspected.lines, "line")
    assert.equal(8 * 48, y:tolist()[1])
    assert.same({ 8 * 3, 8 * 4 }, { lines[12].sectors, lines[13].sectors })
    assert.same({ 8 * 3, 0 }, { inspected.totals.divergent_branches, lines[13].divergent_branches })
  end)

  it("counts each instruction once for a warp", function()
    local file = folder:write(
      "loop.ptx",
      [[
.version 8.0
.target sm_80
.address_size 64
.entry turns(.param .u32 count) {
  .reg .u32 left; .reg .pred more;
  ld.param.u32 left, [count];
again: sub.u32 left, left, 1; setp.ne.u32 more, left, 0; @more bra again;
  ret;
}]]
    )
    local inspected = gh.kernel({ file = file, signature = "int count" }, "turns"):inspect({ grid = 5, block = 40 }, 7)
    local lines = t.by_name(inspected.lines, "line")
    assert.same({ 10, 210, 10 }, { lines[6].instructions, lines[7].instructions, lines[8].instructions })
    t.contains(tostring(inspected), "210     7  again: sub.u32")
  end)

  it("runs a sample of the blocks, and scales the counts", function()
    local y, uneven = gh.zeros({ 32 * 101 }), kernel("uneven")
    local sampled = uneven:inspect({ grid = 100, block = 32, blocks = 7 }, y)
    assert.equal(7 * 48, y:tolist()[1])
    assert.same(uneven:inspect({ grid = 100, block = 32, blocks = 500 }, y).totals, sampled.totals)
    t.contains(tostring(sampled), "for 100 blocks, scaled up from 7 of them")
    t.raises("blocks must be at least 1", function()
      uneven:inspect({ grid = 1, block = 32, blocks = 0 }, y)
    end)
  end)

  it("prints a listing with its findings", function()
    local x, y = gh.zeros({ 2048 }), gh.empty({ 32 })
    local listing = tostring(kernel("strided<float>"):inspect({ grid = 1, block = 32 }, x, y, 32, 0))
    assert.matches("32 +8%.0x +4    T value = x%[first", listing)
    assert.matches("32 +32%.0x +5    tile%[", listing)
    t.contains(listing, "- Uncoalesced global accesses at strided.cu:4 make")
    t.contains(listing, "- 32-way bank conflicts at strided.cu:5 and 7")
    t.contains(tostring(kernel("strided<float>"):inspect({ grid = 1, block = 32 }, x, y, 1, 0)), "waste little")
  end)

  it("leaves its counts, and those of any traced launch, for --by source and a gate", function()
    folder:script(
      "traced.lua",
      [[
local stride = gh.options({ stride = { default = 1 } }).stride
local kernel, x, y = gh.kernel({ file = "strided.cu" }, "strided<float>"), gh.zeros({ 2048 }), gh.empty({ 32 })
local graph = gh.graph(function() kernel:launch({ grid = 1, block = 32 }, x, y, stride, 0) end)
gh.profile(function()
  kernel:launch({ grid = 1, block = 32 }, x, y, stride, 0)
  kernel:inspect({ grid = 1, block = 32 }, x, y, stride, 0)
  graph:replay()
end)]]
    )
    folder:ok("gpuhost run traced.lua -o a.sqlite && gpuhost run traced.lua -o b.sqlite")
    t.contains(folder:ok("gpuhost run traced.lua --stride 32 -o c.sqlite").out, "32-way bank conflicts")
    local row = t.by_name(folder:json("gpuhost report c.sqlite --by source --format json").rows)["strided.cu:4"]
    assert.same({ 3, 96, 12 }, { row.calls, row.sectors, row.ideal_sectors })
    t.contains(row.text, "T value = x[first")
    local gate = "gpuhost diff a.sqlite %s.sqlite --by source --fail-above 0%%"
    assert.same({ 0, 3 }, { folder:shell(gate:format("b")).code, folder:shell(gate:format("c")).code })
  end)

  it("has the counts that a GPU measured for the samples of Nsight Compute, line by line", function()
    local has_ncu, ncu = pcall(nsight.find, "ncu")
    local samples = has_ncu
      and folder:ok(("dirname \"$(realpath '%s')\""):format(ncu)).out:gsub("\n", "/extras/samples")
    if not (samples and files.list(samples)[1]) then
      return t.skip(pending, "no ncu with its samples")
    end
    local n, tiles = 2 ^ 20, { grid = { 256, 256 }, block = { 32, 8 }, blocks = 64 }
    local x, y = gh.zeros({ 3 * n }, { dtype = "i64" }), gh.empty({ 3 * n }, { dtype = "i64" })
    local matrix, transposed = gh.empty({ 8192, 8192 }), gh.empty({ 8192, 8192 })
    for _, case in ipairs({
      { "uncoalescedGlobalAccesses", "addConstDouble3", { grid = n / 256, block = 256 }, n, x, 10, y },
      { "uncoalescedGlobalAccesses", "addConstDouble", { grid = 3 * n / 256, block = 256 }, 3 * n, x, 10, y },
      { "sharedBankConflicts", "transposeCoalesced", tiles, transposed, matrix, 8192, 8192 },
      { "sharedBankConflicts", "transposeNoBankConflicts", tiles, transposed, matrix, 8192, 8192 },
    }) do
      local stem, name = ("%s/%s/"):format(samples, case[1]), case[2]
      local inspected = gh.kernel({ file = stem .. case[1] .. ".cu" }, name):inspect(unpack(case, 3))
      local report = gh.open(stem .. name .. ".ncu-rep")
      local measured, counted, totals = {}, {}, {}
      for _, row in ipairs(report:report({ by = "source" }).rows) do
        measured[row.text] = row.sectors + (row.wavefronts or 0) > 0 and picked(row, MEMORY_KEYS) or nil
        for _, key in ipairs(MEMORY_KEYS) do
          totals[key] = (totals[key] or 0) + (row[key] or 0)
        end
      end
      report:close()
      for _, line in ipairs(inspected.lines) do
        counted[line.text] = line.sectors + line.wavefronts > 0 and picked(line, MEMORY_KEYS) or nil
      end
      assert.is_true(totals.sectors > 10 ^ 6)
      assert.same(measured, counted, name)
      assert.same(picked(totals, MEMORY_KEYS), picked(inspected.totals, MEMORY_KEYS), name)
      assert.equal(0, inspected.totals.divergent_branches)
    end
  end)

  it("has siblings that show the PTX and the machine code, with source lines", function()
    local strided = kernel("strided<float>")
    local ptx, sass = strided:ptx({ arch = "sm_80" }), strided:sass({ arch = "sm_86" })
    t.contains(ptx, ".target sm_80")
    assert.matches("// strided%.cu:6  __syncthreads%(%);\n[^\n]*\n%s*bar%.sync", ptx)
    assert.is_nil(ptx:find("gh_signature"))
    assert.matches("// strided%.cu:6  __syncthreads%(%);\n[^\n]*BAR%.SYNC", sass)
    assert.is_nil(sass:find("RED.E", 1, true), "it has another kernel's code")

    local y, signature = gh.empty({ 32 }), "const float *x, float *y, int stride, int first"
    local ready = gh.kernel({ file = folder:write("shown.ptx", ptx), signature = signature }, "strided")
    ready:launch({ grid = 1, block = 32 }, gh.arange(64):to("f32"), y, 2, 1)
    t.all_close(y, 2 * gh.arange(32):to("f32") + 1)
    t.contains(ready:sass(), "BAR.SYNC")
  end)
end)
