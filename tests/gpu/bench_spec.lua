local t = require("tests.support")

describe("gh.bench on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  require("tests.support.bench_behaviour")(it, assert, folder, "cuda")

  local function bench(options, variables)
    local body =
      'local x = gh.ones({ 4 })\ngh.bench("b", { roofline = false, warmup = 1, %s }, function() x:exp(); x:neg() end)'
    folder:script("s.lua", body:format(options))
    return folder:json((variables or "") .. " gpuhost run s.lua --format json").rows[1]
  end

  it("flushes before the start event of each cold sample, and of no warm one", function()
    for cache, expected in pairs({ cold = "^F+EKKE$", warm = "^EKKE$" }) do
      os.remove(folder:path("calls"))
      assert.equal(
        "device events (continuous_events)",
        bench(("samples = 1, cache = %q"):format(cache), "FAKE_CUDA=log=calls").timer
      )
      local letters = { cuMemsetD8Async = "F", cuEventRecord = "E", cuLaunchKernel = "K" }
      local order = t.read(folder:path("calls")):gsub("(%S+)[^\n]*\n", function(name)
        return letters[name] or ""
      end)
      assert(order:match("KK(F*EKKE)$"):match(expected), order)
    end
  end)

  it("makes other streams wait for the start event", function()
    folder:script(
      "s.lua",
      [[
local x, side = gh.ones({ 4 }), gh.stream()
gh.bench("b", { roofline = false, warmup = 1, samples = 1 }, function() side:run(x.exp, x) end)]]
    )
    os.remove(folder:path("calls"))
    folder:ok("FAKE_CUDA=log=calls gpuhost run s.lua")
    local letters = { cuMemsetD8Async = "F", cuEventRecord = "E", cuLaunchKernel = "K", cuStreamWaitEvent = "W" }
    local order = t.read(folder:path("calls")):gsub("(%S+)[^\n]*\n", function(name)
      return letters[name] or ""
    end)
    assert(order:match("FEW+K[^K]*$"), order)
  end)

  it("drops a kernel-time sample that lacks a record, and needs CUPTI for one", function()
    local row = bench('mode = "kernel", cache = "warm", samples = 4', "FAKE_CUDA=lose_every=7")
    assert.same({ 4, "CUPTI (kernel)" }, { row.samples, row.timer })
    t.contains(table.concat(row.warnings), "1 sample left out")
    t.contains(folder:shell("FAKE_CUDA=cupti_error=35 gpuhost run s.lua").err, "kernel times need CUPTI: ")
  end)

  it("stores the clock rate and warns of throttling, but not of a GPU that is merely idle", function()
    local options = 'cache = "warm", samples = 2'
    local throttled, idle = bench(options, "FAKE_THROTTLE_REASONS=0x4"), bench(options, "FAKE_THROTTLE_REASONS=0x1")
    assert.same(
      { 1200, "power", 1980, "none" },
      { throttled.clock_mhz, throttled.throttle, idle.clock_mhz, idle.throttle }
    )
    t.contains(table.concat(throttled.warnings), "throttled by its power limit")
    assert.is_nil(table.concat(idle.warnings):match("throttled"))
  end)

  it("leaves no persisting lines in L2 for a cold sample, and restores the script's limit", function()
    folder:script(
      "s.lua",
      [=[
local ffi, x = require("ffi"), gh.ones({ 4 })
ffi.cdef("int cuCtxSetLimit(int, size_t); int cuCtxGetLimit(size_t *, int); int cuMemsetD8_v2(void *, int, size_t);")
local driver, PERSISTING, limit = ffi.load("libcuda.so.1"), 6, ffi.new("size_t[1]")
local function set_aside() assert(driver.cuCtxSetLimit(PERSISTING, 2 ^ 20) == 0) end
local options = { roofline = false, warmup = 1, samples = 3 }
set_aside()
gh.bench("set before", options, function() x:exp() end)
gh.bench("set in each call", options, function() set_aside(); x:exp() end)
assert(driver.cuCtxGetLimit(limit, PERSISTING) == 0 and limit[0] == 2 ^ 20)
io.stderr:write("a plain memset:")
assert(driver.cuMemsetD8_v2(gh.empty({ 50 * 2 ^ 18 }):data_ptr(), 0, 50 * 2 ^ 20) == 0)
gh.sync()]=]
    )
    local during, after = folder:ok("gpuhost run s.lua").err:match("^(.*)a plain memset:(.*)$")
    assert.is_nil(during:match("did not evict"))
    t.contains(after, "did not evict the persisting part of L2")
    assert.equal("cold", bench("samples = 1", "FAKE_CUDA=no_persisting_l2").cache)
  end)
end)
