-- Turns a variant's samples into its figures, and says what there is to distrust in them.
local C = require("gpuhost.base.capi")
local context = require("gpuhost.base.context")
local roofline = require("gpuhost.bench.roofline")
local tensor = require("gpuhost.tensor")
local text = require("gpuhost.base.text")

local verdict = {}

-- Below this, a sample is mostly the timer's own doing: a clock's two readings, or a GPU's events or launch.
local FLOOR_NS = { cpu = 200, cuda = 2500 }
local WIDE_INTERVAL, MANY_OUTLIERS = 0.05, 0.1
-- The peaks are those of gpuhost's own operators, which a better kernel can beat by about this much.
local PLAUSIBLE_SHARE = 1.15

---@param value number
---@return number?
local function known(value)
  return value == value and value or nil
end

---@param count any
---@return number?
local function counted(count)
  return count >= 0 and tonumber(count) or nil
end

---@param result gpuhost.BenchResult
---@param sampler gpuhost.Sampler
---@param options gpuhost.BenchOptions
local function add_cost(result, sampler, options)
  local tally, flops = sampler.tally, nil
  if tally.launches > 0 then
    flops = counted(tally.product_flops ~= 0 and tally.product_flops or tally.other_flops)
    result.bytes = counted(tally.bytes)
  end
  -- Bytes count each pass over a tensor, so the memory that is in use bounds the working set too.
  local moved_bytes, held_bytes = result.bytes or options.bytes, sampler.held_bytes
  if tally.launches > 0 and held_bytes > 0 then
    result.working_set_bytes = math.min(moved_bytes or held_bytes, held_bytes)
  else
    result.working_set_bytes = moved_bytes
  end
  result.flops, result.bytes = options.flops or flops, options.bytes or result.bytes
  local cache_bytes = tonumber(sampler.plan.device.info.cache_bytes)
  result.cache_bytes = cache_bytes > 0 and cache_bytes or nil
end

---@param result gpuhost.BenchResult
---@param unit "GFLOP/s"|"GB/s"
---@param peak number
---@param share number above 1
---@return string
local function above_peak(result, unit, peak, share)
  local working_set, cache = result.working_set_bytes, result.cache_bytes
  local cause = "the cost may be overstated, or the work not all timed"
  if unit == "GB/s" and working_set and cache and working_set <= cache then
    if result.cache == "warm" then
      cause = "the data comes from the cache"
    else
      cause = "the cache holds what a call writes or reads again, unless the cost is overstated"
    end
  elseif share <= PLAUSIBLE_SHARE then
    cause = "a good kernel can beat that peak by this much"
  end
  return ("%s %s is above the measured peak of %s, with a working set of %s and a cache of %s; %s"):format(
    text.rounded(share * peak),
    unit,
    text.rounded(peak),
    working_set and text.bytes(working_set) or "unknown size",
    cache and text.bytes(cache) or "unknown size",
    cause
  )
end

---@param result gpuhost.BenchResult
---@param sampler gpuhost.Sampler
---@param options gpuhost.BenchOptions
local function add_roofline(result, sampler, options)
  local device, dtype = sampler.plan.device, options.dtype or "f32"
  for name, code in pairs(options.dtype and {} or tensor.DTYPE_CODES) do
    dtype = code == sampler.tally.product_dtype and name or dtype
  end
  local greatest, is_known = nil, true
  for _, roof in ipairs({ { result.flops, dtype, "GFLOP/s" }, { result.bytes, "bytes", "GB/s" } }) do
    local work, what, unit = roof[1] or 0, roof[2], roof[3]
    local peak = work > 0 and roofline.peak(device, what)
    if peak then
      local share = work / result.median_ns / peak
      greatest = math.max(greatest or 0, share)
      if share > 1 then
        table.insert(result.warnings, above_peak(result, unit, peak, share))
      end
    elseif work > 0 then
      is_known = false
    end
  end
  result.roofline_share = is_known and greatest or nil
end

