-- The options of a run. Each declaration also says what becomes of the option in the run file, in a rerun, in a child
-- process and in a diff, so no other module lists options by name.
local devices = require("gpuhost.device")
local log = require("gpuhost.base.log")
local option = require("gpuhost.base.option")
local peaks = require("gpuhost.device.peaks")
local tables = require("gpuhost.base.tables")

---@class gpuhost.RunOption: gpuhost.CheckedOption
---@field is_stored? boolean kept in the run file and given again in a rerun. Run files come from strangers, so such an
---option must not choose where files are written, or which programs start
---@field compared_after? string diff compares the fact of the option's name, and lists it after this other fact
---@field used_up_by? ("repeat"|"tool")[] the kinds of parent process that do not pass the option on to their child
---@field acts_first? boolean takes effect before the script's first line
---@field starts_children? boolean the script runs in other processes
---@field goes_with? string the option without which this one is an error
---@field is_input? boolean names a file that the run reads, which --force must not replace

local run_options = {}

---@type gpuhost.RunOption[]
run_options.ALL = {}
---@type table<string, gpuhost.RunOption>
run_options.BY_KEY = {}

---@param key string
---@param declaration gpuhost.Option
---@param ... table further fields of gpuhost.RunOption
---@return gpuhost.RunOption
local function declare(key, declaration, ...)
  local declared = option.declare(key, declaration, tables.merge(...)) --[[@as gpuhost.RunOption]]
  table.insert(run_options.ALL, declared)
  run_options.BY_KEY[key] = declared
  return declared
end

local FILE = {
  placeholder = "FILE",
  keeps_commas = true,
  expected = "a file's name",
  accepts = function(value)
    return value ~= ""
  end,
}
local STORED, FIRST, INPUT = { is_stored = true }, { acts_first = true }, { is_input = true }
local STARTS_TOOL = { starts_children = true, used_up_by = { "tool" } }
local FOR_NSYS = { goes_with = "nsys", used_up_by = { "tool" } }
local FOR_NCU = { goes_with = "ncu", used_up_by = { "tool" } }

-- Python's other names for levels, which PARAM's users type.
local LEVEL_ALIASES = { critical = "error", fatal = "error", warn = "warning", notset = "debug" }

run_options.GENERAL = {
  declare("device", { default = "auto", short = "d", help = "where tensors live" }, STORED, {
    compared_after = "source",
    placeholder = "auto|cpu|cuda[:N]",
    expected = "auto, cpu, cuda or cuda:N",
    accepts = function(value)
      return value == "auto" or devices.parse(value)
    end,
  }),
  declare("threads", { type = "integer", min = 1, max = 1024, help = "CPU threads (default: all cores)" }, STORED, {
    compared_after = "world_size",
  }),
  declare("attention", {
    default = "auto",
    choices = { "auto", "fused", "matmul" },
    help = "on a GPU: fused kernels, or products and a softmax",
  }, STORED, { compared_after = "tf32" }),
  declare("tf32", { default = false, help = "on a GPU: let f32 products round their inputs to TF32" }, STORED, {
    compared_after = "seed",
  }),
  declare("seed", { default = 42, type = "integer", min = 0, help = "seed of the random numbers" }, STORED, {
    compared_after = "script",
  }),
  declare("output", { short = "o", help = "the run file (default: a new one in gpuhost-runs/)" }, FILE, {
    used_up_by = { "repeat", "tool" },
  }),
  declare("force", { default = false, help = "replace an earlier run file; never an input" }, {
    used_up_by = { "repeat" },
  }),
  declare("trace", { default = false, help = "trace the whole script" }, STORED, FIRST),
  declare("dry_run", {
    default = false,
    help = "compute nothing: give FLOPs, floors and peak memory from shapes alone; see --gpu",
  }, STORED),
  declare("stacks", {
    default = "none",
    choices = { "none", "lua", "native" },
    help = "keep each traced operator's call stack; native turns the JIT compiler off",
  }, STORED, FIRST, { compared_after = "overrides" }),
  declare("with", { default = {}, help = "run this Lua file first; may be repeated" }, FILE, STORED, FIRST),
  declare("path_map", { help = "where extracted sources lie; rerun --extract writes this file" }, FILE, INPUT, FIRST),
  declare("interactive", { default = false, help = "go on in the REPL, with the script's locals" }),
  declare("report", { default = true, help = "print the run's report" }),
  declare("log_level", { default = "info", choices = log.LEVELS, short = "l", help = "what to log" }, {
    normalize = function(given)
      return LEVEL_ALIASES[given:lower()] or given:lower()
    end,
  }),
}

-- The help shows it among the report's options.
run_options.GPU = declare("gpu", {
  choices = peaks.NAMES,
  help = "the GPU whose limits give the floors (default: the trace's own); a dry run is of this GPU",
}, STORED, { placeholder = "NAME", normalize = string.lower })

run_options.HOOKS = {
  declare("profile_start", { type = "integer", min = -1, help = "capture from this step, counted from 0" }, STORED),
  declare("profile_stop", { type = "integer", min = -1, help = "capture up to and including this step" }, STORED),
  declare("profile_exit", { type = "integer", min = -1, help = "end the run after this step" }, STORED),
  declare("profile_dir", { help = "write those steps to a *.pt.trace.json in this folder" }, { placeholder = "DIR" }),
}

run_options.CHILDREN = {
  declare("repeat", { type = "integer", min = 1, max = 10000, help = "run N processes, into the folder --output" }, {
    starts_children = true,
    used_up_by = { "repeat" },
  }),
  declare("nsys", { default = false, help = "run under Nsight Systems, and report what it saw" }, STARTS_TOOL),
  declare("nsys_bin", { help = "the nsys program (default: GPUHOST_NSYS, or search)" }, FILE, INPUT, FOR_NSYS),
  declare("nsys_args_file", { help = "more options for nsys profile" }, FILE, INPUT, FOR_NSYS),
  declare(
    "ncu",
    { default = false, help = "run under Nsight Compute: one launch of each kernel and grid" },
    STARTS_TOOL
  ),
  declare("ncu_bin", { help = "the ncu program (default: GPUHOST_NCU, or search)" }, FILE, INPUT, FOR_NCU),
  declare("ncu_args_file", { help = "more options for ncu" }, FILE, INPUT, FOR_NCU),
  declare("ncu_kernel", { help = "only the kernels whose names match" }, FOR_NCU, { placeholder = "REGEX" }),
  declare("batch_cmd", { help = "what to start in place of this gpuhost" }, {
    placeholder = "COMMAND",
    used_up_by = { "repeat", "tool" },
  }),
}

---The values that the run file keeps for a rerun.
---@param values table<string, any>
---@return table<string, any>
function run_options.stored(values)
  local kept = {}
  for _, declared in ipairs(run_options.ALL) do
    if declared.is_stored then
      kept[declared.key] = values[declared.key]
    end
  end
  return kept
end

---The stored values that differ from their defaults, as the words of a command line.
---@param values table<string, any>
---@param new_paths? table<string, string> replacements for the paths of the --with files
---@return string[]
function run_options.stored_words(values, new_paths)
  local words, stored = {}, run_options.stored(values)
  for _, declared in ipairs(run_options.ALL) do
    local value = stored[declared.key]
    for _, item in ipairs(type(value) == "table" and value or { value ~= declared.default and value or nil }) do
      local shown = type(item) == "number" and ("%.0f"):format(item) or (new_paths or {})[item] or tostring(item)
      words[#words + 1] = item == true and declared.flag or declared.flag .. "=" .. shown
    end
  end
  return words
end

return run_options
