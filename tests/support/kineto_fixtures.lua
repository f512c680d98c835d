-- Made-up PyTorch traces, as text, so that a test can write any number and break any rule.
local fixtures = {}

---A complete event, as PyTorch lays it out. Times are microseconds, and `args` is JSON without its braces.
---@param fields { cat: string, name: string, ts: any, dur: any, pid: any, tid: any, args: string? }
function fixtures.span(fields)
  local layout =
    '{\n "ph": "X", "cat": "%s", "name": "%s", "pid": %s, "tid": %s,\n "ts": %s, "dur": %s, "args": {%s}\n}'
  return layout:format(
    fields.cat,
    fields.name,
    fields.pid or 9,
    fields.tid or 1,
    fields.ts,
    fields.dur,
    fields.args or ""
  )
end

function fixtures.op(name, ts, dur, args, tid)
  return fixtures.span({ cat = "cpu_op", name = name, ts = ts, dur = dur, args = args, tid = tid })
end

function fixtures.range(name, ts, dur, pid)
  return fixtures.span({ cat = "user_annotation", name = name, ts = ts, dur = dur, pid = pid })
end

---A call that lasts a microsecond.
function fixtures.call(name, ts, correlation, tid, pid)
  local args = '"correlation": ' .. correlation
  return fixtures.span({ cat = "cuda_runtime", name = name, ts = ts, dur = 1, args = args, tid = tid, pid = pid })
end

function fixtures.kernel(name, ts, dur, correlation, device)
  local args = ('"device": %d, "stream": 7, "correlation": %d, "grid": [4, 1, 1]'):format(device or 0, correlation)
  return fixtures.span({ cat = "kernel", name = name, ts = ts, dur = dur, args = args, pid = device or 0, tid = 7 })
end

---Adds a launch at `ts` to `events`, and its kernel, which starts 5 us later. Without `dur` the kernel is lost.
---@param events string[]
---@param e { ts: number, dur: number?, name: string?, op: string?, tid: any, pid: any }
function fixtures.launch(events, e)
  local correlation = #events + 100
  events[#events + 1] = e.op
    and fixtures.span({ cat = "cpu_op", name = e.op, ts = e.ts - 1, dur = 3, tid = e.tid, pid = e.pid })
  events[#events + 1] = fixtures.call("cudaLaunchKernel", e.ts, correlation, e.tid, e.pid)
  events[#events + 1] = e.dur and fixtures.kernel(e.name or "k", e.ts + 5, e.dur, correlation)
  return events
end

function fixtures.memory(ts, args)
  return ('{"ph": "i", "name": "[memory]", "pid": 9, "tid": 1, "ts": %s, "args": {%s}}'):format(ts, args)
end

---@param events string[]
---@param after string? more members of the root, which come after the events
function fixtures.trace(events, after)
  local layout = '{"schemaVersion": 1,\n"traceEvents": [\n%s\n]%s}\n'
  return layout:format(table.concat(events, ",\n"), after and ",\n" .. after or "")
end

return fixtures
