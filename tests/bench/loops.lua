-- Times a tight loop of ranges or of tiny operators, for overheads.py, and prints the nanoseconds of each turn.
local ffi = require("ffi")
local gh = require("gpuhost")

local opts = gh.options({
  loop = { default = "push", choices = { "push", "range", "add" }, help = "what each turn does" },
  count = { default = 1e6, type = "integer", min = 100, help = "turns" },
})

ffi.cdef("int clock_gettime(int clock, int64_t *seconds_and_nanoseconds);")
local WALL, THREAD = 1, 3

local function now_ns(clock)
  local time = ffi.new("int64_t[2]")
  ffi.C.clock_gettime(clock, time)
  return time[0] * 1e9 + time[1]
end

local a, b = gh.ones({ 4 }), gh.ones({ 4 })
local function nothing() end
local function hundred_adds()
  for _ = 1, 100 do
    local _ = a + b
  end
end

local loops = {}
function loops.push()
  for _ = 1, opts.count do
    gh.trace.push("range")
    gh.trace.pop()
  end
end
function loops.range()
  for _ = 1, opts.count do
    gh.range("range", nothing)
  end
end
function loops.add()
  for _ = 1, opts.count / 100 do
    gh.scope(hundred_adds)
  end
end

if opts.loop ~= "add" then
  gh.trace.start()
end
local thread_ns, wall_ns = now_ns(THREAD), now_ns(WALL)
loops[opts.loop]()
thread_ns, wall_ns = tonumber(now_ns(THREAD) - thread_ns), tonumber(now_ns(WALL) - wall_ns)
gh.metric("thread_ns", thread_ns / opts.count)
gh.metric("wall_ns", wall_ns / opts.count)
