-- What a case measures: its operator, found by name or defined by the config, with the arguments made for it.
local custom = require("gpuhost.tensor.custom")
local errors = require("gpuhost.base.errors")
local gh = require("gpuhost")
local inputs = require("gpuhost.opbench.inputs")
local operator = require("gpuhost.tensor.operator")
local tables = require("gpuhost.base.tables")
local tensor = require("gpuhost.tensor")
local torch = require("gpuhost.opbench.torch")

local subject = {}

---@class gpuhost.Subject
---@field call function
---@field args gpuhost.Pack
---@field differentiable gpuhost.Tensor[] the arguments and parameters that a backward pass gives a gradient
---@field cost? fun(...: any): { flops?: number, bytes?: number } of a config's own operator, if it declares one
---@field is_in_place boolean it writes to its first argument

---Our own convention: keyword arguments are a last table of options.
---@param args gpuhost.Pack
---@param kwargs table<string, any>
---@return gpuhost.Pack
local function with_options(args, kwargs)
  return next(kwargs) and tables.merge(args, { [args.n + 1] = kwargs, n = args.n + 1 }) or args
end

---A PyTorch name means PyTorch's arguments, and a bare one ours, where there are both.
---@param name string
---@return string bare
---@return function? ours
---@return gpuhost.Signature? signature
local function look_up(name)
  local bare = torch.bare_name(name) or name
  local ours, signature = rawget(operator.functions, bare), torch.functions[bare]
  return bare, ours, (bare ~= name or not ours) and signature or nil
end

---Why an operator cannot be run, if it cannot.
---@param about gpuhost.CaseOperator
---@return string?
function subject.obstacle(about)
  local bare, ours, signature = look_up(about.target)
  if not (about.lua or ours or signature or torch.modules[bare]) then
    return "gpuhost has no such operator" .. operator.suggestion(bare)
  end
  return about.obstacle
end

---Runs a config's Lua source, which sees `gh` and gets the build's arguments as `...`.
---@param about gpuhost.CaseOperator
---@param build gpuhost.Pack
---@return any
local function evaluate(about, build)
  local node = assert(about.lua)
  if type(node.value) == "function" or node:is_object() then
    return node.value
  end
  local source = table.concat(tables.map(node:alternatives(), node.text), "\n")
  local environment = setmetatable({ gh = gh }, { __index = _G })
  local chunk, problem = load("return " .. source, "=" .. about.name, "t", environment)
  if not chunk then
    chunk, problem = load(source, "=" .. about.name, "t", environment)
  end
  if not chunk then
    node:fail("%s", problem)
  end
  return assert(chunk)(tables.unpack(build))
end

---@param about gpuhost.CaseOperator
---@param build gpuhost.Pack
---@return function|gpuhost.Module
---@return function? cost
local function define(about, build)
  local defined = evaluate(about, build)
  if type(defined) == "table" and not getmetatable(defined) then
    -- Each case has its own, since the definition may hold tensors of the case's build.
    local stem = about.name:gsub("[^%w_]", "_"):gsub("^%d", "_%0")
    local name, count = stem, 1
    while rawget(operator.functions, name) or tensor.Tensor[name] or tensor.FIELDS[name] do
      name, count = stem .. "_" .. count + 1, count + 1
    end
    return custom.define_op(name, defined), defined.cost
  elseif type(defined) ~= "function" and not (type(defined) == "table" and getmetatable(defined).__call) then
    local expected = "a function, a module or { forward, backward, cost }"
    assert(about.lua):fail("the source must give %s, got %s", expected, errors.describe(defined))
  end
  return defined
end

local INDEXED_AXES = { embedding = 0, cross_entropy = -1 } ---@type table<string, integer|string>
for name in ("index_select index_add index_copy gather scatter scatter_add"):gmatch("%S+") do
  INDEXED_AXES[name] = "given"
end

---Lets the ids or targets of an operator range over all that they can name, unless the config has a range.
---@param bare string
---@param case gpuhost.Case
---@param args gpuhost.Input[]
local function spread_indices(bare, case, args)
  local axis, indexed, index = INDEXED_AXES[bare:gsub("_$", "")], nil, nil ---@type any, integer[]?, gpuhost.Input?
  axis = axis == "given" and args[2] and args[2].value or axis
  for _, input in ipairs(args) do
    if input.shape and not index and input.dtype:match("^i") and (indexed or bare == "embedding" or #args == 1) then
      index = input
    else
      indexed = indexed or input.shape
    end
  end
  local rows = bare == "Embedding" and (case.build.args[1] or case.build.kwargs.num_embeddings)
  local count = rows and rows.value or type(axis) == "number" and indexed and indexed[axis % #indexed + 1]
  if index and type(count) == "number" then
    index.range = index.range or { 0, count - 1 }
  end
end

---Makes a case's arguments on the run's device.
---@param case gpuhost.Case
---@return gpuhost.Subject
function subject.make(case)
  local about, described = case.operator, case.inputs()
  local bare, ours, signature = look_up(about.target)
  if not about.lua then
    spread_indices(bare, case, described.args)
  end
  local args, kwargs, differentiable = inputs.make(described)
  local call, module, cost = ours, torch.modules[bare], nil ---@type any, gpuhost.Signature?, function?
  if about.lua then
    signature, call, cost = nil, define(about, with_options(inputs.make(case.build)))
  elseif module then
    call = module.call(tables.unpack(torch.bind(about.name, module, inputs.make(case.build))))
  end
  return {
    call = signature and signature.call or call,
    args = signature and torch.bind(about.name, signature, args, kwargs) or with_options(args, kwargs),
    differentiable = tables.join(differentiable, type(call) == "table" and call.parameters and call:parameters() or {}),
    cost = cost,
    is_in_place = bare:match("[^_]_$") ~= nil and tensor.is_tensor(args[1]),
  }
end

return subject
