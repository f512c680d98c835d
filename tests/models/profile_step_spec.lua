local gh = require("gpuhost")
local t = require("tests.support")

local SMALL = "gpuhost run profile_step.lua --depth 3 --seq-len 16 --head-dim 16 --aspect-ratio 8 --vocab-size 100 "

describe("profile_step.lua", function()
  local folder, reports = t.folder(), {}
  teardown(function()
    folder:remove()
  end)
  setup(function()
    for _, phase in ipairs({ "all", "fwd", "bwd", "opt" }) do
      reports[phase] = folder:json(SMALL .. ("--phase %s --format json -o %s.sqlite"):format(phase, phase))
    end
  end)

  it("captures each operator in exactly one phase", function()
    local phase_of = {}
    for phase, range in pairs({ fwd = "forward", bwd = "backward", opt = "optimizer" }) do
      for _, row in ipairs(reports[phase].rows) do
        assert.is_nil(phase_of[row.name], row.name)
        assert.equal(phase == "bwd", row.name:match("_backward$") ~= nil or row.name:match("_grad$") ~= nil, row.name)
        phase_of[row.name] = phase
        assert.equal(row.calls, t.by_name(reports.all.rows)[row.name].calls)
      end
      local roots = gh.open(folder:path(phase .. ".sqlite")):sql("SELECT name FROM ranges WHERE parent_id IS NULL")
      assert.same({ { name = "step 3" }, { name = range } }, roots)
    end
    assert.same(
      { "fwd", "bwd", "opt", "opt" },
      { phase_of.linear, phase_of.linear_backward, phase_of.adamw_step, phase_of.muon_update }
    )
  end)

  it("only times with --steps 0, and gives the loss of each step", function()
    local timed = folder:json(SMALL .. "--steps 0 --warmup 4 --format json -o timed.sqlite")
    assert.same({ reports.all.metrics.loss, true }, { timed.metrics.loss, timed.metrics.step_ms > 0 })
    local counts = "SELECT count(*) FROM captures UNION ALL SELECT count(*) FROM metrics WHERE name = 'loss'"
    assert.same({ 0, 4 }, t.column(gh.open(folder:path("timed.sqlite")), counts))
    assert.equal(2, folder:shell(SMALL .. "--steps 0 --warmup 0").code)
  end)

  it("shows each layer's backward time, and the forward line behind it", function()
    local ranges = t.by_name(folder:json("gpuhost report bwd.sqlite --by range --format json").rows, "path")
    for i = 0, 2 do
      local layer, part =
        ranges["backward/nanochat/transformer.h." .. i], ranges["backward/nanochat/transformer.h." .. i .. "/mlp/c_fc"]
      assert.is_true(layer.calls == 1 and layer.total_device_ns > part.total_device_ns and part.total_device_ns > 0)
    end
    local lines = folder:json("gpuhost report bwd.sqlite --by line --match attention_backward --format json").rows
    assert.equal(1, #lines)
    assert.matches("^gpuhost/models/nanochat%.lua:%d+$", lines[1].name)
    t.contains(lines[1].text, "gh.ops.attention(")
  end)

  it("gives shares and self times that add up, in every grouping", function()
    for _, by in ipairs({ "op", "shape", "kernel", "range", "line" }) do
      local report = folder:json("gpuhost report all.sqlite --format json --by " .. by)
      assert.equal(report.totals.kernel_ns, t.sum(report.rows, "self_device_ns"), by)
      assert.near(1, t.sum(report.rows, "self_device_share"), 1e-9)
      assert.near(by == "kernel" and 0 or 1, t.sum(report.rows, "self_host_share"), 1e-9)
      assert.is_true(t.sum(report.rows, "self_host_ns") <= report.totals.wall_ns)
    end
  end)

  it("counts twice the forward's FLOPs for a linear layer's backward, which points at it", function()
    local pairs_of = gh.open(folder:path("all.sqlite")):sql([[
      SELECT b.flops AS backward, f.flops AS forward, b.source = f.source AND b.shapes = f.shapes AS matches
      FROM ops AS b JOIN ops AS f ON f.id = b.forward_id WHERE b.name = 'linear_backward']])
    assert.equal(3 * 6 + 2 + 2, #pairs_of)
    for _, pair in ipairs(pairs_of) do
      assert.same({ 2 * pair.forward, 1 }, { pair.backward, pair.matches })
    end
    assert.equal(2 * 32 * 32 * 128, pairs_of[1].forward)
  end)

  it("has the same peak memory in every step, in both types", function()
    for _, dtype in ipairs({ "f32", "bf16" }) do
      folder:ok(SMALL .. "--warmup 1 --steps 9 --force -o steps.sqlite --dtype " .. dtype)
      local file = gh.open(folder:path("steps.sqlite"))
      local peaks =
        file:sql("SELECT count(*) AS steps, min(peak_bytes) AS low, max(peak_bytes) AS high FROM captures")[1]
      assert.same({ 9, peaks.low, peaks.low }, { peaks.steps, peaks.high, file:report().metrics.step_peak_bytes })
      file:close()
    end
  end)

  it("stores its metrics and the options that it used", function()
    local metrics, options = reports.bwd.metrics, reports.bwd.run.options
    assert.equal(3 * 12 * 32 ^ 2 + 12 * 2 * 2 + 2 * 128 * 32 + 2 * 128 * 32 + 2 * 3 + 26, metrics.parameters)
    assert.near(32 * 1000 / metrics.step_ms, metrics.tokens_per_s, 1e-6)
    assert.same({ 2, "f32", "bwd" }, { options.batch_size, options.dtype, options.phase })
    assert.equal(reports.all.metrics.loss, metrics.loss)
    assert.are_not.equal(metrics.loss, folder:json(SMALL .. "--seed 1 --format json").metrics.loss)

    local first = folder:json(SMALL .. "--warmup 0 --format json").metrics
    assert.near(math.log(100), first.loss, 0.01)
    assert.is_nil(first.step_ms)
  end)

  it("profiles GPT-2, with the same loss from graphs", function()
    local report = folder:json(SMALL .. "--model gpt2 --by range --format json")
    assert.equal((100 + 1024) * 32 + 3 * (12 * 32 ^ 2 + 13 * 32) + 2 * 32, report.metrics.parameters)
    assert.is_true(t.by_name(report.rows, "path")["backward/gpt2/h.2/attn/c_attn"].total_device_ns > 0)
    assert.equal(report.metrics.loss, folder:json(SMALL .. "--model gpt2 --graph --format json").metrics.loss)
  end)

  it("profiles the Llama that a config.json describes, also in a dry run of a GPU", function()
    folder:write(
      "config.json",
      [[{"model_type": "llama", "hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2,
        "num_hidden_layers": 2, "vocab_size": 50, "max_position_embeddings": 32}]]
    )
    local command = "gpuhost run profile_step.lua --format json --weights config.json "
    local report = folder:json(command)
    assert.equal(2 * 50 * 16 + 2 * (4 * 16 ^ 2 + 3 * 16 * 24) + 5 * 16, report.metrics.parameters)
    assert.same({ "llama", 32 }, { report.run.options.model, report.run.options.seq_len })
    assert.is_true(report.metrics.loss < math.log(50) + 0.1)
    assert.is_true(folder:json(command .. "--dry-run --gpu h200").totals.fits)
  end)

  it("refuses options that the model would ignore", function()
    for options, message in pairs({
      ["--model resnet18 --seq-len 8"] = "--seq-len does not apply to resnet18",
      ["--image-size 8"] = "--image-size does not apply to nanochat",
      ["--model gpt2 --weights . --depth 1"] = "--depth does not apply to a model from --weights",
      ["--model llama"] = "--model llama needs --weights",
    }) do
      local result = folder:shell("gpuhost run profile_step.lua " .. options)
      assert.equal(2, result.code)
      t.contains(result.err, message)
    end
  end)

  it("prints its table", function()
    local out = folder:ok(SMALL .. "--phase bwd").out
    for _, expected in ipairs({
      "Self device %",
      "GFLOP/s",
      "linear_backward",
      "peak memory",
      "step_ms = ",
      "gpuhost-runs/",
    }) do
      t.contains(out, expected)
    end
  end)
end)

describe("a nanochat step", function()
  it("asks the system for nothing after the first, and leaves nothing behind", function()
    local nanochat = require("gpuhost.models.nanochat")
    local config = nanochat.config({ n_layer = 2, n_head = 2, head_dim = 32, vocab_size = 9000, sequence_len = 64 })
    local before = gh.memory().allocated_bytes
    local model, tokens = nanochat.Model(config), gh.randint(9000, { 2, 64 })
    local rates = { unembedding_lr = 0.01, embedding_lr = 0.01, scalar_lr = 0.01, matrix_lr = 0.01, weight_decay = 0.1 }
    local optimizer, after = nanochat.optimizer(model, rates), {}
    for step = 1, 4 do
      collectgarbage()
      gh.reset_peak_memory()
      gh.scope(function()
        model(tokens, tokens):backward()
        optimizer:step()
        optimizer:zero_grad()
      end)
      local memory = gh.memory()
      after[step] = { memory.system_allocations, memory.allocated_bytes, memory.peak_bytes }
    end
    assert.same(after[1], after[4])
    assert.is_true(nanochat.least_training_bytes(config, 2) <= after[4][3] - before)
  end)
end)
