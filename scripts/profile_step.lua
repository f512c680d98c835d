-- Profile one phase of a training step of a language model or a ResNet: forward, backward, optimizer or all three.
local gh = require("gpuhost")
local models = require("gpuhost.models")
local workloads = require("gpuhost.models.workloads")

local function count(default, help, min)
  return { default = default, type = "integer", min = min or 1, help = help }
end

local function say(format, ...)
  print(format:format(...))
end

local opts = gh.options({
  model = { choices = workloads.NAMES, help = "the model (default: the one in --weights, or else nanochat)" },
  weights = { help = "a Hugging Face or timm folder, or a Llama's config.json (default: random weights)" },
  phase = { default = "all", choices = { "all", "fwd", "bwd", "opt" }, help = "what to capture" },
  depth = count(nil, "number of layers (default: 6; 12 for gpt2)"),
  seq_len = count(nil, "tokens in each row of the batch (default: 1024; 256 for llama on the CPU)", 2),
  image_size = count(nil, "height and width of a ResNet's images (default: 224)"),
  batch_size = count(nil, "rows in the batch (default: 2 on the CPU, 16 on a GPU), or images (8 and 128)"),
  head_dim = count(nil, "channels in each attention head (default: 64)", 2),
  aspect_ratio = count(
    nil,
    "width for each layer of depth, before rounding up to whole heads (default: 48; 64 for gpt2)"
  ),
  vocab_size = count(nil, "number of token ids (default: 32768; 50257 for gpt2)"),
  dtype = { choices = { "f32", "bf16" }, help = "type of the activations (default: f32 on the CPU, bf16 on a GPU)" },
  warmup = count(3, "untraced steps before the capture; all but the first give step_ms", 0),
  steps = count(1, "steps to capture; with 0, it only times the warm-up steps", 0),
  graph = { default = false, help = "after one eager step, replay each phase as a graph" },
  peak_tflops = { type = "number", min = 0.001, help = "the device's peak, for MFU (default: NVIDIA's, if known)" },
})
if opts.steps + opts.warmup == 0 then
  gh.usage_error("--steps 0 and --warmup 0 leave no step to run")
end
local on_cpu, is_dry = gh.device().kind == "cpu", gh.device().dry_run
local workload = workloads.build(opts)
local model, optimizer, unit = workload.model, workload.optimizer, workload.unit

local parameters = models.count_parameters(model)
say("%s: %s, %d parameters", opts.model, workload.sizes, parameters)
say("batch: %s in %s", workload.batch, opts.dtype)

local loss, graphs
local PHASES, NAMES = { "fwd", "bwd", "opt" }, { fwd = "forward", bwd = "backward", opt = "optimizer" }
local work = {}
function work.fwd()
  loss = model(workload.inputs, workload.targets)
end
function work.bwd()
  loss:backward()
end
function work.opt()
  optimizer:step()
end

-- From now on, steps replay these. Attribution attaches CUPTI, which an untraced step must not pay for.
local function capture_phases(attribution)
  if graphs then
    loss:free()
  end
  for _, graph in pairs(graphs or {}) do
    graph:free()
  end
  graphs = {}
  for _, phase in ipairs(PHASES) do
    graphs[phase] = gh.graph(work[phase], { attribution = attribution })
  end
  optimizer:zero_grad()
end

-- One whole step, of which the phases named by `traced` are traced. Returns the loss, so that its scope keeps it.
local function step(traced)
  gh.trace.step()
  for _, phase in ipairs(PHASES) do
    if traced == phase or traced == "all" and phase == "fwd" then
      gh.trace.start()
    end
    gh.range(NAMES[phase], function()
      if graphs then
        graphs[phase]:replay()
      else
        work[phase]()
      end
      if traced then
        gh.sync()
      end
    end)
    if traced == phase or traced == "all" and phase == "opt" then
      gh.trace.stop()
    end
  end
  optimizer:zero_grad()
  return loss
end

local last_loss
local function end_step(gives_metrics)
  if gives_metrics then
    last_loss = loss:item()
    if not is_dry then
      gh.metric("loss", last_loss)
    end
    gh.metric("step_peak_bytes", gh.memory().peak_bytes)
  end
  if not graphs then
    loss:free()
  end
end

local times_ms = {}
for i = 1, is_dry and math.min(opts.warmup, opts.graph and 2 or 1) or opts.warmup do -- One makes the optimizer's state.
  if opts.graph and i == 2 then
    capture_phases(gh.trace.is_active())
  end
  gh.reset_peak_memory()
  times_ms[i] = gh.time_ms(gh.scope, step)
  end_step(opts.steps == 0)
end
gh.metric("parameters", parameters)
if is_dry or opts.warmup == 0 or gh.trace.is_active() then
  say("whole step: not timed, since %s", is_dry and "this is a dry run" or "no step ran untraced")
else
  -- The first step also pays for page faults and for planning, loading or generating kernels.
  if opts.warmup > 1 then
    table.remove(times_ms, 1)
  end
  table.sort(times_ms)
  local step_ms = (times_ms[math.ceil(#times_ms / 2)] + times_ms[math.floor(#times_ms / 2) + 1]) / 2
  local units_per_s = 1000 * workload.targets:numel() / step_ms
  local method = opts.warmup == 1 and "one cold step"
    or ("median of %d %s"):format(#times_ms, opts.graph and "replays" or "after the first")
  gh.metric("step_ms", step_ms)
  gh.metric(unit .. "s_per_s", units_per_s)
  local shown_rate = (units_per_s < 100 and "%.1f" or "%.0f"):format(units_per_s)
  say("whole step, untraced: %.1f ms, %s %ss/s (%s)", step_ms, shown_rate, unit, method)

  local flops = workload.flops_per_unit
  local tflops = flops * units_per_s / 1e12
  local precision, peak = models.precision(opts.dtype)
  peak = opts.peak_tflops or peak
  local rate = ("%.3g TFLOP/s at %d FLOPs %s"):format(tflops, flops, unit == "image" and "an image" or "a token")
  if peak then
    gh.metric("mfu", tflops / peak)
    say("MFU: %.1f%%, from %s and a %s peak of %g TFLOP/s", 100 * tflops / peak, rate, precision, peak)
  elseif not on_cpu then
    say("MFU: unknown, as is this GPU's %s peak (--peak-tflops gives it); %s", precision, rate)
  end
end

if opts.graph and opts.steps > 0 then
  capture_phases(true)
end
for _ = 1, opts.steps do
  gh.reset_peak_memory()
  gh.scope(step, opts.phase)
  end_step(true)
end
local shown_loss = is_dry and "unknown" or ("%.4f"):format(last_loss)
say("loss: %s; peak memory of a whole step: %.0f MiB", shown_loss, gh.memory().peak_bytes / 2 ^ 20)
