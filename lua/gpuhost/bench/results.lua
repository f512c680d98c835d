-- Stores benchmarks' rows in the run file, and counts those that failed.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local json = require("gpuhost.base.json")
local recording = require("gpuhost.session.recording")

---@class gpuhost.BenchResult
---@field name string
---@field variant string?
---@field params table<string, number|string|boolean>
---@field error string? if it failed; it then has no figures
---@field timer string?
---@field cache "cold"|"warm"?
---@field samples integer?
---@field batch integer? calls in each sample
---@field median_ns number? like the other times, of one call
---@field min_ns number?
---@field mean_ns number?
---@field ci_low_ns number?
---@field ci_high_ns number?
---@field baseline string?
---@field ratio number? its time over the baseline's
---@field ratio_low number?
---@field ratio_high number?
---@field flops number?
---@field bytes number?
---@field peak_bytes number? above what was in use before the call
---@field roofline_share number?
---@field working_set_bytes number? the most that one call can have touched
---@field cache_bytes number? the size of the device's last-level cache
---@field clock_mhz number?
---@field throttle string? what held the device back, or "none"
---@field cpu_wait_share number?
---@field warnings string[]

local results = { failures = 0 }

local NUMBERS = "batch median_ns min_ns mean_ns ci_low_ns ci_high_ns ratio ratio_low ratio_high flops bytes "
  .. "peak_bytes roofline_share working_set_bytes cache_bytes clock_mhz cpu_wait_share"

---@param result gpuhost.BenchResult
---@param samples_ns? ffi.cdata* result.samples of them
---@return any ... of no use to the caller
function results.store(result, samples_ns)
  local params, warnings = json.encode(json.object(result.params)), json.encode(result.warnings)
  local row = ffi.new("gh_benchmark") --[[@as any]]
  row.name, row.variant, row.params, row.warnings = result.name, result.variant, params, warnings
  row.timer, row.cache, row.baseline, row.error = result.timer, result.cache, result.baseline, result.error
  row.throttle = result.throttle
  for key in NUMBERS:gmatch("%S+") do
    row[key] = result[key] or (0 / 0)
  end
  row.samples_ns, row.sample_count = samples_ns, samples_ns and result.samples or 0
  results.failures = results.failures + (result.error and 1 or 0)
  recording.open()
  errors.check(C.gh_run_add_benchmark(row))
  return params, warnings -- The row points into them until here.
end

---Whether an error is one that a benchmark may outlive.
---@param raised any
---@return boolean
function results.is_survivable(raised)
  return C.gh_interrupt_signal() == 0 and not errors.is_usage(raised)
end

return results
