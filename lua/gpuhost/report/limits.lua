-- The limits that a report's floors rest on: the published ones of its GPU, or those measured on its CPU.
local peaks = require("gpuhost.device.peaks")
local tables = require("gpuhost.base.tables")

local limits = {}

---@param value any
---@return number?
local function positive(value)
  return type(value) == "number" and value > 0 and value < math.huge and value or nil
end

---@param stored table<string, any> the fact `limits`
---@return gpuhost.Limits?
local function measured(stored)
  local found = { name = "cpu", title = "this CPU", is_measured = true, tflops = {} } ---@type table<string, any>
  for _, key in ipairs({ "gb_per_s", "cache_gb_per_s", "cache_bytes" }) do
    found[key] = positive(stored[key])
  end
  for _, key in ipairs({ "f32", "bf16", "f16" }) do
    found.tflops[key] = positive(stored[key .. "_tflops"])
  end
  return found.gb_per_s and found or nil
end

---@param run table<string, any>
---@param gpu string? as --gpu gave it
---@return gpuhost.Limits?
function limits.of(run, gpu)
  local own = run.limits and measured(run.limits) or peaks.of_model(run.device_model or "", run.device_memory_bytes)
  local chosen = gpu and peaks.named(gpu)
  if chosen and chosen ~= own then
    return tables.merge(chosen, { is_other = own ~= nil or run.device == "cpu" })
  end
  return own
end

-- A type with no known peak takes that of the next, which is no slower, so that the floor still holds.
local FASTER = { f64 = "f32", f32 = "tf32", tf32 = "bf16", bf16 = "f16", fp8 = "f16", i8 = "fp8", fp4 = "fp8" }
local FACTORS = { fp4 = 2, fp8 = 2 } -- over the rate of that next type

---FLOPs a nanosecond.
---@param of gpuhost.Limits
---@param element string? the type of a product; without one, a type of 16 bits
---@return number?
function limits.product_rate(of, element)
  element = element or "bf16"
  if of.tflops[element] or of.is_measured then
    return of.tflops[element] and 1000 * of.tflops[element]
  end
  local rate = limits.product_rate(of, FASTER[element] or "f16")
  return rate and rate * (FACTORS[element] or 1)
end

---Bytes a nanosecond.
---@param of gpuhost.Limits
---@param bytes number that would have to fit in the cache
---@return number
function limits.bandwidth(of, bytes)
  local is_cached = of.cache_gb_per_s and bytes <= (of.cache_bytes or 0)
  return math.max(is_cached and of.cache_gb_per_s or 0, of.gb_per_s)
end

return limits
