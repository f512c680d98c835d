-- gh.bench's options, and the plan that follows from them.
local ffi = require("ffi")
local check = require("gpuhost.base.check")
local devices = require("gpuhost.device")
local tables = require("gpuhost.base.tables")

local options = {}

---@class gpuhost.BenchOptions
---@field params? table<string, number|string|boolean|table> with the name, they tell the case from others
---@field flops? number of one call; by default, counted from the operators that it runs
---@field bytes? number likewise
---@field dtype? "f32"|"bf16"|"f16" whose peak the FLOPs are held against; by default, that of the body's products
---@field mode? "discrete"|"continuous"|"continuous_events"|"graph"|"kernel"
---@field cache? "cold"|"warm"
---@field setup? function runs untimed before each call, which gets its results
---@field check? fun(result: any, variant: string?): boolean? fails by raising an error or returning false
---@field baseline? string the variant that the others are compared with; by default, the first by name
---@field warmup? integer samples to drop, rather than until the times are steady
---@field samples? integer samples to take, rather than until the interval is tight
---@field batch? integer calls in each sample
---@field budget_ms? number for sampling each variant; 1000 by default
---@field precision? number the interval's reach, as a share of the median, that is enough; 0.01 by default
---@field roofline? boolean true by default
---@field device? string

local LEAST_WARMUP_MS, MOST_COUNT = { cpu = 20, cuda = 100 }, 1e8

---@param least integer
---@return function
local function count_from(least)
  return function(value, role)
    return check.that(check.integer(value, role, least) <= MOST_COUNT, value, role, "at most 100,000,000")
  end
end

---@param value any
---@param role string
---@return number
local function positive(value, role)
  return check.that(type(value) == "number" and value > 0 and value < 1e9, value, role, "a positive number")
end

---@param value any
---@param depth integer
---@return boolean
local function is_plain_data(value, depth)
  if not check.is_plain_table(value) then
    return type(value) == "number" or type(value) == "string" or type(value) == "boolean"
  end
  for key, item in pairs(value) do
    if depth == 0 or not is_plain_data(item, depth - 1) or (type(key) == "string") == (#value > 0) then
      return false
    end
  end
  return true
end

---@param value any
---@param role string
---@return table a copy
function options.check_params(value, role)
  local is_named = check.is_plain_table(value) and #value == 0 and is_plain_data(value, 8)
  return tables.merge(check.that(is_named, value, role, "a table of numbers, strings, booleans and lists, by name"))
end

local CHECKERS = {
  params = options.check_params,
  flops = check.not_negative,
  bytes = check.not_negative,
  dtype = check.one_of({ "f32", "bf16", "f16" }),
  mode = check.one_of({ "discrete", "continuous", "continuous_events", "graph", "kernel" }),
  cache = check.one_of({ "cold", "warm" }),
  setup = check.callable,
  check = check.callable,
  baseline = check.text,
  warmup = count_from(0),
  samples = count_from(1),
  batch = count_from(1),
  budget_ms = positive,
  precision = positive,
  roofline = check.boolean,
  device = check.text,
}

---@param given any
---@return gpuhost.BenchOptions
function options.check(given)
  local checked = check.options(given, CHECKERS, { params = {}, budget_ms = 1000, precision = 0.01, roofline = true })
  local is_batched = checked.mode == "continuous" or (checked.batch or 1) > 1
  if is_batched and checked.cache == "cold" then
    check.fail("calls that follow each other in a batch cannot have a cold cache")
  elseif checked.setup and (is_batched or checked.mode == "graph") then
    check.fail("setup cannot run untimed inside a batch or a graph; use another mode")
  end
  checked.cache = checked.cache or is_batched and "warm" or "cold"
  return checked
end

---@param checked gpuhost.BenchOptions
---@param has_rivals boolean
---@return gpuhost.SamplingPlan
function options.plan(checked, has_rivals)
  local device, is_cold = devices.get(checked.device), checked.cache == "cold"
  local usual = device.name ~= "cpu" and "continuous_events"
    or (is_cold or checked.setup) and "discrete"
    or "continuous"
  local sampling = ffi.new("gh_sampling", {
    warmup = checked.warmup and math.max(checked.warmup - 1, 0) or -1, -- The call that counts the work is one.
    samples = checked.samples or -1,
    least_warmup_ns = 1e6 * LEAST_WARMUP_MS[device.name:match("^%a+")],
    budget_ns = 1e6 * checked.budget_ms,
    precision = checked.precision,
  })
  return {
    device = device,
    mode = checked.mode or usual,
    is_cold = is_cold,
    batch = checked.batch,
    setup = checked.setup,
    sampling = sampling,
    has_rivals = has_rivals,
  }
end

return options
