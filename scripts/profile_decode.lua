-- Profile a language model's inference: prefill, which reads the prompt, and decode, which writes a token at a time.
local decoder = require("gpuhost.models.decoder")
local floors = require("gpuhost.models.inference_floor")
local gh = require("gpuhost")
local gpt2 = require("gpuhost.models.gpt2")
local hub_folder = require("gpuhost.models.hub_folder")
local llama = require("gpuhost.models.llama")
local models = require("gpuhost.models")
local text = require("gpuhost.base.text")

local function count(default, help, min)
  return { default = default, type = "integer", min = min or 1, help = help }
end

local function say(format, ...)
  print(format:format(...))
end

local opts = gh.options({
  weights = {
    type = "string",
    help = "a Hugging Face folder of GPT-2, Llama, Mistral, Qwen2 or Qwen3; or, for random weights, the config.json "
      .. "of any but GPT-2 "
      .. "(default: random weights in the sizes of SmolLM2-135M)",
  },
  phase = { default = "all", choices = { "all", "prefill", "decode" }, help = "what to capture" },
  prompt = { type = "string", help = "a text to continue, with the folder's tokenizer (default: random tokens)" },
  prompt_len = count(nil, "tokens in each random prompt (default: 512, or half of a shorter model's positions)"),
  tokens = count(nil, "steps of decoding, after the first token (default: 32, or as many as the model has room for)"),
  batch_size = count(1, "sequences"),
  dtype = {
    choices = { "f32", "bf16", "f16" },
    help = "of weights and activations (default: f32 on the CPU, bf16 on a GPU)",
  },
  graph = { default = false, help = "decode by replaying one graph, which serves every length" },
  temperature = {
    type = "number",
    min = 0,
    help = "of the sampling; 0 takes the likeliest token (default: 0; 1 with --top-k or --top-p)",
  },
  top_k = count(0, "sample among this many of the likeliest tokens; 0 is all", 0),
  top_p = { default = 1, min = 1e-6, max = 1, help = "sample among the likeliest tokens that have this probability" },
  repeats = count(3, "untraced runs after the warm-up, whose medians are reported"),
})
if opts.prompt and (opts.prompt_len or not opts.weights) then
  gh.usage_error("--prompt needs --weights for a tokenizer, and takes the place of --prompt-len")
end
opts.temperature = opts.temperature or (opts.top_k > 0 or opts.top_p < 1) and 1 or 0
local is_dry = gh.device().dry_run
opts.dtype = opts.dtype or (gh.device().kind == "cpu" and "f32" or "bf16")

local SMALL = {
  model_type = "llama",
  num_hidden_layers = 30,
  hidden_size = 576,
  intermediate_size = 1536,
  num_attention_heads = 9,
  num_key_value_heads = 3,
  vocab_size = 49152,
  max_position_embeddings = 8192,
  tie_word_embeddings = true,
}
local is_gpt2 = opts.weights and (hub_folder.read_json(opts.weights .. "/config.json") or {}).model_type == "gpt2"
local model = is_gpt2 and gpt2.load(opts.weights, { dtype = opts.dtype }):to(opts.dtype)
local config = model and model.config or llama.config(opts.weights or SMALL, { dtype = opts.dtype })
local tokenizer = opts.prompt and gh.data.tokenizer(opts.weights)
local prompt_ids = tokenizer and tokenizer:encode(opts.prompt)
local prompt_len = prompt_ids and #prompt_ids or opts.prompt_len or math.min(512, math.ceil(config.n_positions / 2))
opts.prompt_len = not prompt_ids and prompt_len or nil
opts.tokens = opts.tokens or math.max(math.min(32, config.n_positions - prompt_len), 1)
local batch_size, steps, capacity = opts.batch_size, opts.tokens, prompt_len + opts.tokens
if prompt_len == 0 then
  gh.usage_error("the prompt is empty; a model needs at least one token to continue")
elseif capacity > config.n_positions then
  local message = "a prompt of %s and %s need a cache of %d positions, but the model has %d"
  gh.usage_error(
    message:format(text.counted(prompt_len, "token"), text.counted(steps, "step"), capacity, config.n_positions)
  )
end

local costs = (is_gpt2 and gpt2 or llama).inference_costs(config)
local _, least_bytes = floors.work(costs, config, { batch_size = batch_size, cached = capacity - 1, count = 1 })
if least_bytes > gh.memory().capacity_bytes and not is_dry then
  local message = "out of memory: the weights and the cache need %s, and there are %s; --dry-run needs none"
  error(message:format(text.bytes(least_bytes), text.bytes(gh.memory().capacity_bytes)), 0)
end
model = model or opts.weights and llama.load(opts.weights, { dtype = opts.dtype }) or llama.Model(config):eval()
local prompts = prompt_ids and gh.tensor({ prompt_ids }, { dtype = "i64" }):expand(batch_size, prompt_len)
  or gh.randint(0, config.vocab_size, { batch_size, prompt_len })
