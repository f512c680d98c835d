-- From train.lua's options to a model, its optimizer and its data: fresh, from weights, or as a checkpoint left them.
local Saver = require("gpuhost.train.saver")
local checkpoint = require("gpuhost.train.checkpoint")
local corpus = require("gpuhost.train.corpus")
local data_files = require("gpuhost.session.data_files")
local destination = require("gpuhost.train.destination")
local errors = require("gpuhost.base.errors")
local gh = require("gpuhost")
local host = require("gpuhost.base.host")
local log = require("gpuhost.base.log")
local models = require("gpuhost.models")
local recording = require("gpuhost.session.recording")
local settings = require("gpuhost.train.settings")
local tables = require("gpuhost.base.tables")

local setup = {}

local CHECKPOINT_EVERY, SEQ_LEN = 100, 64
-- The weights decide these.
local SIZES = { "depth", "aspect_ratio", "head_dim", "vocab_size" }

---@class gpuhost.TrainingOptions
---@field shape gpuhost.Declarations a checkpoint fixes these
---@field course gpuhost.Declarations it remembers these
---@field session gpuhost.Declarations these hold for one process only

---@class gpuhost.Training
---@field opts table<string, any> with everything filled in
---@field model gpuhost.Module
---@field optimizer gpuhost.Optimizer
---@field corpus gpuhost.Corpus
---@field first_step integer
---@field first_batch integer
---@field is_dry boolean
---@field is_profiled boolean whether any step will be captured; only then need a graph pay for attribution
---@field saver gpuhost.Saver

---@param opts table<string, any>
local function check_combinations(opts)
  if opts.init and opts.model == "nanochat" then
    errors.usage("--init loads GPT-2's weights, so it does not go with --model nanochat")
  elseif opts.checkpoint_every and not opts.checkpoint then
    errors.usage("--checkpoint-every goes with --checkpoint")
  end
  for _, key in ipairs(opts.init and SIZES or {}) do
    if opts[key] then
      errors.usage("--%s does not go with --init, whose weights give the sizes", (key:gsub("_", "-")))
    end
  end
end

---@param opts table<string, any>
---@param state gpuhost.TrainingState? if the run is resumed
local function prepare_checkpoint(opts, state)
  opts.checkpoint, opts.checkpoint_every = checkpoint.file(opts.checkpoint), opts.checkpoint_every or CHECKPOINT_EVERY
  if state and data_files.hash_pending() then -- At the run's end, the resumed file may have been replaced.
    recording.set("data_files", data_files.encode())
  end
  local steps_at_first_save = math.min(opts.steps, opts.checkpoint_every > 0 and opts.checkpoint_every or math.huge)
  destination.prepare(opts.checkpoint, {
    resume = opts.resume,
    init = opts.init,
    run_file = host.settings().output,
    is_forced = host.settings().force,
    reach = state or {
      steps_done = steps_at_first_save,
      tokens_done = steps_at_first_save * opts.grad_accum * opts.batch_size * opts.seq_len,
    },
  })
end

---A GPT-2 with a file's weights; the options take on its sizes.
---@param opts table<string, any>
---@param path string
---@return gpuhost.Module
local function load_gpt2(opts, path)
  local model = require("gpuhost.models.gpt2").load(path, { dtype = opts.dtype })
  local config = model.config
  opts.seq_len = opts.seq_len or math.min(SEQ_LEN, config.n_positions)
  if opts.seq_len > config.n_positions then
    errors.usage("--seq-len is %d, but '%s' has only %d positions", opts.seq_len, path, config.n_positions)
  end
  config.sequence_len = opts.seq_len
  opts.depth, opts.head_dim, opts.vocab_size = config.n_layer, config.n_embd / config.n_head, config.vocab_size
  opts.aspect_ratio = math.ceil(config.n_embd / config.n_layer)
  return model
end

