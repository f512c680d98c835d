-- A device's best rates, measured once with its own operators and kept in the user's cache folder.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local create = require("gpuhost.tensor.create")
local devices = require("gpuhost.device")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")
local scope = require("gpuhost.tensor.scope")
local timing = require("gpuhost.device.timing")

local roofline = {}

local TRIES, LONG_ENOUGH_MS, LARGEST_SIDE = 5, 15, 8192
local LEAST_COPY_BYTES, CACHED_REPEATS = 64 * 2 ^ 20, 20

---@param fn function
---@param ... any
---@return number
local function shortest_ms(fn, ...)
  local shortest, spent = math.huge, 0
  for try = 0, TRIES do
    local ms = timing.time_ms(scope.run, fn, ...)
    shortest, spent = try > 0 and math.min(shortest, ms) or shortest, spent + ms
    if try > 0 and spent > 500 then
      break
    end
  end
  return shortest
end

---Bytes a nanosecond, read and written, in the better of a copy and a change in place.
---@param size_bytes number of each of the two tensors
---@param repeats integer
---@return number
local function measure_bandwidth(size_bytes, repeats)
  local count = math.floor(size_bytes / 4)
  local from, to = create.ones({ count }), create.empty({ count })
  local function repeated(method, ...)
    for _ = 1, repeats do
      method(to, ...)
    end
  end
  local ms = math.min(shortest_ms(repeated, to.copy_, from), shortest_ms(repeated, to.neg_))
  return 8 * count * repeats / (ms * 1e6)
end

---Bytes a nanosecond, in the better of a sum and a product with a vector. A processor may read more slowly than it
---reads and writes together.
---@param size_bytes number
---@return number
local function measure_reading(size_bytes)
  local matrix, vector = create.ones({ math.floor(size_bytes / 4096), 1024 }), create.ones({ 1024 })
  local ms = math.min(shortest_ms(matrix.sum, matrix), shortest_ms(vector.linear, vector, matrix))
  return 4 * matrix:numel() / (ms * 1e6)
end

---FLOPs a nanosecond, in the best of ever larger square products. Their values are not random, which would move the
---script's own draws, nor constant, which takes a GPU less power.
---@param dtype gpuhost.Dtype
---@return number
local function measure_products(dtype)
  local best, side, ms = 0, 256, 0
  while ms < LONG_ENOUGH_MS and side <= LARGEST_SIDE do
    ms = scope.run(function()
      local x = create.arange(side * side):sin():to(dtype):view(side, side)
      return shortest_ms(function()
        x:linear(x)
      end)
    end)
    best, side = math.max(best, 2 * side ^ 3 / (ms * 1e6)), 2 * side
  end
  return best
end

---Lines of "RATE KEY"; the last of a key counts. False: it cannot be measured.
---@type table<string, number|false>?
local known

---@return table<string, number|false>
local function read_cache()
  local rates, folder = {}, files.cache_folder()
  for written, key in (folder and files.read(folder .. "/roofline.txt") or ""):gmatch("(%S+) ([^\n]+)\n") do
    local rate = tonumber(written)
    rates[key] = rate and rate > 0 and rate < math.huge and rate or nil
  end
  return rates
end

---@param key string
---@param rate number
local function append_to_cache(key, rate)
  local folder = files.cache_folder()
  local file = folder and C.gh_folder_create(folder) == C.GH_OK and io.open(folder .. "/roofline.txt", "a")
  if file then
    file:write(("%.6g %s\n"):format(rate, key))
    file:close()
  end
end

---@param device gpuhost.Device
---@param what "bytes"|"cached bytes"|"read bytes"|gpuhost.Dtype
---@return number
local function measure(device, what)
  local cache_bytes = tonumber(device.info.cache_bytes) --[[@as number]]
  if what == "bytes" then
    return measure_bandwidth(math.max(4 * cache_bytes, LEAST_COPY_BYTES), 1)
  elseif what == "read bytes" then
    return measure_reading(2 * math.max(4 * cache_bytes, LEAST_COPY_BYTES))
  end
  return what == "cached bytes" and measure_bandwidth(cache_bytes / 8, CACHED_REPEATS)
    or measure_products(what --[[@as gpuhost.Dtype]])
end

local LABELS =
  { bytes = "bandwidth", ["cached bytes"] = "bandwidth of the cache", ["read bytes"] = "bandwidth of reads" }

---A peak in GB/s or GFLOP/s; nil if the device has no room to measure it.
---@param device gpuhost.Device
---@param what "bytes"|"cached bytes"|"read bytes"|gpuhost.Dtype
---@param only_if_known? boolean do not measure it
---@return number?
function roofline.peak(device, what, only_if_known)
  local info = device.info
  local label = LABELS[what] or (what == "f32" and device.modes.tf32 and "TF32" or what) .. " products"
  local key = table.concat({ label, ffi.string(info.model), ffi.string(info.details), info.threads }, "; ")
  known = known or read_cache()
  if known[key] == nil and not (only_if_known or device.is_dry) then
    log.info("measuring the peak %s of %s", label, device.name)
    local contention = timing.contention()
    local ok, rate = pcall(devices.with_default, device.name, scope.run, measure, device, what)
    known[key] = ok and rate
    -- A peak that is measured on a busy machine is too low to keep.
    if ok and (device.name ~= "cpu" or (contention() or 0) < timing.CONTENDED_SHARE) then
      append_to_cache(key, rate)
    end
  end
  return known[key] or nil
end

return roofline
