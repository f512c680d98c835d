-- Made-up PyTorch traces whose answers can be worked out by hand. Times are microseconds.
local f = require("tests.support.kineto_fixtures")

local Timeline = {}
Timeline.__index = Timeline

local H100 = '"deviceProperties": [{"id": 0, "name": "NVIDIA H100 80GB HBM3", "numSms": 132}]'

function Timeline:add(event)
  self.events[#self.events + 1] = event
  return self
end

---@return integer correlation
function Timeline:call(name, ts, dur)
  local id = #self.events + 1
  self:add(f.span({ cat = "cuda_runtime", name = name, ts = ts, dur = dur, args = '"correlation": ' .. id }))
  return id
end

---A launch of 1 us at `at`, and its work. With `op`, an operator lies around the launch.
---@param e table at, ts, dur; and optionally name, stream, blocks, op, op_args, args, cat, call and call_dur
function Timeline:launch(e)
  local id = self:call(e.call or "cudaLaunchKernel", e.at, e.call_dur or 1)
  local layout = '"device": 0, "stream": %d, "correlation": %d, "grid": [%d, 1, 1]%s'
  local args = layout:format(e.stream or 7, id, e.blocks or 1000, e.args and ", " .. e.args or "")
  self:add(e.op and f.op(e.op, e.at, e.call_dur or 1, e.op_args))
  return self:add(f.span({
    cat = e.cat or "kernel",
    name = e.name or "k",
    ts = e.ts,
    dur = e.dur,
    pid = 0,
    tid = e.stream or 7,
    args = args,
  }))
end

---The host waits from `ts` until `to`.
function Timeline:sync(ts, to, name)
  self:call(name or "cudaDeviceSynchronize", ts, to - ts)
  return self
end

---A stream waits for what the stream 7 has been given so far. It takes two calls, from `ts`.
---@param is_recorded boolean with PyTorch's optional record of that
function Timeline:stream_wait(ts, stream, is_recorded)
  local record, wait = self:call("cudaEventRecord", ts, 1), self:call("cudaStreamWaitEvent", ts + 1, 1)
  local layout = '"cuda_sync_kind": "Stream Wait Event", "wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": %d, '
    .. '"stream": %d, "correlation": %d, "device": 0'
  local span = { cat = "cuda_sync", name = "Stream Wait Event", ts = ts + 1, dur = 1, pid = 0, tid = stream }
  span.args = layout:format(record, stream, wait)
  return self:add(is_recorded and f.span(span) or nil)
end

---The trace of an H100, which may be one of two ranks.
function Timeline:text(rank)
  local job = rank and (', "distributedInfo": {"rank": %d, "world_size": 2}'):format(rank) or ""
  return f.trace(self.events, H100 .. job)
end

return function()
  return setmetatable({ events = {} }, Timeline)
end
