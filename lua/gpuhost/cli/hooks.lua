-- Profiling from outside: captures a span of steps, exports it, and ends the run early.
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local json = require("gpuhost.base.json")
local log = require("gpuhost.base.log")
local recording = require("gpuhost.session.recording")
local steps = require("gpuhost.session.steps")
local trace = require("gpuhost.session.trace")

local hooks = {}

---@class gpuhost.HookPlan
---@field start integer?
---@field stop integer?
---@field exit integer?
---@field dir string?
---@field traces_whole_script boolean
---@field given table<string, string> each of those as the user set it, for messages

local plan ---@type gpuhost.HookPlan?
local first_step ---@type integer?
local has_started, has_stopped, owes_trace, is_exiting = false, false, false, false
local has_written, lacks_symbols = false, false
local export_problem ---@type string?

---Finds out, before any work is done, whether the folder can be written.
---@param wanted gpuhost.HookPlan
function hooks.prepare_folder(wanted)
  if not wanted.dir then
    return
  elseif not wanted.start then
    log.warning("%s has no effect without a step to start at, such as --profile-start 3", wanted.given.dir)
  elseif C.gh_folder_create(wanted.dir) ~= C.GH_OK or C.gh_folder_check_writable(wanted.dir) ~= C.GH_OK then
    errors.usage("cannot write in the folder of %s: %s", wanted.given.dir, errors.from_host())
  end
end

---Writes a run's chosen steps into the plan's folder, under a name of the form that TensorBoard looks for.
---@param wanted gpuhost.HookPlan
---@param run_path string
function hooks.write_trace(wanted, run_path)
  local file = require("gpuhost.runfile").open_own(run_path)
  local last = assert(wanted.stop or wanted.start)
  local part = require("gpuhost.runfile.cut").steps(file, wanted.start, last, not wanted.traces_whole_script)
  if part then
    local facts = file:facts()
    local script = files.name_of(facts.script or "gpuhost"):gsub("%.lua$", ""):gsub("[^%w_-]", "_"):sub(1, 100)
    local folder = wanted.dir:gsub("/+$", "")
    local path = ("%s/%s.%s.pt.trace.json"):format(folder, script, facts.start_epoch_ns or os.time())
    require("gpuhost.export").write(part, "chrome", path, has_written)
    log.info(has_written and "wrote %s again, with the symbols of its stacks" or "wrote %s", path)
    has_written, lacks_symbols = true, facts.stacks == "native" and facts.status == "unfinished"
  elseif file:facts().source then
    log.warning("%s got no trace, since the tool recorded no timeline of those steps", wanted.given.dir)
  end
  file:close()
end

---A training run outlives a trace that cannot be written, and fails at its end.
local function pay_trace()
  owes_trace = false
  local ok, problem = pcall(function()
    trace.paused(function()
      hooks.write_trace(assert(plan), assert(trace.file()))
    end)
  end)
  if not ok then
    log.warning("%s", tostring(problem))
    export_problem = ("%s got no trace; gpuhost export writes one from %s"):format(
      assert(plan).given.dir,
      recording.path
    )
  end
end

---@param number integer
local function before_step(number)
  local start, stop = assert(plan).start, assert(plan).stop
  first_step = first_step or number
  if not start or has_started then
    return
  end
  has_started = number == start or stop ~= nil and number > start and number <= stop -- A resumed run may be inside.
  owes_trace = has_started and assert(plan).dir ~= nil and not os.getenv("GPUHOST_PROFILER") -- The parent writes it.
  trace.overrule(has_started)
end

---@param number integer
---@param next_number integer? if the next step begins now
local function after_step(number, next_number)
  local wanted = assert(plan)
  local is_last = wanted.stop and (number >= wanted.stop or (next_number or 0) > wanted.stop)
  if is_last and not has_stopped and (has_started or not wanted.start) then
    has_stopped = true
    if not wanted.start and not trace.is_active() then
      log.warning("%s found no capture to stop; --profile-start starts one", wanted.given.stop)
    end
    trace.overrule(false)
  end
  if owes_trace and (has_stopped or not wanted.stop) then
    pay_trace()
  end
  if wanted.exit and number >= wanted.exit and not is_exiting then
    is_exiting = true
    trace.overrule(false)
    log.info("ending the run after step %d, for %s", number, wanted.given.exit)
    trace.exit()
  end
end

---@param wanted gpuhost.HookPlan
function hooks.install(wanted)
  plan = wanted
  recording.set("profile_hooks", json.encode(json.object(wanted, { "start", "stop", "exit" })))
  trace.watch_steps({ before = before_step, after = after_step })
end

---For the end of a run, however it came, while its file is still open.
---@param ended_well boolean
---@return string? problem why the trace could not be written
function hooks.finish(ended_well)
  if not plan then
    return nil
  elseif owes_trace and C.gh_interrupt_signal() ~= 0 then -- There is only a second left to close the run in.
    log.warning("%s got no trace; gpuhost export writes one from %s", plan.given.dir, recording.path)
  elseif owes_trace then
    pay_trace()
  end
  if ended_well and not first_step then
    local given = plan.given.start or plan.given.stop or plan.given.exit or plan.given.dir
    log.warning("%s had no effect: the script never called gh.trace.step()", given)
  elseif ended_well and plan.start and not has_started then
    log.warning("%s captured nothing: the steps ran from %d to %d", plan.given.start, first_step, steps.number)
  end
  return export_problem
end

---For when the run file is closed. Only then do native frames have names, so a trace with them is written again.
---@return string? problem
function hooks.add_symbols()
  if lacks_symbols and C.gh_interrupt_signal() == 0 then
    local ok, problem = pcall(hooks.write_trace, plan, recording.path)
    return not ok and tostring(problem) or nil
  end
end

return hooks
