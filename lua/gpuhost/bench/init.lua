-- gh.bench: warms up and samples the variants of one case in turn, and stores their results.
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local conditions = require("gpuhost.bench.conditions")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local failure = require("gpuhost.runfile.failure")
local log = require("gpuhost.base.log")
local options = require("gpuhost.bench.options")
local recording = require("gpuhost.session.recording")
local results = require("gpuhost.bench.results")
local sampler = require("gpuhost.bench.sampler")
local scope = require("gpuhost.tensor.scope")
local sweep = require("gpuhost.bench.sweep")
local json = require("gpuhost.base.json")
local tables = require("gpuhost.base.tables")
local trace = require("gpuhost.session.trace")
local verdict = require("gpuhost.bench.verdict")

local bench = {}

---@class gpuhost.Variant
---@field body function
---@field result gpuhost.BenchResult
---@field sampler gpuhost.Sampler?
---@field raised any what ended it, if anything did

local GARBAGE_KIB, EMPTY_CALL_NS = 32 * 1024, 100
local TOOL_CALLS = { nsys = { warmup = 5, traced = 10 }, ncu = { warmup = 5, traced = 1 } }

local is_running = false

---Calls `fn` with the variant and in a scope, unless the variant has failed. An error ends that variant alone.
---@param variant gpuhost.Variant
---@param fn fun(variant: gpuhost.Variant, ...: any)
---@param ... any
local function attempt(variant, fn, ...)
  if variant.result.error then
    return
  end
  local ok, raised = xpcall(scope.run, errors.locate, fn, variant, ...)
  if not ok and not results.is_survivable(raised) then
    error(raised, 0)
  elseif not ok then
    variant.raised, variant.result.error = raised, failure.of(raised).message
    if variant.sampler then
      variant.sampler:close()
    end
  end
end

---@param variant gpuhost.Variant
---@param checked gpuhost.BenchOptions
---@return any ...
local function call(variant, checked)
  if checked.setup then
    return variant.body(checked.setup())
  end
  return variant.body()
end

---@param variant gpuhost.Variant
---@param checked gpuhost.BenchOptions
---@param moment string
local function run_check(variant, checked, moment)
  local answer = checked.check and checked.check(call(variant, checked), variant.result.variant)
  if answer == false then
    errors.raise("the check failed %s timing", moment)
  elseif answer ~= nil and answer ~= true then -- A tensor of comparisons, or an error's size, would always pass.
    local hint = errors.describe(answer) == "a tensor" and "; :item() gives a tensor's value" or ""
    errors.raise("the check must return true, false or nothing, got %s%s", errors.describe(answer), hint)
  end
end

---A body that launches nothing and takes no time has no data to flush, and a cold sample would be Lua's own misses.
---@param variant gpuhost.Variant
---@return boolean
local function is_empty(variant)
  local plan, started_ns = assert(variant.sampler).plan, C.gh_clock_ns()
  local sampling = plan.sampling --[[@as any]]
  if variant.sampler.tally.launches > 0 or plan.setup or plan.device.name ~= "cpu" or sampling.warmup >= 0 then
    return false
  end
  for calls = 1, 1000 do
    variant.body()
    if calls % 10 == 1 and C.gh_clock_ns() - started_ns > 1e6 then
      return false
    end
  end
  return C.gh_clock_ns() - started_ns < 1000 * 3 * EMPTY_CALL_NS
end

---@param variant gpuhost.Variant
---@param checked gpuhost.BenchOptions
---@param has_rivals boolean
local function open(variant, checked, has_rivals)
  variant.sampler = sampler.open(options.plan(checked, has_rivals), variant.body)
  variant.sampler:prepare()
  if checked.cache == "cold" and is_empty(variant) then
    variant.sampler:close()
    variant.sampler = sampler.open(options.plan(tables.merge(checked, { cache = "warm" }), has_rivals), variant.body)
    variant.sampler:prepare()
  end
end

---@param variant gpuhost.Variant
local function take_turn(variant)
  assert(variant.sampler):turn()
end

---Goes round the variants for as long as one wants more. Those that have enough go on too, so that all see the same
---stretch of time.
---@param variants gpuhost.Variant[]
---@param wants_more fun(sampler: gpuhost.Sampler): boolean
---@param keeps_company boolean
---@return gpuhost.BenchConditions
local function go_round(variants, wants_more, keeps_company)
  local collect_above_kib, watched = collectgarbage("count") + GARBAGE_KIB, conditions.watch()
  repeat
    local is_wanted, meter = false, nil
    for _, variant in ipairs(variants) do
      if not variant.result.error and (keeps_company or wants_more(variant.sampler)) then
        attempt(variant, take_turn)
      end
      is_wanted = is_wanted or not variant.result.error and wants_more(variant.sampler)
      meter = meter or not variant.result.error and variant.sampler.meter
    end
    if meter then
      watched:poll(meter, not is_wanted)
    end
    if collectgarbage("count") > collect_above_kib then
      collectgarbage()
      collectgarbage("stop")
      collect_above_kib = collectgarbage("count") + GARBAGE_KIB
    end
  until not is_wanted
  return watched
end

