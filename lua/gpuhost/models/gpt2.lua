-- GPT-2, without dropout. Its parameters have the names and the layout of Hugging Face's.
--
-- Reports name the lines of this file, which is why results stand in parentheses: see nanochat.lua.
local check = require("gpuhost.base.check")
local common = require("gpuhost.models.common")
local gh = require("gpuhost")
local kv_cache = require("gpuhost.models.kv_cache")
local state_dicts = require("gpuhost.nn.state_dicts")
local tables = require("gpuhost.base.tables")

local nn, at_least, normal = gh.nn, common.at_least, common.normal
local gpt2 = {}

local DEVIATION = 0.02
-- A GPU's fast products need aligned rows, which 50,257 logits are not.
local GPU_VOCAB_MULTIPLE = 128

---@class gpuhost.Gpt2Config
---@field n_layer? integer 12 by default; all defaults are the 124M model's
---@field n_head? integer
---@field n_embd? integer
---@field vocab_size? integer
---@field n_positions? integer
---@field sequence_len? integer of the rows that FLOPs and memory are reckoned for; n_positions by default
---@field layer_norm_epsilon? number
---@field ignore_index? integer the target that takes no part in the loss; -1 by default
---@field dtype? "f32"|"bf16"|"f16" of the activations; the parameters are f32

local CONFIG = {
  n_layer = at_least(1),
  n_head = at_least(1),
  n_embd = at_least(1),
  vocab_size = at_least(1),
  n_positions = at_least(1),
  sequence_len = at_least(1),
  layer_norm_epsilon = check.not_negative,
  ignore_index = check.integer,
  dtype = check.one_of({ "f32", "bf16", "f16" }),
}
local DEFAULTS = {
  n_layer = 12,
  n_head = 12,
  n_embd = 768,
  vocab_size = 50257,
  n_positions = 1024,
  layer_norm_epsilon = 1e-5,
  ignore_index = -1,
  dtype = "f32",
}

---Checks the options and fills in the defaults.
---@param options? gpuhost.Gpt2Config
---@return gpuhost.Gpt2Config
function gpt2.config(options)
  local config = check.options(options, CONFIG, DEFAULTS)
  local T, P, C = config.sequence_len or config.n_positions, config.n_positions, config.n_embd
  config.sequence_len = check.that(T <= P, T, "sequence_len", ("at most the model's %d positions"):format(P))
  check.that(C % config.n_head == 0, config.n_head, "n_head", "a divisor of the width, " .. C)
  return config
end

---A lower bound on the memory that a training step needs, as nanochat.least_training_bytes.
---@param config gpuhost.Gpt2Config
---@param batch_size integer
---@return number bytes
function gpt2.least_training_bytes(config, batch_size)
  local L, C, V = config.n_layer, config.n_embd, config.vocab_size
  local weight_bytes = 4 * C * (V + config.n_positions + 12 * L * C)
  local activation_bytes = (config.dtype == "f32" and 4 or 2) * batch_size * config.sequence_len * (V + 16 * L * C)
  return 3 * weight_bytes + math.max(weight_bytes, activation_bytes)
end

---The FLOPs of training on one token, counted as nanochat.flops_per_token does.
---@param config gpuhost.Gpt2Config
---@return number
function gpt2.flops_per_token(config)
  local L, C = config.n_layer, config.n_embd
  return 6 * (12 * L * C * C + config.vocab_size * C) + 12 * L * C * config.sequence_len
end

---The sizes that decide the floor of inference.
---@param config gpuhost.Gpt2Config
---@return gpuhost.InferenceCosts
function gpt2.inference_costs(config)
  local C = config.n_embd --[[@as integer]]
  local layers, head = 12 * config.n_layer * C * C, config.vocab_size * C
  return { layer_weights = layers, head_weights = head, query_width = C, key_width = C, windows = {} }
end

-- A linear layer whose weight is [in, out].
local Conv1D = nn.module("Conv1D")

function Conv1D:init(inputs, outputs, deviation)
  self.weight = nn.parameter(gh.empty({ inputs, outputs }):normal_(0, deviation))
  self.bias = nn.parameter(gh.zeros({ outputs }))
end

function Conv1D:forward(x, options)
  return (x:linear(self.weight:to(x.dtype):t(), self.bias:to(x.dtype), options))
end

local Attention = nn.module("Attention")

function Attention:init(config, output_deviation)
  self.n_head = config.n_head
  self.c_attn = Conv1D(config.n_embd, 3 * config.n_embd, DEVIATION)
  self.c_proj = Conv1D(config.n_embd, config.n_embd, output_deviation)
end

function Attention:forward(x, residual, cache)
  local H = self.n_head
  local q, k, v = self.c_attn(x):view(x:size(0), x:size(1), 3 * H, x:size(2) / H):split(H, 2)
  q, k, v = q:transpose(1, 2), k:transpose(1, 2), v:transpose(1, 2)
  local y = cache and cache:attend(self, q, k, v) or gh.ops.attention(q, k, v, { causal = true })
  return (self.c_proj(y:transpose(1, 2):flatten(2), { add = residual }))
end

local MLP = nn.module("MLP")

function MLP:init(config, output_deviation)
  self.c_fc = Conv1D(config.n_embd, 4 * config.n_embd, DEVIATION)
  self.c_proj = Conv1D(4 * config.n_embd, config.n_embd, output_deviation)
