-- Compares two sides row by row, and decides a gate.
local basis = require("gpuhost.diff.basis")
local conditions = require("gpuhost.diff.conditions")
local counts = require("gpuhost.diff.counts")
local groupings = require("gpuhost.report.by")
local jobs = require("gpuhost.diff.jobs")
local lines = require("gpuhost.diff.lines")
local metrics = require("gpuhost.diff.metrics")
local readings = require("gpuhost.diff.readings")
local renamed = require("gpuhost.diff.renamed")
local rows = require("gpuhost.diff.rows")
local side = require("gpuhost.diff.side")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local diff = { GROUPINGS = tables.words("bench op shape kind kernel range module line source memory metric") }

-- A trace's row is large if it has this share of the longest one's time.
local LARGE_SHARE = 0.25

---@class gpuhost.DiffOptions
---@field by string? one of diff.GROUPINGS; by default, what the runs hold
---@field metrics string[]? only these
---@field better "lower"|"higher"? for metrics; by default, what the name suggests
---@field in string?
---@field range_of_side table<"A"|"B", string>? in place of `in`: two parts of the run in progress
---@field attribute gpuhost.Attribution
---@field capture string[]? as in gpuhost.ImportOptions, for the traces of both sides
---@field match string?
---@field limit number? the slowdown that the gate allows, such as 0.1
---@field strict boolean?

---@class gpuhost.Diff
---@field a gpuhost.Side
---@field b gpuhost.Side
---@field options gpuhost.DiffOptions with `by` settled
---@field grouping gpuhost.Grouping
---@field basis gpuhost.Basis
---@field is_nondeterministic boolean some run used a kernel that does not repeat bit for bit
---@field lacks_events boolean? some trace lost records, so no row has a verdict
---@field has_outside_rows boolean? some row is of work outside the steps
---@field rows table[]
---@field total table? the row for all kernels of a trace
---@field elapsed table? the row for its time by the clock
---@field differences gpuhost.Difference[]
---@field problems string[] why the sides cannot be compared
---@field warnings string[]
---@field failing table[] the rows that fail the gate
---@field undecided table[] the rows that it cannot pass or fail, each with its `doubt`
---@field outcome "pass"|"regression"|"inconclusive"|"incomparable"? only with a limit

---The readings of one thing, from each run that has it.
---@class gpuhost.Match
---@field first gpuhost.Reading
---@field copy integer which of several in one run with the same key
---@field A gpuhost.Reading[]
---@field B gpuhost.Reading[]

---Where a file holds one case several times, the copies are told apart by timer and cache, and then by their order.
---@param lists gpuhost.Reading[][] of each file or rank
---@return table<gpuhost.Reading, { key: string, copy: integer }>
local function identify(lists)
  local is_repeated, identities = {}, {}
  for _, list in ipairs(lists) do
    local seen = {}
    for _, reading in ipairs(list) do
      is_repeated[reading.key], seen[reading.key] = is_repeated[reading.key] or seen[reading.key], true
    end
  end
  for _, list in ipairs(lists) do
    local copies = {}
    for _, reading in ipairs(list) do
      local key = is_repeated[reading.key] and ("%s\0%s\0%s"):format(reading.key, reading.timer, reading.cache)
        or reading.key
      copies[key] = (copies[key] or 0) + 1
      identities[reading] = { key = key .. "\0" .. copies[key], copy = copies[key] }
    end
  end
  return identities
end

