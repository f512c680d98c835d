local gh = require("gpuhost")
local t = require("tests.support")

local folder = t.folder()
teardown(function()
  folder:remove()
end)

local function report_of(words)
  return folder:json("gpuhost run " .. words .. " --format json")
end

describe("a dry run", function()
  for _, sizes in ipairs({ "", "--model gpt2", "--dtype bf16", "--graph", "--phase opt" }) do
    it("has the CPU's peak memory, FLOPs and bytes, with " .. sizes, function()
      local words = "profile_step.lua -d cpu --depth 2 --seq-len 128 --vocab-size 512 --warmup 1 " .. sizes
      local real, dry = report_of(words).totals, report_of(words .. " --dry-run").totals
      assert.near(real.peak_bytes, dry.peak_bytes, 0.01 * real.peak_bytes)
      assert.same({ real.flops, real.bytes, real.kernel_count }, { dry.flops, dry.bytes, dry.kernel_count })
    end)
  end

  it("gives floors and whether a model fits, and no measured time", function()
    local report = report_of("profile_step.lua --depth 32 --dry-run --gpu h100")
    local totals, layers = report.totals, t.by_name(report.rows)["transformer.h.*"]
    assert.same({ true, 32, "cuda:0" }, { totals.fits, layers.instances, report.run.device })
    assert.is_true(totals.peak_bytes > 40 * 2 ^ 30 and totals.floor_ns > 1e9 * totals.flops / 989e12)
    for _, object in ipairs({ totals, layers }) do
      for key in pairs(object) do
        assert.is_true(key == "floor_ns" or not (key:find("_ns$") or key:find("_per_s$") or key == "mfu"), key)
      end
    end
    local printed = folder:ok("gpuhost run profile_step.lua --depth 32 --dry-run --gpu l40s -o big.sqlite").out
    assert.matches("Phases: +forward .*, backward .*, optimizer .*At peak: .* from forward.*Fits: +no, ", printed)
    assert.is_true(gh.open(folder:path("big.sqlite")):report({ gpu = "h100" }).totals.fits)
    t.contains(folder:ok("gpuhost rerun big.sqlite --depth 4").out, "usable on the L40S")
    for _, command in ipairs({ "predict", "export -o x.json", "report --by gap", "diff --by op big.sqlite" }) do
      t.contains(folder:shell(("gpuhost %s big.sqlite"):format(command)).err, "dry run")
    end
  end)

  it("counts what no trace saw, and traces a script that traces nothing", function()
    folder:script("early.lua", "gh.empty({ 2 ^ 35 }):free() gh.profile(gh.ones, { 4 })")
    assert.is_false(report_of("early.lua --dry-run --gpu h100").totals.fits)
    folder:script("plain.lua", "gh.ones({ 8, 4 }):matmul(gh.ones({ 4, 2 }))")
    assert.equal(128, report_of("plain.lua --dry-run").totals.flops)
  end)

  it("has unknown values, takes no memory, and writes over no file", function()
    folder:write("weights", "precious")
    folder:script(
      "s.lua",
      [[local x = gh.ones({ 2 ^ 38 }):to("cpu")
      local sum, ms = x:sum():item(), gh.time_ms(function() end)
      assert(gh.device().dry_run and gh.device().model == "NVIDIA H100 SXM" and sum ~= sum and ms ~= ms)
      assert(x:argmax():item() == 0)
      gh.save("weights", { x = x })
      local status = io.open("/proc/self/status"):read("*a")
      assert(tonumber(status:match("VmHWM:%s*(%d+)")) < 2 ^ 20)]]
    )
    folder:ok("gpuhost run s.lua --dry-run --gpu h100")
    folder:ok("gpuhost run train.lua --dry-run --checkpoint weights --force")
    assert.equal("precious", t.read(folder:path("weights")))
  end)

  it("runs the ready scripts that need no values, and says so for the others", function()
    for _, words in ipairs({
      "train.lua",
      "graph_projection.lua",
      "bench_ops.lua --op matmul",
      "tune_kernel.lua --blocks 64",
    }) do
      assert.is_true(report_of(words .. " --dry-run --gpu h100").totals.floor_ns > 0, words)
    end
    for words, said in pairs({
      ["graph_update.lua"] = "a dry run has no times",
      ["graph_update.lua --by phase"] = "--by takes op, shape",
      ["train.lua --repeat 2"] = "does not go with --repeat",
      ["train.lua -d cpu --gpu h100"] = "not both",
    }) do
      t.contains(folder:shell("gpuhost run " .. words .. " --dry-run").err, said)
    end
  end)
end)