end

function MLP:forward(x, residual)
  local hidden = self.c_fc(x):gelu({ approximate = "tanh" })
  return (self.c_proj(hidden, { add = residual }))
end

local Block = nn.module("Block")

function Block:init(config)
  local output_deviation = DEVIATION / math.sqrt(2 * config.n_layer)
  self.ln_1 = nn.LayerNorm(config.n_embd, { eps = config.layer_norm_epsilon })
  self.attn = Attention(config, output_deviation)
  self.ln_2 = nn.LayerNorm(config.n_embd, { eps = config.layer_norm_epsilon })
  self.mlp = MLP(config, output_deviation)
end

---Each half gets a norm of x, and adds its own result to x.
function Block:forward(x, cache)
  x = self.attn(self.ln_1(x), x, cache)
  x = self.mlp(self.ln_2(x), x)
  return x
end

-- The output layer. Its weight is the token table; on a GPU, the logits go on into some padding.
local Head = nn.module("Head")

function Head.forward(_, x, token_table)
  local weight, padding = token_table:to(x.dtype), -token_table:size(0) % GPU_VOCAB_MULTIPLE
  if x.device ~= "cpu" and padding > 0 and x:size(1) > 1 then
    weight = gh.cat({ weight, gh.zeros({ padding, x:size(-1) }, { dtype = x.dtype, device = x.device }) })
  end
  return (x:linear(weight))
end

---gpt2.Model(config), with the result of gpt2.config. model(tokens) gives the f32 logits, and model(tokens, targets)
---the loss; both take [batch, positions]. A third argument, observe(name, x), is shown the activations "block_in.I"
---and "block_out.I". model(tokens, cache) gives the logits of the last position.
local Model = nn.module("gpt2")
gpt2.Model, Model.takes_cache = Model, true

function Model:init(config)
  self.config = config
  self.wte = nn.Embedding(config.vocab_size, config.n_embd, { init = normal(DEVIATION) })
  self.wpe = nn.Embedding(config.n_positions, config.n_embd, { init = normal(DEVIATION) })
  self.h = {}
  for i = 0, config.n_layer - 1 do
    self.h[i] = Block(config)
  end
  self.ln_f = nn.LayerNorm(config.n_embd, { eps = config.layer_norm_epsilon })
  self.lm_head = Head()
  self._positions = gh.arange(config.n_positions)
end

function Model:forward(tokens, second, observe)
  local config, targets, cache = self.config, kv_cache.or_targets(second)
  local T = common.positions("gpt2", tokens, 1, config.n_positions)
  observe = observe or function() end

  local positions = cache and cache:begin(self, T, config.n_positions) or self._positions:slice(0, 0, T)
  local x = (self.wte(tokens) + self.wpe(positions)):to(config.dtype)
  for i = 0, config.n_layer - 1 do
    observe("block_in." .. i, x)
    x = self.h[i](x, cache)
    observe("block_out." .. i, x)
  end
  x = cache and cache:finish(x) or x

  local logits = self.lm_head(self.ln_f(x), self.wte.weight)
  if targets then
    return (logits:cross_entropy(targets, { ignore_index = config.ignore_index, vocab_size = config.vocab_size }))
  end
  return (logits:slice(-1, 0, config.vocab_size):to("f32"))
end

---AdamW, with weight decay on the matrices and tables only. The defaults are llm.c's: lr 1e-4, betas 0.9 and 0.95,
---eps 1e-8 and no decay.
---@param model gpuhost.Module
---@param options? { lr?: number, betas?: number[], eps?: number, weight_decay?: number }
---@return gpuhost.Optimizer
function gpt2.optimizer(model, options)
  local matrices, vectors = {}, {}
  for _, parameter in ipairs(model:parameters()) do
    table.insert(parameter:dim() == 2 and matrices or vectors, parameter)
  end
  return gh.optim.AdamW(
    { { name = "matrices", params = matrices }, { name = "vectors", params = vectors, weight_decay = 0 } },
    tables.merge(
      { lr = 1e-4, betas = { 0.9, 0.95 }, weight_decay = 0 },
      options and check.table(options, "the options")
    )
  )
end

local LOAD_OPTIONS = { dtype = CONFIG.dtype, n_head = CONFIG.n_head, sequence_len = CONFIG.sequence_len }

---A model with the weights of a Hugging Face folder, a safetensors file or an llm.c checkpoint.
---@param path string
---@param options? { dtype?: string, sequence_len?: integer, n_head?: integer } n_head for a file that does not say
---@return gpuhost.Module
function gpt2.load(path, options)
  local given = check.options(options, LOAD_OPTIONS)
  return gh.scope(function()
    local weights = require("gpuhost.models.gpt2_weights").read(check.text(path, "the path"), given.n_head)
    local ok, config = pcall(gpt2.config, tables.merge(given, weights.config))
    if not ok then
      check.fail("cannot load '%s': %s", weights.path, (tostring(config):gsub("^.-:%d+: ", "")))
    end
    local model = Model(config)
    local mismatch = state_dicts.mismatch(model:state_dict(), weights.tensors)
    if mismatch then
      check.fail("'%s' %s", weights.path, mismatch)
    end
    model:load_state_dict(weights.tensors)
    return model
  end)
end

return gpt2
