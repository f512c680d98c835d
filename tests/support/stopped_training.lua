-- Stops train.lua at chosen moments, and checks that the run resumes as if it had never stopped.
local assert = require("luassert")
local gh = require("gpuhost")
local t = require("tests.support")

-- For --with. STOP is "RANGE VISIT SIGNAL PAUSE_S": at that visit to the range, after INSTRUCTIONS of Lua, the
-- process signals itself and then stands still for the time.
local SIGNALLER = [[
local ffi, C = require("ffi"), require("gpuhost.base.capi")
ffi.cdef("int raise(int number); int usleep(unsigned microseconds);")
local name, visit, number, pause_s = os.getenv("STOP"):match("(%S+) (%d+) (%d+) (%S+)")
local range, visits = gh.range, 0
local function signal()
  debug.sethook()
  C.gh_signals_block(false)
  ffi.C.raise(tonumber(number))
  C.gh_signals_block(true)
  ffi.C.usleep(pause_s * 1e6)
end
function gh.range(entered, ...)
  visits = visits + (entered == name and 1 or 0)
  if entered == name and visits == tonumber(visit) then
    debug.sethook(signal, "", tonumber(os.getenv("INSTRUCTIONS")))
  end
  return range(entered, ...)
end
jit.off()]]

local Training = {}
Training.__index = Training

function Training:losses()
  local file = gh.open(self.folder:path("run.sqlite"))
  local values = t.column(file, "SELECT value FROM metrics WHERE name = 'loss' ORDER BY step")
  file:close()
  return values
end

function Training:steps_done()
  return tonumber(select(2, gh.load(self.folder:path("saved"), { filter = function() end })).steps_done)
end

-- Checks that the checkpoint has that many steps, and that the rest are those of the whole run.
function Training:expect_resumes(steps_done, options)
  assert.equal(steps_done, self:steps_done())
  local out = self.folder:ok(self.command .. "--resume saved " .. (options or "")).out
  assert.same({ unpack(self.whole, steps_done + 1) }, self:losses())
  assert.equal(self.last_sample, out:match(".*(sample after.*)\n%d+ steps in"))
end

-- `case` has range, visit, signal, steps_done, and may have instructions, pause_s and options.
function Training:expect_saves(case)
  local variables = ("rm -f saved; STOP='%s %d %d %g' INSTRUCTIONS=%d "):format(
    case.range,
    case.visit,
    case.signal,
    case.pause_s or 0,
    case.instructions or 3000
  )
  local result =
    self.folder:shell(variables .. self.command .. "--checkpoint saved --with stop.lua " .. (case.options or ""))
  assert.equal(128 + case.signal, result.code, result.err)
  assert.same({ unpack(self.whole, 1, case.steps_done) }, self:losses())
  self:expect_resumes(case.steps_done, case.options and case.options:match("%-%-graph"))
  return result
end

-- Runs the whole training once. It has five steps of two batches, with a validation and a sample after every second.
return function(folder, options)
  local command = "gpuhost run train.lua --threads 1 --peak-tflops 1 -o run.sqlite --force --no-report --depth 1 "
    .. "--aspect-ratio 32 --seq-len 8 --batch-size 2 --grad-accum 2 --steps 5 --eval-every 2 --eval-batches 1 "
    .. "--sample-every 2 "
  local self = setmetatable({ folder = folder, command = command .. options .. " " }, Training)
  folder:script("stop.lua", SIGNALLER)
  self.last_sample = assert(folder:ok(self.command).out:match(".*(sample after.*)\n%d+ steps in"))
  self.whole = self:losses()
  return self
end
