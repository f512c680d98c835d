local t = require("tests.support")

describe("gh.bench on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  require("tests.bench_behaviour")(it, assert, folder, "cuda")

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

  it("warns of throttling, but not of a GPU that is merely idle", function()
    local options = 'cache = "warm", samples = 2'
    t.contains(table.concat(bench(options, "FAKE_THROTTLE_REASONS=0x4").warnings), "throttled by its power limit")
    assert.is_nil(table.concat(bench(options, "FAKE_THROTTLE_REASONS=0x1").warnings):match("throttled"))
  end)
end)
