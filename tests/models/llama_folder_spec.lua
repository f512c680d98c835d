local gh = require("gpuhost")
local json = require("dkjson")
local llama = require("gpuhost.models.llama")
local t = require("tests.support")

describe("a Llama's folder", function()
  local folder, path
  before_each(function()
    folder = t.folder()
    path = folder:path("model")
  end)
  after_each(function()
    folder:remove()
  end)

  local function copy(name, changes)
    folder:ok(("rm -rf model && cp -r '%s' model"):format(t.absolute("tests/fixtures/llama/" .. name)))
    local settings = json.decode(t.read(path .. "/config.json"), 1, json.null)
    for key, value in pairs(changes or {}) do
      settings[key] = value
    end
    folder:write("model/config.json", json.encode(settings))
  end

  local function rewrite(change)
    local tensors = gh.load(path .. "/model.safetensors")
    gh.save(path .. "/model.safetensors", change(tensors) or tensors)
  end

  local function refused(message)
    local ok, problem = pcall(llama.load, path)
    assert.is_false(ok, message)
    t.contains(tostring(problem), message)
  end

  local function assert_gives_logits_of(name)
    local expected = gh.load("tests/fixtures/llama/" .. name .. ".safetensors")
    t.all_close(gh.no_grad(llama.load(path .. "/"), expected.tokens), expected.logits, { atol = 5e-5 })
  end

  it("is refused, by the setting's name, if it asks for another model", function()
    for message, changes in pairs({
      ['model_type = "mixtral"; gpuhost.models.llama has llama, mistral, qwen2, qwen3'] = { model_type = "mixtral" },
      ["has no model_type"] = { model_type = json.null },
      ['hidden_act = "gelu"'] = { hidden_act = "gelu" },
      ['rope_scaling of the type "yarn"'] = { rope_scaling = { type = "yarn", factor = 4 } },
      ['rope_parameters of the type "linear"'] = { rope_parameters = { rope_type = "linear", factor = 2 } },
      ["has no low_freq_factor"] = { rope_scaling = { rope_type = "llama3", factor = 2 } },
      ["partial_rotary_factor = 0.5"] = { partial_rotary_factor = 0.5 },
      ['quantization_config = {"quant_method"'] = { quantization_config = { quant_method = "awq" } },
      ["Qwen3ForSequenceClassification"] = { architectures = { "Qwen3ForSequenceClassification" } },
      ["layer_types"] = { layer_types = { "full_attention", "linear_attention" } },
      ["num_key_value_heads = 3; it must divide the 4"] = { num_key_value_heads = 3 },
      ['hidden_size = "16"; it must be a positive integer'] = { hidden_size = "16" },
      ["in shape [16, 24], where config.json gives [16, 32]"] = { intermediate_size = 32 },
      ["has no tensor 'model.layers.0.self_attn.k_proj.bias'"] = { attention_bias = true },
      ["k_norm.weight', for which config.json gives the model no place"] = { model_type = "llama" },
      ["has an 'lm_head.weight' of its own"] = { tie_word_embeddings = true },
    }) do
      copy("qwen3", changes)
      refused(message)
    end
  end)

  it("is refused if a part is missing or cut off, and never passes for a config alone", function()
    for command, message in pairs({
      ["rm model-00002*"] = "the shard 'model-00002-of-00002.safetensors', which its index names, is missing",
      ["truncate -s -9 model-00001*"] = "model-00001-of-00002.safetensors': it is cut off in tensor",
      ["rm *.index.json"] = "it has 'model-00001-of-00002.safetensors', but no model.safetensors",
      ["rm model* && touch pytorch_model.bin"] = "it has 'pytorch_model.bin'",
      ["rm model* && ln -s nowhere model.safetensors"] = "'model.safetensors' is a link to a file that is not there",
      ["truncate -s 100 *.index.json"] = "model.safetensors.index.json:",
      ["truncate -s 100 config.json"] = "config.json:1:",
      ["rm config.json"] = "config.json': there is no such file",
    }) do
      copy("mistral")
      folder:ok("cd model && " .. command)
      refused(message)
    end
  end)

  it("may name its tensors without the prefix, and hold a tied table twice or under either name", function()
    copy("llama3")
    rewrite(function(tensors)
      local renamed = { ["lm_head.weight"] = tensors["model.embed_tokens.weight"] }
      for name, value in pairs(tensors) do
        renamed[name:gsub("^model%.", "")] = value:to("f32")
      end
      renamed["layers.0.self_attn.rotary_emb.inv_freq"] = gh.ones({ 4 })
      return renamed
    end)
    assert_gives_logits_of("llama3")
    rewrite(function(tensors)
      tensors["embed_tokens.weight"] = nil
    end)
    assert_gives_logits_of("llama3")
  end)

  it("tells a sliding window of null from one that is left out", function()
    local settings = { model_type = "mistral", num_hidden_layers = 1, num_attention_heads = 8 }
    settings.hidden_size, settings.intermediate_size, settings.vocab_size = 16, 16, 16
    assert.equal(4095, llama.config(settings).windows[0])
    copy("mistral", { sliding_window = json.null })
    assert.same({}, llama.config(path).windows)
  end)

  it("gives random weights from a config.json alone", function()
    copy("qwen2")
    local model = llama.load(path .. "/config.json")
    assert.same({ true, false }, { model.has_random_weights, llama.load(path).has_random_weights })
    local tokens = gh.randint(40, { 2, 9 })
    assert.near(math.log(40), model(tokens, tokens):item(), 0.1)
  end)
end)
