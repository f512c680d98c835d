-- nanochat: a GPT with value embeddings, a smeared input, sliding windows and a soft cap on its logits.
--
-- Reports name the lines of this file. The parentheses in `return (f(x))` keep the line: a tail call would hand
-- its operator to the caller's.
local check = require("gpuhost.base.check")
local common = require("gpuhost.models.common")
local gh = require("gpuhost")
local kv_cache = require("gpuhost.models.kv_cache")

local nn, at_least, normal = gh.nn, common.at_least, common.normal
local nanochat = {}

local SOFTCAP, ROTARY_BASE, QK_NORM = 15, 100000, { inverse = true, gain = 1.2 }
local SMEAR_CHANNELS, VE_GATE_CHANNELS = 24, 12

---@class gpuhost.NanochatOptions
---@field n_layer integer
---@field n_head integer
---@field n_kv_head? integer n_head by default
---@field head_dim integer
---@field vocab_size integer
---@field sequence_len integer
---@field window_pattern? string a letter a layer, repeated: S short or L long; "SSSL" by default
---@field ignore_index? integer the target that takes no part in the loss; -1 by default
---@field dtype? "f32"|"bf16"|"f16" of the activations and the embedding tables; other weights are f32

---@class gpuhost.NanochatConfig: gpuhost.NanochatOptions
---@field n_kv_head integer
---@field n_embd integer
---@field padded_vocab_size integer

local CONFIG = {
  n_layer = at_least(1),
  n_head = at_least(1),
  n_kv_head = at_least(1),
  head_dim = at_least(2),
  vocab_size = at_least(1),
  sequence_len = at_least(2),
  ignore_index = check.integer,
  dtype = check.one_of({ "f32", "bf16", "f16" }),
  window_pattern = function(value, role)
    return check
      .that(type(value) == "string" and value:upper():match("^[SL]+$"), value, role, "letters S and L")
      :upper()
  end,
}

---Checks the options and adds what follows from them.
---@param options gpuhost.NanochatOptions
---@return gpuhost.NanochatConfig
function nanochat.config(options)
  local config = check.options(options, CONFIG, { window_pattern = "SSSL", ignore_index = -1, dtype = "f32" })
  config.n_kv_head = config.n_kv_head or config.n_head
  for _, key in ipairs({ "n_layer", "n_head", "head_dim", "vocab_size", "sequence_len" }) do
    CONFIG[key](config[key], key)
  end
  config.n_embd, config.padded_vocab_size = config.n_head * config.head_dim, 64 * math.ceil(config.vocab_size / 64)
  check.that(config.head_dim % 2 == 0, config.head_dim, "head_dim", "even")
  check.that(config.n_head % config.n_kv_head == 0, config.n_kv_head, "n_kv_head", "a divisor of n_head")
  check.that(config.n_embd >= SMEAR_CHANNELS, config.n_embd, "the width", "at least " .. SMEAR_CHANNELS)
  return config
end

---How many positions before its own a query of layer i sees.
---@param config gpuhost.NanochatConfig
---@param i integer
---@return integer
function nanochat.window(config, i)
  local position = i % #config.window_pattern + 1
  local is_long = i == config.n_layer - 1 or config.window_pattern:sub(position, position) == "L"
  return is_long and config.sequence_len or 128 * math.ceil(config.sequence_len / 512)
end

---A lower bound on the memory that a training step needs, without building anything: the weights and
---optimizer state, and then the gradients or the largest activations, whichever are more.
---@param config gpuhost.NanochatConfig
---@param batch_size integer
---@return number bytes
function nanochat.least_training_bytes(config, batch_size)
  local L, C, V = config.n_layer, config.n_embd, config.padded_vocab_size
  local kv_width, narrow = config.n_kv_head * config.head_dim, config.dtype == "f32" and 4 or 2
  local muon_bytes = 4 * L * (10 * C * C + 2 * kv_width * C)
  local adamw_bytes = 4 * V * C + narrow * V * (C + math.ceil(L / 2) * kv_width)
  local activation_bytes = narrow * batch_size * config.sequence_len * (V + 14 * L * C)
  return 2 * muon_bytes + 3 * adamw_bytes + math.max(muon_bytes + adamw_bytes, activation_bytes)
end

---The FLOPs of training on one token, as nanochat counts them for MFU: six for each weight in a matrix product
---of the layers and the head, and twelve for each channel and key of attention. As is the custom, every query
---counts a whole window of keys, though the first see fewer.
---@param config gpuhost.NanochatConfig
---@return number
function nanochat.flops_per_token(config)
  local C, kv_width = config.n_embd, config.n_kv_head * config.head_dim
  local weights, keys = config.padded_vocab_size * C, 0
  for i = 0, config.n_layer - 1 do
    local gate = (config.n_layer - 1 - i) % 2 == 0 and VE_GATE_CHANNELS * config.n_kv_head or 0
    weights = weights + 10 * C * C + 2 * kv_width * C + gate
    keys = keys + math.min(nanochat.window(config, i), config.sequence_len)
  end
  return 6 * weights + 12 * C * keys
