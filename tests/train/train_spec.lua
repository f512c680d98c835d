local ffi = require("ffi")
local gh = require("gpuhost")
local shell_word = require("gpuhost.base.text").shell_word
local t = require("tests.support")

local RUN = "gpuhost run train.lua --threads 1 --peak-tflops 0.5 -o run.sqlite --force "
local SMALL = "--depth 1 --aspect-ratio 32 --head-dim 16 --seq-len 16 --batch-size 4 --sample-tokens 8 "
local TRAIN = RUN .. SMALL

describe("train.lua", function()
  local folder = t.folder()
  teardown(function()
    folder:remove()
  end)

  local function rows(query)
    local file = gh.open(folder:path("run.sqlite"))
    local found = file:sql(query)
    file:close()
    return found
  end

  -- The latest run's values, by step.
  local function series(name)
    local values = {}
    for _, row in ipairs(rows(("SELECT step, value FROM metrics WHERE name = '%s'"):format(name))) do
      values[row.step or -1] = row.value
    end
    return values
  end

  local function fails(code, command, ...)
    local result = folder:shell(command)
    assert.equal(code, result.code, result.out .. result.err)
    for _, expected in ipairs({ ... }) do
      t.contains(result.err, expected)
    end
  end

  local function token_file(name, ids, magic, claimed)
    local header = ffi.new("int32_t[256]", { magic or 20240520, 1, claimed or #ids })
    folder:write(name, ffi.string(header, 1024) .. ffi.string(ffi.new("uint16_t[?]", #ids, ids), 2 * #ids))
  end

  local function cycle(count)
    local ids = {}
    for i = 1, count do
      ids[i] = i * i % 31
    end
    return ids
  end

  local function frequency_loss()
    local text, counts, loss = require("gpuhost.train.sample_text")(), {}, 0
    for i = 1, #text do
      counts[text:byte(i)] = (counts[text:byte(i)] or 0) + 1
    end
    for _, count in pairs(counts) do
      loss = loss - count / #text * math.log(count / #text)
    end
    return loss
  end

  for _, model in ipairs({ "nanochat", "gpt2" }) do
    it("teaches " .. model .. " the built-in text, and shows and stores how it went", function()
      local result = folder:ok(TRAIN .. "--steps 150 --lr 0.005 --batch-size 16 --no-report --model " .. model)
      assert.is_true(series("val_loss")[-1] > 5.4 and series("val_loss")[149] < 0.8 * frequency_loss(), result.out)
      assert.matches("\nstep 149  loss %d%.%d+ .* steps/s .* tokens/s  MFU %d", result.err)
      assert.matches("\n  | .*\n150 steps in [%d.]+ seconds, [%d.]+ steps/s\n$", result.out)
      local flops = result.out:match("([%d,]+) FLOPs a token"):gsub(",", "")
      local steps_per_s, tokens_per_s, mfu = series("steps_per_s"), series("tokens_per_s"), series("mfu")
      for step = 0, 149 do
        local expected = { 256 * steps_per_s[step], flops * tokens_per_s[step] / 0.5e12 }
        t.all_close({ tokens_per_s[step], mfu[step] }, expected, { rtol = 1e-9 })
      end
      assert.equal(series("step_peak_bytes")[1], series("step_peak_bytes")[149])
    end)

    it("resumes " .. model .. " with the same losses and samples, with and without a graph", function()
      token_file("cycle.bin", cycle(600)) -- An epoch ends before the checkpoint, and another after it.
      local options = TRAIN .. "--data cycle.bin --tokenizer bytes --grad-accum 2 --sample-every 3 --model " .. model
      options = options .. " --schedule cosine --warmup-steps 2 --decay-steps 9"
      local sample = folder:ok(options .. " --steps 10").out:match("sample after 10 steps.-\n10 steps")
      local losses, val_loss = series("loss"), series("val_loss")[9]
      for _, modes in ipairs({ { "", "--graph" }, { "--graph", "" } }) do
        folder:ok(options .. " --steps 6 --checkpoint saved/ " .. modes[1])
        assert.same({ [0] = losses[0], unpack(losses, 1, 5) }, series("loss"))
        local rest = RUN .. "--resume saved --steps 10 --seed 1 --sample-every 3 --sample-tokens 8 " .. modes[2]
        t.contains(folder:ok(rest).out, (sample:gsub("10 steps$", "4 steps")))
        assert.same({ [6] = losses[6], [7] = losses[7], [8] = losses[8], [9] = losses[9] }, series("loss"))
        assert.equal(val_loss, series("val_loss")[9])
      end
    end)
  end

  it("accumulates to the gradient of a larger batch, and clips it", function()
    local function run(options)
      folder:ok(TRAIN .. "--model gpt2 --steps 4 --eval-batches 0 " .. options)
      return { series("loss")[0], series("loss")[3], series("grad_norm")[0] }
    end
    local whole = run("--batch-size 6")
    t.all_close(run("--batch-size 2 --grad-accum 3"), whole, { rtol = 1e-5 })
    local frozen = run("--batch-size 6 --grad-clip 1e-12")
    assert.is_true(frozen[3] == whole[3] and frozen[2] > whole[2] + 0.01)
  end)

  it("starts from GPT-2's weights, and its checkpoints serve as those", function()
    token_file("cycle.bin", cycle(600))
    local options = RUN .. "--data cycle.bin --batch-size 2 --init "
    folder:ok(options .. shell_word(t.absolute("tests/fixtures/gpt2.safetensors")) .. " --steps 3 --checkpoint tuned")
    local val_loss = series("val_loss")[2]
    folder:ok(options .. "tuned --steps 0")
    assert.same({ [-1] = val_loss }, series("val_loss"))
    local tensors, metadata = gh.load(folder:path("tuned"))
    tensors["ln_f.bias"]:fill_(0 / 0)
    gh.save(folder:path("poisoned"), tensors, metadata)
    fails(1, options .. "poisoned", "before step 0: the validation loss is NaN: the weights of 'poisoned'")
    fails(1, options .. "poisoned --val-share 0", ": step 0: the loss is NaN: the weights of 'poisoned'")
    fails(2, options .. "tuned --seq-len 21", "'tuned' has only 20 positions")
    fails(2, options .. "tuned --depth 3", "--depth does not go with --init")
  end)

  it("ends with its closing line when the profiling hooks stop it, and names a graph's operators", function()
    local out = folder:ok(TRAIN .. "--graph --profile-start 3 --profile-stop 4 --profile-exit 5").out
    t.contains(out, "\n6 steps in ")
    assert.same(
      { { name = "step 3" }, { name = "step 4" } },
      rows("SELECT name FROM ranges WHERE name LIKE 'step %' ORDER BY start_ns")
    )
    assert.same({ { count = 2 } }, rows("SELECT count(*) AS count FROM ops WHERE name = 'cross_entropy'"))
  end)

  it("names a checkpoint that does not fit, and its tensor", function()
    for model, weight in pairs({ nanochat = "lm_head.weight", gpt2 = "h.0.mlp.c_fc.weight" }) do
      folder:ok(TRAIN .. "--steps 2 --checkpoint good --model " .. model)
      for _, name in ipairs({ weight, "optimizer." .. weight .. ".exp_avg" }) do
        local tensors, metadata = gh.load(folder:path("good"))
        tensors[name] = tensors[name]:t()
        gh.save(folder:path("bad"), tensors, metadata)
        fails(1, RUN .. "--resume bad", ("'bad' has '%s' in shape"):format(name))
        tensors[name] = nil
        gh.save(folder:path("bad"), tensors, metadata)
        fails(1, RUN .. "--resume bad", ("'bad' has no tensor '%s'"):format(name))
      end
    end
    local tensors, metadata = gh.load(folder:path("good"))
    metadata.settings = metadata.settings:gsub('"batch_size": ?4', '"batch_size": 0')
    gh.save(folder:path("bad"), tensors, metadata)
    fails(1, RUN .. "--resume bad", "'bad' has an unusable setting: --batch-size is 0")
    gh.save(folder:path("bad"), tensors)
    fails(1, RUN .. "--resume bad", "'bad' holds no training state")
    folder:write("bad", t.read(folder:path("good")):sub(1, -2))
    fails(1, RUN .. "--resume bad", "cannot load 'bad': it is cut off")
    fails(2, RUN .. "--resume good --depth 2", "--depth cannot change on resuming: in 'good' it is 1")
    fails(2, RUN .. "--resume good --steps 1", "'good' has done 2")
    t.contains(folder:ok(RUN .. "--resume good --lr 0.5").err, "warning: --lr was ")
  end)

  it("keeps an earlier checkpoint from another run, a failed write and a NaN", function()
    local unforced = "gpuhost run train.lua --threads 1 --peak-tflops 1 --model gpt2 " .. SMALL
    folder:ok(unforced .. "--steps 2 --checkpoint kept")
    local before = t.read(folder:path("kept"))
    fails(1, unforced .. "--checkpoint kept", "the checkpoint 'kept' exists")
    local again = unforced .. "--resume kept --checkpoint ./kept --steps 9 "
    fails(1, "ulimit -f 1100; " .. again, "cannot save './kept'") -- Room for the run file, but not the checkpoint.
    fails(
      1,
      again .. "--lr 1e39 --warmup-steps 0 --checkpoint-every 1 --eval-batches 0",
      "step 2 left '",
      "not written"
    )
    for _, mode in ipairs({ "", "--graph" }) do
      fails(1, again .. "--lr 1e30 " .. mode, "step 3: the loss is NaN: training has diverged")
    end
    assert.is_true(before == t.read(folder:path("kept")))
    assert.equal("", folder:shell("ls | grep partial").out)
  end)

  it("names data that it cannot use", function()
    local ids = cycle(600)
    token_file("magic.bin", ids, 12345)
    token_file("length.bin", ids, nil, 601)
    token_file("short.bin", cycle(64))
    ids[600] = 60000
    token_file("beyond.bin", ids)
    folder:write("short.txt", "To be")
    for name, cause in pairs({
      ["magic.bin"] = "magic",
      ["length.bin"] = "601",
      ["short.bin"] = "too little data",
      ["short.txt"] = "too little data",
      ["beyond.bin"] = "token 60000",
      ["missing.txt"] = "there is no file",
    }) do
      fails(1, TRAIN .. "--vocab-size 256 --data " .. name, "'" .. name .. "'", cause)
    end
    fails(1, TRAIN .. "--data short.txt --data short.bin", "'short.bin' is a token file, but 'short.txt' is text")
  end)
end)
