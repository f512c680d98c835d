-- Reads the config.json of Llama, Mistral, Qwen2 and Qwen3, and refuses by name whatever would make another model.
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local hub_folder = require("gpuhost.models.hub_folder")
local json = require("gpuhost.base.json")
local tables = require("gpuhost.base.tables")

local llama_config = {}

---@class gpuhost.LlamaConfig
---@field model_type string
---@field n_layer integer
---@field n_head integer
---@field n_kv_head integer
---@field head_dim integer
---@field n_embd integer
---@field mlp_width integer
---@field vocab_size integer
---@field n_positions integer
---@field sequence_len integer the longest row, and the one that FLOPs and memory are reckoned for
---@field eps number
---@field deviation number of random weights
---@field is_tied boolean the output layer uses the token table
---@field has_qkv_bias boolean
---@field has_output_bias boolean
---@field has_mlp_bias boolean
---@field has_qk_norm boolean
---@field dropout number of attention, in training mode
---@field windows table<integer, integer> by layer: how many positions before its own a query sees, if not all
---@field rotary { base: number, factor: number?, low: number?, high: number?, positions: number? }
---@field stop integer[] the ids that end a text
---@field dtype "f32"|"bf16"|"f16" of the activations
---@field parameter_dtype "f32"|"bf16"|"f16"

-- What transformers takes for a key that is left out.
local COMMON = { rms_norm_eps = 1e-6, rope_theta = 10000, initializer_range = 0.02, attention_dropout = 0 }
local QWEN =
  { num_key_value_heads = 32, max_position_embeddings = 32768, sliding_window = 4096, max_window_layers = 28 }
local DEFAULTS = {
  llama = { max_position_embeddings = 2048 },
  mistral = { num_key_value_heads = 8, max_position_embeddings = 131072, sliding_window = 4096 },
  qwen2 = QWEN,
  qwen3 = tables.merge(QWEN, { head_dim = 128 }),
}
llama_config.TYPES = tables.sorted_keys(DEFAULTS)

---@class gpuhost.HubSettings
---@field path string
---@field values table
local Settings = {}
Settings.__index = Settings

---@param key string
---@param allowed string what gpuhost has instead
function Settings:refuse(key, allowed)
  local value = self.values[key]
  if value == nil then
    errors.raise("'%s' has no %s; %s", self.path, key, allowed)
  end
  errors.raise("'%s' has %s = %s; %s", self.path, key, json.encode(value):sub(1, 200), allowed)
end

---@param key string
---@param default integer?
---@return integer
function Settings:size(key, default)
  local value = self.values[key] == nil and default or self.values[key]
  if not (check.is_integer(value) and value >= 1 and value < 2 ^ 31) then
    self:refuse(key, "it must be a positive integer")
  end
  return value
end

---@param key string
---@return number
function Settings:number(key)
  local value = self.values[key]
  if not (type(value) == "number" and value >= 0 and value < math.huge) then
    self:refuse(key, "it must be a number that is not negative")
  end
  return value
end

---@param key string
---@return boolean
function Settings:flag(key)
  local value = self.values[key]
  if value ~= nil and type(value) ~= "boolean" then
    self:refuse(key, "it must be true or false")
  end
  return value == true
end

---@param settings gpuhost.HubSettings
local function check_kind(settings)
  local values = settings.values
  if values.hidden_act ~= nil and values.hidden_act ~= "silu" and values.hidden_act ~= "swish" then
    settings:refuse("hidden_act", "gpuhost's Llama has silu")
  elseif values.quantization_config ~= nil or values.quantization ~= nil then
    settings:refuse(values.quantization and "quantization" or "quantization_config", "gpuhost has no quantized types")
  elseif values.is_causal == false then
    settings:refuse("is_causal", "gpuhost's Llama is causal")
  end
  local class = type(values.architectures) == "table" and tostring(values.architectures[1]) or ""
  if class:match("For%u") and not class:match("ForCausalLM$") then
    settings:refuse("architectures", "gpuhost has only the ForCausalLM models")
  end
end

