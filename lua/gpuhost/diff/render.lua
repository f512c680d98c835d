-- A comparison as text, in each output format.
local basis = require("gpuhost.diff.basis")
local columns = require("gpuhost.report.columns")
local conditions = require("gpuhost.diff.conditions")
local diff_rows = require("gpuhost.diff.rows")
local grid = require("gpuhost.base.grid")
local json = require("gpuhost.base.json")
local kernel_names = require("gpuhost.report.kernel_names")
local source_counts = require("gpuhost.report.source_counts")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local render = {}

local KEYS = tables.words(
  "name variant params a b unit ratio ratio_low ratio_high verdict gate better timer cache "
    .. "a_runs b_runs a_calls b_calls case per line text"
)
local MEMBERS = tables.words("a b by per limit outcome differences problems warnings counts total elapsed rows")
local VERDICTS = { "slower", "faster", "same", "inconclusive", "new", "gone", "failed" }
local SIZE_VERDICTS = { "larger", "smaller", "same", "new", "gone" }
local FORMATS = { ns = text.duration, bytes = text.bytes }
local DEFAULT_TRACE_ROWS = 15
local MAX_PROBLEMS = 10

---@param key string
---@return fun(row: table): string?
local function field(key)
  return function(row)
    return row[key] ~= "" and row[key] or nil
  end
end

---@param key "a"|"b"
---@return fun(row: table): string?
local function figure(key)
  return function(row)
    return row[key] and (FORMATS[row.unit] or text.number)(row[key])
  end
end

---@param ratio number
---@return string
local function times(ratio)
  return ratio < 0.1 and ("%.2g"):format(ratio) or text.rounded(ratio)
end

---Gives the rows of counts, of which a kernel has many, their short names.
---@param rows table[]
local function shorten_repeated(rows)
  local kernels, by_name = {}, {}
  for _, row in ipairs(rows) do
    if not by_name[row.name] then
      by_name[row.name] = { name = row.name }
      kernels[#kernels + 1] = by_name[row.name]
    end
  end
  kernel_names.shorten_all(kernels)
  for _, row in ipairs(rows) do
    row.short_name = by_name[row.name].short_name
  end
end

---@param built gpuhost.Diff
---@param rows table[]
---@return gpuhost.Column[] columns those that some row fills
local function columns_for(built, rows)
  local grouping, varies = built.grouping, {}
  local is_of_counts = grouping.diff.is_of_counts
  local case = columns.heading(grouping, grouping.diff.case) or { is_of_counts and "Count" or "Case" }
  for _, row in ipairs(rows) do
    for _, key in ipairs({ "timer", "cache" }) do
      varies[key] = varies[key] or row ~= built.elapsed and row[key] ~= rows[1][key]
    end
  end
  if built.options.by == "kernel" then
    kernel_names.shorten_all(built.rows)
  elseif is_of_counts then
    shorten_repeated(rows)
  end
  local function name_of(row)
    return row.short_name or row.name
  end
  local has_one_file = #conditions.distinct(tables.pluck(rows, "line"), function(line)
    return (line:gsub("%d+$", ""))
  end) == 1
  local per = built.basis.per and "/" .. built.basis.per or ""
  local all = {
    { title = is_of_counts and "Kernel" or grouping.title, is_text = true, cell = name_of },
    {
      title = "Line",
      cell = function(row)
        return row.line and (has_one_file and row.line:match("%d+$") or row.line)
      end,
    },
    { title = case[1], is_text = true, cell = field("case") },
    { title = "Variant", is_text = true, cell = field("variant") },
    { title = "A" .. per, cell = figure("a") },
    { title = "B" .. per, cell = figure("b") },
    {
      title = "B/A",
      cell = function(row)
        return row.ratio and times(row.ratio) .. "x"
      end,
    },
    {
      title = "Interval",
      cell = function(row)
        return row.ratio and not grouping.diff.is_of_sizes and times(row.ratio_low) .. "-" .. times(row.ratio_high)
          or nil
      end,
    },
    {
      title = "Verdict",
      is_text = true,
      cell = function(row)
        local mark = tables.contains(built.failing, row) and " (FAILS)"
          or tables.contains(built.undecided, row) and " (CANNOT TELL)"
        return (row.verdict or "-") .. (mark or "")
      end,
    },
    {
      title = is_of_counts and "Launches"
        or grouping.diff.is_of_sizes and "Allocations"
        or built.basis.per == "step" and "Calls/step"
        or "Calls",
      expendable = 1,
      cell = function(row)
        local a, b = text.number(row.a_calls or 0), text.number(row.b_calls or 0)
        return not grouping.is_untraced
            and row ~= built.elapsed
            and (a ~= "0" or b ~= "0")
            and (a == b and a or a .. " to " .. b)
          or nil
      end,
    },
    { title = "Better", is_text = true, expendable = 1, cell = field(grouping.shows_metrics and "better" or "") },
    { title = "Timer", is_text = true, expendable = 2, cell = field(varies.timer and "timer" or "") },
    { title = "Cache", is_text = true, expendable = 2, cell = field(varies.cache and "cache" or "") },
    { title = "Text", is_text = true, expendable = 0, cell = field("text") },
  }
  return grid.filled(all, rows)
