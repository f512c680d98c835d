local generate = require("gpuhost.models.generate")
local gh = require("gpuhost")
local gpt2 = require("gpuhost.models.gpt2")
local kv_cache = require("gpuhost.models.kv_cache")
local llama = require("gpuhost.models.llama")
local nanochat = require("gpuhost.models.nanochat")
local sampling = require("gpuhost.models.sampling")
local t = require("tests.support")
local tables = require("gpuhost.base.tables")

local GREEDY = { temperature = 0 }
local qwen = llama.load("tests/fixtures/llama/qwen2")

local function randomised(model)
  gh.no_grad(function()
    for _, parameter in ipairs(model:parameters()) do
      parameter:normal_(0, 0.4)
    end
  end)
  return model
end

describe("a KV cache", function()
  local SIZES = { n_layer = 2, n_head = 2, vocab_size = 30, sequence_len = 12 }
  for name, model in pairs({
    gpt2 = randomised(gpt2.Model(gpt2.config(tables.merge(SIZES, { n_embd = 8, n_positions = 12 })))),
    nanochat = randomised(nanochat.Model(nanochat.config(tables.merge(SIZES, { n_kv_head = 1, head_dim = 12 })))),
  }) do
    it("gives " .. name .. " the logits of a whole pass, eager and from one graph, also after going back", function()
      local tokens, cache, latest = gh.randint(30, { 2, 8 }), kv_cache.new(8), gh.zeros({ 2, 1 }, { dtype = "i64" })
      local whole = gh.no_grad(model, tokens)
      for _, stop in ipairs({ 1, 4 }) do
        local logits = gh.no_grad(model, tokens:slice(1, cache.length, stop), cache)
        t.all_close(logits, whole:slice(1, stop - 1, stop), { atol = 1e-4 })
      end
      local graph, logits = gh.graph(function()
        return gh.no_grad(model, latest, cache)
      end)
      for _, position in ipairs({ 4, 5, 0, 6, 7 }) do
        cache.length = position
        latest:copy_(tokens:slice(1, position, position + 1))
        graph:replay()
        t.all_close(logits, whole:slice(1, position, position + 1), { atol = 1e-4 })
      end
      t.raises("1 token after 8 would need 9 positions, but the cache has 8", function()
        graph:replay()
      end)
    end)
  end

  it("refuses a prompt that is longer than it, another batch or model, and gradients", function()
    local cache = kv_cache.new(4)
    t.raises("5 tokens after 0 would need 5 positions, but the cache has 4", function()
      gh.no_grad(qwen, gh.randint(40, { 1, 5 }), cache)
    end)
    t.raises("call the model inside gh.no_grad", function()
      qwen(gh.randint(40, { 1, 2 }), cache)
    end)
    gh.no_grad(qwen, gh.randint(40, { 1, 2 }), cache)
    t.raises("the cache holds 1 sequence, and cannot take 2", function()
      gh.no_grad(qwen, gh.randint(40, { 2, 1 }), cache)
    end)
    assert.equal(2, cache.length)
    t.raises("the keys of another model", function()
      gh.no_grad(llama.load("tests/fixtures/llama/qwen2"), gh.randint(40, { 1, 1 }), cache)
    end)
    cache.length = 3
    t.raises("the cache's length was set to 3, but it holds only 2 positions", function()
      gh.no_grad(qwen, gh.randint(40, { 1, 1 }), cache)
    end)
  end)
end)

describe("generate", function()
  it("names what is wrong with a prompt", function()
    for message, prompt in pairs({
      ["the prompt is empty"] = {},
      ["token 2 of the prompt is 40, beyond the model's vocabulary of 40"] = { 1, 40 },
      ["a prompt of 63 tokens and 3 more need a cache of 65 positions, but the model has 64"] = gh.randint(40, { 63 })
        :tolist(),
    }) do
      t.raises(message, function()
        generate(qwen, prompt, 3)
      end)
    end
  end)

  it("ends at a stop token, and leaves no memory behind", function()
    local all = generate(qwen, { 1, 2 }, 4, GREEDY)
    collectgarbage()
    local before = gh.memory().allocated_bytes
    assert.same({ all[1] }, generate(qwen, { 1, 2 }, 4, { temperature = 0, stop = { all[1] } }))
    assert.equal(before, gh.memory().allocated_bytes)
    assert.same({}, generate(qwen, { 1 }, 0))
  end)

  it("draws the same tokens from a seed, eager and as a graph", function()
    local written = {}
    for i, graph in ipairs({ false, true }) do
      gh.manual_seed(7)
      written[i] = generate(qwen, { 3 }, 7, { temperature = 2, top_k = 20, top_p = 0.95, graph = graph })
    end
    assert.same(written[1], written[2])
    assert.are_not.same(generate(qwen, { 3 }, 7, GREEDY), written[1])
  end)

  it("stops if the logits are not finite", function()
    local model = llama.load("tests/fixtures/llama/qwen2")
    model.lm_head.weight:detach():select(0, 5):fill_(0 / 0)
    for _, options in ipairs({ GREEDY, { top_k = 3, top_p = 0.5 } }) do
      t.raises("the model's largest logit is not finite", function()
        generate(model, { 1 }, 2, options)
      end)
    end
  end)
end)

describe("sampling", function()
  local ROWS = 600

  local function assert_shares(options, expected)
    gh.manual_seed(1)
    local logits = gh.tensor({ 0.1, 0.4, 0.05, 0.3, 0.15, 0 }):log():expand(ROWS, 6)
    local ids = sampling.draw(logits, tables.merge(sampling.DEFAULTS, options))
    local shares = ids:eq(gh.arange(6)):to("f32"):mean(0)
    t.all_close(shares, expected, { atol = 0.06 })
    assert.same(gh.tensor(expected):eq(0):tolist(), shares:eq(0):tolist())
  end

  it("keeps the fewest tokens that reach top_p, after top_k and the temperature", function()
    assert_shares({}, { 0.1, 0.4, 0.05, 0.3, 0.15, 0 })
    assert_shares({ top_p = 0.75 }, { 0, 0.4 / 0.85, 0, 0.3 / 0.85, 0.15 / 0.85, 0 })
    assert_shares({ top_p = 0.75, top_k = 3 }, { 0, 4 / 7, 0, 3 / 7, 0, 0 })
    assert_shares({ top_p = 0.75, temperature = 0.5 }, { 0, 16 / 25, 0, 9 / 25, 0, 0 })
    assert_shares({ top_p = 1e-9 }, { 0, 1, 0, 0, 0, 0 })
    assert_shares({ temperature = 1e-60 }, { 0, 1, 0, 0, 0, 0 })
  end)
end)
