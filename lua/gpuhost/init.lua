-- The library that scripts use: local gh = require("gpuhost")
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local host = require("gpuhost.base.host")
local inputs = require("gpuhost.files.inputs")
local missing = require("gpuhost.tensor.missing")
local operator = require("gpuhost.tensor.operator")
local peaks = require("gpuhost.device.peaks")
local scope = require("gpuhost.tensor.scope")
local stopping = require("gpuhost.session.stopping")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local trace = require("gpuhost.session.trace")

-- These add the methods of tensors.
require("gpuhost.tensor.ops.elementwise")
require("gpuhost.tensor.ops.transfer")
require("gpuhost.tensor.ops.views")
require("gpuhost.tensor.ops.join")
require("gpuhost.tensor.ops.reduce")
require("gpuhost.tensor.ops.index")
require("gpuhost.tensor.ops.products")
require("gpuhost.tensor.ops.attention")
require("gpuhost.tensor.ops.rows")
require("gpuhost.tensor.ops.fused")
require("gpuhost.tensor.ops.ordering")
require("gpuhost.tensor.ops.scatter")
require("gpuhost.tensor.ops.sampling")
require("gpuhost.tensor.ops.vision")
require("gpuhost.tensor.autograd.backward")
require("gpuhost.tensor.display")

local create = require("gpuhost.tensor.create")
local custom = require("gpuhost.tensor.custom")
local safetensors = require("gpuhost.tensor.safetensors")
local streams = require("gpuhost.tensor.streams")

---Every operator as a function: gh.ops.NAME(x, ...) is x:NAME(...).
---@class gpuhost.Ops: gpuhost.Tensor
---@field cat fun(parts: gpuhost.Tensor[], axis?: integer): gpuhost.Tensor Joins along an axis; by default, the first.
---@field stack fun(parts: gpuhost.Tensor[], axis?: integer): gpuhost.Tensor Joins along a new axis; by default, the first.
local ops = operator.functions

---@class gpuhost
local gh = {
  tensor = create.tensor,
  empty = create.empty,
  zeros = create.zeros,
  ones = create.ones,
  full = create.full,
  arange = create.arange,
  rand = create.rand,
  randn = create.randn,
  randint = create.randint,
  empty_like = create.empty_like,
  zeros_like = create.zeros_like,
  ones_like = create.ones_like,
  full_like = create.full_like,
  rand_like = create.rand_like,
  randn_like = create.randn_like,
  randint_like = create.randint_like,
  manual_seed = require("gpuhost.tensor.random").manual_seed,
  is_tensor = tensor.is_tensor,
  load = safetensors.load,
  save = safetensors.save,

  ops = ops,
  cat = ops.cat,
  stack = ops.stack,
  where = ops.where,
  weighted_sum = ops.weighted_sum,
  weighted_sum_rms_norm = ops.weighted_sum_rms_norm,
  define_op = custom.define_op,
  override_op = require("gpuhost.override").define,
  nn = require("gpuhost.nn"),
  optim = require("gpuhost.optim"),
  data = require("gpuhost.data"),

  trace = {
    start = trace.start,
    stop = trace.stop,
    is_active = trace.is_active,
    push = trace.push,
    pop = trace.pop,
    range_start = trace.range_start,
    range_end = trace.range_end,
    step = trace.step,
    step_end = trace.step_end,
    on_exit = trace.on_exit,
    on_stop = stopping.on_stop,
    interruptible = stopping.interruptible,
    file = trace.file,
  },
  range = trace.range,
  mark = trace.mark,
  metric = trace.metric,
  profile = trace.profile,
  sync = devices.synchronize,
  time_ms = require("gpuhost.device.timing").time_ms,
  bench = require("gpuhost.bench").run,
  sweep = require("gpuhost.bench.sweep").run,

  kernel = require("gpuhost.kernel").define,
  from_pointer = require("gpuhost.kernel.pointer").to_tensor,
  graph = require("gpuhost.tensor.graph").capture,
  stream = streams.stream,
  event = streams.event,
  current_stream = streams.current,
}

---Declares the script's command-line options and returns their values. `batch_size` becomes --batch-size.
---@param declarations table<string, gpuhost.Option>
---@return table<string, any>
function gh.options(declarations)
  return host.parse_options(declarations)
end

---Ends the run with exit code 2, for options that do not fit together.
---@param message string
function gh.usage_error(message)
  errors.usage("%s", message)
