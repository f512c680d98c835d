-- The bandwidth of the memory-bound operators on large tensors, beside that of the driver's own copy.
-- Each is a metric in GB/s: the bytes that it must read and write, over the median time of its kernels.
local ffi = require("ffi")
local gh = require("gpuhost")
local statistics = require("statistics")

ffi.cdef([[
int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t size_bytes, void *stream);
int cuStreamSynchronize(void *stream);
]])

local WIDTH, HEAD_DIM, POSITIONS, PLAIN_COPY = 1024, 64, 64, "plain copy"

local opts = gh.options({
  rows = { default = 131072, type = "integer", min = 64, help = "rows of 1024; a tensor must dwarf the L2 cache" },
  classes = { default = 32768, type = "integer", min = 1, help = "the length of cross-entropy's rows" },
  repeats = { default = 9, type = "integer", min = 1, help = "traced calls of each operator" },
})
if opts.rows % POSITIONS ~= 0 or opts.rows * WIDTH % opts.classes ~= 0 then
  gh.usage_error(("--rows must be a multiple of %d, and --classes must divide its elements"):format(POSITIONS))
end

---@param shape integer[]
---@param dtype? gpuhost.Dtype
---@return gpuhost.Tensor
local function random(shape, dtype)
  return gh.randn(shape, { dtype = dtype or "bf16" })
end

local shape = { opts.rows, WIDTH }
local x, y, wide = random(shape), random(shape), random(shape, "f32")
local tensor_bytes = x:numel() * x:element_size()
local cos, sin = random({ POSITIONS, 1, HEAD_DIM / 2 }), random({ POSITIONS, 1, HEAD_DIM / 2 })
local ids, targets = gh.arange(opts.rows), gh.randint(opts.classes, { x:numel() / opts.classes })

---Runs an operator on x, seen in this shape, and then its gradient.
---@param view integer[]
---@param operator fun(input: gpuhost.Tensor): gpuhost.Tensor
---@return function
local function both_ways(view, operator)
  return function()
    local result = operator(x:view(view):detach():requires_grad_(true))
    result:backward({ grad = result:dim() > 0 and y:view(view) or nil })
  end
end

---@param dtype gpuhost.Dtype
---@return function
local function adamw(dtype)
  local parameter = gh.nn.parameter(random(shape, dtype))
  parameter.grad = random(shape, dtype)
  local optimizer = gh.optim.AdamW({ parameter })
  return function()
    optimizer:step()
  end
end

local function plain_copy()
  if gh.device().kind == "cpu" then
    y:copy_(x)
    return
  end
  local driver = ffi.load("libcuda.so.1")
  gh.sync() -- The default stream is not ordered with gpuhost's.
  local to, from = ffi.cast("uint64_t", y:data_ptr()), ffi.cast("uint64_t", x:data_ptr())
  assert(driver.cuMemcpyDtoDAsync_v2(to, from, tensor_bytes, nil) == 0, "the driver refused to copy")
  assert(driver.cuStreamSynchronize(nil) == 0, "the driver's copy failed")
end

-- A row of the result is an operator and its case's name.
local CASES = {
  { PLAIN_COPY, plain_copy },
  {
    "bf16",
    function()
      y:copy_(x)
    end,
  },
  {
    "bf16",
    function()
      x:add(y)
    end,
  },
  {
    "bf16 by a number",
    function()
      x:mul(1.2)
    end,
  },
  {
    "f32 to bf16",
    function()
      wide:to("bf16")
    end,
  },
  {
    "bf16",
    function()
      x:sum()
    end,
  },
  {
    "bf16",
    function()
      ids:embedding(x)
    end,
  },
  { "bf16", both_ways(shape, gh.ops.relu_squared) },
  { "bf16, rows of 1024", both_ways(shape, gh.ops.rms_norm) },
  { "bf16, rows of 64", both_ways({ -1, HEAD_DIM }, gh.ops.rms_norm) },
  { "bf16, rows of 1024", both_ways(shape, gh.ops.layer_norm) },
  { "bf16, rows of 1024", both_ways(shape, function(input)
    return input:softmax(-1)
  end) },
  { "bf16", both_ways({ -1, POSITIONS, 16, HEAD_DIM }, function(input)
    return input:rotary(cos, sin)
  end) },
  {
    "bf16, soft cap",
    both_ways({ -1, opts.classes }, function(input)
      return input:cross_entropy(targets, { softcap = 15 })
    end),
  },
  { "bf16", adamw("bf16") },
  { "f32", adamw("f32") },
}

---@param repeats integer
local function run_cases(repeats)
  for _, case in ipairs(CASES) do
    for _ = 1, repeats do
      gh.range(case[1], gh.scope, case[2])
    end
  end
end

run_cases(1)
gh.profile(run_cases, opts.repeats)

-- One row a call. Operators on less than a whole tensor are not the subject, nor is the copy that seeds a gradient.
local CALLS = [[
SELECT iif(r.name = ?1, ?1, ops.name || ' (' || r.name || ')') AS name,
       1.0 * ops.bytes / sum(k.end_ns - k.start_ns) AS gb_per_s
FROM ops JOIN kernels AS k ON k.op_id = ops.id
JOIN ranges AS r ON r.parent_id IS NULL AND ops.start_ns BETWEEN r.start_ns AND r.end_ns
WHERE ops.bytes >= ?2 AND ops.name != 'seed_grad' GROUP BY ops.id
UNION ALL
SELECT ?1, 2.0 * bytes / (end_ns - start_ns) FROM transfers WHERE name = 'Memcpy DtoD' AND bytes = ?2
]]

local file = gh.open(assert(gh.trace.file()))
local missing = file:sql("SELECT total(dropped) + total(lost) + total(untimed) AS count FROM captures")[1].count
assert(missing == 0, "the trace lacks some kernels, so the bandwidths would be too high")
local rates, names = {}, {}
for _, call in ipairs((file:sql(CALLS, PLAIN_COPY, tensor_bytes))) do
  if not rates[call.name] then
    rates[call.name], names[#names + 1] = {}, call.name
  end
  table.insert(rates[call.name], call.gb_per_s)
end
file:close()
assert(rates[PLAIN_COPY], "the trace has no GPU times")
for _, name in ipairs(names) do
  gh.metric(name, assert(statistics.quantile(rates[name], 0.5)))
end
