-- gh.stream and gh.event.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local context = require("gpuhost.base.context")
local devices = require("gpuhost.device")
local errors = require("gpuhost.base.errors")

local streams = {}

---@class gpuhost.Stream
---@field device string
---@field package pointer ffi.cdata*
local Stream = { __name = "a stream" }
Stream.__index = Stream

---@class gpuhost.Event
---@field device string
---@field package pointer ffi.cdata*
local Event = { __name = "an event" }
Event.__index = Event

local SELF, OPTIONS = "what stands before the colon", { device = check.text }

---@type table<string, gpuhost.Stream>, table<string, gpuhost.Stream> by device
local current, defaults = context.streams, {}

---@param class table
---@param value any
---@param role string
---@return ffi.cdata*
local function pointer_of(class, value, role)
  return check.that(getmetatable(value) == class, value, role, class.__name).pointer
end

---@param class table
---@param pointer_type string
---@param create function
---@param release function
---@param options table?
---@return any
local function make(class, pointer_type, create, release, options)
  local device, out = devices.get(check.options(options, OPTIONS).device), ffi.new(pointer_type)
  if create(device.handle, out) ~= C.GH_OK then
    collectgarbage() -- There are only so many streams, and some may be dead.
    errors.check(create(device.handle, out))
  end
  return setmetatable({ device = device.name, pointer = ffi.gc(out[0], release) }, class)
end

---A new stream. Its work is in no order with that of others, unless one waits.
---@param options? { device?: string }
---@return gpuhost.Stream
function streams.stream(options)
  context.has_side_streams = true
  return make(Stream, "gh_stream *[1]", C.gh_stream_create, C.gh_stream_release, options)
end

---A new event, which marks a point in a stream's work once it is recorded.
---@param options? { device?: string }
---@return gpuhost.Event
function streams.event(options)
  return make(Event, "gh_device_event *[1]", C.gh_event_create, C.gh_event_release, options)
end

---The stream that a device's work goes to now.
---@param name? string
---@return gpuhost.Stream
function streams.current(name)
  local device = devices.get(name)
  if not current[device.name] then
    defaults[device.name] = setmetatable({ device = device.name, pointer = C.gh_stream_current(device.handle) }, Stream)
    current[device.name] = defaults[device.name]
  end
  return current[device.name]
end

---The stream that a device was first given.
---@param name string
---@return gpuhost.Stream
function streams.default(name)
  streams.current(name)
  return defaults[name]
end

---Makes a stream its device's current one.
---@param stream gpuhost.Stream
function streams.select(stream)
  errors.check(C.gh_stream_select(stream.pointer))
  current[stream.device] = stream
end

---@param outer gpuhost.Stream
---@param ... any
---@return any ...
local function leave(outer, ...)
  context.open_modes = context.open_modes - 1
  streams.select(outer)
  return errors.rethrow(...)
end

---Calls `fn` with this as its device's current stream, and returns its results.
---@param fn function
---@param ... any passed to fn
---@return any ...
function Stream:run(fn, ...)
  pointer_of(Stream, self, SELF)
  local outer = streams.current(self.device)
  check.callable(fn, "what the stream runs")
  streams.select(self)
  context.open_modes = context.open_modes + 1
  return leave(outer, xpcall(fn, errors.locate, ...))
end

---Holds this stream's later work back until an event has happened, or until all that is now queued on another
---stream is done. The host does not wait.
---@param other gpuhost.Event|gpuhost.Stream
---@return gpuhost.Stream self
function Stream:wait(other)
  local pointer = pointer_of(Stream, self, SELF)
  local event = getmetatable(other) == Stream
      and streams.event({ device = other.device }):record(other --[[@as gpuhost.Stream]])
    or other
  check.that(getmetatable(event) == Event, event, "what a stream waits for", "an event or a stream")
  errors.check(C.gh_stream_wait(pointer, event.pointer))
  return self
end

---Waits for the stream's work.
function Stream:synchronize()
  errors.check(C.gh_stream_synchronize(pointer_of(Stream, self, SELF)))
end

---The CUstream, for other libraries; a NULL pointer on the CPU.
---@return ffi.cdata*
function Stream:handle()
  context.has_lent_pointers = true
  return C.gh_stream_handle(pointer_of(Stream, self, SELF))
end

---Marks the end of what is now queued on a stream; by default, on the current one.
---@param stream? gpuhost.Stream
---@return gpuhost.Event self
function Event:record(stream)
  local pointer = pointer_of(Event, self, SELF)
  errors.check(C.gh_event_record(pointer, pointer_of(Stream, stream or streams.current(self.device), "the argument")))
  return self
end

---Whether the event has happened. It does not wait.
---@return boolean
function Event:query()
  local has_happened = ffi.new("bool[1]")
  errors.check(C.gh_event_query(pointer_of(Event, self, SELF), has_happened))
  return has_happened[0]
end

---Waits for the event.
function Event:synchronize()
  errors.check(C.gh_event_synchronize(pointer_of(Event, self, SELF)))
end

---Waits for both events, and gives the device's time from this one to the other.
---@param later gpuhost.Event
---@return number
function Event:elapsed_ms(later)
  local elapsed_ns = ffi.new("int64_t[1]")
  errors.check(C.gh_event_elapsed(pointer_of(Event, self, SELF), pointer_of(Event, later, "the argument"), elapsed_ns))
  return tonumber(elapsed_ns[0]) / 1e6
end

return streams
