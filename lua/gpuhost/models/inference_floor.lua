-- The least time that a pass through a language model can take: its FLOPs at the device's peak, or its weights and
-- cached keys at the device's bandwidth, whichever is longer.
local devices = require("gpuhost.device")
local gh = require("gpuhost")
local peaks = require("gpuhost.device.peaks")
local roofline = require("gpuhost.bench.roofline")

local inference_floor = {}

---@class gpuhost.InferenceCosts
---@field layer_weights number in the layers' products, which every position meets
---@field head_weights number which only the last position meets
---@field query_width integer the channels of all query heads
---@field key_width integer
---@field windows table<integer, integer> by layer, where a query does not see all positions before its own

---@class gpuhost.InferenceLimits
---@field gb_per_s number
---@field tflops number
---@field source string whose they are

---A known GPU's published limits, or else the measured ones; nil if a dry run knows neither.
---@param dtype gpuhost.Dtype
---@return gpuhost.InferenceLimits?
function inference_floor.limits(dtype)
  local about, device = gh.device(), devices.get()
  local gpu = about.kind ~= "cpu" and peaks.of_model(about.model, gh.memory().capacity_bytes)
  local tflops = gpu and gpu.tflops[dtype == "f32" and about.tf32 and "tf32" or dtype]
  if gpu and tflops then
    return { gb_per_s = gpu.gb_per_s, tflops = tflops, source = "the " .. gpu.title .. "'s" }
  end
  local gb_per_s, gflops = roofline.peak(device, "read bytes"), roofline.peak(device, dtype)
  return gb_per_s and gflops and { gb_per_s = gb_per_s, tflops = gflops / 1000, source = "this machine's measured" }
    or nil
end

---@param count number
---@param reach number
---@return number pairs of a query and a key in the first `count` positions, if a query sees at most `reach` keys
local function pairs_up_to(count, reach)
  local growing = math.min(count, reach)
  return growing * (growing + 1) / 2 + (count - growing) * growing
end

---@class gpuhost.InferencePass
---@field batch_size integer
---@field cached integer positions before the pass
---@field count integer positions that it reads

---@param costs gpuhost.InferenceCosts
---@param config { n_layer: integer, dtype: gpuhost.Dtype }
---@param pass gpuhost.InferencePass
---@return number flops
---@return number bytes
function inference_floor.work(costs, config, pass)
  local pair_count, keys, length = 0, 0, pass.cached + pass.count
  for i = 0, config.n_layer - 1 do
    local reach = (costs.windows[i] or math.huge) + 1
    pair_count = pair_count + pairs_up_to(length, reach) - pairs_up_to(pass.cached, reach)
    keys = keys + math.min(length, reach + pass.count - 1)
  end
  local flops = 2 * (pass.count * costs.layer_weights + costs.head_weights) + 4 * pair_count * costs.query_width
  local elements = costs.layer_weights + costs.head_weights + 2 * pass.batch_size * keys * costs.key_width
  return pass.batch_size * flops, elements * (config.dtype == "f32" and 4 or 2)
end

---@param flops number
---@param bytes number
---@param limits gpuhost.InferenceLimits
---@return number ms
---@return "compute"|"memory" bound
function inference_floor.time_ms(flops, bytes, limits)
  local computing, moving = flops / limits.tflops / 1e9, bytes / limits.gb_per_s / 1e6
  return math.max(computing, moving), computing > moving and "compute" or "memory"
end

return inference_floor
