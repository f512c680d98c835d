-- Part of a run: a file whose queries see only some steps, or only one range.
local json = require("gpuhost.base.json")
local part_tables = require("gpuhost.runfile.part_tables")
local run_file = require("gpuhost.runfile")
local steps = require("gpuhost.session.steps")
local tables = require("gpuhost.base.tables")

local cut = {}

---@alias gpuhost.Window [integer, integer] from a time, up to but without another

local NEVER_NS = 2 ^ 53

cut.ALWAYS = { { -NEVER_NS, NEVER_NS } }
cut.HAS_NO_LAUNCH = "coalesce(e.op_id, e.api_call_id) IS NULL "
  .. "AND (e.site_id IS NULL OR e.site_id IN (SELECT id FROM main.sites WHERE kind = 4))"

cut.set_windows = part_tables.set_windows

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

---The times that some spans cover, in order and without overlaps.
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

---As cut.windows_of, for the ranges of some sites.
---@param file gpuhost.RunFile
---@param site_ids integer[]
---@return gpuhost.Window[]
function cut.windows(file, site_ids)
  local windows = {}
  run_file.each(file, "runfile/site_spans", function(row)
    add_span(windows, row)
  end, json.encode(site_ids))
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

---A file with only what began or was launched in the windows. It shares the connection of `file`, so it needs no
---closing, and a query on it must end before a query on another part begins.
---@param file gpuhost.RunFile
---@param windows gpuhost.Window[] none for a tool that knows its ranges by name only
---@param site_ids integer[]? also, only what these sites own
---@param own_spans { process: integer, start_ns: integer, end_ns: integer? }[]? also, only within a process's own
---@return gpuhost.RunFile
function cut.part(file, windows, site_ids, own_spans)
  local part = { path = file.path, handle = file.handle, whole = file.whole or file }
  part.process, part.backlog_end_ns, part.holes = file.process, file.backlog_end_ns, file.holes
  part.own_spans = own_spans or file.own_spans
  part.windows = without(windows, file.holes or {})
  part_tables.attach(setmetatable(part, getmetatable(file)), site_ids)
  return part
end

---A part with the events of one process, or of all.
---@param file gpuhost.RunFile
---@param process integer?
---@param backlog_end_ns integer? leave out a GPU's work that has no launch and began before this
---@param holes gpuhost.Window[]? leave out these times, and what was launched in them
---@return gpuhost.RunFile
function cut.process(file, process, backlog_end_ns, holes)
  local of_process =
    tables.merge(file, { whole = file, process = process, backlog_end_ns = backlog_end_ns, holes = holes })
  return cut.part(setmetatable(of_process, getmetatable(file)), cut.ALWAYS)
end

---For a run that goes on: the part that was added after an earlier call. It costs nothing for the older rows.
---@param file gpuhost.RunFile
---@param last_ids table<string, integer> empty at first; left as the next call needs it
---@return gpuhost.RunFile
function cut.added(file, last_ids)
  local clauses = { run_file.nearby(last_ids) }
  for _, name in ipairs(run_file.EVENT_TABLES) do
    clauses[#clauses + 1] = ("%s AS NOT MATERIALIZED (SELECT * FROM nearby_%s)"):format(name, name)
  end
  local head = ([[WITH RECURSIVE %s, capture_events AS (SELECT * FROM main.capture_events WHERE id > %d),
    sites AS (SELECT * FROM main.sites WHERE id > %d
              UNION SELECT above.* FROM sites JOIN main.sites AS above ON above.id = sites.parent_id)]]):format(
    table.concat(clauses, ",\n"),
    last_ids.captures or 0,
    last_ids.sites or 0
  )
  for _, name in ipairs({ "sites", unpack(run_file.EVENT_TABLES) }) do
    last_ids[name] = file:sql("SELECT max(id) AS id FROM " .. name)[1].id
  end
  last_ids.captures = (file:sql("SELECT id FROM capture_events WHERE NOT is_open ORDER BY id DESC LIMIT 1")[1] or {}).id
  local function constant_head()
    return head
  end
  return setmetatable(
    { path = file.path, handle = file.handle, whole = file, head = constant_head },
    getmetatable(file)
  )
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

---Takes a step off the front of a range's path, as in "step 4" or "step 4/backward". The file remembers the part,
---so that several reports share its tables.
---@param file gpuhost.RunFile whole, or from cut.process
---@param within string?
---@return gpuhost.RunFile file only that step, if one is named
---@return string? within the rest of the path
function cut.named_step(file, within)
  local head, rest = (within or ""):match("^([^/]*)/?(.*)$")
  local number, ids = steps.number_in(head), {}
  file.step_parts = file.step_parts or {}
  for _, site in ipairs(number and not file.step_parts[number] and cut.step_sites(file) or {}) do
    ids[#ids + 1] = site.number == number and site.id or nil
  end
  if number and ids[1] then
    part_tables.load_blocks(file.whole or file)
    local spans = run_file.query(file.whole or file, "runfile/step_spans", json.encode(ids), file.process)
    local has_several = tables.find(spans, function(span)
      return span.process ~= spans[1].process
    end)
    file.step_parts[number] = cut.part(file, cut.windows_of(spans), nil, has_several and spans)
  elseif not file.step_parts[number] then
    return file, within
  end
  return file.step_parts[number], rest ~= "" and rest or nil
end

return cut
