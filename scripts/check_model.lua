-- Check a model's activations, loss, gradients and optimizer steps against a reference file.
-- Exits with 1 if anything is beyond its limit. docs/guides/models.md describes the file and the limits.
local gh = require("gpuhost")
local models = require("gpuhost.models")

local opts = gh.options({
  model = { choices = models.NAMES, help = "the model that the file describes (default: by its metadata)" },
  reference = { type = "string", required = true, help = "safetensors file with the configuration and the tensors" },
  dtype = { choices = { "f32", "bf16" }, help = "type of the activations (default: f32; bf16 for --attention fused)" },
})
if gh.device().dry_run then
  gh.usage_error("a dry run has no values to check")
end
opts.dtype = opts.dtype or gh.device().attention == "fused" and "bf16" or "f32"
local reference, metadata = gh.load(opts.reference)
opts.model = opts.model or metadata.n_positions and "gpt2" or "nanochat"
local family = models.family(opts.model)

local function setting(key, as_text)
  local value = as_text and metadata[key] or tonumber(metadata[key] or "")
  return value or error(("'%s' has no usable '%s' in its metadata"):format(opts.reference, key))
end

local function stored(key)
  return reference[key] or error(("'%s' has no tensor '%s'"):format(opts.reference, key))
end

local function settings(keys)
  local values = {}
  for key in keys:gmatch("%S+") do
    values[key] = setting(key)
  end
  return values
end

-- Each gives the configuration, the optimizer's options, and what the initial parameters' names start with.
local describe = {}

function describe.nanochat()
  local options = settings("n_layer n_head n_kv_head head_dim vocab_size sequence_len ignore_index")
  options.dtype, options.window_pattern = opts.dtype, setting("window_pattern", true)
  local config, windows = family.config(options), {}
  for i = 1, config.n_layer do
    windows[i] = require("gpuhost.models.nanochat").window(config, i - 1)
  end
  local derived =
    { n_embd = config.n_embd, padded_vocab_size = config.padded_vocab_size, windows = table.concat(windows, ",") }
  for key, value in pairs(derived) do
    if metadata[key] and metadata[key]:gsub("%s", "") ~= tostring(value) then
      error(("'%s' has %s = %s, but its other settings give %s"):format(opts.reference, key, metadata[key], value))
    end
  end
  return config, settings("unembedding_lr embedding_lr scalar_lr matrix_lr weight_decay"), "param."
end

function describe.gpt2()
  local options, rates = settings("n_layer n_head n_embd vocab_size n_positions"), settings("lr eps weight_decay")
  options.dtype, options.layer_norm_epsilon = opts.dtype, metadata.layer_norm_epsilon and setting("layer_norm_epsilon")
  rates.betas = { setting("beta1"), setting("beta2") }
  return family.config(options), rates, ""
end

local config, rates, prefix = describe[opts.model]()
local max_norm = (metadata.grad_clip or "none"):lower() ~= "none" and tonumber(setting("grad_clip")) or 0
local tokens, targets, model = stored("tokens"), stored("targets"), family.Model(config)

local initial, unchecked, steps = {}, {}, math.max(reference.losses and reference.losses:numel() or 0, 1)
for key in pairs(reference) do
  unchecked[key], steps = true, math.max(steps, tonumber(key:match("^step(%d%d?%d?)%.")) or 0)
end
unchecked.tokens, unchecked.targets = nil, nil
for name, parameter in model:named_parameters() do
  initial[name], unchecked[prefix .. name] = stored(prefix .. name), nil
  local shape, needed = table.concat(initial[name]:shape(), "x"), table.concat(parameter:shape(), "x")
  if shape ~= needed then
    error(("'%s' has '%s' in shape %s, and the model needs %s"):format(opts.reference, prefix .. name, shape, needed))
  end
end
model:load_state_dict(initial)
local optimizer = family.optimizer(model, rates)

local function norm(x)
  return math.sqrt(x:square():sum():item())
end

local function largest_difference(got, expected)
  return (got - expected):abs():max():item()
end

local function relative_difference(got, expected, baseline)
  local difference = norm(got - expected)
  return difference == 0 and 0 or difference / norm(expected - (baseline or 0))
end

