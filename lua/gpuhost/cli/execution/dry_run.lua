-- What a dry run adds to the course of a run.
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local recording = require("gpuhost.session.recording")
local tables = require("gpuhost.base.tables")

local dry_run = {}

---@param values table<string, any> the host's options
function dry_run.check(values)
  local measuring = tables.find({ "repeat", "nsys", "ncu" }, function(key)
    return values[key]
  end)
  if values.dry_run and measuring then
    errors.usage("--dry-run measures nothing, so it does not go with --%s", measuring)
  elseif values.dry_run and values.gpu and values.device == "cpu" then
    errors.usage("a dry run is of the cpu or of --gpu %s, not both", values.gpu)
  elseif values.dry_run and values.by then
    require("gpuhost.report.dry_run").check_grouping(values.by) -- Here, so that other runs start without it.
  end
end

---Whether a script says itself what to trace. If not, a dry run traces all of it.
---@param source string
---@return boolean
function dry_run.traces_itself(source)
  return tables.find({ "trace%.start", "%.profile%f[^%w_]", "bench[%s.(\"']" }, function(pattern)
    return source:find(pattern)
  end) ~= nil
end

---Stores what the default device's memory came to in the whole run, traced or not.
function dry_run.store_memory()
  recording.open()
  local device = devices.get()
  recording.set("dry_peak_bytes", ("%.0f"):format(tonumber(device.memory.highest_bytes)))
  recording.set("dry_capacity_bytes", ("%.0f"):format(tonumber(device.info.capacity_bytes)))
  recording.set("dry_ran_out", device.memory.would_run_out and "1" or "0")
end

return dry_run