end

---Calls `fn` and releases the tensors made inside it, except those kept or returned (also inside tables),
---which pass to the enclosing scope.
---@param fn function
---@param ... any passed to fn
---@return any ...
function gh.scope(fn, ...)
  return scope.run(check.callable(fn, "what gh.scope runs"), ...)
end

---@param is_enabled boolean
---@return fun(fn: function, ...: any): any, any
local function grad_mode(is_enabled)
  local function restore(was_enabled, ...)
    context.grad_enabled, context.open_modes = was_enabled, context.open_modes - 1
    return errors.rethrow(...)
  end
  return function(fn, ...)
    check.callable(fn, "the argument")
    local was_enabled = context.grad_enabled
    context.grad_enabled, context.open_modes = is_enabled, context.open_modes + 1
    return restore(was_enabled, xpcall(fn, errors.locate, ...))
  end
end

---Calls a function with nothing going on the tape, and returns its results.
gh.no_grad = grad_mode(false)
---Calls a function with the tape on again, as inside gh.no_grad or a backward.
gh.enable_grad = grad_mode(true)

---@class gpuhost.DeviceFacts
---@field name string
---@field kind "cpu"|"cuda"
---@field model string
---@field threads integer 0 on a GPU
---@field dry_run boolean nothing is computed: floats read as NaN, and integers as 0
---@field attention? "auto"|"fused"|"matmul" on a GPU, as --attention chose
---@field tf32? boolean on a GPU, as --tf32 chose
---@field peak_tflops table<string, number> the maker's dense figures for f32, tf32, bf16 and f16, where known

---What a device is; by default, the one that --device chose.
---@param name? string
---@return gpuhost.DeviceFacts
function gh.device(name)
  local device = devices.get(name)
  local kind, model = ffi.string(device.info.kind), ffi.string(device.info.model)
  return tables.merge(kind ~= "cpu" and device.modes or {}, {
    name = device.name,
    kind = kind,
    model = model,
    threads = device.info.threads,
    dry_run = device.is_dry,
    peak_tflops = peaks.of(model),
  })
end

---@class gpuhost.Memory
---@field allocated_bytes integer held by live tensors
---@field peak_bytes integer the most allocated, kernels' scratch included, since gh.reset_peak_memory
---@field reserved_bytes integer taken from the system, in use or cached
---@field capacity_bytes integer the most that may be reserved
---@field allocations integer requests so far
---@field system_allocations integer requests so far that had to go to the system

---A device's memory figures.
---@param name? string
---@return gpuhost.Memory
function gh.memory(name)
  local device = devices.get(name)
  local figures = { capacity_bytes = tonumber(device.info.capacity_bytes) }
  for key in ("allocated_bytes peak_bytes reserved_bytes allocations system_allocations"):gmatch("%S+") do
    figures[key] = tonumber(device.memory[key])
  end
  return figures
end

---Starts a device's peak_bytes again from what is allocated now.
---@param name? string
function gh.reset_peak_memory(name)
  C.gh_device_reset_peak(devices.get(name).handle)
end

---@class gpuhost.OpenedRun: gpuhost.RunFile
---@field report fun(self: gpuhost.RunFile, options?: gpuhost.ReportOptions): gpuhost.Report as --format json prints it

---Opens a run file, or a temporary import of another tool's trace, for reports and SQL.
---@param path string
---@param options { capture: string? }? a trace with the captures of the graphs that this one replays
---@return gpuhost.OpenedRun
function gh.open(path, options)
  local capture = check.options(options, { capture = check.text }).capture
  inputs.note(check.text(path, "the path"))
  -- Required here so that a script that opens no file does not pay for loading the importers and the reports.
  local file = require("gpuhost.import").open(path, { capture }) --[[@as gpuhost.OpenedRun]]
  file.report = require("gpuhost.report").build
  return file
end

missing.guard(gh.nn, "module", function()
  return "gh.nn.module makes one of your own, and gh.define_op an operator for it"
end)
missing.guard(gh.optim, "optimizer", function()
  return "a script can update parameters itself, inside gh.no_grad"
end)
missing.guard(gh, "function or operator", function(name)
  return ops[name] and ("write gh.ops.%s(x) or x:%s()"):format(name, name)
    or "gh.define_op adds an operator of your own"
end)

return gh
