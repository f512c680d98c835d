-- gh.trace: what is captured, and how a script annotates it.
local C = require("gpuhost.capi")
local check = require("gpuhost.check")
local context = require("gpuhost.context")
local devices = require("gpuhost.devices")
local errors = require("gpuhost.errors")
local host = require("gpuhost.host")
local names = require("gpuhost.names")
local ranges = require("gpuhost.ranges")
local recording = require("gpuhost.recording")

local trace = {}

---Under --nsys, an NVTX range of this name marks each capture. It is not in our own trace.
trace.NVTX_CAPTURE = "gpuhost capture"

local is_started, traces_whole_script = false, false
local step = -1
local open_intervals = {}
local nvtx_capture ---@type ffi.cdata*?

local function begin_capture()
  recording.open()
  devices.synchronize()
  for _, device in pairs(devices.opened) do
    C.gh_device_trace_begin(device.handle)
  end
  recording.note_devices()
  nvtx_capture = os.getenv("GPUHOST_PROFILER") == "nsys" and C.gh_range_start(names.intern(trace.NVTX_CAPTURE)) or nil
  errors.check(C.gh_capture_start())
  context.tracing, context.observed = true, true
end

---Takes the devices' last records, even from one that has failed.
local function end_device_traces()
  context.tracing, context.observed = false, false
  if nvtx_capture then
    C.gh_range_end(nvtx_capture)
    nvtx_capture = nil
  end
  for _, device in pairs(devices.opened) do
    C.gh_device_trace_end(device.handle)
  end
  recording.note_devices()
end

---For the end of a run, however it came: waits for the work of a capture that is still open.
function trace.finish()
  for _, device in pairs(context.tracing and devices.opened or {}) do
    C.gh_device_synchronize(device.handle)
  end
  pcall(end_device_traces) -- If the file cannot be written, closing it says so.
end

---For --trace: captures from now to the end, whatever the script starts and stops.
function trace.whole_script()
  traces_whole_script = true
  begin_capture()
end

---Waits for the device and starts a capture. A run may have many.
function trace.start()
  host.settings()
  if is_started then
    errors.raise("gh.trace.start(): tracing has already started")
  elseif context.graph then
    errors.raise("gh.trace.start() cannot be called while a graph is being captured")
  elseif not traces_whole_script then
    begin_capture()
  end
  is_started = true
end

---Waits for the device and ends the capture.
function trace.stop()
  if not is_started then
    errors.raise("gh.trace.stop() has no matching start")
  end
  if context.graph then
    errors.raise("gh.trace.stop() cannot be called while a graph is being captured")
  end
  is_started = false
  local ok, problem = pcall(devices.synchronize)
  if not traces_whole_script then
    end_device_traces()
    errors.check(C.gh_capture_stop())
  end
  errors.rethrow(ok, problem)
end

---@param ... any
---@return any ...
local function resume(...)
  begin_capture()
  return errors.rethrow(...)
end

---Calls `fn` outside any capture, and returns its results. One that was running goes on as a new one.
---@param fn function
---@param ... any passed to fn
---@return any ...
function trace.paused(fn, ...)
  if not context.tracing then
    return fn(...)
  end
  devices.synchronize()
  end_device_traces()
  errors.check(C.gh_capture_stop())
  return resume(xpcall(fn, errors.locate, ...))
end

---Whether operators are being recorded now, as they always are under --trace.
---@return boolean
function trace.is_active()
  host.settings()
  return context.tracing
end

---The path of this run's file, with all that has been recorded written to it; nil while there is none. A GPU's
---kernels are all there only once the capture has ended.
---@return string?
function trace.file()
  if recording.path then
    errors.check(C.gh_run_commit())
  end
  return recording.path
end

---@param ok boolean
---@param ... any
---@return any ...
local function end_profile(ok, ...)
  if is_started and ok then
    trace.stop()
  elseif is_started then
    pcall(trace.stop) -- The first error is the one to tell.
  end
  return errors.rethrow(ok, ...)
end

---Calls `fn` inside a capture of its own, or inside the running one, and returns its results.
---@param fn function
---@param ... any passed to fn
---@return any ...
function trace.profile(fn, ...)
  check.callable(fn, "what gh.profile runs")
  if is_started then
    return fn(...)
  end
  trace.start()
  return end_profile(xpcall(fn, errors.locate, ...))
end

---@param name any
---@return integer
local function annotation(name)
  host.settings()
  if C.gh_interrupt_signal() ~= 0 then
    errors.raise("interrupted")
  end
  return names.intern(name)
end

---Opens a range, which gh.trace.pop closes.
---@param name string
function trace.push(name)
  ranges.push(annotation(name))
end

---Closes the innermost pushed range.
trace.pop = ranges.pop

---Calls `fn` inside a range, which ends even if `fn` fails, and returns its results.
---@param name string
---@param fn function
---@param ... any passed to fn
---@return any ...
function trace.range(name, fn, ...)
  return ranges.run(annotation(name), check.callable(fn, "what gh.range runs"), ...)
end

---Opens a range that need not nest with others.
---@param name string
---@return integer id for gh.trace.range_end
function trace.range_start(name)
  local id = tonumber(C.gh_range_start(annotation(name))) --[[@as integer]]
  open_intervals[id] = true
  return id
end

---@param id integer from gh.trace.range_start
function trace.range_end(id)
  if not open_intervals[id] then
    errors.raise("gh.trace.range_end: %s is not the id of an open range", errors.describe(id))
  end
  open_intervals[id] = nil
  C.gh_range_end(id)
end

---Records a moment.
---@param name string
function trace.mark(name)
  C.gh_mark(annotation(name))
end

---Marks the top of a training step. Metrics recorded from now on carry its number.
---@return integer step counted from 0
function trace.step()
  step = step + 1
  return step
end

---Stores a named number in the run file, whether or not tracing is on.
---@param name string
---@param value number
function trace.metric(name, value)
  local interned = names.intern(name)
  check.that(type(value) == "number", value, ("the metric '%s'"):format(name), "a number")
  recording.open()
  C.gh_metric(interned, value, step)
end

return trace
