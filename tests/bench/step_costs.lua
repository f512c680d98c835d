-- Holds a nanochat step against itself traced, and against its matrix products alone through oneDNN.
local ffi = require("ffi")
local gh = require("gpuhost")
local json_reader = require("gpuhost.base.json_reader")
local models = require("gpuhost.models")
local statistics = require("tests.bench.statistics")

local opts = gh.options({ rounds = { default = 120, type = "integer", min = 8, help = "steps of each kind" } })

ffi.cdef([[
int dnnl_sgemm(char transposes_a, char transposes_b, int64_t m, int64_t n, int64_t k, float alpha, const void *a,
               int64_t lda, const void *b, int64_t ldb, float beta, void *c, int64_t ldc);
]])

local SIZES = { model = "nanochat", depth = 6, aspect_ratio = 48, head_dim = 64, vocab_size = 32768, seq_len = 512 }
SIZES.dtype = "f32"
local RATES = { unembedding_lr = 0.01, embedding_lr = 0.01, scalar_lr = 0.01, matrix_lr = 0.01, weight_decay = 0.1 }
local family = models.family(SIZES.model)
local model = family.Model(models.config(SIZES))
local optimizer = family.optimizer(model, RATES)
local tokens, targets = gh.randint(SIZES.vocab_size, { 2, 512 }), gh.randint(SIZES.vocab_size, { 2, 512 })

local function step()
  model(tokens, targets):backward()
  optimizer:step()
  optimizer:zero_grad()
end

gh.scope(step)
gh.profile(gh.scope, step)
local layers, run = {}, gh.open(gh.trace.file())
for _, row in ipairs((run:sql("SELECT shapes, count(*) AS calls FROM ops WHERE name = 'linear' GROUP BY 1"))) do
  local weight = json_reader.read(row.shapes, "shapes")[2]
  local rows, outputs, inputs = tokens:numel(), weight[1], weight[2]
  layers[#layers + 1] = { row.calls, gh.rand({ rows, inputs }), gh.rand(weight), gh.rand({ rows, outputs }) }
end
local muon_flops = run:sql("SELECT sum(flops) AS flops FROM ops WHERE name = 'muon_orthogonalize'")[1].flops
run:close()

local function product(form, a, b, c)
  local k = a:size(form:sub(1, 1) == "T" and 0 or 1)
  local at, bt = form:byte(1, 2)
  local m, n = c:size(0), c:size(1)
  assert(
    ffi.C.dnnl_sgemm(at, bt, m, n, k, 1 / k, a:data_ptr(), a:size(1), b:data_ptr(), b:size(1), 0, c:data_ptr(), n) == 0
  )
end

-- Forward, and both gradients.
local function linear_products()
  for _, layer in ipairs(layers) do
    local calls, x, weight, y = unpack(layer)
    local dx, dweight = gh.empty_like(x), gh.empty_like(weight)
    for _ = 1, calls do
      product("NT", x, weight, y)
      product("NN", y, weight, dx)
      product("TN", y, x, dweight)
    end
  end
end

-- As many square products as have Muon's FLOPs. Attention's are left out, which can only lower the floor.
local function muon_products()
  local width = model.config.n_embd
  local a, b, c = gh.rand({ width, width }), gh.rand({ width, width }), gh.empty({ width, width })
  for _ = 1, muon_flops / (2 * width ^ 3) do
    product("NN", a, b, c)
  end
end

local function time_traced()
  return gh.profile(gh.time_ms, gh.scope, step)
end

local traced_ratios, floor_ratios, linear_ratios = {}, {}, {}
for round = 1, opts.rounds do
  local traced_ms = round % 2 == 0 and time_traced()
  local untraced_ms = gh.time_ms(gh.scope, step)
  traced_ratios[round] = (traced_ms or time_traced()) / untraced_ms
  if round % 4 == 1 then
    local linear_ms = gh.time_ms(gh.scope, linear_products)
    table.insert(linear_ratios, untraced_ms / linear_ms)
    table.insert(floor_ratios, untraced_ms / (linear_ms + gh.time_ms(gh.scope, muon_products)))
  end
end

local reach = 0.98 / math.sqrt(opts.rounds) -- Of a median's 95% interval, in ranks.
print(
  ("traced over untraced: %.4f, from %.4f to %.4f at 95%% (aim: 1.01)"):format(
    statistics.quantile(traced_ratios, 0.5),
    statistics.quantile(traced_ratios, 0.5 - reach),
    statistics.quantile(traced_ratios, 0.5 + reach)
  )
)
print(
  ("step over its products alone: %.2f (aim: 1.5); over its linear layers' alone: %.2f"):format(
    statistics.quantile(floor_ratios, 0.5),
    statistics.quantile(linear_ratios, 0.5)
  )
)
