-- gh.trace: what is captured, and how a script annotates it.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local device_facts = require("gpuhost.session.device_facts")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")
local host = require("gpuhost.base.host")
local inputs = require("gpuhost.files.inputs")
local log = require("gpuhost.base.log")
local names = require("gpuhost.base.names")
local ranges = require("gpuhost.session.ranges")
local recording = require("gpuhost.session.recording")
local steps = require("gpuhost.session.steps")
local stopping = require("gpuhost.session.stopping")
local tables = require("gpuhost.base.tables")

local trace = {}

---Under --nsys, an NVTX range of this name marks each capture. It is not in our own trace.
trace.NVTX_CAPTURE = "gpuhost capture"

local is_started, traces_whole_script = false, false
local overruled ---@type boolean? whether to capture, once the profiling hooks decide that in the script's place
local pauses, captures = 0, 0
local step_watcher ---@type { before: fun(number: integer), after: fun(number: integer, next_number: integer?) }?
local exit_callbacks = {}
local has_explained_overruling = false
local open_intervals = {}
local nvtx_capture ---@type ffi.cdata*?
local refusal ---@type string? why a capture has no GPU times, unless they were left to another profiler

local function begin_capture()
  recording.open()
  devices.synchronize()
  for _, device in pairs(devices.opened) do
    C.gh_device_trace_begin(device.handle)
  end
  device_facts.note()
  nvtx_capture = os.getenv("GPUHOST_PROFILER") == "nsys" and C.gh_range_start(names.intern(trace.NVTX_CAPTURE)) or nil
  errors.check(C.gh_capture_start())
  context.tracing, context.observed, captures = true, true, captures + 1
  steps.open_range()
end

---Takes the devices' last records, even from one that has failed.
local function end_device_traces()
  steps.close_range()
  for _, device in pairs(context.tracing and devices.opened or {}) do
    if device.info.untimed_reason[0] ~= 0 and not device.info.is_left_to_tool then
      refusal = ffi.string(device.info.untimed_reason)
    end
  end
  context.tracing, context.observed = false, false
  if nvtx_capture then
    C.gh_range_end(nvtx_capture)
    nvtx_capture = nil
  end
  for _, device in pairs(devices.opened) do
    C.gh_device_trace_end(device.handle)
  end
  device_facts.note()
end

local function end_capture()
  local ok, problem = pcall(devices.synchronize)
  end_device_traces()
  errors.check(C.gh_capture_stop())
  errors.rethrow(ok, problem)
end

---Begins or ends a capture, as --trace, the profiling hooks and the script want it, in that order of rank.
local function update_capture()
  local is_wanted = pauses == 0 and (traces_whole_script or overruled or overruled == nil and is_started)
  if is_wanted == context.tracing then
    return
  elseif context.graph then
    errors.raise("a capture cannot begin or end while a graph is being captured; call gh.trace.step() outside gh.graph")
  elseif is_wanted then
    begin_capture()
  else
    end_capture()
  end
end

---For the end of a run, however it came: waits for the work of a capture that is still open.
---@return string? problem why a capture lacks the GPU's side
function trace.finish()
  steps.close_range()
  for _, device in pairs(context.tracing and devices.opened or {}) do
    C.gh_device_synchronize(device.handle)
  end
  local was_tracing = context.tracing
  pcall(end_device_traces) -- If the file cannot be written, closing it says so.
  if was_tracing then
    C.gh_capture_stop()
  end
  return refusal and "the trace has no GPU times: " .. refusal
end

---For --trace: captures from now to the end, whatever the script starts and stops.
function trace.whole_script()
  traces_whole_script = true
  update_capture()
end

---For the profiling hooks: captures or not from now on, whatever the script starts and stops.
---@param is_wanted boolean
function trace.overrule(is_wanted)
  overruled = is_wanted
  update_capture()
end

