-- Llama, and the models that differ from it in a few settings: Mistral, Qwen2 and Qwen3. Its parameters have the names
-- and the layout of Hugging Face's.
--
-- Reports name the lines of this file, which is why results stand in parentheses: see nanochat.lua.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local common = require("gpuhost.models.common")
local gh = require("gpuhost")
local kv_cache = require("gpuhost.models.kv_cache")
local llama_config = require("gpuhost.models.llama_config")
local llama_weights = require("gpuhost.models.llama_weights")
local log = require("gpuhost.base.log")
local tables = require("gpuhost.base.tables")

local nn = gh.nn
local llama = { TYPES = llama_config.TYPES }

---@param config gpuhost.LlamaConfig
---@return number layers the weights in the layers' products
---@return number head
local function weight_counts(config)
  local attention = 2 * (config.n_head + config.n_kv_head) * config.head_dim
  return config.n_layer * config.n_embd * (attention + 3 * config.mlp_width), config.vocab_size * config.n_embd
end

---A lower bound on the memory that a training step needs, as nanochat.least_training_bytes.
---@param config gpuhost.LlamaConfig
---@param batch_size integer
---@return number bytes
function llama.least_training_bytes(config, batch_size)
  local layers, head = weight_counts(config)
  local weight_bytes = (config.parameter_dtype == "f32" and 4 or 2) * (layers + (config.is_tied and 1 or 2) * head)
  local per_token = config.vocab_size + config.n_layer * (6 * config.n_embd + 4 * config.mlp_width)
  local activation_bytes = (config.dtype == "f32" and 4 or 2) * batch_size * config.sequence_len * per_token
  return 3 * weight_bytes + math.max(weight_bytes, activation_bytes)
end

---The FLOPs of training on one token, counted as nanochat.flops_per_token does.
---@param config gpuhost.LlamaConfig
---@return number
function llama.flops_per_token(config)
  local keys, layers, head = 0, weight_counts(config)
  for i = 0, config.n_layer - 1 do
    keys = keys + math.min(config.windows[i] or math.huge, config.sequence_len)
  end
  return 6 * (layers + head) + 12 * config.n_head * config.head_dim * keys
end

---The sizes that decide the floor of inference.
---@param config gpuhost.LlamaConfig
---@return gpuhost.InferenceCosts
function llama.inference_costs(config)
  local layers, head = weight_counts(config)
  return {
    layer_weights = layers,
    head_weights = head,
    query_width = config.n_head * config.head_dim,
    key_width = config.n_kv_head * config.head_dim,
    windows = config.windows,
  }
end

---@param number number
---@return number
local function as_f32(number)
  return tonumber(ffi.new("float", number)) --[[@as number]]
end

---The radians by which each pair of channels turns from one position to the next. They are rounded where transformers
---rounds them, since the position multiplies any difference.
---@param config gpuhost.LlamaConfig
---@return number[]
local function frequencies(config)
  local rotary, list = config.rotary, {}
  for i = 1, config.head_dim / 2 do
    list[i] = 1 / as_f32(rotary.base ^ as_f32((2 * i - 2) / config.head_dim))
    if rotary.factor then -- Llama 3 slows the pairs that turned only a few times within its first context length.
      local turns = rotary.positions * list[i] / (2 * math.pi)
      local kept = turns >= rotary.high and 1
        or math.max(turns - rotary.low, 0) / math.max(rotary.high - rotary.low, 1e-9)
      list[i] = list[i] * (kept + (1 - kept) / rotary.factor)
    end
  end
  return list
end

---@alias gpuhost.LlamaLinear fun(inputs: integer, outputs: integer, has_bias: boolean): gpuhost.Module

---@param config gpuhost.LlamaConfig
---@param width integer
---@return gpuhost.Module
local function norm(config, width)
  return nn.RMSNorm(width, { eps = config.eps, dtype = config.parameter_dtype })
end

local Attention = nn.module("Attention")

