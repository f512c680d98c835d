-- How many steps a trace holds, and which part of it they are.
local cut = require("gpuhost.runfile.cut")
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local step_names = require("gpuhost.session.steps")
local tables = require("gpuhost.base.tables")

local steps = {}

-- A fragment is less than this share of a step.
local FRAGMENT_SHARE = 0.5

---@class gpuhost.TracedStep
---@field number integer
---@field spans table[] rows of step_spans.sql; a pause in the capture makes several
---@field work table<integer, { calls: number, ns: number }> by name
---@field ns number of its work
---@field calls number

local SITES = "SELECT sites.id, CAST(text AS TEXT) AS name FROM sites JOIN names ON names.id = name_id"

---@param file gpuhost.RunFile
---@return integer[] site_ids
---@return table<integer, integer> numbers by site
local function step_sites(file)
  local ids, numbers = {}, {}
  for _, site in ipairs((file:sql(SITES))) do
    numbers[site.id] = step_names.number_in(site.name or "")
    if numbers[site.id] then
      ids[#ids + 1] = site.id
    end
  end
  return ids, numbers
end

---@param spans table[] rows of step_spans.sql
---@param numbers table<integer, integer>
---@return gpuhost.TracedStep[][] of each process
local function steps_by_process(spans, numbers)
  local lists = {}
  for i, span in ipairs(spans) do
    if i == 1 or spans[i - 1].process ~= span.process then
      lists[#lists + 1] = {}
    end
    local list, number = lists[#lists], numbers[span.site_id]
    if not list[1] or list[#list].number ~= number then
      list[#list + 1] = { number = number, spans = {}, work = {}, ns = 0, calls = 0 }
    end
    table.insert(list[#list].spans, span)
  end
  return lists
end

---Fills in what each step holds.
---@param file gpuhost.RunFile
---@param list gpuhost.TracedStep[] of one process
---@param site_ids integer[]
local function read_work(file, list, site_ids)
  local whole, windows, step_at = file.whole or file, {}, {}
  for _, step in ipairs(list) do
    for _, window in ipairs(cut.windows_of(step.spans)) do
      local before = windows[#windows]
      if before then
        before[2] = math.min(before[2], window[1])
      end
      windows[#windows + 1], step_at[window[1]] = window, step
    end
  end
  cut.set_windows(whole, windows)
  run_file.each(whole, "diff/step_work", function(row)
    local step = step_at[row.window_ns]
    if step and row.is_work == 1 then
      local work = step.work[row.name] or { calls = 0, ns = 0 }
      step.work[row.name], step.ns = { calls = work.calls + row.calls, ns = work.ns + row.ns }, step.ns + row.ns
      step.calls = step.calls + row.calls
    end
  end, json.encode(site_ids), file.process)
end

---Whether a step is far smaller than each of the others, and lacks the calls that take most of their time. A decoding
---step after a prefill is as short, but makes the same calls.
---@param step gpuhost.TracedStep
---@param others gpuhost.TracedStep[]
---@param is_last boolean few calls then suffice, as what follows a loop runs for the first time and may be slow
---@return boolean
local function is_fragment(step, others, is_last)
  for _, other in ipairs(others) do
    local shared_ns = 0
    for name, work in pairs(other.work) do
      shared_ns = shared_ns + work.ns * math.min(1, step.work[name] and step.work[name].calls / work.calls or 0)
    end
    local is_small = step.ns < FRAGMENT_SHARE * other.ns or is_last and step.calls < FRAGMENT_SHARE * other.calls
    if not is_small or shared_ns >= FRAGMENT_SHARE * other.ns then
      return false
    end
  end
  return true
end

---A loop that marks a step at the end of each turn leaves a last one with nothing, or with what follows the loop.
---@param list gpuhost.TracedStep[]
---@return integer first the position of the first whole step
---@return integer last less than `first` if there is none
local function whole_steps(list)
  local positions = {}
  for position, step in ipairs(list) do
    if next(step.work) then
      positions[#positions + 1] = position
    end
  end
  if #positions < 2 then
    return positions[1] or 1, positions[1] or 0
  end
  local first, last, inner = positions[1], positions[#positions], {}
  for i = 2, #positions - 1 do
    inner[#inner + 1] = list[positions[i]]
  end
  if is_fragment(list[last], inner[1] and inner or { list[first] }, true) then
    last = positions[#positions - 1]
  end
  if first < last and is_fragment(list[first], inner[1] and inner or { list[last] }, false) then
    first = positions[2]
  end
  return first, last
end

---Empty steps and a fragment at either end do not count, and a step that each process has counts once.
---@param file gpuhost.RunFile whole, or one process
---@return integer count
---@return gpuhost.Window[] windows of the steps
---@return gpuhost.Window[] later_windows of all but the first
function steps.find(file)
  local whole = file.whole or file
  local ids, numbers = step_sites(whole)
  local spans = tables.filter(
    ids[1] and run_file.query(whole, "diff/step_spans", json.encode(ids)) or {},
    function(span)
      return not file.process or span.process == file.process
    end
  )
  local count, all, later = 0, {}, {}
  for _, list in ipairs(steps_by_process(spans, numbers)) do
    read_work(file, list, ids)
    local first, last = whole_steps(list)
    count = math.max(count, last - first + 1)
    for position = first, last do
      for _, span in ipairs(list[position].spans) do
        all[#all + 1] = span
        if position > first then
          later[#later + 1] = span
        end
      end
    end
  end
  return count, cut.windows_of(all), cut.windows_of(later)
end

return steps
