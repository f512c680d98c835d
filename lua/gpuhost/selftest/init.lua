-- gpuhost doctor --selftest: runs the checks in child processes, so that it outlives any fault of theirs.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local output = require("gpuhost.base.output")
local programs = require("gpuhost.files.programs")
local text = require("gpuhost.base.text")

ffi.cdef("int getpid(void);")

local selftest = {}

local MOST_SHOWN_FAILURES, MOST_KEPT_LINES = 3, 4

---@class gpuhost.SelfResult
---@field name string
---@field status "ok"|"failed"|"skipped"
---@field cases integer
---@field seconds number
---@field messages string[]

---Starts a child on some checks.
---@param folder string for its script and its run file
---@param device string
---@param numbers integer[]
---@return file*
local function start_worker(folder, device, numbers)
  local script, own = folder .. "/selftest.lua", ("/proc/%d/exe"):format(ffi.C.getpid())
  assert(files.write(script, ('require("gpuhost.selftest.worker")({ %s })\n'):format(table.concat(numbers, ", "))))
  return programs.start({
    own,
    "run",
    script,
    "--device=" .. device,
    "--output=" .. script .. ".sqlite",
    "--force",
    "--top=1",
  })
end

---@param code integer
---@param lines string[] the child's last
---@return string
local function describe_exit(code, lines)
  local cause = code == 128 + 14 and "did not finish in time"
    or code > 128 and "died of signal " .. code - 128
    or "exited with " .. code
  return ("the process %s%s"):format(cause, #lines > 0 and ": " .. table.concat(lines, "; ") or "")
end

---Follows one child, and takes what it finished off `pending`.
---@param pipe file*
---@param checks gpuhost.SelfCheck[]
---@param pending integer[]
---@param finished fun(result: gpuhost.SelfResult)
local function follow(pipe, checks, pending, finished)
  local result ---@type gpuhost.SelfResult?
  local started_ns, stray, has_begun, has_failed = 0, {}, false, false
  local function close()
    ---@cast result -nil
    result.seconds = tonumber(C.gh_clock_ns() - started_ns) / 1e9
    has_failed = has_failed or result.status == "failed"
    finished(result)
    result = nil
    table.remove(pending, 1)
  end
  for line in pipe:lines() do
    local word, number, detail = line:gsub(programs.EXIT_MARK, "selftest exit "):match("^selftest (%a+) (%d+) ?(.*)")
    if word == "begin" then
      local check = checks[tonumber(number)]
      result, started_ns =
        { name = check.name, status = "ok", cases = #check.parts, seconds = 0, messages = {} }, C.gh_clock_ns()
      stray, has_begun = {}, true
    elseif result and (word == "fail" or word == "skip") then
      result.status = word == "fail" and "failed" or "skipped"
      table.insert(result.messages, detail)
    elseif result and word == "end" then
      close()
    elseif word == "exit" and C.gh_interrupt_signal() == 0 then
      local ending = describe_exit(tonumber(number) --[[@as integer]], stray)
      if not has_begun then
        errors.raise("the self-test cannot start: %s", ending)
      elseif result then
        result.status = "failed"
        table.insert(result.messages, ending)
        close()
      elseif number ~= "0" and #pending == 0 and not (number == "1" and has_failed) then
        -- What failed a check, such as a dead device or a refused trace, also makes the child exit with 1.
        finished({ name = "closing the device", status = "failed", cases = 1, seconds = 0, messages = { ending } })
      end
    elseif line:match("%S") then
      stray[#stray + 1] = line
      if #stray > MOST_KEPT_LINES then
        table.remove(stray, 1)
      end
    end
  end
  assert(has_begun or C.gh_interrupt_signal() ~= 0, "the self-test cannot start: " .. table.concat(stray, "; "))
end

---@param result gpuhost.SelfResult
function selftest.print(result)
  local status, counted = result.status == "failed" and "FAILED" or result.status, text.counted(result.cases, "case")
  output.write(("%-8s %-40s %10s %7.1f s\n"):format(status, result.name, counted, result.seconds))
  for i = 1, math.min(#result.messages, MOST_SHOWN_FAILURES) do
    output.write(("         %s\n"):format(text.printable(result.messages[i])))
  end
  if #result.messages > MOST_SHOWN_FAILURES then
    output.write(("         and %d more, which --format json lists\n"):format(#result.messages - MOST_SHOWN_FAILURES))
  end
end

---@param device string
---@param only string[] if any, only checks whose name contains one of these
---@param on_result fun(result: gpuhost.SelfResult)
---@return gpuhost.SelfResult[]
function selftest.run(device, only, on_result)
  local checks, pending, results = require("gpuhost.selftest.checks"), {}, {}
  for number, check in ipairs(checks) do
    local is_wanted = #only == 0
    for _, fragment in ipairs(only) do
      is_wanted = is_wanted or check.name:find(fragment, 1, true) ~= nil
    end
    pending[#pending + 1] = is_wanted and number or nil
  end
  if #pending == 0 then
    errors.usage("no check has '%s' in its name", table.concat(only, "' or '"))
  end

  files.in_scratch(nil, function(folder)
    while #pending > 0 and C.gh_interrupt_signal() == 0 do
      local pipe = start_worker(folder, device, pending)
      local ok, problem = pcall(follow, pipe, checks, pending, function(result)
        results[#results + 1] = result
        on_result(result)
      end)
      pipe:close()
      errors.rethrow(ok, problem)
    end
  end)
  return results
end

return selftest
