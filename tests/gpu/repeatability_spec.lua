local t = require("tests.support")

describe("the same seed on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  -- Each sequence's workspace is 2 heads of 2 tiles, or 64 KiB. Nothing is traced.
  folder:script(
    "gradients.lua",
    [[
local opts = gh.options({ batch = { default = 2 }, length = { default = 128 }, graph = { default = false } })
local function draw()
  return gh.randn({ opts.batch, opts.length, 2, 16 }, { dtype = "bf16" }):transpose(1, 2)
end
local q, k, v, grad = draw():requires_grad_(), draw():requires_grad_(), draw():requires_grad_(), draw()
local function step()
  q.grad, k.grad, v.grad = nil, nil, nil
  q:attention(k, v, { causal = true }):backward({ grad = grad })
end
if opts.graph then
  gh.graph(step):replay()
else
  step()
  step()
end
local weights = draw():to("f32")
for name, x in pairs({ q = q, k = k, v = v }) do
  gh.metric(name, (x.grad:to("f32") * weights):sum():item())
end]]
  )

  ---@return table metrics
  ---@return string? nondeterministic
  local function run(settings, options)
    local report =
      folder:json(("FAKE_CUDA=%s gpuhost run gradients.lua --format json %s"):format(settings, options or ""))
    local _, warnings = t.read(folder:path(".err")):gsub("warning: this run's results may not repeat", "")
    assert.equal(report.run.nondeterministic and 1 or 0, warnings)
    return report.metrics, report.run.nondeterministic
  end

  it("gives the same gradients of fused attention on Hopper, eager or replayed", function()
    assert.same({ (run("")) }, { run("") })
    assert.same({ (run("")) }, { run("", "--graph --attention fused") })
  end)

  it("gives them too where the batch must be divided to fit the workspace", function()
    for _, batch in ipairs({ 9, 16 }) do
      local options = "--attention fused --batch " .. batch
      assert.same({ (run("", options)) }, { run("memory_mib=16", options) })
    end
    local file = folder:record(
      [[
local x = gh.ones({ 17, 2, 128, 16 }, { dtype = "bf16", requires_grad = true })
x:attention(x, x):sum():backward()
gh.profile(function() x:attention(x, x):sum():backward() end)]],
      "",
      "FAKE_CUDA=memory_mib=16"
    )
    assert.same({ 3 }, t.column(file, "SELECT count(*) FROM kernels WHERE name LIKE '%fused_graph_5_matmuls%'"))
  end)

  for _, case in ipairs({
    { "compute_capability=80", "", "the GPU is not a Hopper" },
    { "compute_capability=100", "--graph", "the GPU is not a Hopper" },
    { "memory_mib=16", "--length 512", "it needs 1.00 MiB of workspace, and the limit is 512.00 KiB" },
    { "cudnn_wrong=repeatable", "", "disagrees with the matmul path" },
  }) do
    it(("says once which kernel does not repeat, with %s %s"):format(case[1], case[2]), function()
      local metrics, kernel = run(case[1], case[2])
      t.contains(kernel, "cuDNN's fused attention_backward")
      t.contains(kernel, case[3])
      assert.matches("\nRepeats: +not bit for bit", folder:ok("gpuhost report").out)
      assert.are_not.equal(metrics.q, run(case[1], case[2]).q)
    end)
  end

  it("names a user's kernel that adds floats atomically, also from the cache, and no other", function()
    local script = [==[
local source = [[
__global__ void count(float *x) { atomicAdd((int *)x, 1); }
__global__ void total(float *x) { atomicAdd(x, 1.0f); }]]
local kernel = gh.kernel(source, "%s")
gh.profile(kernel.launch, kernel, { grid = 2, block = 1 }, gh.zeros({ 1 }))]==]
    local function fact(name)
      return folder:record(script:format(name), "", "XDG_CACHE_HOME=$PWD/cache"):facts().nondeterministic
    end
    assert.is_nil(fact("count"))
    for _ = 1, 2 do
      assert.matches("^the kernel total, which has %a+%.global%.add%.f32$", fact("total"))
    end
  end)

  it("repeats on any GPU with --attention matmul, and says nothing of attention without a gradient", function()
    local settings, options = "compute_capability=80", "--attention matmul"
    assert.same({ (run(settings, options)) }, { run(settings, options) })
    local file = folder:record(
      'local x = gh.ones({ 1, 1, 8, 8 }, { dtype = "bf16" })\ngh.profile(x.attention, x, x, x)',
      "",
      "FAKE_CUDA=" .. settings
    )
    assert.same({ "fused" }, { file:facts().attention, file:facts().nondeterministic })
  end)
end)
