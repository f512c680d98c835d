-- Part of a run: a file whose queries see only some steps, or only one range.
local ffi = require("ffi")
local C = require("gpuhost.base.capi")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local steps = require("gpuhost.session.steps")
local tables = require("gpuhost.base.tables")

local cut = {}

---@alias gpuhost.Window [integer, integer] from a time, up to but without another

local NEVER_NS = 2 ^ 53

cut.HAS_NO_LAUNCH = "coalesce(e.op_id, e.api_call_id, e.site_id) IS NULL"

local LAUNCH_NS = [[coalesce((SELECT start_ns FROM main.op_events WHERE id = e.op_id),
  (SELECT start_ns FROM main.api_call_events WHERE id = e.api_call_id), e.start_ns)]]

---@param windows gpuhost.Window[]
---@param span { start_ns: integer, end_ns: integer? } begins no earlier than the last window
local function add_span(windows, span)
  local last, end_ns = windows[#windows], math.max(span.end_ns or NEVER_NS, span.start_ns + 1)
  if last and span.start_ns <= last[2] then
    last[2] = math.max(last[2], end_ns)
  else
    windows[#windows + 1] = { span.start_ns, end_ns }
  end
end

---When the ranges of some sites were open, in order and without overlaps.
---@param file gpuhost.RunFile
---@param site_ids integer[]
---@return gpuhost.Window[]
function cut.windows(file, site_ids)
  local windows = {}
  run_file.each(file, "site_spans", function(row)
    add_span(windows, row)
  end, json.encode(site_ids))
  return windows
end

---As cut.windows, for spans in any order.
---@param spans { start_ns: integer, end_ns: integer? }[]
---@return gpuhost.Window[]
function cut.windows_of(spans)
  local sorted, windows = tables.join(spans), {}
  table.sort(sorted, function(a, b)
    return a.start_ns < b.start_ns
  end)
  for _, span in ipairs(sorted) do
    add_span(windows, span)
  end
  return windows
end

---@param windows gpuhost.Window[]
---@param holes gpuhost.Window[]
---@return gpuhost.Window[]
local function without(windows, holes)
  local kept, next_hole = {}, 1
  for _, window in ipairs(windows) do
    local from_ns = window[1]
    while from_ns < window[2] do
      local hole = holes[next_hole] or { math.huge, math.huge }
      if hole[1] > from_ns then
        kept[#kept + 1] = { from_ns, math.min(hole[1], window[2]) }
      end
      from_ns = math.max(from_ns, hole[2])
      next_hole = next_hole + (hole[2] <= window[2] and 1 or 0)
    end
  end
  return kept
end

---Replaces the windows that the file's SQL functions know.
---@param file gpuhost.RunFile
---@param windows gpuhost.Window[]
function cut.set_windows(file, windows)
  local bounds = ffi.new("int64_t[?]", 2 * #windows)
  for i, window in ipairs(windows) do
    bounds[2 * i - 2], bounds[2 * i - 1] = window[1], window[2]
  end
  errors.check(C.gh_reader_set_windows(file.handle, bounds, #windows))
end

---A file with only what began or was launched in the windows. It shares the connection of `file`, which has one set of
---windows, so only the latest part can be used; and it needs no closing.
---@param file gpuhost.RunFile
---@param windows gpuhost.Window[] none for a tool that knows its ranges by name only
---@param site_ids integer[]? also, only what these sites own
---@return gpuhost.RunFile
function cut.part(file, windows, site_ids)
  windows = file.holes and without(windows, file.holes) or windows
  cut.set_windows(file, windows)
  local whole = windows[1] and { windows[1][1], windows[#windows][2] } or { 0, 0 }
  local head = assert(files.embedded("sql/cut.sql")):gsub("{([%a_]+)}", {
    has_site = (site_ids and ("site_id IN (%s)"):format(table.concat(site_ids, ",")) or "true")
      .. (file.process and (" AND process = %d"):format(file.process) or ""),
    is_launched_inside = (windows[1] and ("next_window(%s) <= %s"):format(LAUNCH_NS, LAUNCH_NS) or "true")
      .. (
        file.backlog_end_ns and (" AND NOT (%s AND e.start_ns < %d)"):format(cut.HAS_NO_LAUNCH, file.backlog_end_ns)
        or ""
      ),
    end_ns = ("%d"):format(whole[2]),
    spans = json.encode(site_ids and { whole } or windows),
  })
  local part = { path = file.path, handle = file.handle, head = head, windows = windows, whole = file.whole or file }
  part.process, part.backlog_end_ns, part.holes = file.process, file.backlog_end_ns, file.holes
  return setmetatable(part, getmetatable(file))
end

---A part with the events of one process, or of all.
---@param file gpuhost.RunFile
---@param process integer?
---@param backlog_end_ns integer? leave out a GPU's work that has no launch and began before this
---@param holes gpuhost.Window[]? leave out these times, and what was launched in them
---@return gpuhost.RunFile
function cut.process(file, process, backlog_end_ns, holes)
  local of_process = { path = file.path, handle = file.handle, whole = file, process = process }
  of_process.backlog_end_ns, of_process.holes = backlog_end_ns, holes
  return cut.part(setmetatable(of_process, getmetatable(file)), { { -NEVER_NS, NEVER_NS } })
end

---The sites of a run's steps.
---@param file gpuhost.RunFile
---@return { id: integer, name: string, number: integer }[]
function cut.step_sites(file)
  local sql = "SELECT sites.id, CAST(text AS TEXT) AS name FROM sites JOIN names ON names.id = name_id WHERE kind = 2"
  local found = {}
  for _, site in ipairs((file:sql(sql))) do
    site.number = steps.number_in(site.name)
    found[#found + 1] = site.number and site or nil
  end
  return found
end

---The steps from `first` to `last`, with whatever came between them.
---@param file gpuhost.RunFile
---@param first integer
---@param last integer
---@param widens boolean? if no other step was captured, take their captures whole, with the wait that ends them
---@return gpuhost.RunFile? part nil if the run has none of them
function cut.steps(file, first, last, widens)
  local sites, ids = cut.step_sites(file), {}
  for _, site in ipairs(sites) do
    ids[#ids + 1] = site.number >= first and site.number <= last and site.id or nil
  end
  local windows = cut.windows(file, ids)
  if not windows[1] then
    return nil
  end
  local from_ns, to_ns = windows[1][1], windows[#windows][2]
  if widens and #ids == #sites then
    local sql = "SELECT min(start_ns) AS from_ns, max(end_ns) AS to_ns FROM captures WHERE end_ns > ? AND start_ns < ?"
    local around = file:sql(sql, from_ns, to_ns)[1]
    from_ns, to_ns = around.from_ns or from_ns, around.to_ns or to_ns
  end
  return cut.part(file, { { from_ns, to_ns } })
end

---Takes a step off the front of a range's path, as in "step 4" or "step 4/backward".
---@param file gpuhost.RunFile
---@param within string?
---@return gpuhost.RunFile file only that step, if one is named
---@return string? within the rest of the path
function cut.named_step(file, within)
  local head, rest = (within or ""):match("^([^/]*)/?(.*)$")
  local number, ids = steps.number_in(head), {}
  for _, site in ipairs(number and cut.step_sites(file) or {}) do
    ids[#ids + 1] = site.number == number and site.id or nil
  end
  if #ids == 0 then
    return file, within
  end
  return cut.part(file, cut.windows(file, ids)), rest ~= "" and rest or nil
end

return cut
