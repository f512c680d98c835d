-- Benchmark operators: a built-in suite, one operator, or a config in Lua or in PARAM's JSON.
--
--   gpuhost run bench_ops.lua
--   gpuhost run bench_ops.lua --op matmul --shape 1024x1024,1024x1024 --dtype bf16
--   gpuhost run bench_ops.lua -c mm_range.json --only torch.bmm -b
local gh = require("gpuhost")
local opbench = require("gpuhost.opbench")

local opts = gh.options({
  config = { short = "c", help = "a file of cases: PARAM's JSON, or a .lua file that returns a table" },
  op = { default = {}, help = "operators to measure in place of the suite" },
  shape = { help = "with --op: the shapes of its tensors, such as 64x32,32x16 (default: by operator)" },
  dtype = { default = {}, help = "element types (default: f32; for the suite, f32,bf16)" },
  args = { default = {}, help = "with --op: its other arguments, such as 0 or causal=false" },

  list = { default = false, help = "print the id of each case, and measure nothing" },
  describe = { default = false, help = "as --list, with each case's arguments" },
  only = { default = {}, help = "only cases with these ids, or fields of ids; * stands for any text" },
  resume_id = { short = "r", help = "start at the case with this id" },
  stop_id = { short = "s", help = "stop before the case with this id" },

  backward = { default = false, short = "b", help = "measure the backward pass too" },
  warmup = { type = "integer", min = 0, short = "w", help = "calls before timing (default: until times are steady)" },
  iteration = { type = "integer", min = 0, short = "i", help = "timed calls (default: until the interval is tight)" },
  budget_ms = { min = 1, help = "the most time to spend sampling one case" },
  exec_mode = {
    choices = { "discrete", "continuous", "continuous_events", "graph", "kernel" },
    help = "how calls are timed (default: by device)",
  },
  cuda_l2_cache = { choices = { "on", "off" }, help = "off (the default) flushes the cache before each call" },
})

local runs_nothing = opts.warmup == 0 and opts.iteration == 0 -- PARAM's way to ask for a list.
if opts.list or opts.describe or runs_nothing then
  opbench.list(opts, opts.describe or not opts.list)
elseif opts.iteration == 0 then
  gh.usage_error("--iteration 0 measures nothing; --list prints the cases")
else
  opbench.run(opts)
end
