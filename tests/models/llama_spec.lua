-- The models of tests/reference/make_llama_fixtures.py, against what transformers computed with them.
local files = require("gpuhost.files")
local generate = require("gpuhost.models.generate")
local gh = require("gpuhost")
local kv_cache = require("gpuhost.models.kv_cache")
local llama = require("gpuhost.models.llama")
local t = require("tests.support")

local FIXTURES = os.getenv("GPUHOST_LLAMA_FIXTURES") or "tests/fixtures/llama"
local CLOSE = { atol = 5e-5 }

for _, path in ipairs(files.glob(FIXTURES .. "/*.safetensors")) do
  local folder = path:gsub("%.safetensors$", "")
  describe(files.name_of(folder), function()
    local model, expected = llama.load(folder), gh.load(path)

    it("gives transformers' logits and gradient", function()
      t.all_close(gh.no_grad(model, expected.tokens), expected.logits, CLOSE)
      model(expected.tokens, expected.targets):backward()
      t.all_close(model.model.embed_tokens.weight.grad, expected.table_grad, CLOSE)
    end)

    it("gives the same logits through a cache, in pieces of any length", function()
      local cache = kv_cache.new(20)
      for _, stop in ipairs({ 3, 4, 10, 12 }) do
        local logits = gh.no_grad(model, expected.tokens:slice(1, cache.length, stop), cache)
        t.all_close(logits, expected.logits:slice(1, stop - 1, stop), CLOSE)
      end
    end)

    it("writes transformers' greedy text, eager and as a graph", function()
      local prompt = expected.tokens:select(0, 0):slice(0, 0, 7):tolist()
      for _, graph in ipairs({ false, true }) do
        assert.same(expected.greedy:tolist(), generate(model, prompt, 8, { temperature = 0, graph = graph }))
      end
    end)

    it("stays near them in bf16", function()
      local logits = gh.no_grad(llama.load(folder):to("bf16"), expected.tokens)
      assert.same(logits:tolist(), gh.no_grad(llama.load(folder, { dtype = "bf16" }), expected.tokens):tolist())
      local error = ((logits - expected.logits):square():sum() / expected.logits:square():sum()):sqrt():item()
      assert(error > 0 and error < 0.04, error)
    end)
  end)
end