local KINDS = {
  act = { relative_difference, "relative L2", f32 = 1e-5, bf16 = 0.15 },
  logits = { largest_difference, "absolute", f32 = 1e-4, bf16 = 0.3 },
  loss = { largest_difference, "absolute", f32 = 3e-5, bf16 = 2e-2 },
  losses = { largest_difference, "absolute", f32 = 3e-5, bf16 = 2e-2 },
  grad = { relative_difference, "relative L2", f32 = 1e-4, bf16 = 0.15 },
  step = { relative_difference, "L2 / update", f32 = 1e-2, bf16 = 0.4 },
}
local quantities, misses = {}, {}

-- Some gradients are zero but for rounding, which no ratio can judge, and which AdamW turns into full steps in either
-- direction. GPT-2's bias on the keys cannot change a softmax. With one or two layers, nanochat's backout only scales
-- what the last norm scales back.
local function measure_of(key, kind)
  if kind == KINDS.step and key:match("%.c_attn%.bias$") then
    return function(got, expected, baseline)
      local counts = gh.ones_like(got)
      counts:slice(0, config.n_embd, 2 * config.n_embd):zero_()
      return relative_difference(counts * got, counts * expected, counts * baseline)
    end
  elseif config.n_layer > 2 or not key:match("%.backout_lambda$") then
    return kind[1]
  elseif kind == KINDS.grad then
    print(("note: %s is zero but for rounding in so few layers, so its difference is absolute"):format(key))
    return largest_difference
  end
  print(("note: %s follows the sign of that rounding, so it is only checked to be finite"):format(key))
  return function(got, expected)
    return 0 * largest_difference(got, expected)
  end
end

local function compare(key, got, baseline)
  if not unchecked[key] then
    return
  end
  unchecked[key] = nil
  local name, expected = key:match("^[^.]+"), reference[key]:to("f32")
  local kind = KINDS[name:match("^%a+")]
  local shape, expected_shape = table.concat(got:shape(), "x"), table.concat(expected:shape(), "x")
  local difference = shape == expected_shape
      and gh.scope(measure_of(key, kind), got:detach():to("f32"), expected, baseline)
    or 0 / 0
  local limit, rank = kind[opts.dtype], difference == difference and difference or math.huge
  if rank > limit then
    misses[#misses + 1] = shape == expected_shape
        and ("%s: %.3g is beyond the limit of %g"):format(key, difference, limit)
      or ("%s: the file has shape %s and the model %s"):format(key, expected_shape, shape)
  end
  if not quantities[name] then
    quantities[name] = { name = name, measure = kind[2], limit = limit, count = 0, worst = -1 }
    quantities[#quantities + 1] = quantities[name]
  end
  local quantity = quantities[name]
  quantity.count = quantity.count + 1
  if rank > quantity.worst then
    quantity.worst, quantity.key = rank, key
  end
end

gh.scope(gh.no_grad, function()
  compare(
    "logits",
    model(tokens, nil, function(name, x)
      compare("act." .. name, x:select(0, 0))
    end)
  )
end)

local losses = {}
for step = 1, steps do
  gh.scope(function()
    local loss = model(tokens, targets)
    losses[step] = loss:item()
    compare("loss", loss:view(1))
    loss:backward()
    for name, parameter in model:named_parameters() do
      compare("grad." .. name, parameter.grad)
    end
    if max_norm > 0 then
      optimizer:clip_grad_norm_(max_norm)
    end
    optimizer:step()
    optimizer:zero_grad()
    for name, parameter in model:named_parameters() do
      compare(("step%d.%s"):format(step, name), parameter, initial[name]:to("f32"))
    end
  end)
end
compare("losses", gh.tensor(losses):slice(0, 0, reference.losses and reference.losses:numel()))
for key in pairs(unchecked) do
  misses[#misses + 1] = key .. ": the model has no such quantity"
end
assert(#quantities > 0 or #misses > 0, ("'%s' holds nothing to compare"):format(opts.reference))

local ROW = "%-9s %7s  %-12s %9s %8s  %-4s  %s"
print(ROW:format("quantity", "tensors", "difference", "worst", "limit", "", "worst tensor"))
for _, q in ipairs(quantities) do
  print(
    ROW:format(
      q.name,
      q.count,
      q.measure,
      ("%.2e"):format(q.worst),
      q.limit,
      q.worst <= q.limit and "ok" or "MISS",
      q.key
    )
  )
end
table.sort(misses)
for _, miss in ipairs(misses) do
  print("MISS " .. miss:gsub("%c", "?"))
end
print(("%s in %s: %s"):format(opts.model, opts.dtype, #misses == 0 and "all within the limits" or #misses .. " missed"))
os.exit(#misses == 0 and 0 or 1)
