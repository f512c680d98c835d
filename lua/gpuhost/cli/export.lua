-- gpuhost export: a run file, or another tool's trace, in a format that viewers open, or as a script of benchmarks.
local command = require("gpuhost.cli.command")
local errors = require("gpuhost.base.errors")
local export = require("gpuhost.export")
local host = require("gpuhost.base.host")
local host_options = require("gpuhost.cli.host_options")
local import = require("gpuhost.import")
local inspect = require("gpuhost.cli.inspect")
local log = require("gpuhost.base.log")
local option = require("gpuhost.base.option")
local output = require("gpuhost.base.output")

local OPTIONS = {
  option.declare("to", { choices = export.FORMATS, help = "the format (default: by OUT's ending, else chrome)" }),
  option.declare(
    "output",
    { short = "o", help = "the file to write; compressed if it ends in .gz" },
    { placeholder = "OUT" }
  ),
  option.declare(
    "in",
    { help = "only this range or step, by name or path, and all below it" },
    { placeholder = "RANGE" }
  ),
  option.declare("weight", { choices = { "device", "host" }, help = "for folded: which time (default: device)" }),
  option.declare("top", {
    type = "integer",
    min = 0,
    help = "for lua: how many cases; 0 for all (default: enough for 95% of what can be expressed, up to 100)",
  }),
  option.declare("force", { default = false, help = "replace the output file if it exists" }),
  host_options.capture,
  host_options.log_level,
}

---@type gpuhost.Grammar
local GRAMMAR = {
  usage = "gpuhost export FILE... -o OUT [options]",
  description = "Write a run file, or any trace that gpuhost report reads, for other tools. chrome is the JSON of "
    .. "PyTorch's profiler, which Perfetto and Holistic Trace Analysis open. folded is for flame graphs. "
    .. "html is one page with tables, a timeline and charts, which needs no network; it also takes a job's ranks. "
    .. "nsys is an SQLite file for nsys stats. "
    .. "lua is a script that benchmarks the costliest operators; without -o, it is printed.",
  groups = { { title = "Options", options = OPTIONS } },
}

---An export tries each case of a script on a dry device, which computes nothing.
---@return gpuhost.Settings
local function dry_settings()
  return { device = "cpu", dry_run = true, seed = 0, force = false, attention = "auto", tf32 = false }
end

return command.new(GRAMMAR, function(values, paths)
  local has_output = (values.output or "") ~= "" and values.output ~= "-"
  if #paths == 0 then
    errors.usage("export takes one file, got 0")
  elseif not has_output and values.to ~= "lua" then
    errors.usage("export needs -o OUT, the file to write")
  end
  values.to = values.to or export.format_for(values.output)
  if values.weight and values.to ~= "folded" then
    errors.usage("--weight goes with --to folded")
  elseif values.top and values.to ~= "lua" then
    errors.usage("--top goes with --to lua")
  end
  host.settings = dry_settings
  paths = values.to == "html" and inspect.named_or_latest(paths) or paths
  if paths[2] and values.to ~= "html" then
    errors.usage("export takes one file, got %d; --to html also takes the ranks of a job", #paths)
  end
  for _, path in ipairs(has_output and paths or {}) do
    export.check_destination(path, values.output, values.force) -- Before an import, which may be long.
  end
  local opened, parts = {}, {}
  for i, path in ipairs(paths) do
    opened[i] = import.open(path, values.capture)
    parts[i] = values["in"] and export.part_in(opened[i], values["in"]) or opened[i]
  end
  if has_output then
    local choices = { weight = values.weight, top = values.top }
    export.write(table.remove(parts, 1), values.to, values.output, values.force, choices, parts)
    log.info("wrote %s", values.output)
  else
    export.check_has_content(parts[1], values.to)
    output.write(require("gpuhost.export.lua").text(parts[1], values.top))
  end
  for _, file in ipairs(opened) do
    file:close()
  end
end)