end

---@param low number
---@param high? number -low by default
---@return fun(weight: gpuhost.Tensor)
local function uniform(low, high)
  return function(weight)
    weight:uniform_(low, high or -low)
  end
end

---@param inputs integer
---@param outputs integer
---@param init fun(weight: gpuhost.Tensor)
---@return gpuhost.Module
local function projection(inputs, outputs, init)
  return nn.Linear(inputs, outputs, { bias = false, init = init })
end

local Attention = nn.module("Attention")

function Attention:init(config, window, has_value_embedding)
  local C, kv_width, s = config.n_embd, config.n_kv_head * config.head_dim, math.sqrt(3 / config.n_embd)
  self.head_dim, self.window = config.head_dim, window
  self.c_q = projection(C, C, uniform(-s))
  self.c_k = projection(C, kv_width, uniform(-s))
  self.c_v = projection(C, kv_width, uniform(-s))
  self.c_proj = projection(C, C, gh.ops.zero_)
  self.ve_gate = has_value_embedding and projection(VE_GATE_CHANNELS, config.n_kv_head, uniform(0, 0.02)) or nil
end

function Attention:forward(a, residual, value_embedding, cos, sin, cache)
  local heads = { a:size(0), a:size(1), -1, self.head_dim }
  -- The slice comes first, so that its gradient comes last and is added to the others' in place.
  local gate = value_embedding and 3 * self.ve_gate(a:slice(-1, 0, VE_GATE_CHANNELS)):sigmoid()
  local q = self.c_q(a):view(heads):rotary_rms_norm(cos, sin, QK_NORM)
  local k = self.c_k(a):view(heads):rotary_rms_norm(cos, sin, QK_NORM)
  local v = self.c_v(a):view(heads)
  if value_embedding then
    v = gh.weighted_sum(1, v, gate:unsqueeze(-1), value_embedding:view(heads))
  end
  q, k, v = q:transpose(1, 2), k:transpose(1, 2), v:transpose(1, 2)
  local y = cache and cache:attend(self, q, k, v, self.window) or gh.ops.attention(q, k, v, { window = self.window })
  return (self.c_proj(y:transpose(1, 2):flatten(2), { add = residual }))
end

local MLP = nn.module("MLP")

function MLP:init(config)
  local C = config.n_embd
  self.c_fc = projection(C, 4 * C, uniform(-0.4 * math.sqrt(3 / C)))
  self.c_proj = projection(4 * C, C, gh.ops.zero_)
end

function MLP:forward(x, residual)
  local hidden = self.c_fc(x):relu_squared()
  return (self.c_proj(hidden, { add = residual }))
end

local Block = nn.module("Block")

function Block:init(config, window, has_value_embedding)
  self.attn = Attention(config, window, has_value_embedding)
  self.mlp = MLP(config)
end

---Each half gets the norm of x, and adds its own result to x.
function Block:forward(x, x_norm, value_embedding, cos, sin, cache)
  x = self.attn(x_norm, x, value_embedding, cos, sin, cache)
  x = self.mlp(x:rms_norm(), x)
  return x
end

---nanochat.Model(config), with the result of nanochat.config. model(tokens) gives the capped logits, and
---model(tokens, targets) the loss; both take [batch, positions]. A third argument, observe(name, x), is shown
---the activations "block_in.I" and "block_out.I". model(tokens, cache) gives the logits of the last position.
local Model = nn.module("nanochat")
nanochat.Model, Model.takes_cache = Model, true

function Model:init(config)
  local L, C, D, rows = config.n_layer, config.n_embd, config.head_dim, config.padded_vocab_size
  self.config = config
  local function embedding(width, init)
    return nn.Embedding(rows, width, { vocab_size = config.vocab_size, dtype = config.dtype, init = init })
  end
  self.transformer = { wte = embedding(C, normal(0.8)), h = {} }
  self.lm_head = projection(C, rows, normal(0.001))
  self.value_embeds = {}
  for i = 0, L - 1 do
    local has_value_embedding = (L - 1 - i) % 2 == 0
    self.transformer.h[i] = Block(config, nanochat.window(config, i), has_value_embedding)
    self.value_embeds[i] = has_value_embedding and embedding(config.n_kv_head * D, uniform(-math.sqrt(3 / C))) or nil
  end
  local u = gh.arange(L) / math.max(L - 1, 1)
  self.resid_lambdas = nn.parameter(1.15 - 0.10 * u)
  self.x0_lambdas = nn.parameter(0.20 - 0.15 * u)
  self.smear_gate = projection(SMEAR_CHANNELS, 1, uniform(0, 0.02))
  self.smear_lambda = nn.parameter(gh.zeros({ 1 }))
  self.backout_lambda = nn.parameter(gh.full({ 1 }, 0.2))

  local periods = {}
  for m = 0, D / 2 - 1 do
    periods[m + 1] = ROTARY_BASE ^ (2 * m / D)
  end
  local theta = gh.arange(config.sequence_len):view(-1, 1, 1) * (1 / gh.tensor(periods))
  self._cos, self._sin = theta:cos():to(config.dtype), theta:sin():to(config.dtype)