---@param opts table<string, any>
---@param model gpuhost.Module
---@return gpuhost.Optimizer
local function build_optimizer(opts, model)
  local family = models.family(opts.model)
  if opts.model == "gpt2" then
    -- GPT-3's 6e-4 at a width of 768, and more for a narrower model.
    opts.lr = opts.lr or opts.init and 1e-4 or math.min(6e-4 * 768 / model.config.n_embd, 3e-3)
    return family.optimizer(model, { lr = opts.lr, weight_decay = opts.weight_decay })
  end
  opts.lr = opts.lr or 0.02
  return family.optimizer(model, {
    matrix_lr = opts.lr,
    embedding_lr = 5 * opts.lr,
    unembedding_lr = opts.lr / 5,
    scalar_lr = 5 * opts.lr,
    weight_decay = opts.weight_decay,
  })
end

---Parses the command line, and builds what it describes.
---@param declared gpuhost.TrainingOptions
---@return gpuhost.Training
function setup.from_options(declared)
  local remembered = tables.merge(declared.shape, declared.course)
  local opts = gh.options(tables.merge(settings.without_defaults(remembered), declared.session))
  check_combinations(opts)

  local state
  if opts.resume then
    opts.resume, opts.init = checkpoint.file(opts.resume), nil -- So that the first command line may be given again.
    if data_files.has_changed(opts.resume) then
      errors.raise(
        "the starting checkpoint '%s' has changed since the original run; --resume can name a copy of it as it was",
        opts.resume
      )
    end
    state = checkpoint.read_state(opts.resume)
    settings.inherit(opts, declared.shape, state.settings, opts.resume, false)
    settings.inherit(opts, declared.course, state.settings, opts.resume, true)
  elseif opts.init then
    opts.model, opts.tokenizer = "gpt2", opts.tokenizer or corpus.tokenizer_beside(opts.init)
  end
  opts.dtype = opts.dtype or (gh.device().kind == "cpu" and "f32" or "bf16")
  local weights = opts.model == "gpt2" and (opts.init or opts.resume)
  local model = weights and load_gpt2(opts, weights)
  opts.seq_len = opts.seq_len or SEQ_LEN
  settings.fill_defaults(opts, remembered)
  opts.decay_steps = opts.decay_steps or opts.schedule ~= "constant" and opts.steps or nil
  if opts.checkpoint and not gh.device().dry_run then
    prepare_checkpoint(opts, state)
  end

  local data = corpus.open(opts --[[@as gpuhost.CorpusFlags]])
  opts.vocab_size = data.vocab_size
  local config = model and model.config or models.config(opts)
  models.check_memory(opts.model, config, opts.batch_size)
  model = model or models.family(opts.model).Model(config)
  local optimizer, batch_tokens = build_optimizer(opts, model), opts.batch_size * opts.seq_len

  if state then
    if state.steps_done > opts.steps then
      errors.usage("--steps counts from the run's start, and '%s' has done %d", opts.resume, state.steps_done)
    elseif state.training_tokens ~= data.train:count() then
      log.warning(
        "'%s' was trained on data of %d tokens, and this has %d",
        opts.resume,
        state.training_tokens,
        data.train:count()
      )
    end
    checkpoint.restore(opts.resume, model, optimizer)
  end
  if opts.schedule ~= "constant" and opts.decay_steps < opts.steps then
    log.info("the rate's decay ends at step %d (--decay-steps)", opts.decay_steps)
  end

  local first_step = state and state.steps_done or 0
  local first_batch = state and math.ceil(state.tokens_done / batch_tokens) or 0
  return {
    opts = opts,
    model = model,
    optimizer = optimizer,
    corpus = data,
    first_step = first_step,
    first_batch = first_batch,
    is_dry = gh.device().dry_run,
    is_profiled = gh.trace.is_active() or (host.settings().hooks or {}).start ~= nil,
    saver = Saver.new({
      path = opts.checkpoint,
      model = model,
      optimizer = optimizer,
      batch_tokens = batch_tokens,
      state = {
        steps_done = first_step,
        tokens_done = first_batch * batch_tokens,
        training_tokens = data.train:count(),
        settings = settings.pick(opts, remembered),
      },
    }),
  }
end

return setup
