-- What harness.c calls. A reader may refuse its input, but only in its own words: any other Lua error is kept in
-- the target's findings, once for each line that raises it, and the search goes on.
package.path = "./?/init.lua;" .. package.path
require("gpuhost.base.safe_pairs")
local C = require("gpuhost.base.capi")
local failure = require("gpuhost.runfile.failure")
local files = require("gpuhost.files")

local name = os.getenv("GPUHOST_FUZZ_TARGET")
local target = assert(require("tests.fuzz.targets")[name], "GPUHOST_FUZZ_TARGET names no target")
local folder = "build/fuzz/" .. name
assert(C.gh_folder_create(folder .. "/work") == C.GH_OK and C.gh_folder_create(folder .. "/findings") == C.GH_OK)

local driver, is_seen = {}, {}

local function judge(input, problem)
  local message = failure.of(problem).message
  local place = message:match("gpuhost/[%w_/]+%.lua:%d+:")
    or message:match("not enough memory")
    or message:match("stack overflow")
    or message:match("attempt to %a+")
    or message:match("bad argument")
    or message:match("^assertion failed")
  if place and not is_seen[place] then
    is_seen[place] = true
    local path = folder .. "/findings/" .. place:gsub("%W", "_")
    io.stderr:write(message, "\n")
    assert(files.write(path, input) and files.write(path .. ".txt", debug.traceback(message, 3) .. "\n"))
  end
end

-- Gives false if `fn` raised an error.
local function attempt(input, fn, ...)
  return (
    xpcall(fn, function(problem)
      judge(input, problem)
      if os.getenv("GPUHOST_FUZZ_SHOW") then
        io.stderr:write(tostring(problem), "\n")
      end
    end, ...)
  )
end

function driver.test(input)
  target.read(input, folder, function(...)
    return attempt(input, ...)
  end)
  collectgarbage("step", 200) -- A refusal may leave an open file to its finalizer.
end

function driver.mutate(input, seed)
  math.randomseed(seed)
  return target.mutate and math.random() < 0.7 and target.mutate(input) or nil
end

return driver
