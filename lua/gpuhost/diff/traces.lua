-- What a trace adds up to: its rows, those of its steps alone, and how often it called what.
local call_tree = require("gpuhost.report.call_tree")
local cut = require("gpuhost.runfile.cut")
local elapsed = require("gpuhost.diff.elapsed")
local errors = require("gpuhost.base.errors")
local groupings = require("gpuhost.report.by")
local own_work = require("gpuhost.diff.own_work")
local report = require("gpuhost.report")
local step_names = require("gpuhost.session.steps")
local steps = require("gpuhost.diff.steps")
local tables = require("gpuhost.base.tables")

local traces = {}

---@class gpuhost.Sum
---@field key string equal for the same thing in two runs
---@field name string
---@field case string? shapes
---@field text string? of a line
---@field calls number
---@field device_ns number
---@field host_ns number
---@field is_total boolean?

---@class gpuhost.Sums
---@field rows gpuhost.Sum[] the total comes last
---@field by_key table<string, gpuhost.Sum>
---@field wall_ns number
---@field kernel_ns number
---@field elapsed gpuhost.Elapsed?

---One kind of work: an operator with its shapes, or a kernel that has no operator, with its grid.
---@class gpuhost.Work
---@field name string
---@field calls number
---@field ns number
---@field makes_input boolean? an operator that takes no tensor, such as randn

---@class gpuhost.Trace
---@field facts table<string, any> of its file
---@field whole gpuhost.Sums
---@field step_count integer
---@field in_steps gpuhost.Sums
---@field later_elapsed gpuhost.Elapsed? of the steps after the first
---@field work table<string, gpuhost.Work>
---@field range_calls table<string, number> by path
---@field working_ranges table<string, true> the paths of those that do more than make inputs
---@field input_kernels table<string, true> the names of those that operators without inputs launch

---Two runs need not have captured the same steps, so a path leaves them out.
---@param path string
---@return string
local function without_steps(path)
  return (
    ("/" .. path)
      :gsub("/([^/]*)", function(name)
        return step_names.number_in(name) and ""
      end)
      :sub(2)
  )
end

---@return gpuhost.Sums
local function no_sums()
  return { rows = {}, by_key = {}, wall_ns = 0, kernel_ns = 0 }
end

