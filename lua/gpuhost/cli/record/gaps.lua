-- Says what a recording lacks, and what to do about it.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local log = require("gpuhost.base.log")
local text = require("gpuhost.base.text")

local gaps = {}

local HOW_TO_ANNOTATE = "for PyTorch, keep PYTHONPATH as record sets it, and leave out python's -E, -I and -S; "
  .. "another program needs NVTX ranges, or a GPU"

---@param name integer a gh_name
---@return string
local function text_of(name)
  return ffi.string(C.gh_name_text(name))
end

---@param summary any gh_record_summary
---@param values table<string, any> the command's options
---@return string
local function why_no_steps(summary, values)
  local count = tonumber(summary.step_count) --[[@as integer]]
  if not summary.has_torch then
    return "no process imported PyTorch, from which steps come; use --delay and --duration instead"
  elseif count == 0 then
    return "the program ended no step of an optimizer or of an nn.Module; use --delay and --duration instead"
  end
  return ("the program made only %s, and they count from 0; try --steps %d:%d in place of %s"):format(
    text.counted(count, "step"),
    math.max(0, count - 3),
    count - 1,
    values.steps
  )
end

---@param summary any
---@param values table<string, any>
---@return string
local function why_nothing(summary, values)
  if values.window and summary.window_count == 0 then
    return "--window captured nothing, as no process called cudaProfilerStart or cuProfilerStart; "
      .. "call torch.cuda.profiler.start(), or use --steps"
  elseif values.steps then
    return why_no_steps(summary, values)
  elseif values.paused and summary.switch_count == 0 then
    return "the window was never opened; run gpuhost window open while the program runs"
  elseif values.delay and summary.switch_count == 0 then
    return ("the program ended within the delay of %g s; give a shorter one"):format(values.delay)
  elseif values.duration or values.delay or values.paused then
    return "the program made no PyTorch, NVTX or CUDA call in the window; open it while the program is at work"
  elseif summary.has_torch then
    return "the program imported PyTorch, but ran no operator on its main thread and called no nn.Module"
  end
  return "the program made no PyTorch, NVTX or CUDA call that could be seen; " .. HOW_TO_ANNOTATE
end

---@param summary any gh_record_summary
---@param values table<string, any> the command's options
function gaps.warn(summary, values)
  if summary.no_gpu_reason ~= 0 then
    log.warning("this trace has no GPU times: %s", text_of(summary.no_gpu_reason))
  end
  if summary.no_operators_reason ~= 0 then
    local advice = "trace it with torch.profiler, and give that file to gpuhost report"
    log.warning("this trace has no operators: %s; %s", text_of(summary.no_operators_reason), advice)
  end
  if summary.has_own_profiler then
    log.warning("the program ran a profiler of its own, which wins; gpuhost report reads torch.profiler's traces too")
  end
  if summary.spool_failure ~= 0 then
    local reason = text_of(summary.spool_failure)
    log.warning("a process's later events are missing, as its spool file in TMPDIR failed: %s", reason)
  end
  if summary.running_count > 0 then
    log.warning("the recording ends with the program, though %d of its processes went on", summary.running_count)
  elseif summary.unflushed_count > 0 then
    log.warning("a process ended without its exit handlers, so its last GPU work may be missing")
  end
  local is_explained = summary.no_gpu_reason + summary.no_operators_reason + summary.spool_failure > 0
    or summary.has_own_profiler
  local misses_steps = values.steps and summary.step_count <= tonumber(values.steps:match("%d+"))
  if not is_explained and (summary.event_count == 0 or misses_steps) then
    log.warning(
      "%s: %s",
      misses_steps and "no step was recorded" or "nothing was recorded",
      why_nothing(summary, values)
    )
  end
end

return gaps