---@param built gpuhost.Diff
---@param read fun(run: gpuhost.SideRun): gpuhost.Reading[][] the readings of each rank
---@return gpuhost.Match[]
local function match_readings(built, read)
  local runs, lists, options = {}, {}, built.options
  for _, of in ipairs({ built.a, built.b }) do
    for _, run in ipairs(of.runs) do
      runs[#runs + 1] = { label = of.label, ranks = read(run) }
      for _, list in ipairs(runs[#runs].ranks) do
        lists[#lists + 1] = list
      end
    end
  end
  local identities, matches, by_key = identify(lists), {}, {}
  for _, run in ipairs(runs) do
    local place_of = {}
    for _, list in ipairs(run.ranks) do
      for _, reading in ipairs(list) do
        local key = identities[reading].key
        if not by_key[key] then
          by_key[key] = { first = reading, copy = identities[reading].copy, A = {}, B = {} }
          matches[#matches + 1] = by_key[key]
        end
        local of_runs = by_key[key][run.label]
        local better = built.grouping.shows_metrics and (options.better or metrics.classify(reading.name))
        place_of[key] = place_of[key] or #of_runs + 1
        of_runs[place_of[key]] = jobs.slower(of_runs[place_of[key]] or reading, reading, better == "higher")
      end
    end
  end
  return matches
end

---@param reading gpuhost.Reading
---@param options gpuhost.DiffOptions
---@return boolean
local function is_wanted(reading, options)
  if options.match then
    return not (reading.is_total or reading.is_elapsed)
      and rows.title(reading):lower():find(options.match:lower(), 1, true) ~= nil
      and is_wanted(reading, { metrics = options.metrics })
  end
  return not options.metrics or tables.contains(options.metrics, reading.name)
end

---Puts the rows whose time changed most first.
---@param list table[]
local function sort_by_change(list)
  table.sort(list, function(x, y)
    local x_change, y_change = math.abs((x.b or 0) - (x.a or 0)), math.abs((y.b or 0) - (y.a or 0))
    return x_change > y_change or x_change == y_change and rows.title(x) < rows.title(y)
  end)
end

---@param built gpuhost.Diff
---@param matches gpuhost.Match[]
local function check_coverage(built, matches)
  local names, has_shared_row = {}, false
  for i, match in ipairs(matches) do
    names[i] = match.first.name
  end
  for _, name in ipairs(built.options.metrics or {}) do
    if not tables.contains(names, name) then
      table.insert(built.problems, ("no run has the metric '%s'%s"):format(name, text.suggestion(name, names)))
    end
  end
  for _, row in ipairs(tables.join(built.rows, { built.grouping.diff.is_of_sizes and built.total })) do
    has_shared_row = has_shared_row or row.ratio ~= nil or row.doubt ~= nil or row.gate ~= nil
  end
  if not has_shared_row then
    table.insert(built.problems, "no row was measured on both sides")
  end
end

---A trace has many small rows, of which some are always over the limit by chance. So its total is decisive, and
---without one, the rows that were asked for, or the large ones. So is its elapsed time, unless much of B's
---may be chance or set-up.
---@param matches gpuhost.Match[]
---@param options gpuhost.DiffOptions
---@return fun(match: gpuhost.Match): gpuhost.RowRole
local function roles_among(matches, options)
  local function length(match)
    local reading = match.B[1] or match.first
    return reading.is_elapsed and 0 or (reading.estimate or reading.host or { value = 0 }).value
  end
  local has_total, longest = false, 0
  for _, match in ipairs(matches) do
    has_total, longest = has_total or match.first.is_total == true, math.max(longest, length(match))
  end
  return function(match)
    if match.first.is_elapsed then
      return (match.B[1] or match.first).is_weighty and "decisive" or "large"
    elseif options.match or match.first.is_total or match.first.is_weighty then
      return "decisive"
    elseif length(match) < LARGE_SHARE * longest then
      return "small"
    end
    return has_total and "large" or "decisive"
  end
end

---@param built gpuhost.Diff
---@return fun(run: gpuhost.SideRun): gpuhost.Reading[][]
local function trace_reader(built)
  local names = built.grouping.diff.is_of_lines and lines or renamed
  names.match(built.a.files, built.b.files)
  local chosen, read = basis.choose(built.a, built.b, built.grouping)
  built.basis = chosen
  built.lacks_events = tables.find(tables.join(built.a.files, built.b.files), function(file)
    return (file.facts.missing_events or 0) > 0
  end) ~= nil
  if (chosen.hidden_ratio or 0) > 1 + (built.options.limit or 0.05) then
    local problem =
      "B makes fewer calls, and would take %sx as long for A's; if it is a shorter capture, mark the steps"
    table.insert(built.problems, problem:format(text.rounded(chosen.hidden_ratio)))
  end
  if chosen.doubt then
    local warning = "B's extra calls count as more work, since %s; if it is only a longer capture, mark the steps"
    table.insert(built.warnings, warning:format(chosen.doubt))
  end
  return read
end

---@param run gpuhost.SideRun
---@return gpuhost.Reading[][]
local function read_cases(run)
  return tables.pluck(run.files, "readings")
end

---@param built gpuhost.Diff
local function note_conditions(built)
  local a, b = built.a, built.b
  built.differences = conditions.differences(a, b)
  if built.grouping.diff.is_of_counts then
    built.warnings, built.problems = {}, tables.join(conditions.problems_of_counts(a, b), jobs.problems(a, b))
    return
  end
  built.warnings = conditions.warnings(a, b)
  built.problems = tables.join(conditions.problems(a, b, not built.grouping.is_untraced), jobs.problems(a, b))
  if not built.grouping.diff.is_of_sizes then
    built.warnings[#built.warnings + 1] = conditions.emulation(a, b)
  end
  local kernels, sides = conditions.nondeterministic(a, b)
  built.is_nondeterministic = kernels ~= nil
  if kernels then
    local warning = "%s used %s, which does not repeat bit for bit; losses and the like are the same if within %g%%"
    table.insert(built.warnings, warning:format(sides, kernels, 100 * rows.DRIFT))
  end
end

---@param built gpuhost.Diff with a limit
---@return "pass"|"regression"|"inconclusive"|"incomparable"
local function outcome_of(built)
  if built.problems[1] then
    return "incomparable"
  elseif built.failing[1] then
    return "regression"
  end
  return built.undecided[1] and "inconclusive" or "pass"
end

---@param a_path string a file, or a folder of runs
---@param b_path string
---@param options gpuhost.DiffOptions
---@return gpuhost.Diff
function diff.build(a_path, b_path, options)
  local a, b, by = side.read_both(a_path, b_path, options)
  options = tables.merge(options, { by = by })
  local built = { a = a, b = b, options = options, basis = {}, rows = {}, failing = {}, undecided = {} }
  built.grouping = groupings.get(by)
  local is_of_sizes = built.grouping.diff.is_of_sizes
  local is_traced = not built.grouping.is_untraced and not is_of_sizes
  note_conditions(built)
  readings.align_metrics(tables.join(a.files, b.files))
  local matches = match_readings(built, is_traced and trace_reader(built) or read_cases)
  local role_of = roles_among(matches, options)
  for _, match in ipairs(matches) do
    if is_wanted(match.first, options) then
      local row = rows.make(built, match, is_traced and role_of(match) or "decisive")
      built.has_outside_rows = built.has_outside_rows or match.first.is_outside
      if match.first.is_total then
        built.total = row
      elseif match.first.is_elapsed then
        built.elapsed = row
      else
        table.insert(built.rows, row)
      end
      if row.gate == "regression" or options.strict and row.verdict and row.gate and row.gate ~= "pass" then
        table.insert(built.failing, row)
      elseif row.gate == "inconclusive" then
        table.insert(built.undecided, row)
      end
    end
  end
  if built.grouping.diff.is_of_counts then
    counts.finish(built)
  elseif is_traced or is_of_sizes then
    sort_by_change(built.rows)
  end
  check_coverage(built, matches)
  built.outcome = options.limit and outcome_of(built)
  return built
end

return diff
