-- The page's summary, tables and measured points. All come from reports, so they agree with `gpuhost report`.
local columns = require("gpuhost.report.columns")
local files = require("gpuhost.files")
local groupings = require("gpuhost.report.by")
local json = require("gpuhost.base.json")
local notes = require("gpuhost.report.notes")
local report = require("gpuhost.report")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local reports = {}

-- In a tree, under each range.
local MOST_ROWS = 2000

---@param value any
---@return string
local function shown(value)
  return text.printable(tostring(value or ""))
end

---@param lines gpuhost.Note[]
---@return [string, string][]
local function joined(lines)
  return tables.map(lines, function(line)
    return { line[1], shown(table.concat(line[2], ", ")) }
  end)
end

---@param built gpuhost.Report
---@param general table<string, true> the labels of the notes that the summary has
---@return table
local function table_of(built, general)
  local list, grouping = columns.of(built, true), built.grouping
  local function cells_of(row)
    return tables.map(list, function(column)
      return shown(column.cell(row))
    end)
  end
  local rows, omitted = {}, {}
  local function add(row, depth, span)
    local full_name = row.short_name and row.short_name ~= row.name and shown(row.name) or nil
    rows[#rows + 1] = { cells = cells_of(row), depth = depth, span = span, full_name = full_name }
  end
  for _, row in ipairs(built.rows) do
    add(row, row.depth, grouping.gap_of and grouping.gap_of(row))
    for i = 1, math.min(#(row.kernels or {}), MOST_ROWS) do
      add(row.kernels[i], 1)
    end
    omitted[#omitted + 1] = built.omitted[row] and shown(row.name) .. " " .. built.omitted[row].name
  end
  omitted[#omitted + 1] = built.omitted[built] and built.omitted[built].name:match("%((.*)%)") .. " rows"
  local lines = tables.filter(notes.footing(built), function(line)
    return not general[line[1] .. table.concat(line[2])]
  end)
  lines[#lines + 1] = omitted[1] and { "Left out", omitted }
  return {
    by = built.options.by,
    tab = grouping.tab,
    columns = tables.map(list, function(column)
      return { title = column.title, is_text = column.is_text }
    end),
    rows = rows,
    notes = joined(lines),
  }
end

---@param row table of a grouping that is plotted
---@return table
local function point_of(row)
  ---@type table<string, any>
  local point = { name = shown(row.name), detail = shown(row.shapes or row.variant and row.text or row.case) }
  local keys = "flops bytes calls self_device_ns gflop_per_s gb_per_s compute_share memory_share roofline_share "
    .. "median_ns ci_low_ns ci_high_ns"
  for key in keys:gmatch("%S+") do
    point[key] = tonumber(row[key])
  end
  if row.params then
    point.variant, point.params = shown(row.variant), {}
    for i, key in ipairs(row.params.keys) do
      local value = row.params.members[key]
      point.params[i] =
        { shown(key), type(value) == "number" and value or shown(json.as_settings({ [""] = value }):sub(2)) }
    end
  end
  return point
end

---@param file gpuhost.ExportPart|gpuhost.RunFile
---@param by string
---@return gpuhost.Report
local function build(file, by)
  local takes_in = file.is_reportable
  local built = report.build(
    takes_in and file.whole or file,
    { by = by, top = MOST_ROWS, ["in"] = takes_in and file.within or nil }
  )
  built.options["in"], built.run.file = file.within, nil -- A page gets shared, so it does not say where the file lies.
  return built
end

---@param file gpuhost.ExportPart|gpuhost.RunFile
---@return table
function reports.read(file)
  local main = build(file, "kernel")
  local general, footing, listed, points = {}, notes.footing(main), {}, {}
  for _, line in ipairs(footing) do
    general[line[1] .. table.concat(line[2])] = true
  end
  for _, by in ipairs(groupings.NAMES) do
    local grouping = groupings.get(by)
    local is_wanted = (
      not grouping.needs or run_file.has(file, "(" .. run_file.in_part(file, "SELECT 1 FROM " .. grouping.needs) .. ")")
    ) and not (file.within and grouping.is_untraced)
    local built = is_wanted and (grouping == main.grouping and main or build(file, by))
    if built and built.rows[grouping.compares_ranks and 2 or 1] then
      listed[#listed + 1] = table_of(built, general)
      points[by] = grouping.is_plotted and tables.map(built.rows, point_of) or nil
    end
  end
  return {
    title = shown(files.name_of(main.run.script or main.run.source_file or file.path)),
    file = shown(files.name_of(file.path)),
    started_at = shown(main.run.started_at),
    version = shown(main.run.gpuhost_version),
    is_cpu = main.run.device == "cpu",
    timeline = main.run.timeline and shown(main.run.timeline),
    heading = joined(notes.heading(main)),
    footing = joined(footing),
    totals = json.object(main.totals),
    findings = tables.map(main.findings, function(finding)
      return shown(finding.text)
    end),
    tables = listed,
    points = json.object(points),
  }
end

return reports
