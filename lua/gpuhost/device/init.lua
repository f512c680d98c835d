-- Devices by name, opened at first use.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local dry = require("gpuhost.device.dry")
local errors = require("gpuhost.base.errors")
local host = require("gpuhost.base.host")
local ranks = require("gpuhost.device.ranks")

local devices = {}

---How a GPU computes.
---@class gpuhost.Modes
---@field attention "auto"|"fused"|"matmul"
---@field tf32 boolean

---@class gpuhost.Device
---@field name string "cpu" or "cuda:N"
---@field handle ffi.cdata*
---@field info any gh_device_info
---@field memory any gh_memory_stats, always current
---@field is_dry boolean it computes nothing, and the values of its tensors are unknown
---@field reason string? why `auto` chose it
---@field modes gpuhost.Modes

---@type table<string, gpuhost.Device>
devices.opened = {}

---@type gpuhost.Device?
local default
---@type string? what a bare "cuda" means
local local_gpu

---A device's name in full, or nil if the text names none.
---@param name any
---@return string? full_name
---@return string kind
---@return integer index
function devices.parse(name)
  local index = type(name) == "string" and (name == "cuda" and "0" or name:match("^cuda:(%d%d?%d?)$"))
  if index then
    return "cuda:" .. tonumber(index), "cuda", math.floor(tonumber(index) or 0)
  end
  return name == "cpu" and name or nil, "cpu", 0
end

---@param device gpuhost.Device
---@param modes gpuhost.Modes
function devices.set_modes(device, modes)
  device.modes = { attention = modes.attention, tf32 = modes.tf32 }
  local attention = C["GH_ATTENTION_" .. modes.attention:upper()]
  C.gh_device_set_modes(device.handle, ffi.new("gh_device_modes", { attention = attention, tf32 = modes.tf32 }))
end

---@param name string
---@return gpuhost.Device?
local function open(name)
  local_gpu = local_gpu or name == "cuda" and "cuda:" .. ranks.local_gpu() or nil
  local full_name, kind, index = devices.parse(name == "cuda" and local_gpu or name)
  check.that(full_name, name, "the device", "cpu, cuda or cuda:N")
  ---@cast full_name string
  local settings = host.settings()
  if not devices.opened[full_name] then
    local out = ffi.new("gh_device *[1]")
    local status = settings.dry_run and dry.open(kind, index, settings, out)
      or C.gh_device_open(kind, index, settings.threads or 0, out)
    if status ~= C.GH_OK then
      return nil
    end
    local handle = ffi.gc(out[0], C.gh_device_release)
    local info, memory = C.gh_device_describe(handle), C.gh_device_memory(handle)
    devices.opened[full_name] = {
      name = full_name,
      handle = handle,
      info = info,
      memory = memory,
      modes = settings,
      is_dry = settings.dry_run == true,
    }
    devices.set_modes(devices.opened[full_name], settings)
  end
  return devices.opened[full_name]
end

---The named device, or the default one.
---@param name? string
---@return gpuhost.Device
function devices.get(name)
  local device = name == nil and default or devices.opened[name] ---@type gpuhost.Device?
  if device then
    return device
  end
  local wanted = name or host.settings().device
  device = open(wanted == "auto" and not name and "cuda" or wanted)
  if not device and wanted == "auto" then
    local reason = errors.from_host()
    device = open("cpu")
    if device then
      -- Where there is no GPU to be had, the remedy would be noise in every report.
      local is_plain = reason:match("^there is no NVIDIA driver") or reason:match("^this build has no cuda device")
      device.reason = is_plain or reason
    end
  end
  if not device then
    errors.raise("cannot use the device '%s': %s", wanted, errors.from_host())
  end
  ---@cast device -nil
  default = name == nil and device or default
  return device
end

---Calls `fn` with another default device, and returns its results.
---@param name string
---@param fn function
---@param ... any passed to fn
---@return any ...
function devices.with_default(name, fn, ...)
  local outer = devices.get()
  local function restore(...)
    default = outer
    return errors.rethrow(...)
  end
  default = devices.get(name)
  return restore(xpcall(fn, errors.locate, ...))
end

---Waits for all work on every open device.
function devices.synchronize()
  for _, device in pairs(devices.opened) do
    errors.check(C.gh_device_synchronize(device.handle))
  end
end

return devices
