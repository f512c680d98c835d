local gh = require("gpuhost")
local nanochat = require("gpuhost.models.nanochat")
local peaks = require("gpuhost.device.peaks")
local secrets = require("gpuhost.base.secrets")
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")

describe("nanochat on a GPU", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)
  local STEP = " gpuhost run profile_step.lua --depth 2 --seq-len 16 --vocab-size 64 --head-dim 16 --aspect-ratio 16 "

  local function check_model(path)
    for _, options in ipairs({ "--dtype f32", "--attention matmul --dtype bf16", "--attention fused" }) do
      local result =
        folder:ok(("gpuhost run check_model.lua -d cuda --reference %s %s"):format(shell_word(path), options))
      t.contains(result.out, "all within the limits")
      assert.equal("", result.err)
    end
  end

  it("passes check_model.lua on the project's fixture, by both attention paths", function()
    check_model(t.absolute("tests/fixtures/nanochat.safetensors"))
  end)

  it("passes it on the original program's reference", function()
    check_model(t.reference_data("models/nanochat-tiny.safetensors", pending))
  end)

  it("is what auto chooses, in bf16 with a batch of 16, and gives an MFU only for a known peak", function()
    local result = folder:ok(STEP)
    t.contains(result.out, "batch: 16 x 16 tokens in bf16")
    t.contains(result.out, "MFU: unknown")
    t.contains(result.out, "Fake GPU")
    local report = folder:json(STEP .. "--peak-tflops 0.5 --format json")
    local flops = 6 * (64 * 32 + 2 * 12 * 32 * 32 + 12 * 2) + 12 * 32 * 2 * 16
    t.all_close({ report.metrics.mfu }, { flops * report.metrics.tokens_per_s / 0.5e12 }, { rtol = 1e-9 })
    assert.same({ "cuda:0", "fused", "off" }, { report.run.device, report.run.attention, report.run.tf32 })
  end)

  it("counts FLOPs as nanochat does, and knows peaks by the driver's names", function()
    for depth, expected in pairs({ [6] = 118948920, [12] = 437063472 }) do
      local heads = math.ceil(depth * 48 / 64)
      local config =
        nanochat.config({ n_layer = depth, n_head = heads, head_dim = 64, vocab_size = 32768, sequence_len = 1024 })
      assert.equal(expected, nanochat.flops_per_token(config))
    end
    for name, expected in pairs({
      ["NVIDIA H100 80GB HBM3"] = 989,
      ["NVIDIA H100 PCIe"] = 756,
      ["NVIDIA A100-SXM4-40GB"] = 312,
      ["NVIDIA H100 80GB HBM3 MIG 1g.10gb"] = false,
      ["NVIDIA RTX A1000"] = false,
    }) do
      assert.equal(expected, peaks.of(name).bf16 or false, name)
    end
  end)

  it("waits, allocates and plans in a later step only where the script asks", function()
    folder:ok(STEP .. "--batch-size 2 --warmup 1 -o run.sqlite --force")
    local file = gh.open(folder:path("run.sqlite"))
    assert.same(
      { "backward cuCtxSynchronize 1", "forward cuCtxSynchronize 1", "optimizer cuCtxSynchronize 1" },
      t.column(
        file,
        [[
        SELECT ranges.name || ' ' || calls.name || ' ' || count(*)
        FROM api_calls AS calls JOIN ranges ON ranges.id = range_id
        WHERE calls.name NOT IN ('cuLaunchKernel', 'cudaLaunchKernel', 'cuMemsetD8Async')
        GROUP BY ranges.name, calls.name]]
      )
    )
  end)

  it("moves its large tensors in 16-byte packs", function()
    folder:ok(
      "gpuhost run profile_step.lua --depth 2 --seq-len 64 --batch-size 2 --vocab-size 128 --warmup 1 "
        .. "-o run.sqlite --force"
    )
    local slow = [[
      SELECT DISTINCT kernels.name || ' in ' || ops.name || ' at ' || source FROM kernels JOIN ops ON ops.id = op_id
      WHERE (kernels.name LIKE '%\_any' ESCAPE '\' AND kernels.bytes > 2 * 64 * 128) OR kernels.name = 'gh_product']]
    assert.same({}, t.column(gh.open(folder:path("run.sqlite")), slow))
  end)

  it("falls back from fused attention with the reason, unless that was asked for", function()
    local by_matmul = folder:json(STEP .. "--batch-size 1 --attention matmul --format json")
    assert.same({ "matmul" }, { by_matmul.run.attention, by_matmul.run.attention_reason })
    for setting, reason in pairs({
      cudnn_wrong = "disagrees with the matmul path",
      cudnn_refuses = "cuDNN has no plan for it",
      ["cudnn_version=91001"] = "known faults before 9.10.2",
    }) do
      local command = "FAKE_CUDA=" .. setting .. STEP .. "--batch-size 1 --format json"
      local report = folder:json(command)
      assert.same({ "matmul", by_matmul.metrics.loss }, { report.run.attention, report.metrics.loss })
      t.contains(report.run.attention_reason, reason)
      t.contains(t.read(folder:path(".err")), "warning: attention ran as matmul and softmax, not fused: ")
      local refused = folder:shell(command .. " --attention fused")
      assert.equal(1, refused.code)
      t.contains(refused.err, (report.run.attention_reason:gsub("~/", secrets.expand_home)))
    end
    local in_f32 = folder:json(STEP .. "--batch-size 1 --dtype f32 --format json")
    assert.equal("cuDNN has no f32 attention", in_f32.run.attention_reason)
    assert.is_nil(t.read(folder:path(".err")):match("warning"))
  end)

  it("does not distrust fused attention over the rounding of a few rows", function()
    folder:script(
      "s.lua",
      [[
for keys = 2, 9 do
  for channels = 8, 32, 8 do
    for _, queries in ipairs({ 1, 2 }) do
      local x = gh.ones({ 2, 1, keys, channels }, { dtype = "bf16", requires_grad = true })
      x:slice(2, 0, queries):attention(x, x, { causal = true }):sum():backward()
    end
  end
end]]
    )
    folder:ok("FAKE_CUDA=compute_capability=100 gpuhost run s.lua --attention fused")
  end)

  it("keeps from cuDNN only the gradients that it can turn into NaN on Hopper", function()
    folder:script(
      "s.lua",
      [[
local opts = gh.options({ queries = { default = 2 }, keys = { default = 64 }, causal = { default = false } })
local options = { dtype = "bf16", requires_grad = true }
local q, k = gh.full({ 1, 1, opts.queries, 64 }, 4, options), gh.full({ 1, 1, opts.keys, 64 }, -4, options)
q:attention(k, gh.ones_like(k), { causal = opts.causal }):sum():backward()
gh.metric("nans", q.grad:ne(q.grad):sum():item() + k.grad:ne(k.grad):sum():item())]]
    )
    for options, reason in pairs({
      ["--keys 64"] = "odd multiple of 64 keys",
      ["--keys 192"] = "odd multiple of 64 keys",
      ["--keys 128 --queries 1 --causal"] = "a single query",
      ["--keys 128"] = false,
      ["--keys 192 --causal"] = false,
    }) do
      local report = folder:json("gpuhost run s.lua --format json " .. options)
      local run = report.run
      assert.equal(0, report.metrics.nans, options)
      assert.equal(reason and "fused and matmul" or "fused", run.attention, options)
      t.contains(run.attention_reason or "", reason or "")
    end
    local on_ampere = folder:json("FAKE_CUDA=compute_capability=80 gpuhost run s.lua --format json")
    assert.same({ "fused", 0 }, { on_ampere.run.attention, on_ampere.metrics.nans })
  end)

  it("never loads CUPTI with --steps 0, eager or as a graph", function()
    local function loads_cupti(options)
      return folder:ok("LD_DEBUG=files" .. STEP .. "--batch-size 1 " .. options).err:find("libcupti", 1, true) ~= nil
    end
    assert.same({ false, false }, { loads_cupti("--steps 0"), loads_cupti("--steps 0 --graph") })
    assert.is_true(loads_cupti("--graph"))
  end)

  it("gets the same products where cuBLASLt has no algorithm, or none with a bias", function()
    -- slow_checks.sh runs all the self-test's products this way.
    folder:script(
      "s.lua",
      [[
for _, dtype in ipairs({ "f32", "bf16", "f16" }) do
  local results = {}
  for i, device in ipairs({ "cpu", "cuda" }) do
    gh.manual_seed(1)
    local function small(...)
      return gh.randint(-2, 3, { ... }, { device = device }):to(dtype):requires_grad_()
    end
    local x, weight, bias, other = small(2, 17, 19), small(33, 19), small(33), small(2, 17, 5)
    local y, z = x:linear(weight, bias), x:transpose(1, 2):matmul(other);
    (y:sum() + z:sum()):backward()
    results[i] = { y, z, x.grad, weight.grad, bias.grad, other.grad }
  end
  for i, expected in ipairs(results[1]) do
    assert(results[2][i]:to("cpu"):eq(expected):min():item(), dtype .. " " .. i)
  end
end]]
    )
    folder:ok("FAKE_CUDA=lt_refuses gpuhost run s.lua && FAKE_CUDA=lt_refuses_bias gpuhost run s.lua")
    local file = folder:record(
      "gh.profile(gh.ops.matmul, gh.ones({ 256, 128 }), gh.ones({ 128, 256 }))",
      "",
      "FAKE_CUDA=lt_refuses"
    )
    assert.same({ "gh_product" }, t.column(file, "SELECT name FROM kernels"))
    t.contains(t.read(folder:path(".err")), "warning: a product ran in the slow kernel gh_product: cuBLASLt answers")
  end)

  it("says so when a small product is refused, and spreads its long sums over many blocks", function()
    local file = folder:record(
      [[
local function whole(...) return gh.randint(-3, 4, { ... }):to("f32") end
local a, b, bias, added = whole(2, 4099), whole(24, 4099), whole(24), whole(2, 24)
local product = gh.profile(gh.ops.linear, a, b, bias, { add = added })
local expected = a:to("cpu"):linear(b:to("cpu")) + bias:to("cpu") + added:to("cpu")
assert(product:to("cpu"):eq(expected):min():item())]],
      "",
      "FAKE_CUDA=lt_refuses"
    )
    t.contains(t.read(folder:path(".err")), "f32 matrices of 2 x 4099 by 4099 x 24")
    assert.same(
      { "[64,1,1]", "[2,1,1]" },
      t.column(file, "SELECT grid FROM kernels WHERE name = 'gh_product' ORDER BY start_ns")
    )
  end)

  it("gives cuBLASLt a batch that no grid axis holds in parts", function()
    local file = folder:record([[
local a, b = gh.randint(-9, 9, { 65537, 1, 2 }):to("f32"), gh.randint(-9, 9, { 65537, 2, 2 }):to("f32")
local product
gh.profile(function() product = a:matmul(b) end)
assert(product:to("cpu"):eq(a:to("cpu"):matmul(b:to("cpu"))):min():item())]])
    assert.same({ 2 }, t.column(file, "SELECT count(*) FROM kernels WHERE name <> 'gh_product'"))
  end)

  it("rounds f32 products to TF32 only when asked", function()
    folder:script("s.lua", 'gh.metric("excess", gh.full({ 1, 1 }, 1 + 2 ^ -15):matmul(gh.ones({ 1, 1 })):item() - 1)')
    assert.equal(2 ^ -15, folder:json("gpuhost run s.lua --format json").metrics.excess)
    local report = folder:json("gpuhost run s.lua --format json --tf32")
    assert.same({ 0, "on" }, { report.metrics.excess, report.run.tf32 })
  end)
end)
