local t = require("tests.support")

describe("a dry run of a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  -- With long rows and few weights, the peak is in the backward pass, where kernels take scratch memory.
  for _, sizes in ipairs({ "", "--attention matmul", "--head-dim 20", "--model gpt2 --graph" }) do
    it("has the peak memory and the FLOPs of a real run, with " .. sizes, function()
      local command = "gpuhost run profile_step.lua --depth 1 --seq-len 512 --batch-size 1 --vocab-size 64 --warmup 1 "
        .. "--format json "
        .. sizes
      local real = folder:json(command).totals
      for _, how in ipairs({ " --dry-run", " --dry-run --gpu h100" }) do
        local dry = folder:json(command .. how).totals
        assert.near(real.peak_bytes, dry.peak_bytes, 0.01 * real.peak_bytes)
        assert.same({ real.flops, true }, { dry.flops, dry.fits })
      end
    end)
  end

  it("has the scratch memory of sorting, scattering and sampling, as a dry run of the cpu has", function()
    folder:script(
      "peaks.lua",
      [[
      local x, index = gh.ones({ 2, 5000 }, { dtype = "bf16" }), gh.zeros({ 2, 5000 }, { dtype = "i64" })
      for _, call in ipairs({
        { "sort", x }, { "topk", index, 200 }, { "scatter_add_", x, 1, index, x:clone() },
        { "multinomial", x, 1 }, { "multinomial", x, 300 },
      }) do
        gh.reset_peak_memory()
        gh.scope(function() gh.ops[call[1] ](unpack(call, 2)) end)
        print(gh.memory().peak_bytes - gh.memory().allocated_bytes)
      end]]
    )
    for _, device in ipairs({ "cuda", "cpu" }) do
      local command = "gpuhost run peaks.lua --no-report --device " .. device
      assert.equal(folder:ok(command).out, folder:ok(command .. " --dry-run").out)
    end
  end)
end)