---@param result gpuhost.BenchResult
---@param sampler gpuhost.Sampler
---@param summary any gh_summary
local function add_warnings(result, sampler, summary)
  local function warn(holds, format, ...)
    result.warnings[#result.warnings + 1] = holds and format:format(...) or nil
  end
  local plan, median_ns = sampler.plan, result.median_ns or 0
  local is_at_floor = median_ns * sampler.batch < FLOOR_NS[plan.device.name:match("^%a+")]
  local is_idle = sampler.tally.launches == 0 and (not context.has_lent_pointers or median_ns < 100)
  warn(sampler.is_emulated, "a kernel was emulated on the CPU, so this says nothing of its speed on a GPU")
  warn(is_idle, "the body launched nothing: no operator and no kernel")
  warn(is_at_floor or is_idle and median_ns < 100, "the time is at the timer's floor")
  warn(summary.drift ~= 0, "the time drifted by %+.0f%% during the measurement", 100 * summary.drift)
  if known(summary.low_hump_ns) and summary.drift == 0 then
    warn(
      true,
      "the times fall into two groups, near %s and %s",
      text.duration(summary.low_hump_ns),
      text.duration(summary.high_hump_ns)
    )
  end
  warn(
    summary.outliers > MANY_OUTLIERS * summary.count and summary.outliers > 2,
    "over a tenth of the samples are outliers"
  )
  local is_wide = result.ci_low_ns and result.ci_high_ns - result.ci_low_ns > 2 * WIDE_INTERVAL * median_ns
  if C.gh_series_state(sampler.series) == C.GH_SERIES_OUT_OF_TIME then
    warn(is_wide or not result.ci_low_ns, "the budget ended before the interval was tight; raise budget_ms")
  else
    warn(is_wide and not is_at_floor, "the interval is wide; take more samples")
  end
  warn(
    sampler.host_bound > summary.count / 2,
    'the GPU waited for the host to queue the work; mode "graph" or "kernel" leaves that out'
  )
  warn(sampler.incomplete > 0, "%s left out, since CUPTI lost a record", text.counted(sampler.incomplete, "sample"))
end

---@param sampler gpuhost.Sampler
---@return string
local function timer_of(sampler)
  local mode = sampler.plan.mode
  local clock = (sampler.plan.device.name == "cpu" or mode == "discrete" or mode == "continuous") and "host clock"
    or mode == "kernel" and "CUPTI"
    or "device events"
  return ("%s (%s%s)"):format(clock, mode, sampler.is_emulated and ", emulated" or "")
end

---Fills in a result from a sampler that is done.
---@param result gpuhost.BenchResult
---@param sampler gpuhost.Sampler
---@param options gpuhost.BenchOptions
---@return ffi.cdata* samples_ns valid while the sampler is
function verdict.fill(result, sampler, options)
  local samples_ns, summary = sampler:summarize()
  for key in ("median_ns min_ns mean_ns ci_low_ns ci_high_ns"):gmatch("%S+") do
    result[key] = known(summary[key])
  end
  result.samples, result.batch, result.peak_bytes = summary.count, sampler.batch, sampler.peak_bytes
  result.timer, result.cache = timer_of(sampler), sampler.plan.is_cold and "cold" or "warm"
  add_cost(result, sampler, options)
  add_warnings(result, sampler, summary)
  if options.roofline and not sampler.is_emulated and result.median_ns > 0 then
    add_roofline(result, sampler, options)
  end
  return samples_ns
end

---The interval takes the two medians' own at their worst.
---@param result gpuhost.BenchResult
---@param baseline gpuhost.BenchResult
function verdict.compare(result, baseline)
  result.baseline = baseline.variant
  if result.median_ns and (baseline.median_ns or 0) > 0 then
    result.ratio = result.median_ns / baseline.median_ns
    if result ~= baseline and result.ci_low_ns and (baseline.ci_low_ns or 0) > 0 then
      result.ratio_low, result.ratio_high =
        result.ci_low_ns / baseline.ci_high_ns, result.ci_high_ns / baseline.ci_low_ns
    end
  end
end

return verdict
