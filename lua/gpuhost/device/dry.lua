-- Opens the devices of a dry run, which compute nothing.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local peaks = require("gpuhost.device.peaks")

local dry = {}

---A GPU is the one that --gpu names, or else is like this machine's.
---@param kind string
---@param index integer
---@param settings gpuhost.Settings
---@param out any gets the gh_device
---@return integer status
function dry.open(kind, index, settings, out)
  local like, limits = ffi.new("gh_device_info", { kind = kind, index = index }), peaks.named(settings.gpu) ---@type any, any
  if kind ~= "cpu" and limits then
    like.model, like.details = limits.driver_name, limits.arch and "sm_" .. limits.arch or ""
    like.capacity_bytes, like.cache_bytes = peaks.usable_bytes(limits), limits.cache_bytes
  elseif kind ~= "cpu" then
    local status = C.gh_device_open(kind, index, 0, out)
    if status ~= C.GH_OK then
      return status
    end
    ffi.copy(like, C.gh_device_describe(out[0]), assert(ffi.sizeof(like)))
    C.gh_device_release(out[0])
  end
  return C.gh_device_open_dry(like, settings.threads or 0, out)
end

return dry