---Waits for the device and starts a capture. A run may have many.
function trace.start()
  host.settings()
  if is_started then
    errors.raise("gh.trace.start(): tracing has already started")
  elseif context.graph then
    errors.raise("gh.trace.start() cannot be called while a graph is being captured")
  elseif overruled == false and not traces_whole_script then
    recording.open() -- The script may go on to read its file.
    if not has_explained_overruling then
      has_explained_overruling = true
      log.info("%sthe profiling hooks choose what is captured, so gh.trace.start() starts nothing", errors.location())
    end
  elseif overruled == nil and not context.tracing then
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
  if context.tracing and not overruled and (pauses > 0 or not traces_whole_script) then
    end_capture()
  else
    devices.synchronize()
  end
end

---@param ... any
---@return any ...
local function resume(...)
  pauses = pauses - 1
  update_capture()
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
  end_capture()
  pauses = pauses + 1
  return resume(xpcall(fn, errors.locate, ...))
end

---@class gpuhost.TraceCheckpoint
---@field is_started boolean
---@field depth integer of the pushed ranges
---@field intervals table<integer, boolean>
---@field captures integer

---For the REPL: what is open now.
---@return gpuhost.TraceCheckpoint
function trace.checkpoint()
  return {
    is_started = is_started,
    depth = ranges.depth(),
    intervals = tables.merge(open_intervals),
    captures = captures,
  }
end

---For the REPL, after a failure: ends the ranges and the capture that have begun since the checkpoint.
---@param before gpuhost.TraceCheckpoint
---@return boolean has_captured whether a capture has begun since then
---@return string[] calls the "pop" and "stop" that ended what was open then
function trace.roll_back(before)
  local calls = {}
  for id in pairs(tables.merge(open_intervals)) do
    if not before.intervals[id] then
      trace.range_end(id)
    end
  end
  while ranges.depth() > before.depth do
    ranges.pop()
  end
  for _ = ranges.depth() + 1, before.depth do
    calls[#calls + 1] = "pop"
  end
  if is_started and not before.is_started then
    pcall(trace.stop) -- The first error is the one to tell.
  end
  calls[#calls + 1] = before.is_started and not is_started and "stop" or nil
  return captures > before.captures, calls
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
  inputs.release()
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
---@type fun()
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

---Closes a range that gh.trace.range_start opened.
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

---For the profiling hooks: `before` is called as each step begins, and `after` when it has ended.
---@param watcher { before: fun(number: integer), after: fun(number: integer, next_number: integer?) }
function trace.watch_steps(watcher)
  step_watcher = watcher
end

---@param next_number integer?
local function end_step(next_number)
  if steps.is_running then
    steps.is_running = false
    steps.close_range()
    stopping.end_step()
    if step_watcher then
      step_watcher.after(steps.number, next_number)
    end
  end
end

---Marks the top of a training step, and ends the one before. Metrics recorded from now on carry its number, a
---capture holds it as the range "step N", and the --profile-* options count by it.
---@param number? integer for a resumed run; by default 0, and then one more than the last
---@return integer number
function trace.step(number)
  host.settings()
  if number == nil then
    number = steps.number + 1
  else
    check.that(check.is_integer(number) and number >= 0, number, "a step's number", "a whole number from 0")
  end
  end_step(number)
  if step_watcher then
    step_watcher.before(number)
  end
  stopping.begin_step()
  steps.number, steps.is_running = number, true
  steps.open_range()
  return number
end

---Ends the running step, if there is one, so that an evaluation or a checkpoint that follows is no part of it.
---Without this call, a step lasts until the next one or the script's end.
function trace.step_end()
  end_step(nil)
end

---Has `fn` called if --profile-exit ends the run, just before it does: the place for a closing summary. Several
---are called in the order in which they were given.
---@param fn fun(last_step: integer)
function trace.on_exit(fn)
  exit_callbacks[#exit_callbacks + 1] = check.callable(fn, "what gh.trace.on_exit calls")
end

---For the profiling hooks: ends the run as finished.
function trace.exit()
  stopping.save()
  for _, callback in ipairs(exit_callbacks) do
    callback(steps.number)
  end
  os.exit(0) -- gpuhost run has replaced it by one that closes the run.
end

---Stores a named number in the run file, whether or not tracing is on.
---@param name string
---@param value number
function trace.metric(name, value)
  local interned = names.intern(name)
  check.that(type(value) == "number", value, ("the metric '%s'"):format(name), "a number")
  recording.open()
  C.gh_metric(interned, value, steps.number)
end

return trace