end

---Adds to each position's embedding a gated share of the one before.
function Model:smear(e, cache)
  local earlier = cache and cache:earlier(self, e) or e:slice(1, 0, -1):pad({ 0, 0, 1, 0 })
  local gate = self.smear_lambda:squeeze() * self.smear_gate(e:slice(-1, 0, SMEAR_CHANNELS)):sigmoid()
  return (gh.weighted_sum(1, e, gate, earlier))
end

function Model:forward(tokens, second, observe)
  local config, targets, cache = self.config, kv_cache.or_targets(second)
  local T = common.positions("nanochat", tokens, cache and 1 or 2, config.sequence_len)
  local positions = cache and cache:begin(self, T, config.sequence_len)
  local cos = positions and self._cos:index_select(0, positions) or self._cos:slice(0, 0, T)
  local sin = positions and self._sin:index_select(0, positions) or self._sin:slice(0, 0, T)
  observe = observe or function() end

  local z = self:smear(self.transformer.wte(tokens):rms_norm(), cache)
  local x, x_mid = z, nil
  for i = 0, config.n_layer - 1 do
    local mix, norm = gh.weighted_sum_rms_norm(self.resid_lambdas:select(0, i), x, self.x0_lambdas:select(0, i), z)
    observe("block_in." .. i, mix)
    x = self.transformer.h[i](mix, norm, self.value_embeds[i] and self.value_embeds[i](tokens), cos, sin, cache)
    observe("block_out." .. i, x)
    x_mid = i == math.floor(config.n_layer / 2) and x or x_mid
  end

  local f = gh.weighted_sum(1, x, -self.backout_lambda:squeeze(), x_mid):rms_norm()
  local r, V = self.lm_head(cache and cache:finish(f) or f), config.vocab_size
  if targets then
    return (r:cross_entropy(targets, { softcap = SOFTCAP, ignore_index = config.ignore_index, vocab_size = V }))
  end
  return SOFTCAP * (r:slice(-1, 0, V):to("f32") / SOFTCAP):tanh()
end

---@class gpuhost.NanochatRates
---@field unembedding_lr number
---@field embedding_lr number
---@field scalar_lr number
---@field matrix_lr number
---@field weight_decay number

---Muon for the matrices inside the layers, and AdamW for everything else.
---@param model gpuhost.Module
---@param rates gpuhost.NanochatRates
---@return gpuhost.Optimizer
function nanochat.optimizer(model, rates)
  for _, key in ipairs({ "unembedding_lr", "embedding_lr", "scalar_lr", "matrix_lr", "weight_decay" }) do
    check.not_negative(check.table(rates, "the rates")[key], key)
  end
  local function starting_with(prefix)
    local params = {}
    for name, parameter in model:named_parameters() do
      params[#params + 1] = name:sub(1, #prefix) == prefix and parameter or nil
    end
    return params
  end
  local function group(name, params, lr, beta1, beta2, weight_decay)
    return { name = name, params = params, lr = lr, betas = { beta1, beta2 }, weight_decay = weight_decay }
  end

  local rho = math.sqrt(768 / model.config.n_embd)
  local smear = { model.smear_gate.weight, model.smear_lambda, model.backout_lambda }
  local adamw = gh.optim.AdamW({
    group("lm_head", { model.lm_head.weight }, rates.unembedding_lr * rho, 0.8, 0.96, 0.01),
    group("wte", { model.transformer.wte.weight }, rates.embedding_lr * rho, 0.8, 0.995, 0.001),
    group("value_embeds", starting_with("value_embeds."), rates.embedding_lr * rho / 2, 0.8, 0.995, 0.01),
    group("resid_lambdas", { model.resid_lambdas }, rates.scalar_lr / 100, 0.8, 0.95, 0.05),
    group("x0_lambdas", { model.x0_lambdas }, rates.scalar_lr, 0.96, 0.95, 0),
    group("smear and backout", smear, 0.2, 0.8, 0.95, 0),
  }, { eps = 1e-10 })
  local muon = gh.optim.Muon(starting_with("transformer.h."), {
    lr = rates.matrix_lr,
    weight_decay = rates.weight_decay,
    dtype = model.config.dtype == "bf16" and "bf16" or "f32",
  })
  return gh.optim.combine({ adamw, muon })
end

return nanochat
