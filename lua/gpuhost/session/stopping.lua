-- Stopping at a whole step, for a script that has work to save: a signal that lands in a step is held until the step
-- has ended, and the script's function is called before the run ends.
local C = require("gpuhost.base.capi")
local check = require("gpuhost.base.check")
local errors = require("gpuhost.base.errors")
local steps = require("gpuhost.session.steps")

local stopping = {}

local savers = {} ---@type fun(last_step: integer?)[]
local last_whole_step ---@type integer?
local is_changing = false -- Whether what would be saved may be half way through a change.
local owes_save = false

---@param owes boolean
local function set_owing(owes)
  owes_save = owes
  C.gh_signals_await_saving(owes)
end

---@param changes boolean
local function set_changing(changes)
  is_changing = changes
  C.gh_interrupt_hold(changes and savers[1] ~= nil)
end

local function raise_if_signalled()
  if savers[1] and C.gh_interrupt_signal() ~= 0 then
    errors.raise("interrupted")
  end
end

---Has `fn` called if a signal or --profile-exit ends the run: the place to save a checkpoint. A signal that lands in
---a step then waits for the step's end, and `fn` has all the time that it takes.
---@param fn fun(last_step: integer?) gets the number of the last whole step; nil if none has ended
function stopping.on_stop(fn)
  savers[#savers + 1] = check.callable(fn, "what gh.trace.on_stop calls")
  set_owing(true)
  set_changing(is_changing)
end

---@param was_changing boolean
---@param ok boolean
---@param ... any
---@return any ...
local function leave_interruptible(was_changing, ok, ...)
  if ok or C.gh_interrupt_signal() == 0 then -- Otherwise the step is given up, with nothing changed.
    set_changing(was_changing)
  end
  return errors.rethrow(ok, ...)
end

---Calls `fn`, which a signal may cut short even inside a step, and returns its results. It is for the start of a long
---step, such as the forward and backward passes, while nothing that gh.trace.on_stop saves has changed.
---@param fn function
---@param ... any passed to fn
---@return any ...
function stopping.interruptible(fn, ...)
  check.callable(fn, "what gh.trace.interruptible runs")
  local was_changing = is_changing
  set_changing(false)
  return leave_interruptible(was_changing, xpcall(fn, errors.locate, ...))
end

---For the start of a step.
function stopping.begin_step()
  raise_if_signalled()
  set_owing(savers[1] ~= nil)
  set_changing(true)
end

---For the end of a step. Raises if a signal has waited for that.
function stopping.end_step()
  if is_changing then
    last_whole_step = steps.number
  end
  set_changing(false)
  raise_if_signalled()
end

---Calls the script's functions, which no signal disturbs, unless no step has begun since they were last called.
function stopping.save()
  if not owes_save then
    return
  end
  C.gh_signals_await_saving(true)
  C.gh_interrupt_hold(true)
  local ok, problem = xpcall(function()
    for _, saver in ipairs(savers) do
      saver(last_whole_step)
    end
  end, errors.locate)
  C.gh_interrupt_hold(false)
  set_owing(false)
  errors.rethrow(ok, problem)
end

---For the end of a script or a REPL's entry, however it came: saves if there has been a signal, and holds none
---until the next step.
---@param ended_well boolean if not, a step that was under way is not whole, and nothing is saved
function stopping.finish(ended_well)
  if is_changing and ended_well then
    last_whole_step = steps.number
  elseif is_changing then
    owes_save = false
  end
  set_changing(false)
  if C.gh_interrupt_signal() ~= 0 then
    stopping.save()
  end
  C.gh_signals_await_saving(false)
end

return stopping
