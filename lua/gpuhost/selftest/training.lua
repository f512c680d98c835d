-- Checks of the optimizers, of training steps, of their replay as a graph, and of what a trace says of them.
local devices = require("gpuhost.device")
local expect = require("gpuhost.selftest.expect")
local gh = require("gpuhost")
local nanochat = require("gpuhost.models.nanochat")

local RATES = { unembedding_lr = 0.004, embedding_lr = 0.01, scalar_lr = 0.01, matrix_lr = 0.01, weight_decay = 0.1 }
local STEPS = 3

---@param method string
---@param options table
---@param dtype gpuhost.Dtype
---@param shape integer[]
---@param device string
---@return gpuhost.Tensor change of the parameter, in f32
local function optimize(method, options, dtype, shape, device)
  gh.manual_seed(5)
  local start = gh.randn(shape, { dtype = dtype, device = device }) / 64
  -- A square parameter and its gradient are transposed views, which no kernel can move in packs.
  local function arranged(x)
    return shape[1] == shape[2] and x:t():clone():t() or x:clone()
  end
  local parameter = arranged(start):requires_grad_()
  local constructors = gh.optim --[[@as table<string, function>]]
  local optimizer = constructors[method]({ parameter }, options)
  for _ = 1, STEPS do
    parameter.grad = arranged(gh.randn_like(start))
    optimizer:step()
  end
  return parameter:detach():to("f32") - start:to("f32")
end