---@param settings gpuhost.HubSettings
---@return table
local function read_rotary(settings)
  local values = settings.values
  local key = type(values.rope_scaling) == "table" and not next(values.rope_scaling) and "rope_parameters"
    or values.rope_scaling and "rope_scaling"
    or "rope_parameters"
  local given = values[key] or {}
  if type(given) ~= "table" or given.full_attention or given.sliding_attention then
    settings:refuse(key, "gpuhost has one kind of rotary embedding for all layers")
  end
  local outer = { rope_theta = values.rope_theta, partial_rotary_factor = values.partial_rotary_factor }
  local own = setmetatable({ path = settings.path, values = tables.merge(outer, given) }, Settings)
  local kind, rotary = given.rope_type or given.type or "default", { base = own:number("rope_theta") }
  if (own.values.partial_rotary_factor or 1) ~= 1 then
    own:refuse("partial_rotary_factor", "gpuhost turns every channel")
  elseif rotary.base == 0 then
    own:refuse("rope_theta", "it must be positive")
  elseif kind == "llama3" then
    rotary.factor, rotary.low, rotary.high =
      own:number("factor"), own:number("low_freq_factor"), own:number("high_freq_factor")
    rotary.positions = own:size("original_max_position_embeddings", values.max_position_embeddings)
    if rotary.factor == 0 or rotary.high < rotary.low then
      settings:refuse(key, "factor must be positive, and high_freq_factor at least low_freq_factor")
    end
  elseif kind ~= "default" then
    errors.raise("'%s' has %s of the type %s; gpuhost has default and llama3", settings.path, key, json.encode(kind))
  end
  return rotary
end

---@param settings gpuhost.HubSettings
---@param layers integer
---@return table<integer, integer>
local function read_windows(settings, layers)
  local values, windows = settings.values, {}
  local is_qwen, types = values.model_type:match("^qwen"), values.layer_types
  local is_on = values.sliding_window ~= nil
    and (values.model_type == "mistral" or is_qwen and settings:flag("use_sliding_window"))
  for i = 0, layers - 1 do
    local slides = is_on and (not is_qwen or i >= settings:number("max_window_layers"))
    if types ~= nil then
      local kind = type(types) == "table" and types[i + 1]
      slides = kind == "sliding_attention"
      if not kind then
        settings:refuse("layer_types", ("it must list all %d layers"):format(layers))
      elseif kind ~= "full_attention" and not (slides and is_on) then
        settings:refuse("layer_types", "each layer must have full_attention, or sliding_attention with a window in use")
      end
    end
    windows[i] = slides and settings:size("sliding_window") - 1 or nil
  end
  return windows
end

---@param given table a config.json's object
---@param keys string[] its keys, also those whose values are null
---@param path string for messages
---@return gpuhost.LlamaConfig config without the types
function llama_config.from_settings(given, keys, path)
  local kind, settings = given.model_type, setmetatable({ path = path, values = given }, Settings)
  if not DEFAULTS[kind or ""] then
    settings:refuse("model_type", "gpuhost.models.llama has " .. table.concat(llama_config.TYPES, ", "))
  end
  local defaults = tables.merge(DEFAULTS[kind])
  for _, key in ipairs(keys) do
    defaults[key] = nil -- A null turns the setting off.
  end
  settings.values = tables.merge(COMMON, defaults, given)
  check_kind(settings)

  local layers, heads, width =
    settings:size("num_hidden_layers"), settings:size("num_attention_heads"), settings:size("hidden_size")
  local has_bias = (kind == "llama" or kind == "qwen3") and settings:flag("attention_bias")
  local stop = given.eos_token_id
  if layers > 4096 then
    settings:refuse("num_hidden_layers", "the limit is 4096")
  end
  local config = {
    model_type = kind,
    n_layer = layers,
    n_head = heads,
    n_kv_head = settings:size("num_key_value_heads", heads),
    head_dim = settings:size("head_dim", math.floor(width / heads)),
    n_embd = width,
    mlp_width = settings:size("intermediate_size"),
    vocab_size = settings:size("vocab_size"),
    n_positions = settings:size("max_position_embeddings"),
    eps = settings:number("rms_norm_eps"),
    deviation = settings:number("initializer_range"),
    is_tied = settings:flag("tie_word_embeddings"),
    has_qkv_bias = has_bias or kind == "qwen2",
    has_output_bias = has_bias,
    has_mlp_bias = kind == "llama" and settings:flag("mlp_bias"),
    has_qk_norm = kind == "qwen3",
    dropout = settings:number("attention_dropout"),
    windows = read_windows(settings, layers),
    rotary = read_rotary(settings),
    stop = type(stop) == "table" and stop or { stop },
  }
  if heads % config.n_kv_head ~= 0 then
    settings:refuse("num_key_value_heads", ("it must divide the %d attention heads"):format(heads))
  elseif config.head_dim % 2 ~= 0 then
    errors.raise("'%s' gives heads of %d channels; a rotary embedding needs an even number", path, config.head_dim)
  end
  return config
end

---@param path string a config.json
---@return gpuhost.LlamaConfig config without the types
function llama_config.read(path)
  local given, keys = hub_folder.read_json(path)
  if not (given and keys) then
    return errors.raise("cannot load '%s': there is no such file", path)
  end
  return llama_config.from_settings(given, keys, path)
end

return llama_config