function Attention:init(config, linear, window)
  local width, D = config.n_embd, config.head_dim
  self.head_dim, self.window, self.dropout = D, window, config.dropout > 0 and config.dropout or nil
  self.q_proj = linear(width, config.n_head * D, config.has_qkv_bias)
  self.k_proj = linear(width, config.n_kv_head * D, config.has_qkv_bias)
  self.v_proj = linear(width, config.n_kv_head * D, config.has_qkv_bias)
  self.o_proj = linear(config.n_head * D, width, config.has_output_bias)
  if config.has_qk_norm then
    self.q_norm, self.k_norm = norm(config, D), norm(config, D)
  end
end

function Attention:forward(x, residual, cos, sin, cache)
  local heads = { x:size(0), x:size(1), -1, self.head_dim }
  local q = self.q_proj(x):view(heads)
  local k = self.k_proj(x):view(heads)
  local v = self.v_proj(x):view(heads):transpose(1, 2)
  if self.q_norm then
    q, k = self.q_norm(q), self.k_norm(k)
  end
  q, k = q:rotary(cos, sin):transpose(1, 2), k:rotary(cos, sin):transpose(1, 2)
  local y = cache and cache:attend(self, q, k, v, self.window)
    or q:attention(k, v, { causal = true, window = self.window, dropout = self.training and self.dropout or nil })
  return (self.o_proj(y:transpose(1, 2):flatten(2), { add = residual }))
end

local MLP = nn.module("MLP")

function MLP:init(config, linear)
  self.gate_proj = linear(config.n_embd, config.mlp_width, config.has_mlp_bias)
  self.up_proj = linear(config.n_embd, config.mlp_width, config.has_mlp_bias)
  self.down_proj = linear(config.mlp_width, config.n_embd, config.has_mlp_bias)
end

function MLP:forward(x, residual)
  local hidden = self.gate_proj(x):silu() * self.up_proj(x)
  return (self.down_proj(hidden, { add = residual }))
end

local Block = nn.module("Block")

function Block:init(config, linear, window)
  self.input_layernorm = norm(config, config.n_embd)
  self.self_attn = Attention(config, linear, window)
  self.post_attention_layernorm = norm(config, config.n_embd)
  self.mlp = MLP(config, linear)
end

---Each half gets a norm of x, and adds its own result to x.
function Block:forward(x, cos, sin, cache)
  x = self.self_attn(self.input_layernorm(x), x, cos, sin, cache)
  x = self.mlp(self.post_attention_layernorm(x), x)
  return x
end

-- The output layer of a model whose token table is also its weight.
local TiedHead = nn.module("TiedHead")

function TiedHead.forward(_, x, token_table)
  return (x:linear(token_table:to(x.dtype)))
end

---llama.Model(config), with the result of llama.config, has random weights. model(tokens) gives the f32 logits, and
---model(tokens, targets) the loss; both take [batch, positions]. model(tokens, cache) gives the logits of the last
---position.
local Model = nn.module("llama")
llama.Model, Model.takes_cache, Model.needs_whole_text = Model, true, true

---@param config gpuhost.LlamaConfig
---@param init? fun(weight: gpuhost.Tensor)
function Model:init(config, init)
  init = init or common.normal(config.deviation)
  ---@type gpuhost.LlamaLinear
  local function linear(inputs, outputs, has_bias)
    return nn.Linear(inputs, outputs, { bias = has_bias, init = init, dtype = config.parameter_dtype })
  end
  self.config = config
  self.model = {
    embed_tokens = nn.Embedding(config.vocab_size, config.n_embd, { init = init, dtype = config.parameter_dtype }),
    layers = {},
    norm = norm(config, config.n_embd),
  }
  for i = 0, config.n_layer - 1 do
    self.model.layers[i] = Block(config, linear, config.windows[i])
  end
  self.lm_head = config.is_tied and TiedHead() or linear(config.n_embd, config.vocab_size, false)
  self._frequencies = gh.tensor(frequencies(config))
end