---@param sums gpuhost.Sums
---@param added gpuhost.Sum
local function add(sums, added)
  local sum = sums.by_key[added.key]
  if sum then
    sum.calls, sum.device_ns = sum.calls + added.calls, sum.device_ns + added.device_ns
    sum.host_ns = sum.host_ns + added.host_ns
  else
    sums.rows[#sums.rows + 1], sums.by_key[added.key] = added, added
  end
end

---@param file gpuhost.RunFile
---@param options gpuhost.DiffOptions
---@param is_of_steps boolean?
---@return gpuhost.Sums
---@return integer missing_events
local function add_up(file, options, is_of_steps)
  local built = report.build_parts(file, { by = options.by, ["in"] = options["in"], attribute = options.attribute }, {})
  local totals, grouping, sums = built.totals, built.grouping, no_sums()
  local part = (grouping.shows_ranges or grouping.is_tree) and "total" or "self"
  sums.wall_ns, sums.kernel_ns = totals.wall_ns or 0, totals.kernel_ns or 0
  sums.elapsed = elapsed.of(built, is_of_steps or options["in"] ~= nil or not built.run.tool.unrecorded.capture_bounds)
  for _, row in ipairs(built.rows) do
    if not step_names.number_in(row.name) then
      local name = grouping.shows_ranges and without_steps(row.path) or grouping.is_tree and row.path or row.name
      name = options.range_of_side and name:gsub("^profile %d+", "profile") or name
      local case = row[grouping.diff.case]
      add(sums, {
        key = name .. "\0" .. (case or ""),
        name = name,
        case = case,
        text = row.text,
        calls = row.calls or 0,
        device_ns = row[part .. "_device_ns"] or 0,
        host_ns = row[part .. "_host_ns"] or 0,
      })
    end
  end
  if sums.kernel_ns > 0 then -- Without it, time that moved into a new row would pass unseen.
    local total = { key = "", name = "(all kernels)", calls = totals.kernel_count, is_total = true }
    add(sums, tables.merge(total, { device_ns = sums.kernel_ns, host_ns = 0 }))
  end
  return sums, (totals.dropped or 0) + (totals.lost or 0) + (totals.untimed or 0)
end

---@param part gpuhost.RunFile
---@param options gpuhost.DiffOptions
---@return gpuhost.Sums
local function add_up_steps(part, options)
  local ok, sums = pcall(add_up, part, options, true)
  if not ok and errors.is_usage(sums) then -- The whole trace has the range of --in, so it lies outside the steps.
    return no_sums()
  end
  return errors.rethrow(ok, sums)
end

---Fills in `work`, `range_calls`, `working_ranges` and `input_kernels`.
---@param trace gpuhost.Trace
---@param file gpuhost.RunFile
---@param options gpuhost.DiffOptions
local function count_work(trace, file, options)
  local part, within = cut.named_step(file, options["in"])
  local tree, work, range_calls = call_tree.read(part, within, options.attribute, groupings.get("shape")), {}, {}
  trace.work, trace.range_calls, trace.working_ranges, trace.input_kernels = work, range_calls, {}, {}
  local function makes_input(shapes)
    return shapes == "[]" and not trace.facts.tool.unrecorded.shapes
  end
  local function count(name, detail, calls, ns)
    local key = name .. "\0" .. (detail or "")
    local kind = work[key] or { name = name, calls = 0, ns = 0, makes_input = makes_input(detail) }
    work[key], kind.calls, kind.ns = kind, kind.calls + calls, kind.ns + ns
  end
  local function note_work_in(site)
    while site do
      if site.kind ~= "op" then
        trace.working_ranges[site.path] = true
      end
      site = site.parent
    end
  end
  for _, kernel in ipairs(tree.kernels) do
    local site = call_tree.operator_at(kernel.site)
    if site then
      count(site.name, site.shapes, 0, kernel.device_ns)
      if makes_input(site.shapes) then
        trace.input_kernels[kernel.name] = true
      end
    else
      count(kernel.name, kernel.grid, kernel.calls, kernel.device_ns)
      note_work_in(kernel.site)
    end
  end
  local ranges = {}
  for _, site in ipairs(tree.sites) do
    if site.kind == "op" then
      count(site.name, site.shapes, site.calls, not tree.kernels[1] and site.self_host_ns or 0)
      if not makes_input(site.shapes) then
        note_work_in(site)
      end
    elseif not step_names.number_in(site.name) then
      ranges[#ranges + 1], range_calls[site.path] = site, (range_calls[site.path] or 0) + site.calls
    end
  end
  for _, site in ipairs(next(work) and {} or ranges) do -- Ranges are all that the trace has.
    count(site.path, nil, site.calls, site.self_host_ns or site.total_host_ns)
    note_work_in(site)
  end
end

---@param file gpuhost.RunFile whole, or one process
---@param facts table<string, any> gets `missing_events`
---@param options gpuhost.DiffOptions
---@return gpuhost.Trace
local function read(file, facts, options)
  local trace = { facts = facts, step_count = 0 }
  trace.whole, facts.missing_events = add_up(file, options)
  count_work(trace, file, options)
  trace.in_steps = trace.whole
  if not step_names.number_in((options["in"] or ""):match("^[^/]*")) then
    local count, windows, later_windows = steps.find(file)
    trace.step_count = count
    trace.in_steps = count > 0 and add_up_steps(cut.part(file, windows), options) or trace.whole
    trace.later_elapsed = count > 1 and add_up_steps(cut.part(file, later_windows), options).elapsed or nil
  end
  return trace
end

local PROCESSES = [[SELECT process, 1.0 * min(start_ns) AS start_ns, 1.0 * max(end_ns) AS end_ns
  FROM kernel_events WHERE process IS NOT NULL AND start_ns IS NOT NULL GROUP BY process ORDER BY process]]

---The processes of a file that ran kernels at the same time, which makes them ranks; none if there are not several.
---@param file gpuhost.RunFile
---@return { process: integer }[]
local function ranks_in(file)
  local processes, last_start_ns, first_end_ns = file:sql(PROCESSES), -math.huge, math.huge
  for _, row in ipairs(processes) do
    last_start_ns, first_end_ns = math.max(last_start_ns, row.start_ns), math.min(first_end_ns, row.end_ns)
  end
  return #processes > 1 and last_start_ns < first_end_ns and processes or {}
end

local BACKLOG = ([[
  WITH first AS (SELECT min(start_ns) AS end_ns FROM kernel_events AS e WHERE NOT (%s))
  SELECT count(*) AS count, 1.0 * first.end_ns AS end_ns FROM first, kernel_events AS e
  WHERE %s AND e.start_ns < first.end_ns]]):format(cut.HAS_NO_LAUNCH, cut.HAS_NO_LAUNCH)

---A GPU that lags behind the host begins a capture with kernels that were launched before it. How many is a matter of
---chance, and they belong to none of the steps or calls that the trace holds.
---@param file gpuhost.RunFile
---@param facts table<string, any> gets `backlog_count`
---@return integer? end_ns when the first kernel with a launch began; nil if none came before that
local function find_backlog(file, facts)
  local backlog = file:sql(BACKLOG)[1]
  facts.backlog_count = backlog.count
  return backlog.count > 0 and backlog.end_ns or nil
end

---@param file gpuhost.RunFile
---@param facts table<string, any> gets `missing_events`, `backlog_count` and `own_work_ns`
---@param options gpuhost.DiffOptions
---@return gpuhost.Trace[] traces one for each rank that the file holds
function traces.of(file, facts, options)
  local ranks, backlog_end_ns = ranks_in(file), find_backlog(file, facts)
  local holes
  holes, facts.own_work_ns = own_work.find(file)
  if not ranks[1] then
    local is_cut = backlog_end_ns or holes[1]
    return { read(is_cut and cut.process(file, nil, backlog_end_ns, holes) or file, facts, options) }
  end
  local list, refusal = {}, nil
  for _, rank in ipairs(ranks) do
    local ok, trace = pcall(read, cut.process(file, rank.process, backlog_end_ns, holes), facts, options)
    if ok or not errors.is_usage(trace) then
      list[#list + 1] = errors.rethrow(ok, trace)
    else
      refusal = trace -- This rank lacks the range of --in.
    end
  end
  return errors.rethrow(list[1] ~= nil, list[1] and list or refusal)
end

return traces
