-- Train nanochat or GPT-2 on token files or plain text, with validation, samples and checkpoints.
-- With no options, a small model learns a built-in text. Profile some of its steps from outside:
--   gpuhost run train.lua --data input.txt --profile-start 3 --profile-stop 4 --profile-exit 5
local gh = require("gpuhost")
local Progress = require("gpuhost.train.progress")
local models = require("gpuhost.models")
local schedule = require("gpuhost.optim.schedule")

local function count(default, help, min)
  return { default = default, type = "integer", min = min or 1, help = help }
end

local function amount(default, help, max)
  return { default = default, type = "number", min = 0, max = max, help = help }
end

local function say(format, ...)
  print(format:format(...))
end

local run = require("gpuhost.train.setup").from_options({
  shape = { -- A checkpoint fixes these.
    model = { default = "nanochat", choices = models.NAMES, help = "the model" },
    depth = count(2, "number of layers"),
    aspect_ratio = count(48, "width for each layer of depth, before rounding up to whole heads"),
    head_dim = count(32, "channels in each attention head"),
    vocab_size = count(nil, "number of token ids (default: the tokenizer's, or 50257 for 16-bit token files)"),
    seq_len = count(nil, "tokens in each row of a batch (default: 64)", 2),
    dtype = { choices = { "f32", "bf16" }, help = "type of the activations (default: f32 on the CPU, bf16 on a GPU)" },
  },
  course = { -- It remembers these.
    data = { default = {}, help = "token files or text files, or quoted patterns (default: a built-in text)" },
    val_data = { default = {}, help = "files for validation (default: the end of --data)" },
    val_share = amount(0.1, "how much of --data to hold out, without --val-data; 0 for none", 0.5),
    tokenizer = {
      help = "a model's Hugging Face folder, llm.c's tokenizer file, or 'bytes' (default for text)",
    },
    steps = count(200, "optimizer steps in all, those before a --resume included", 0),
    batch_size = count(16, "rows in each batch"),
    grad_accum = count(1, "batches whose gradients each step averages"),
    grad_clip = amount(1, "the largest norm of the gradients; 0 for no clipping"),
    lr = amount(nil, "the full learning rate (default: by the model and its width)"),
    weight_decay = amount(0.1, "weight decay of the matrices"),
    warmup_steps = count(10, "steps over which the rate rises", 0),
    schedule = { default = "constant", choices = schedule.SHAPES, help = "how the rate falls after the warm-up" },
    decay_steps = count(nil, "the step at which --schedule ends (default: --steps)"),
    final_lr_share = amount(0.1, "how much of the rate is left at the end of --schedule", 1),
  },
  session = {
    init = { help = "start from GPT-2 weights: a Hugging Face folder, a safetensors file or an llm.c checkpoint" },
    resume = { help = "go on from a checkpoint, with its options" },
    checkpoint = { help = "the file to save the run in, periodically, at the end and when it is stopped" },
    checkpoint_every = count(nil, "steps between checkpoints; 0 for the end only (default: 100)", 0),
    graph = { default = false, help = "after one eager step, replay each step as a graph" },
    log_every = count(10, "steps between progress lines; 0 for none", 0),
    eval_every = count(100, "steps between validations; 0 for the start and the end only", 0),
    eval_batches = count(20, "the most batches that a validation takes; 0 for none", 0),
    sample_every = count(0, "steps between samples; 0 for the end only", 0),
    sample_tokens = count(100, "tokens in a sample; 0 for none", 0),
    prompt = { help = "the text that a sample continues" },
    temperature = amount(0.8, "temperature of the samples; 0 always takes the likeliest token"),
    top_k = count(nil, "sample only among this many of the likeliest tokens"),
    peak_tflops = { type = "number", min = 0.001, help = "the peak for MFU (default: NVIDIA's, or measured)" },
  },
})
local opts, model, optimizer, corpus, saver = run.opts, run.model, run.optimizer, run.corpus, run.saver

local batching = { batch_size = opts.batch_size, sequence_len = opts.seq_len, vocab_size = opts.vocab_size }
local loader = gh.data.loader(corpus.train, batching)
local val_loader = corpus.val and opts.eval_batches > 0 and gh.data.loader(corpus.val, batching)
loader:seek(run.first_batch)

local sample = require("gpuhost.train.sampler")(model, corpus.tokenizer, opts)
local set_rates = schedule.new(optimizer, {
  shape = opts.schedule,
  warmup_steps = opts.warmup_steps,
  decay_steps = opts.decay_steps,
  final_share = opts.final_lr_share,
})
local progress = Progress.new({
  last_step = opts.steps - 1,
  log_every = opts.log_every,
  tokens_per_step = opts.grad_accum * opts.batch_size * opts.seq_len,
  flops_per_token = models.family(opts.model).flops_per_token(model.config),
  dtype = opts.dtype,
  peak_tflops = opts.peak_tflops,
})

