-- Times a tight loop of ranges or of tiny operators, for overheads.py, and prints the nanoseconds of each turn.
local ffi = require("ffi")
local gh = require("gpuhost")

local opts = gh.options({
  loop = {
    default = "push",
    choices = { "push", "range", "add", "taped", "traced", "in-place" },
    help = "what each turn does: a range, in two ways, or an add of four kinds",
  },
  count = { default = 1e6, type = "integer", min = 100, help = "turns" },
})

ffi.cdef("int clock_gettime(int clock, int64_t *seconds_and_nanoseconds);")
local CLOCK_MONOTONIC = 1

local function now_ns()
  local time = ffi.new("int64_t[2]")
  ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
  return time[0] * 1e9 + time[1]
end

local a, b = gh.ones({ 4 }, { requires_grad = opts.loop == "taped" }), gh.ones({ 4 })
local function nothing() end
local function hundred_adds()
  for _ = 1, 100 do
    local _ = a + b
  end
end
local function hundred_adds_in_place()
  for _ = 1, 100 do
    a:add_(b)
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
local function adds()
  for _ = 1, opts.count / 100 do
    gh.scope(opts.loop == "in-place" and hundred_adds_in_place or hundred_adds)
  end
end

if loops[opts.loop] or opts.loop == "traced" then
  gh.trace.start()
end
local start_ns = now_ns()
local loop = loops[opts.loop] or adds
loop()
gh.metric("wall_ns", tonumber(now_ns() - start_ns) / opts.count)