---As a module's :to, but the activations take the type too, and the rotary frequencies keep their precision.
function Model:to(target)
  getmetatable(Model).__index.to(self, target)
  local token_table = self.model.embed_tokens.weight
  if token_table.dtype ~= self.config.parameter_dtype then
    self.config = tables.merge(self.config, { dtype = token_table.dtype, parameter_dtype = token_table.dtype })
  end
  self._frequencies = gh.tensor(frequencies(self.config), { device = token_table.device }):persist()
  return self
end

function Model:forward(tokens, second)
  local config, parts, targets, cache = self.config, self.model, kv_cache.or_targets(second)
  local T = common.positions("llama", tokens, 1, config.n_positions)
  local positions = cache and cache:begin(self, T, config.n_positions) or gh.arange(T, { device = tokens.device })
  local angles = positions:view(-1, 1, 1) * self._frequencies
  local cos, sin = angles:cos(), angles:sin()

  local x = parts.embed_tokens(tokens):to(config.dtype)
  for i = 0, config.n_layer - 1 do
    local input = x
    x = parts.layers[i](input, cos, sin, cache)
    input:free() -- The scope would keep every layer's until the end.
  end
  x = parts.norm(cache and cache:finish(x) or x)

  local logits = config.is_tied and self.lm_head(x, parts.embed_tokens.weight) or self.lm_head(x)
  if targets then
    return (logits:cross_entropy(targets, { ignore_index = -1 }))
  end
  return (logits:to("f32"))
end

---AdamW, as gpt2.optimizer.
---@param model gpuhost.Module
---@param options? { lr?: number, betas?: number[], eps?: number, weight_decay?: number }
---@return gpuhost.Optimizer
function llama.optimizer(model, options)
  return require("gpuhost.models.gpt2").optimizer(model, options)
end

local FLOAT = check.one_of({ "f32", "bf16", "f16" })
local OPTIONS = { dtype = FLOAT, parameter_dtype = FLOAT, sequence_len = common.at_least(1) }

---@class gpuhost.LlamaOptions
---@field dtype? "f32"|"bf16"|"f16" of the activations; f32 by default
---@field parameter_dtype? "f32"|"bf16"|"f16" the same by default
---@field sequence_len? integer the most positions that `generate` uses; all of the model's by default

---@param path string
---@return string? folder nil if the path names a file
local function folder_at(path)
  local kind = C.gh_path_kind(check.text(path, "the path"))
  if kind == C.GH_PATH_MISSING then
    check.fail("cannot load '%s': there is no such folder or file; gpuhost downloads nothing", path)
  elseif path:match("%.safetensors$") then
    check.fail("cannot load '%s': name its folder, which has the config.json", path)
  end
  return kind == C.GH_PATH_FOLDER and path:gsub("(.)/+$", "%1") or nil
end

---The configuration of a Hugging Face folder, of a config.json, or of a table with such a file's keys.
---@param path string|table
---@param options? gpuhost.LlamaOptions
---@return gpuhost.LlamaConfig
function llama.config(path, options)
  local given = check.options(options, OPTIONS, { dtype = "f32" })
  local config
  if type(path) == "table" then
    config = llama_config.from_settings(path, tables.sorted_keys(path), "the configuration")
  else
    local folder = folder_at(path)
    config = llama_config.read(folder and folder .. "/config.json" or path)
  end
  local T, most = given.sequence_len or config.n_positions, config.n_positions
  check.that(T <= most, T, "sequence_len", ("at most the model's %d positions"):format(most))
  return tables.merge(config, { parameter_dtype = given.dtype, sequence_len = T }, given)
end

---A model with the weights of a Hugging Face folder, in evaluation mode. Given a config.json, or a folder with no
---weights, it has random ones, and `has_random_weights` says so.
---@param path string
---@param options? gpuhost.LlamaOptions
---@return gpuhost.Module
function llama.load(path, options)
  local folder, config = folder_at(path), llama.config(path, options)
  local weights = folder and llama_weights.find(folder)
  if folder and not weights and not gh.device().dry_run then
    log.warning("'%s' has no weights, so the model has random ones", folder)
  end
  local model = Model(config, weights and function() end)
  model.has_random_weights = not weights
  if weights then
    gh.scope(llama_weights.fill, weights, model)
  end
  return model:eval()
end

return llama