local parameters = models.count_parameters(model)
gh.metric("parameters", parameters)
say(
  "%s: depth %d, width %d, %d ids, %d parameters",
  opts.model,
  opts.depth,
  model.config.n_embd,
  opts.vocab_size,
  parameters
)
say("data: %d tokens, and %d for validation", corpus.train:count(), corpus.val and corpus.val:count() or 0)
say(
  "step: %d x %d x %d tokens in %s; MFU: %s",
  opts.grad_accum,
  opts.batch_size,
  opts.seq_len,
  opts.dtype,
  progress:basis()
)

-- Each step's batches go into the same tensors, which is what a graph needs.
local batches = {}
for i = 1, opts.grad_accum do
  local shape, options = { opts.batch_size, opts.seq_len }, { dtype = "i32" }
  batches[i] = { inputs = gh.zeros(shape, options), targets = gh.zeros(shape, options) }
end

local function load_batches()
  for _, batch in ipairs(batches) do
    loader:next_into(batch.inputs, batch.targets)
  end
end

local function loss_of(inputs, targets)
  return (model(inputs, targets))
end

local function add_gradients(batch)
  local loss = gh.range("forward", loss_of, batch.inputs, batch.targets) / #batches
  gh.range("backward", loss.backward, loss)
  return loss:detach()
end

local function add_all_gradients()
  local loss = gh.scope(add_gradients, batches[1])
  for i = 2, #batches do
    loss = loss + gh.scope(add_gradients, batches[i])
  end
  return loss
end

-- A step's work on the device. It waits for nothing, and returns the loss and the gradients' norm in one tensor.
local function update()
  local loss = gh.trace.interruptible(add_all_gradients)
  local norm = gh.range("optimizer", function()
    local unclipped = optimizer:clip_grad_norm_(opts.grad_clip > 0 and opts.grad_clip or math.huge)
    optimizer:step()
    return unclipped
  end)
  optimizer:zero_grad()
  return (gh.stack({ loss, norm }))
end

local function require_finite(value, what, step)
  if value * 0 ~= 0 then
    local source = step == run.first_step and (opts.resume or opts.init)
    local cause = source and ("the weights of '%s' give that"):format(source)
      or "training has diverged; try a lower --lr"
    error(("%s is %s: %s"):format(what:format(step), value ~= value and "NaN" or "infinite", cause), 0)
  end
end

local graph
local function train_step(step)
  gh.reset_peak_memory()
  progress:begin_step()
  gh.range("data", load_batches)
  local lr = opts.lr * set_rates(step)
  local loss, norm = unpack((graph and graph:replay() or update()):tolist())
  if run.is_dry then
    return
  end
  progress:end_step(step, { loss = loss, grad_norm = norm, lr = lr })
  require_finite(loss, "step %d: the loss", step)
  require_finite(norm, "step %d: the gradients' norm", step)
  saver:note_step(step + 1, loader:position())
end

local function validate(source, steps_done)
  local batch_count, total = math.min(run.is_dry and 1 or opts.eval_batches, source:batches()), gh.zeros({})
  source:seek(0)
  for _ = 1, batch_count do
    gh.scope(function()
      total:add_(gh.no_grad(loss_of, source:next()))
    end)
  end
  if run.is_dry then
    return
  end
  local loss = total:item() / batch_count
  require_finite(loss, "before step %d: the validation loss", steps_done)
  gh.metric("val_loss", loss)
  say("validation loss after %d steps: %.4f", steps_done, loss)
end

local function between_steps(steps_done)
  local is_first, is_last = steps_done == run.first_step, steps_done == opts.steps
  local function is_due(every)
    return is_last or every > 0 and steps_done > 0 and steps_done % every == 0
  end
  if val_loader and (is_first or is_due(opts.eval_every)) then
    gh.range("validation", gh.scope, validate, val_loader, steps_done)
  end
  if opts.checkpoint and is_due(opts.checkpoint_every) and (is_last or not is_first) then
    gh.range("checkpoint", saver.save, saver)
  end
  if sample and is_due(opts.sample_every) then
    saver:keep_random_state() -- A run that resumes here draws this sample again.
    say("sample after %d steps:\n%s", steps_done, gh.range("sample", sample))
  end
end

-- A dry run needs one step to make the optimizer's state, and a second to trace.
if run.is_dry then
  if val_loader then
    gh.scope(validate, val_loader, 0)
  end
  gh.scope(train_step, run.first_step)
  gh.trace.start()
  gh.scope(train_step, run.first_step + 1)
  gh.trace.stop()
  return
end

local function close()
  print(progress:summary())
end
gh.trace.on_exit(close)
if opts.checkpoint then
  gh.trace.on_stop(function()
    gh.range("checkpoint", saver.save_if_new, saver)
  end)
end

for step = run.first_step, opts.steps - 1 do
  between_steps(step)
  if opts.graph and step == run.first_step + 1 then
    graph = gh.graph(function()
      return (gh.scope(update))
    end, { attribution = run.is_profiled })
  end
  gh.trace.step(step)
  gh.scope(train_step, step)
  gh.trace.step_end()
end
between_steps(opts.steps)
close()