---@return function[]
local function optimizer_parts()
  local parts = {}
  for dtype, limit in pairs({ f32 = 1e-4, f16 = 5e-3, bf16 = 4e-2 }) do
    local methods = {
      SGD = { lr = 0.1, momentum = 0.9, nesterov = true, weight_decay = 0.1 },
      Adam = { lr = 0.1, weight_decay = 0.1 },
      AdamW = { lr = 0.1, weight_decay = 0.1 },
      Muon = { lr = 0.1, dtype = dtype },
    }
    for method, options in pairs(methods) do
      for _, shape in ipairs({ { 24, 200 }, { 37, 11 }, { 9, 9 } }) do
        parts[#parts + 1] = function()
          local got = optimize(method, options, dtype, shape, gh.device().name)
          -- Five rounds of orthogonalisation amplify each rounding.
          local label = ("%s on %s [%d, %d]"):format(method, dtype, unpack(shape))
          local expected = optimize(method, options, dtype, shape, "cpu")
          expect.near(got, expected, method == "Muon" and 4 * limit or limit, label)
        end
      end
    end
  end
  return parts
end

---A small model whose weights are all far from zero, and a function that takes one step and gives its loss.
---@param dtype "f32"|"bf16"
---@return fun(keeps_gradients?: boolean): gpuhost.Tensor step
---@return gpuhost.Module model
local function trainer(dtype)
  gh.manual_seed(11)
  local model = nanochat.Model(nanochat.config({
    n_layer = 2,
    n_head = 2,
    n_kv_head = 1,
    head_dim = 32,
    vocab_size = 250,
    sequence_len = 128,
    dtype = dtype,
  }))
  gh.no_grad(function()
    for _, parameter in model:named_parameters() do
      parameter:add_(gh.randn_like(parameter) * 0.05)
    end
  end)
  local optimizer = nanochat.optimizer(model, RATES)
  local tokens, targets = gh.randint(0, 250, { 2, 128 }), gh.randint(0, 250, { 2, 128 })
  return function(keeps_gradients)
    local loss = gh.range("forward", model, tokens, targets)
    gh.range("backward", loss.backward, loss)
    if not keeps_gradients then
      gh.range("optimizer", optimizer.step, optimizer)
      optimizer:zero_grad()
    end
    return loss:detach()
  end,
    model
end

---@param dtype "f32"|"bf16"
---@return gpuhost.Tensor losses
---@return table<string, gpuhost.Tensor> gradients of the matrices, at the first step
local function train(dtype)
  local step, model = trainer(dtype)
  local losses, gradients = { step(true) }, {}
  for name, parameter in model:named_parameters() do
    gradients[name] = parameter:dim() == 2 and parameter.grad:clone() or nil
  end
  model:zero_grad()
  for i = 1, STEPS do
    losses[i + 1] = gh.scope(step)
  end
  return gh.stack(losses), gradients
end

---@param dtype "f32"|"bf16"
---@param loss_limit number
---@param gradient_limit number
---@return function
local function against_cpu(dtype, loss_limit, gradient_limit)
  return function()
    local losses, gradients = train(dtype)
    local expected_losses, expected_gradients = devices.with_default("cpu", train, dtype)
    for name, expected in pairs(expected_gradients) do
      expect.near(gradients[name], expected, gradient_limit, "the gradient of " .. name)
    end
    expect.close(losses, expected_losses, { atol = loss_limit }, "the losses")
  end
end

---The same kernels run on the same values, so the losses must be the same to the bit. After a gradient that does not
---repeat, they may differ by a hundredth of what the steps have gained.
---@param is_fused boolean whether attention may be
---@return function
local function replay(is_fused)
  return function()
    local eager, captured = trainer("bf16"), trainer("bf16")
    local graph = gh.graph(function()
      return gh.scope(captured)
    end)
    local first_loss
    for i = 1, STEPS do
      local got, expected, tolerance = graph:replay(), gh.scope(eager), {}
      first_loss = first_loss or expected:item()
      if is_fused and devices.get().info.nondeterministic[0] ~= 0 then
        tolerance.atol = math.abs(first_loss - expected:item()) / 100
      end
      expect.close(got, expected, tolerance, "the loss of replay " .. i)
    end
    graph:free()
  end
end

local KERNELS_BY_OWNER = [[
  WITH RECURSIVE paths(id, top, path) AS (
    SELECT id, name, '' FROM ranges WHERE parent_id IS NULL
    UNION ALL
    SELECT ranges.id, top, path || '/' || name FROM ranges JOIN paths ON paths.id = ranges.parent_id
  )
  SELECT coalesce(path || ' ' || ops.name || ' ' || kernels.name, 'no owner') AS owner,
         sum(top IS 'eager') AS eager, sum(top IS 'replay') AS replayed,
         min(kernels.end_ns - kernels.start_ns) AS least_ns
  FROM kernels LEFT JOIN ops ON ops.id = kernels.op_id LEFT JOIN paths ON paths.id = kernels.range_id
  GROUP BY owner
]]

---A step and its replay must give the same kernels under the same owners, with none missing.
---@param traces integer of the same graph
local function check_records(traces)
  local step = trainer("bf16")
  gh.scope(step)
  local graph = gh.graph(function()
    gh.scope(step)
  end)
  for _ = 1, traces do
    gh.profile(function()
      gh.range("eager", gh.scope, step)
      gh.range("replay", graph.replay, graph)
    end)
  end
  graph:free()

  local file = gh.open(assert(gh.trace.file()))
  local report, owners = file:report(), file:sql(KERNELS_BY_OWNER)
  file:close()
  local totals = report.totals
  expect.that(not report.run.untimed_reason, "%s", tostring(report.run.untimed_reason))
  expect.that(totals.kernel_count > 0, "no kernel was recorded")
  local is_whole = totals.lost + totals.untimed + totals.dropped == 0
  local message = "of %d launches, %d have no record and %d no times; %d records were dropped"
  expect.that(is_whole, message, totals.launch_count, totals.lost, totals.untimed, totals.dropped)
  local recorded = totals.kernel_count + totals.transfer_count
  local has_all_records = gh.device().kind == "cpu" or totals.launch_count == recorded
  expect.that(has_all_records, "%d launches gave %d records", totals.launch_count, recorded)
  expect.that(totals.busy_ns <= totals.wall_ns, "the device was busy for %d ns of %d", totals.busy_ns, totals.wall_ns)
  for _, row in ipairs(owners) do
    -- A graph may run a memset as a kernel.
    local is_memset = row.owner:lower():find("memset", 1, true) and row.eager == 0
    expect.that(row.owner ~= "no owner", "some kernels have no operator or range")
    local is_same = is_memset or row.eager == row.replayed
    expect.that(is_same, "%s ran %d times in a step and %d in its replay", row.owner, row.eager, row.replayed)
    expect.that(row.least_ns > 0, "%s took no time", row.owner)
  end
end

local function one_trace()
  check_records(1)
end

local function two_traces()
  local ok, problem = pcall(check_records, 2)
  expect.that(
    ok,
    "%s. If only this check fails, name a CUPTI of CUDA 13.1 Update 1 or later in GPUHOST_CUDA_PATH: older ones can "
      .. "give replays wrong correlation ids after a process's first trace",
    tostring(problem)
  )
end

---@type gpuhost.SelfCheck[]
return {
  { name = "optimizers", parts = optimizer_parts() },
  { name = "training in f32", parts = { against_cpu("f32", 1e-3, 1e-4) } },
  { name = "training in bf16, attention by matmul", attention = "matmul", parts = { against_cpu("bf16", 3e-2, 0.1) } },
  { name = "training in bf16, attention fused", attention = "fused", parts = { against_cpu("bf16", 3e-2, 0.1) } },
  { name = "graph replay", parts = { replay(true) } },
  { name = "graph replay, attention by matmul", attention = "matmul", parts = { replay(false) } },
  { name = "launches against records", parts = { one_trace } },
  { name = "a graph traced twice", parts = { two_traces } },
}
