-- Times the passes of one case with gh.bench.
local errors = require("gpuhost.base.errors")
local gh = require("gpuhost")
local log = require("gpuhost.base.log")
local module = require("gpuhost.nn.module")
local operator = require("gpuhost.tensor.operator")
local subject = require("gpuhost.opbench.subject")
local tables = require("gpuhost.base.tables")

local measure = {}

---@class gpuhost.Timing
---@field options table for gh.bench
---@field has_backward boolean
---@field is_back_to_back boolean nothing can run between two calls, so there is no setup

---PARAM's flags as the options of gh.bench.
---@param opts table the script's
---@return gpuhost.Timing
function measure.timing(opts)
  local mode = opts.exec_mode
  local options = { mode = mode, warmup = opts.warmup, budget_ms = opts.budget_ms }
  options.cache = ({ on = "warm", off = "cold" })[opts.cuda_l2_cache]
  if mode == "continuous" and options.cache == "cold" then
    log.warning("--cuda-l2-cache off has no effect on --exec-mode continuous, whose calls run back to back")
    options.cache = nil
  end
  if opts.iteration and mode == "continuous" and gh.device().kind ~= "cpu" then
    options.samples, options.batch = 1, opts.iteration
  elseif opts.iteration then
    options.samples, options.batch = opts.iteration, 1
  end
  return { options = options, has_backward = opts.backward, is_back_to_back = mode == "continuous" or mode == "graph" }
end

-- A number whose backward pass hands `grad` to `result` as it is. backward({ grad }) would start with a copy of
-- it, which costs as much as the gradient of many an operator.
measure.seeded = operator.create("seed", {
  forward = function(result)
    return gh.empty({}, { device = result.device })
  end,
  needs = { { 2 } },
  backward = function(_, _, grad)
    return grad
  end,
})

---A setup that puts a tensor's values back. Written to again and again, they would end as denormals or infinities,
---which take other times.
---@param target gpuhost.Tensor
---@return function
function measure.restorer(target)
  local original = target:clone()
  return function()
    target:copy_(original)
  end
end

---@param call function
---@param args gpuhost.Pack
---@return function
function measure.caller(call, args)
  local a, b, c = args[1], args[2], args[3]
  if args.n == 1 then -- LuaJIT does not compile unpack.
    return function()
      return call(a)
    end
  elseif args.n == 2 then
    return function()
      return call(a, b)
    end
  elseif args.n == 3 then
    return function()
      return call(a, b, c)
    end
  end
  return function()
    return call(tables.unpack(args))
  end
end

---@param name string
---@param options table
---@param made gpuhost.Subject
---@param timing gpuhost.Timing
---@return gpuhost.BenchResult
local function forward(name, options, made, timing)
  local call = measure.caller(made.call, made.args)
  local cost = made.cost and made.cost(tables.unpack(made.args)) or {}
  options = tables.merge(options, { flops = cost.flops, bytes = cost.bytes })
  if made.is_in_place and not timing.is_back_to_back then
    options.setup = measure.restorer(made.args[1])
  end
  return gh.no_grad(gh.bench, name, options, function()
    call()
  end)
end

local noted = {} -- The operators that were said to have no backward pass.

---@param name string
---@param options table
---@param made gpuhost.Subject
---@param timing gpuhost.Timing
local function backward(name, options, made, timing)
  local call, leaves = measure.caller(made.call, made.args), made.differentiable
  for _, leaf in ipairs(leaves) do
    leaf:requires_grad_()
  end
  local grad = not made.is_in_place
    and gh.scope(function()
      local result = call()
      return gh.is_tensor(result) and result.requires_grad and gh.rand(result:shape(), { dtype = result.dtype })
    end)
  if not grad then
    if not noted[name] then
      log.info("%s has no backward pass for these inputs, so only its forward is measured", name)
    end
    noted[name] = true
  elseif timing.is_back_to_back then
    gh.bench(name .. "_forward_backward", options, function()
      measure.seeded(call(), grad):backward()
      module.release_gradients(leaves)
    end)
  else
    local function setup()
      module.release_gradients(leaves)
      return measure.seeded(call(), grad)
    end
    gh.bench(name .. "_backward", tables.merge(options, { setup = setup }), function(root)
      root:backward()
    end)
    module.release_gradients(leaves)
  end
end

---Calls `fn`, and if that fails, stores the error as the benchmark's, so that its row has the case's name.
---@param name string
---@param options table
---@param fn function
---@param ... any
local function attempt(name, options, fn, ...)
  local ok, raised = xpcall(fn, errors.locate, ...)
  if not ok then
    gh.bench(name, options, function()
      error(raised, 0)
    end)
  end
end

---Measures the forward pass, and the backward one if that is wanted and the forward works. For use in a sweep.
---@param case gpuhost.Case
---@param timing gpuhost.Timing
function measure.case(case, timing)
  local name, options = case.operator.name, tables.merge(timing.options, { params = case.params() })
  local made, result
  attempt(name, options, function()
    made = subject.make(case)
    result = forward(name, options, made, timing)
  end)
  if timing.has_backward and result and not result.error then
    attempt(name .. "_backward", options, backward, name, options, made, timing)
  end
end

return measure
