-- --by bench: a row for each case and variant that gh.bench measured.
local columns = require("gpuhost.report.columns")
local grid = require("gpuhost.base.grid")
local json = require("gpuhost.base.json")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local MOST_NAMED_CASES = 2

local Warnings = {
  __tostring = function(list)
    return table.concat(list, "; ")
  end,
  __lt = function(a, b)
    return #a < #b
  end,
}

---@param key string
---@param format fun(value: any): string
---@return fun(row: table): string?
local function shown(key, format)
  return function(row)
    return row[key] ~= nil and row[key] ~= "" and format(row[key]) or nil
  end
end

---@type gpuhost.Column[]
local COLUMNS = {
  { title = "Benchmark", is_text = true, cell = shown("name", tostring) },
  { title = "Case", is_text = true, cell = shown("case", tostring) },
  { title = "Variant", is_text = true, cell = shown("variant", tostring) },
  {
    title = "Median",
    cell = function(row)
      return row.error and "failed"
        or row.median_ns and text.duration(row.median_ns) .. (#row.warnings > 0 and " !" or "")
    end,
  },
  {
    title = "95% CI",
    expendable = 2,
    cell = function(row)
      local has_both_ends = row.median_ns and row.ci_low_ns and row.ci_high_ns
      local reach = has_both_ends and math.max(row.ci_high_ns - row.median_ns, row.median_ns - row.ci_low_ns)
      return reach and row.median_ns > 0 and "±" .. text.percent(reach / row.median_ns) or nil
    end,
  },
  { title = "Min", expendable = 5, cell = shown("min_ns", text.duration) },
  {
    title = "Time vs baseline",
    cell = function(row)
      local interval = row.ratio_low and row.ratio_high and (" (%.2f-%.2f)"):format(row.ratio_low, row.ratio_high) or ""
      return row.baseline and row.baseline == row.variant and "baseline"
        or row.ratio and ("%.2fx"):format(row.ratio) .. interval
    end,
  },
  { title = "GFLOP/s", expendable = 1, cell = shown("gflop_per_s", text.rounded), rate = "gflop_per_s" },
  { title = "GB/s", expendable = 1, cell = shown("gb_per_s", text.rounded), rate = "gb_per_s" },
  { title = "Roofline", expendable = 3, cell = shown("roofline_share", text.percent) },
  { title = "Peak memory", expendable = 6, cell = shown("peak_bytes", text.bytes) },
  { title = "Samples", expendable = 7, cell = shown("samples", text.number) },
}

---The conditions that the rows were measured under, each once.
---@param rows table[]
---@param key string
---@return string[]
local function distinct(rows, key)
  local seen = {}
  for _, row in ipairs(rows) do
    seen[row[key] or ""] = row[key]
  end
  return tables.sorted_keys(seen)
end

---Those that some row fills. The timer and the cache get a column where they vary.
---@param rows table[]
---@return gpuhost.Column[]
local function filled_columns(rows)
  local list = tables.map(grid.filled(COLUMNS, rows), function(column)
    if not column.rate then
      return column
    end
    local title, format = columns.rate(rows, column.rate)
    return tables.merge(column, { title = title, cell = shown(column.rate, format) })
  end)
  for _, column in ipairs({ { "Timer", "timer" }, { "Cache", "cache" } }) do
    if #distinct(rows, column[2]) > 1 then
      list[#list + 1] = { title = column[1], is_text = true, cell = shown(column[2], tostring) }
    end
  end
  return list
end

---Such as "clock 1200 to 1980 MHz".
---@param rows table[]
---@return string?
local function clock_phrase(rows)
  local clocks = distinct(rows, "clock_mhz")
  if type(clocks[#clocks]) ~= "number" then
    return nil
  end
  local lowest, highest = ("%.0f"):format(clocks[1]), ("%.0f"):format(clocks[#clocks])
  return ("clock %s MHz"):format(lowest == highest and lowest or lowest .. " to " .. highest)
end

---@param rows table[]
---@return gpuhost.Note[]
local function notes_on(rows)
  local timers, caches, lines = distinct(rows, "timer"), distinct(rows, "cache"), {}
  if #timers > 0 then
    lines[1] =
      { "Timed", { table.concat(timers, " or "), table.concat(caches, " or ") .. " cache", clock_phrase(rows) } }
  end
  local warned, cases_by_warning = {}, {}
  for _, row in ipairs(rows) do
    local case = (row.name .. " " .. row.text):gsub(" +", " "):match("^(.-) ?$")
    lines[#lines + 1] = row.error and { "Failed", { case .. ": " .. row.error } } or nil
    for _, warning in ipairs(row.warnings) do
      warned[#warned + 1] = not cases_by_warning[warning] and warning or nil
      cases_by_warning[warning] = cases_by_warning[warning] or {}
      table.insert(cases_by_warning[warning], case)
    end
  end
  for _, warning in ipairs(warned) do
    local cases = cases_by_warning[warning]
    local named = table.concat(cases, "; ", 1, math.min(#cases, MOST_NAMED_CASES))
    local rest = #cases > MOST_NAMED_CASES and ("; and %d more"):format(#cases - MOST_NAMED_CASES) or ""
    lines[#lines + 1] = { "Beware", { named .. rest .. ": " .. warning } }
  end
  return lines
end

---@type gpuhost.Grouping
return {
  title = "Benchmark",
  tab = "Benchmarks",
  keys = tables.words(
    "name variant params samples median_ns min_ns mean_ns ci_low_ns ci_high_ns timer cache warnings error batch "
      .. "baseline ratio ratio_low ratio_high flops bytes gflop_per_s gb_per_s roofline_share peak_bytes "
      .. "working_set_bytes cache_bytes clock_mhz throttle cpu_wait_share"
  ),
  columns = filled_columns,
  needs = "benchmarks",
  searched = { "text" },
  none = "This run has no benchmark.",
  is_untraced = true,
  is_plotted = true,
  diff = { view = "benchmarks" },
  notes = function(built, traced)
    return tables.join(notes_on(built.rows), traced)
  end,
  rows = function(built, file)
    built.options.top = built.options.sort and built.options.top -- Cases in their own order have no lightest to cut.
    local rows = file:sql("SELECT * FROM benchmarks ORDER BY id")
    for _, row in ipairs(rows) do
      local params = run_file.json_table(file, row.params)
      row.name, row.case, row.params = tostring(row.name), json.as_settings(params), json.object(params)
      row.text = row.case .. " " .. (row.variant or "")
      row.warnings = setmetatable(tables.map(run_file.json_table(file, row.warnings), tostring), Warnings)
      local has_time = row.median_ns and row.median_ns > 0
      row.gflop_per_s = has_time and row.flops and row.flops > 0 and row.flops / row.median_ns or nil
      row.gb_per_s = has_time and row.bytes and row.bytes > 0 and row.bytes / row.median_ns or nil
    end
    return rows
  end,
}
