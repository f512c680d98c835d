-- Where the cases come from: a file, the command line or the built-in suite.
local Node = require("gpuhost.opbench.node")
local Plan = require("gpuhost.opbench.plan")
local errors = require("gpuhost.base.errors")
local json_reader = require("gpuhost.base.json_reader")
local param_config = require("gpuhost.opbench.param_config")
local recording = require("gpuhost.session.recording")
local scripts = require("gpuhost.session.scripts")
local sources = require("gpuhost.session.sources")
local short_config = require("gpuhost.opbench.short_config")
local tables = require("gpuhost.base.tables")

local config = {}

-- The operators of a transformer's step.
local SUITE = {
  { op = "matmul", shape = { "256x256,256x256", "1024x1024,1024x1024", "1x2048,2048x2048", "16x256x64,16x64x256" } },
  { op = { "linear", "attention", "softmax", "layer_norm", "rms_norm", "rotary", "cross_entropy", "embedding" } },
  { op = { "add", "gelu", "sum", "contiguous" } },
}

---@param root gpuhost.ConfigNode
---@return gpuhost.Plan
local function plan_of(root)
  local plan = Plan.new()
  if root:is_list() then
    short_config.add(plan, root)
  else
    root:expect(root:is_object(), "operators by name, or a list of { op, shape, dtype }")
    param_config.add(plan, root)
  end
  if #plan.cases + #plan.refused == 0 then
    root:fail("the config has no cases")
  end
  return plan
end

---A .lua file is run, and returns the table. Any other is JSON, and reading it runs nothing.
---@param path string
---@return gpuhost.Plan
function config.from_file(path)
  local source, problem = sources.read(path, json_reader.MAX_BYTES)
  if not source then
    errors.usage("cannot read the config '%s': %s", path, problem)
  end
  ---@cast source string
  if path:lower():match("%.lua$") then
    local script = { path = path, source = source }
    scripts.search_beside(script)
    local root = Node.root(scripts.load(script, "module")(), path)
    root:expect(type(root.value) == "table", "the file to return a table")
    return plan_of(root)
  end
  local value, layouts = json_reader.read(source, path)
  recording.add_source(path, "module", source)
  return plan_of(Node.root(value, path, layouts))
end

---@param words string[] values, or NAME=VALUE
---@return any[] args
---@return table<string, any> kwargs
local function parse_args(words)
  local args, kwargs = {}, {}
  for _, word in ipairs(words) do
    local name, written = word:match("^([%a_][%w_]*)=(.*)")
    local value = tonumber(written or word) or written or word ---@type any
    if value == "true" or value == "false" then
      value = value == "true"
    end
    (name and kwargs or args)[name or #args + 1] = value
  end
  return args, kwargs
end

---The cases of --op, or without it the suite.
---@param opts { op: string[], shape: string?, dtype: string[], args: string[] }
---@return gpuhost.Plan
function config.from_options(opts)
  local args, kwargs = parse_args(opts.args)
  local entries = #opts.op > 0 and { { op = opts.op, shape = opts.shape, args = args, kwargs = kwargs } } or SUITE
  local dtype = #opts.dtype > 0 and opts.dtype or entries == SUITE and { "f32", "bf16" } or nil
  return plan_of(Node.root(
    tables.map(entries, function(entry)
      return tables.merge(entry, { dtype = dtype })
    end),
    ""
  ))
end

return config
