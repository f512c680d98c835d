local ffi = require("ffi")
local generate = require("gpuhost.models.generate")
local gh = require("gpuhost")
local gpt2 = require("gpuhost.models.gpt2")
local t = require("tests.support")

describe("GPT-2", function()
  local folder, FIXTURE = t.folder(), "tests/fixtures/gpt2.safetensors"
  teardown(function()
    folder:remove()
  end)
  local reference, fixture_model = gh.load(FIXTURE), gpt2.load(FIXTURE)
  local CONFIG = '{"n_head": 3, "layer_norm_epsilon": 0.001, "n_inner": null}'

  local function expect_logits(model, atol)
    t.all_close(gh.no_grad(model, reference.tokens), reference.logits, { atol = atol or 1e-4 })
  end

  -- A Hugging Face folder with the fixture's weights, after `change`.
  local function write_folder(change, config)
    local tensors = {}
    for name in fixture_model:named_parameters() do
      tensors["transformer." .. name] = reference[name]
    end
    change(tensors)
    gh.save(folder:path("model.safetensors"), tensors)
    folder:write("config.json", config or CONFIG)
    return folder.root
  end

  local function unchanged() end

  it("has the released model's parameters and FLOPs", function()
    local config = gpt2.config({ n_layer = 1, n_head = 2, n_embd = 8, vocab_size = 11, n_positions = 5 })
    assert.equal(
      11 * 8 + 5 * 8 + 12 * 64 + 13 * 8 + 2 * 8,
      require("gpuhost.models").count_parameters(gpt2.Model(config))
    )
    assert.equal(6 * (12 * 12 * 768 ^ 2 + 50257 * 768) + 12 * 12 * 768 * 1024, gpt2.flops_per_token(gpt2.config()))
  end)

  it("loads a file or a folder, with or without the prefix, in any floating type", function()
    expect_logits(fixture_model)
    expect_logits(gpt2.load(write_folder(unchanged) .. "/"))
    expect_logits(gpt2.load(folder:path("model.safetensors")))
    for dtype, atol in pairs({ bf16 = 0.05, f16 = 0.005 }) do
      local model = gpt2.load(write_folder(function(tensors)
        for name, value in pairs(tensors) do
          tensors[name] = value:to(dtype)
        end
        tensors["lm_head.weight"], tensors["transformer.wte.weight"] = tensors["transformer.wte.weight"], nil
      end))
      expect_logits(model, atol)
    end
  end)

  it("skips masks, even of a type that gpuhost lacks", function()
    write_folder(function(tensors)
      tensors["transformer.h.0.attn.bias"] = gh.ones({ 1, 1, 4, 4 }, { dtype = "bool" })
      tensors["transformer.h.1.attn.masked_bias"] = gh.ones({})
    end)
    local contents, count = t.read(folder:path("model.safetensors")):gsub('"BOOL"', '"U8"  ', 1)
    assert.equal(1, count)
    expect_logits(gpt2.load(folder:write("model.safetensors", contents)))
  end)

  for expected, case in pairs({
    ["has no tensor 'h.1.mlp.c_fc.bias'"] = { "h.1.mlp.c_fc.bias" },
    ["has no tensor 'wpe.weight'"] = { "wpe.weight" },
    ["has 'h.0.attn.c_attn.weight' in shape [72, 24], and the model needs [24, 72]"] = {
      "h.0.attn.c_attn.weight",
      gh.zeros({ 72, 24 }),
    },
    ["has 'ln_f.bias' as i32"] = { "ln_f.bias", gh.zeros({ 24 }, { dtype = "i32" }) },
    ["has a tensor 'h.0.crossattention.bias'"] = { "h.0.crossattention.bias", gh.zeros({ 1 }) },
    ["does not say how many heads"] = { config = "{}" },
    ["has tensors for 2 layers, but n_layer is 3"] = { config = '{"n_head": 3, "n_layer": 3}' },
    ["has a tensor 'h.1."] = { config = '{"n_head": 3, "n_layer": 1}' },
    ["has 'wte.weight' in shape [37, 24], but vocab_size is 38"] = { config = '{"n_head": 3, "vocab_size": 38}' },
  }) do
    it("refuses a file that " .. expected, function()
      write_folder(function(tensors)
        tensors["transformer." .. (case[1] or "")] = case[2]
      end, case.config)
      t.raises("model.safetensors' " .. expected, function()
        gpt2.load(folder.root)
      end)
    end)
  end

  it("refuses the configuration of another model", function()
    for config, expected in pairs({
      ['{"n_head": 3, "activation_function": "gelu"}'] = "config.json' has activation_function = gelu",
      ['{"n_head": 3, "tie_word_embeddings": false}'] = "config.json' has tie_word_embeddings = false",
      ['{"n_head": 5}'] = "model.safetensors': n_head must be a divisor of the width, 24",
      ["[]"] = "config.json': it is not a JSON object",
    }) do
      t.raises(expected, function()
        gpt2.load(write_folder(unchanged, config))
      end)
    end
  end)

  local function llmc_bytes(version)
    local parts = { reference["wte.weight"], gh.zeros({ 128 - 37, 24 }), reference["wpe.weight"] }
    for part in ("ln_1 attn.c_attn attn.c_proj ln_2 mlp.c_fc mlp.c_proj"):gmatch("%S+") do
      for _, name in ipairs({ "h.0.%s.weight", "h.1.%s.weight", "h.0.%s.bias", "h.1.%s.bias" }) do
        parts[#parts + 1] = reference[name:format(part)]:t()
      end
    end
    local values = t.numbers({ parts[1]:tolist() })
    for i = 2, #parts + 2 do
      for _, value in ipairs(t.numbers(parts[i] or reference[i == #parts + 1 and "ln_f.weight" or "ln_f.bias"])) do
        values[#values + 1] = value
      end
    end
    local body = ffi.string(ffi.new("float[?]", #values, values), 4 * #values)
    local header = ffi.new("int32_t[256]", { 20240326, version, 20, 37, 2, 3, 24, 128 })
    return ffi.string(header, 1024) .. (version == 5 and body:gsub("..(..)", "%1") or body)
  end

  it("loads llm.c's checkpoints", function()
    for version, rtol in pairs({ [3] = 0, [5] = 2 ^ -7 }) do
      local model = gpt2.load(folder:write("weights", llmc_bytes(version)))
      assert.equal(3, model.config.n_head)
      for name, parameter in model:named_parameters() do
        t.all_close(parameter, reference[name], { rtol = rtol }, name)
      end
    end
  end)

  it("refuses a damaged one", function()
    local good = llmc_bytes(3)
    for expected, contents in pairs({
      [("it has %d bytes, but the sizes in its header need %d"):format(#good - 4, #good)] = good:sub(1, -5),
      ["its version is 4"] = llmc_bytes(4),
      ["its magic number is 0"] = ("\0"):rep(2000),
      ["it is cut off in its header"] = good:sub(1, 100),
      ["its header gives impossible sizes"] = good:sub(1, 8) .. "\255\255\255\255" .. good:sub(13),
      ["it is a PyTorch pickle"] = "PK\3\4" .. good,
    }) do
      t.raises("model.bin': " .. expected, function()
        gpt2.load(folder:write("model.bin", contents))
      end)
    end
  end)

  it("refuses a target among the padded logits, and too long a row", function()
    t.raises("37", function()
      fixture_model(reference.tokens, gh.full_like(reference.tokens, 37)):item()
    end)
    t.raises("gpt2 takes tokens of shape [batch, 1 to 20], got [1, 21]", function()
      fixture_model(gh.zeros({ 1, 21 }, { dtype = "i32" }))
    end)
  end)

  it("writes the likeliest tokens, also past its last position", function()
    local ids = reference.tokens:select(0, 0):tolist()
    local written = generate(fixture_model, ids, 5, { temperature = 0 })
    for _, id in ipairs(written) do
      local row = gh.tensor({ ids }, { dtype = "i32" }):slice(1, -20)
      assert.equal(gh.no_grad(fixture_model, row):select(1, -1):argmax():item(), id)
      ids[#ids + 1] = id
    end
  end)
end)

describe("sampling", function()
  it("draws by the softmax of the top k at a temperature", function()
    local Fixed = gh.nn.module("Fixed")
    function Fixed:init()
      self.config, self.logits = { sequence_len = 1 }, gh.tensor({ { { 0.9, 0.1, 0.3, 0.05, 99 } } }):log()
    end
    function Fixed:forward()
      return self.logits
    end
    gh.manual_seed(1)
    local shares = { 0, 0, 0, 0, 0 }
    for _, id in ipairs(generate(Fixed(), { 0 }, 200, { temperature = 2, top_k = 2, vocab_size = 4 })) do
      shares[id + 1] = shares[id + 1] + 1 / 200
    end
    assert.same({ 0, 0, 0 }, { shares[2], shares[4], shares[5] })
    assert.near(0.9 ^ 0.5 / (0.9 ^ 0.5 + 0.3 ^ 0.5), shares[1], 0.07)
  end)
end)
