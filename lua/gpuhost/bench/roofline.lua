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
local LEAST_COPY_BYTES = 64 * 2 ^ 20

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
---@param device gpuhost.Device
---@return number
local function measure_bandwidth(device)
  local count = math.max(4 * tonumber(device.info.cache_bytes), LEAST_COPY_BYTES) / 4
  local from, to = create.ones({ count }), create.empty({ count })
  local ms = math.min(shortest_ms(to.copy_, to, from), shortest_ms(to.neg_, to))
  return 8 * count / (ms * 1e6)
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

---A peak in GB/s or GFLOP/s; nil if the device has no room to measure it.
---@param device gpuhost.Device
---@param what "bytes"|gpuhost.Dtype
---@return number?
function roofline.peak(device, what)
  local info = device.info
  local label = what == "bytes" and "bandwidth"
    or (what == "f32" and device.modes.tf32 and "TF32" or what) .. " products"
  local key = table.concat({ label, ffi.string(info.model), ffi.string(info.details), info.threads }, "; ")
  known = known or read_cache()
  if known[key] == nil then
    log.info("measuring the peak %s of %s", label, device.name)
    local contention = timing.contention()
    local measure = what == "bytes" and measure_bandwidth or measure_products
    local ok, rate = pcall(devices.with_default, device.name, scope.run, measure, what == "bytes" and device or what)
    known[key] = ok and rate
    -- A peak that is measured on a busy machine is too low to keep.
    if ok and (device.name ~= "cpu" or (contention() or 0) < timing.CONTENDED_SHARE) then
      append_to_cache(key, rate)
    end
  end
  return known[key] or nil
end

return roofline