---@param variants gpuhost.Variant[]
---@param checked gpuhost.BenchOptions
---@return gpuhost.BenchConditions
local function sample(variants, checked)
  for _, variant in ipairs(variants) do
    attempt(variant, run_check, checked, "before")
    attempt(variant, open, checked, #variants > 1)
  end
  collectgarbage("stop")
  go_round(variants, function(own)
    return own:is_warming()
  end, false)
  local watched = go_round(variants, function(own)
    return not own:is_done()
  end, not checked.samples)
  for _, variant in ipairs(variants) do
    attempt(variant, run_check, checked, "after")
  end
  return watched
end

---@param variants gpuhost.Variant[]
---@param checked gpuhost.BenchOptions
local function measure(variants, checked)
  recording.open()
  local ok, watched = xpcall(sample, errors.locate, variants, checked)
  collectgarbage("restart")
  for _, variant in ipairs(variants) do
    if variant.sampler then
      variant.sampler:close()
    end
  end
  errors.rethrow(ok, watched)

  local samples, baseline = {}, variants[1].result
  for i, variant in ipairs(variants) do
    if not variant.result.error then
      samples[i] = verdict.fill(variant.result, variant.sampler, checked)
      watched:add_to(variant.result)
    end
    baseline = checked.baseline and variant.result.variant == checked.baseline and variant.result or baseline
  end
  for i, variant in ipairs(variants) do
    if #variants > 1 then
      verdict.compare(variant.result, baseline)
    end
    results.store(variant.result, samples[i])
  end
end

---@param result gpuhost.BenchResult
---@return string
local function label_of(result)
  local words = { result.name, json.as_settings(result.params), result.variant }
  return (table.concat(words, " "):gsub("  +", " "):gsub(" $", ""))
end

---Traces some calls, each in a range that names the case.
---@param variant gpuhost.Variant
---@param checked gpuhost.BenchOptions
---@param count integer
local function trace_calls(variant, checked, count)
  local function run(...)
    trace.profile(trace.range, label_of(variant.result), function(...)
      variant.body(...)
      devices.synchronize()
    end, ...)
  end
  for _ = 1, count do
    scope.run(function()
      if checked.setup then
        run(checked.setup())
      else
        run()
      end
    end)
  end
end

---Under Nsight, a time would be the tool's; it gets a few warm calls to look at instead. A dry run traces one.
---@param variants gpuhost.Variant[]
---@param checked gpuhost.BenchOptions
---@param calls { warmup: integer, traced: integer }
local function show_to_tool(variants, checked, calls)
  for _, variant in ipairs(variants) do
    attempt(variant, run_check, checked, "before")
    for _ = 1, checked.warmup or calls.warmup do
      attempt(variant, function()
        call(variant, checked)
      end)
    end
    attempt(variant, trace_calls, checked, checked.samples or calls.traced)
    if variant.result.error then
      results.store(variant.result)
    end
  end
end

---@param name string
---@param checked gpuhost.BenchOptions
---@param bodies any
---@return gpuhost.Variant[]
local function variants_of(name, checked, bodies)
  local function variant(key, body)
    return { body = body, result = { name = name, variant = key, params = checked.params, warnings = {} } }
  end
  if not check.is_plain_table(bodies) then
    return { variant(nil, check.callable(bodies, "what gh.bench runs")) }
  end
  for key, body in pairs(bodies) do
    check.callable(body, ("the variant '%s'"):format(check.text(key, "a variant's name")))
  end
  check.that(next(bodies), bodies, "the variants", "a table of functions by name")
  check.that(not checked.baseline or bodies[checked.baseline], checked.baseline, "baseline", "one of the variants")
  return tables.map(tables.sorted_keys(bodies), function(key)
    return variant(key, bodies[key])
  end)
end

---@param variants gpuhost.Variant[]
---@param checked gpuhost.BenchOptions
local function run(variants, checked)
  local tool_calls = TOOL_CALLS[os.getenv("GPUHOST_PROFILER") or ""]
  if devices.get().is_dry then
    local unchecked = tables.merge(checked, { warmup = 0, samples = 1 })
    unchecked.check = nil
    return show_to_tool(variants, unchecked, TOOL_CALLS.ncu)
  elseif tool_calls then
    return show_to_tool(variants, checked, tool_calls)
  end
  trace.paused(measure, variants, checked)
  for _, variant in ipairs(context.tracing and variants or {}) do
    attempt(variant, trace_calls, checked, 1)
  end
end

---Times a function, or several by name in turn, and stores every sample. Each call runs in a scope. A failure is
---stored too, and is raised unless a sweep is running.
---@param name string
---@param given? gpuhost.BenchOptions may be left out
---@param bodies function|table<string, function>
---@return any result a gpuhost.BenchResult, or a table of them by variant
---@overload fun(name: string, bodies: function|table<string, function>): any
function bench.run(name, given, bodies)
  if bodies == nil then
    given, bodies = nil, given --[[@as function]]
  end
  local checked = options.check(given)
  local variants = variants_of(check.text(name, "the benchmark's name"), checked, bodies)
  if is_running or context.graph then
    errors.raise("gh.bench cannot run inside %s", is_running and "another" or "a graph's capture")
  end
  is_running = true
  local ok, raised = xpcall(run, errors.locate, variants, checked)
  is_running = false
  errors.rethrow(ok, raised)

  local by_name = {}
  for _, variant in ipairs(variants) do
    if variant.result.error and not sweep.is_running() then
      error(variant.raised, 0)
    elseif variant.result.error then
      log.warning("%s failed: %s", label_of(variant.result), variant.result.error)
    end
    by_name[variant.result.variant or ""] = variant.result
  end
  return check.is_plain_table(bodies) and by_name or by_name[""]
end

---How many cases have failed so far.
---@return integer
function bench.failures()
  return results.failures
end

return bench