end

---The first `top` rows, and those that do not pass the gate.
---@param built gpuhost.Diff
---@param top integer? 0 or nil for all
---@return table[] rows
---@return integer cut
local function visible_rows(built, top)
  local rows, stopping = {}, tables.join(built.failing, built.undecided)
  for i, row in ipairs(built.rows) do
    rows[#rows + 1] = ((top or 0) == 0 or i <= top or tables.contains(stopping, row)) and row or nil
  end
  return rows, #built.rows - #rows
end

---@param built gpuhost.Diff
---@return string[]
local function verdicts_of(built)
  return built.grouping.diff.is_of_sizes and SIZE_VERDICTS or VERDICTS
end

---@param built gpuhost.Diff
---@return table<string, integer>
local function count_verdicts(built)
  local counts = {}
  for _, verdict in ipairs(verdicts_of(built)) do
    counts[verdict] = 0
  end
  for _, row in ipairs(built.rows) do
    if row.verdict then
      counts[row.verdict] = counts[row.verdict] + 1
    end
  end
  return counts
end

---The gate's result in a sentence.
---@param built gpuhost.Diff with an outcome
---@return string
function render.outcome(built)
  local limit, failing = ("%g%%"):format(100 * built.options.limit), built.failing
  if built.outcome == "incomparable" then
    local more = #built.problems > 1 and (" (and %d more)"):format(#built.problems - 1) or ""
    return "the runs cannot be compared: " .. built.problems[1] .. more
  elseif built.outcome == "inconclusive" then
    local row, more = built.undecided[1], #built.undecided > 1 and (" (and %d more)"):format(#built.undecided - 1) or ""
    return ("cannot tell: %s %s%s"):format(diff_rows.title(row), row.doubt, more)
  elseif built.outcome == "pass" then
    return ("passed: nothing is shown to be more than %s worse"):format(limit)
  end
  return ("failed: %s%s %s %s worse"):format(
    diff_rows.title(failing[1]),
    #failing > 1 and (" and %d more"):format(#failing - 1) or "",
    built.options.strict and "may be more than" or #failing > 1 and "are more than" or "is more than",
    limit
  )
end

---@param side gpuhost.Side
---@return integer
local function rank_count(side)
  local count = 0
  for _, file in ipairs(side.runs[1].files) do
    count = count + math.max(#file.traces, 1)
  end
  return count
end

---@param built gpuhost.Diff
---@param side gpuhost.Side
---@return string[]
local function side_phrases(built, side)
  local facts, ranks = side.files[1].facts, rank_count(side)
  local phrases = { facts.range or side.path, #side.runs > 1 and ("best of %d runs"):format(#side.runs) or "1 run" }
  if ranks > 1 then
    local of_more = (facts.world_size or 0) > ranks and (" (the job has %d)"):format(facts.world_size) or ""
    phrases[#phrases + 1] = ("slowest of %d ranks%s"):format(ranks, of_more)
  end
  if built.basis.per == "step" then
    local fewest, most = basis.step_counts(side)
    phrases[#phrases + 1] = (fewest < most and text.number(fewest) .. " to " or "") .. text.counted(most, "step")
  end
  phrases[#phrases + 1] = facts.script
  phrases[#phrases + 1] = facts.device_model or facts.device
  return phrases
end

---What the figures are of, unless they are whole sums.
---@param built gpuhost.Diff
---@return string?
function render.basis(built)
  local chosen = built.basis
  if chosen.per == "call" then
    local b_holds = chosen.factor ~= 1 and (" (B has %sx A's calls)"):format(times(chosen.factor)) or ""
    return "per call, as the captures hold different amounts of the same work" .. b_holds
  elseif not chosen.per then
    return nil
  end
  local parts = { "per step" }
  if built.has_outside_rows then
    parts[#parts + 1] = "work outside the steps is " .. (chosen.is_outside_per_call and "per call" or "added up")
  end
  if built.elapsed and chosen.skips_first_step then
    parts[#parts + 1] = "(elapsed) leaves out the first step"
  end
  return table.concat(parts, "; ")
end

---@param built gpuhost.Diff
---@return gpuhost.Note[]
local function heading(built)
  local lines = tables.map({ built.a, built.b }, function(side)
    return { side.label, side_phrases(built, side) }
  end)
  local differences = tables.map(built.differences, function(found)
    return found.a and ("%s (%s -> %s)"):format(found.what, found.a, found.b) or found.what
  end)
  lines[#lines + 1] = #differences > 0 and { "Differs", differences } or nil
  lines[#lines + 1] = built.options["in"] and { "Within", { built.options["in"] } }
  lines[#lines + 1] = built.basis.per and { "Times", { render.basis(built) } }
  if built.grouping.diff.is_of_counts then
    local origins =
      conditions.distinct(tables.pluck(tables.join(built.a.files, built.b.files), "facts"), source_counts.origin)
    lines[#lines + 1] = { "Counts", tables.join({ "per launch" }, origins) }
  end
  return lines
end

---@param built gpuhost.Diff
---@param cut integer
---@return gpuhost.Note[]
local function footing(built, cut)
  local counts, phrases = count_verdicts(built), {}
  for _, verdict in ipairs(verdicts_of(built)) do
    phrases[#phrases + 1] = counts[verdict] > 0 and text.number(counts[verdict]) .. " " .. verdict or nil
  end
  phrases[#phrases + 1] = cut > 0 and ("%s not shown (--top 0 shows all)"):format(text.number(cut)) or nil
  local lines = { #phrases > 0 and { "Rows", phrases } or nil }
  for _, warning in ipairs(built.warnings) do
    lines[#lines + 1] = { "Beware", { warning } }
  end
  for i = 1, math.min(#built.problems, MAX_PROBLEMS + 1) do
    local rest = ("and %d more, which --format json lists"):format(#built.problems - MAX_PROBLEMS)
    lines[#lines + 1] = { "Problem", { i > MAX_PROBLEMS and rest or built.problems[i] } }
  end
  lines[#lines + 1] = built.outcome and { "Gate", { render.outcome(built) } }
  return lines
end

---@param side gpuhost.Side
---@return table
local function side_json(side)
  local paths = tables.map(side.files, function(file)
    return file.facts.file
  end)
  local _, steps = basis.step_counts(side)
  local members = { path = side.path, files = paths, runs = #side.runs, ranks = rank_count(side) }
  members.steps = steps > 0 and steps or nil
  return json.object(members, { "path", "files", "runs", "ranks", "steps" })
end

---@param built gpuhost.Diff
---@param rows table[]
---@return string
local function as_json(built, rows)
  local function row_json(row)
    return json.object(row, KEYS)
  end
  local members = {
    a = side_json(built.a),
    b = side_json(built.b),
    by = built.options.by,
    per = built.basis.per,
    limit = built.options.limit,
    outcome = built.outcome,
    differences = tables.map(built.differences, function(found)
      return json.object(found, { "what", "a", "b" })
    end),
    problems = built.problems,
    warnings = built.warnings,
    counts = json.object(count_verdicts(built), verdicts_of(built)),
    total = built.total and row_json(built.total),
    elapsed = built.elapsed and row_json(built.elapsed),
    rows = tables.map(rows, row_json),
  }
  return json.encode(json.object(members, MEMBERS), 2) .. "\n"
end

---@param built gpuhost.Diff
---@param format "table"|"json"|"csv"|"markdown"
---@param top integer? 0 for all rows, which is the default except in a trace's table
---@return string
function render.diff(built, format, top)
  top = top or format ~= "json" and format ~= "csv" and not built.grouping.is_untraced and DEFAULT_TRACE_ROWS or 0
  local rows, cut = visible_rows(built, top)
  if format == "json" then
    return as_json(built, rows)
  end
  rows[#rows + 1] = built.total
  if format == "csv" then
    return grid.csv(
      KEYS,
      tables.map(rows, function(row)
        return tables.merge(row, { params = row.params and json.encode(row.params) })
      end)
    )
  end
  rows[#rows + 1] = built.elapsed
  local parts = { grid.notes(heading(built), format) }
  parts[#parts + 1] = #rows > 0 and grid[format](columns_for(built, rows), rows) or nil
  parts[#parts + 1] = grid.notes(footing(built, cut), format)
  return table.concat(parts, "\n")
end

return render
