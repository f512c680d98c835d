-- Writes a PyTorch trace from made-up events, with times in microseconds, for exact answers about timelines.
local json = require("gpuhost.base.json")
local t = require("tests.support")

local Trace = {}
Trace.__index = Trace

local function new()
  return setmetatable({ events = {}, correlation = 0 }, Trace)
end

function Trace:add(cat, name, from, to, tid, args)
  local event = { ph = "X", cat = cat, name = name, pid = 1, tid = tid or 1, ts = from, dur = to - from, args = args }
  self.events[#self.events + 1] = event
  return self
end

function Trace:range(name, from, to, thread)
  return self:add("user_annotation", name, from, to, thread)
end

function Trace:op(name, from, to, thread)
  return self:add("cpu_op", name, from, to, thread)
end

function Trace:call(name, from, to, thread)
  self.correlation = self.correlation + 1
  return self:add("cuda_runtime", name, from, to, thread, { correlation = self.correlation })
end

-- A kernel, or a transfer if it is named as one. `on` may have launch (when a call of 1 us began), thread, stream
-- and device.
function Trace:work(name, from, to, on)
  on = on or {}
  local args = { device = on.device or 0, stream = on.stream or 7 }
  if on.launch then
    args.correlation = self:call("cudaLaunchKernel", on.launch, on.launch + 1, on.thread).correlation
  end
  local cat = name:find("^Memcpy") and "gpu_memcpy" or name:find("^Memset") and "gpu_memset" or "kernel"
  return self:add(cat, name, from, to, args.stream, args)
end

function Trace:memory(time, address, bytes, total)
  local args = { Addr = address, Bytes = bytes, ["Total Allocated"] = total, ["Device Type"] = 1, ["Device Id"] = 0 }
  self.events[#self.events + 1] = { ph = "i", name = "[memory]", pid = 1, tid = 1, ts = time, args = args }
  return self
end

function Trace:write(path, rank, world_size)
  local about = rank and { rank = rank, world_size = world_size }
  t.write(path, json.encode({ schemaVersion = 1, distributedInfo = about, traceEvents = self.events }))
  return path
end

return new