local sampling = { temperature = opts.temperature, top_k = opts.top_k, top_p = opts.top_p }
sampling.vocab_size = tokenizer and math.min(tokenizer.vocab_size, config.vocab_size) or nil
local writer = decoder.new(model, batch_size, capacity, sampling)

-- Each token is read as it is made, as a server that streams it would.
local written
local function prefill()
  writer:prefill(prompts)
  written = { writer:read()[1] }
end
local function decode(step_count)
  for _ = 1, step_count do
    writer:step()
    written[#written + 1] = writer:read()[1]
  end
end

-- Attribution attaches CUPTI, which an untraced run must not pay for.
local function capture(attribution)
  if opts.graph then
    writer.cache.length = prompt_len
    writer:capture({ attribution = attribution })
  end
end

prefill()
decode(is_dry and 1 or math.min(steps, 8))
local parameters = models.count_parameters(model)
local kind = opts.weights and not model.has_random_weights and "parameters" or "random parameters"
gh.metric("parameters", parameters)
say(
  "%s: %d layers, width %d, %d %s in %s",
  config.model_type or "gpt2",
  config.n_layer,
  config.n_embd,
  parameters,
  kind,
  opts.dtype
)
local cache_size, mode = text.bytes(writer.cache:size_bytes()), opts.graph and "as a graph" or "eager"
say(
  "batch: %d x %d tokens of prompt, then %s, %s; the KV cache has %s",
  batch_size,
  prompt_len,
  text.counted(steps, "step"),
  mode,
  cache_size
)

local function median(list)
  table.sort(list)
  return (list[math.ceil(#list / 2)] + list[math.floor(#list / 2) + 1]) / 2
end

local is_timed, prefill_ms, decode_ms = not is_dry and not gh.trace.is_active(), {}, {}
if is_timed then
  capture(false)
  for i = 1, opts.repeats do
    gh.trace.step()
    prefill_ms[i], decode_ms[i] = gh.time_ms(prefill), gh.time_ms(decode, steps)
  end
  gh.trace.step_end()
end

-- Says how a phase's time, or that of one of its passes, stands to its floor.
local limits = floors.limits(opts.dtype)
local function report(phase, times_ms, passes, length, unit)
  local flops, bytes, floor_ms, bound = 0, 0, 0, nil
  for i = 0, passes - 1 do
    local pass = { batch_size = batch_size, cached = phase == "decode" and prompt_len + i or 0, count = length }
    local its_flops, its_bytes = floors.work(costs, config, pass)
    flops, bytes = flops + its_flops / passes, bytes + its_bytes / passes
  end
  if limits then
    floor_ms, bound = floors.time_ms(flops, bytes, limits)
  end
  if limits and is_dry then
    gh.metric(phase .. "_floor_ms", floor_ms)
  end
  local tokens = 1000 * batch_size * length
  if not is_timed then
    local best = ("%s %s, or %.1f tokens/s"):format(text.duration(1e6 * floor_ms), unit, tokens / floor_ms)
    return say(
      "%-8s %s",
      phase .. ":",
      limits and ("not timed; its floor, bound by %s, is %s"):format(bound, best) or "not timed"
    )
  end
  local ms, share = median(times_ms) / passes, ""
  gh.metric(phase == "decode" and "token_ms" or "first_token_ms", ms)
  gh.metric(phase .. "_tokens_per_s", tokens / ms)
  if limits then
    gh.metric(phase .. "_efficiency", floor_ms / ms)
    share = ("; its floor is %s of that, bound by %s"):format(text.percent(floor_ms / ms), bound)
  end
  say("%-8s %s %s, %.1f tokens/s%s", phase .. ":", text.duration(1e6 * ms), unit, tokens / ms, share)
end
report("prefill", prefill_ms, 1, prompt_len, "to the first token")
report("decode", decode_ms, steps, 1, "a step")
if limits then
  say(
    "floors:  at %s %s in %s, and reading %s",
    limits.source,
    text.rate(1000 * limits.tflops, "FLOP/s"),
    opts.dtype,
    text.rate(limits.gb_per_s, "B/s")
  )
else
  say("floors:  unknown, as is this device's peak in %s", opts.dtype)
end

local function run_phase(name, work, ...)
  local is_captured = opts.phase == name or opts.phase == "all"
  if is_captured and (name == "prefill" or opts.phase == "decode") then
    gh.trace.start()
  end
  gh.range(name, work, ...)
  if is_captured and (name == "decode" or opts.phase == "prefill") then
    gh.trace.stop()
  end
end
gh.reset_peak_memory()
capture(true)
run_phase("prefill", prefill)
run_phase("decode", decode, steps)
gh.metric("peak_bytes", gh.memory().peak_bytes)
if tokenizer and not is_dry then
  say("text:    %s", text.printable(opts.prompt .. tokenizer:decode(written)))
end
