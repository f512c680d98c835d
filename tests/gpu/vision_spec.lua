local gh = require("gpuhost")
local t = require("tests.support")

describe("convolutions on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  folder:script(
    "layer.lua",
    [[
local x = gh.full({ 1, 1, 2, 2 }, 1 + 2 ^ -12)
local weight = gh.ones({ 1, 1, 1, 1 }, { requires_grad = true })
local total = x:conv2d(weight):sum()
total:backward()
gh.metric("excess", total:item() - 4)
gh.metric("gradient_excess", weight.grad:item() - 4)]]
  )
  local LAYER = " gpuhost run layer.lua --format json "

  it("keep all of f32 unless --tf32 is given, and take an engine whose gradient repeats", function()
    local exact, rounded = folder:json(LAYER), folder:json(LAYER .. "--tf32")
    assert.same({ excess = 2 ^ -10, gradient_excess = 2 ^ -10 }, exact.metrics)
    assert.same({ excess = 0, gradient_excess = 2 ^ -10 }, rounded.metrics)
    assert.same({}, { exact.run.nondeterministic, rounded.run.nondeterministic })
  end)

  it("say so if no engine repeats, or none is there", function()
    local run = folder:json("FAKE_CUDA=cudnn_atomics_only" .. LAYER).run
    t.contains(run.nondeterministic, "cuDNN's convolution with a weight of [1, 1, 1, 1]")
    local refused = folder:shell("FAKE_CUDA=cudnn_refuses" .. LAYER)
    assert.equal(1, refused.code)
    t.contains(refused.err, "conv2d: cuDNN has no plan for a convolution of f32 [1, 1, 2, 2] with [1, 1, 1, 1]")
  end)

  folder:script(
    "step.lua",
    [[
local nn = gh.nn
local model = nn.Sequential(nn.Conv2d(8, 16, 3, { padding = 1 }), nn.BatchNorm2d(16), nn.ReLU(),
  nn.MaxPool2d(3, { stride = 2, padding = 1 }), nn.AvgPool2d(2), nn.Conv2d(16, 16, 2))
local x = gh.randn({ 2, 8, 12, 12 }, { dtype = "bf16" }):channels_last()
local grad = gh.ones({ 2, 16, 2, 2 }, { dtype = "bf16" })
local function step()
  model(x):backward({ grad = grad })
  model:zero_grad()
end
gh.scope(step)
gh.trace.start()
gh.range("step", gh.scope, step)
gh.trace.stop()]]
  )

  it("only launch kernels after the first step, which move the images in packs", function()
    local real = folder:json("gpuhost run step.lua --format json -o step.sqlite").totals
    local file = gh.open(folder:path("step.sqlite"))
    local calls = "SELECT DISTINCT name FROM api_calls WHERE range_id IS NOT NULL ORDER BY name"
    assert.same({ "cuLaunchKernel", "cudaLaunchKernel" }, t.column(file, calls))
    local slow =
      "SELECT name FROM kernels WHERE name GLOB '*pool*_any' OR name GLOB '*norm*_any' OR name GLOB '*relu*_any'"
    assert.same({}, t.column(file, slow))
    local dry = folder:json("gpuhost run step.lua --format json --dry-run --gpu h100").totals
    assert.same({ real.flops, real.peak_bytes }, { dry.flops, dry.peak_bytes })
  end)
end)
