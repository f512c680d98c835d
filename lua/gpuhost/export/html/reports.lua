-- The page's summary, tables and measured points. All come from reports, so they agree with `gpuhost report`.
local columns = require("gpuhost.report.columns")
local files = require("gpuhost.files")
local findings = require("gpuhost.report.findings")
local groupings = require("gpuhost.report.by")
local job = require("gpuhost.report.job")
local json = require("gpuhost.base.json")
local limits = require("gpuhost.report.limits")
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
---@param footing gpuhost.Note[]
---@param general table<string, true> the labels of the notes that the summary has
---@return table
local function table_of(built, footing, general)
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
  local lines = tables.filter(footing, function(line)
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
---@param wanted gpuhost.ReportParts
---@return gpuhost.Report
---@return gpuhost.RankTrace
local function build(file, by, wanted)
  local takes_in = file.is_reportable
  local options = { by = by, top = MOST_ROWS, ["in"] = takes_in and file.within or nil }
  local built, rank = report.build_parts(takes_in and file.whole or file, options, wanted)
  built.options["in"], built.run.file = file.within, nil -- A page gets shared, so it does not say where the file lies.
  return built, rank
end

---@param lines gpuhost.Note[]
---@return table<string, true>
local function set_of(lines)
  local set = {}
  for _, line in ipairs(lines) do
    set[line[1] .. table.concat(line[2])] = true
  end
  return set
end

---The limits that the roofline draws: the bandwidth, and the rate of each type that the run's products are in.
---@param built gpuhost.Report
---@return table?
local function roofs_of(built)
  local rates, of = {}, built.limits
  for _, element in ipairs(of and tables.sorted_keys(built.headroom.flops_by_type) or {}) do
    local gflops = limits.product_rate(assert(of), element)
    rates[#rates + 1] = gflops and { shown(element), gflops }
  end
  rates[1] = rates[1] or of and of.tflops.f32 and { "f32", 1000 * of.tflops.f32 }
  return of
      and rates[1]
      and {
        title = of.is_measured and "the CPU, as measured" or "the " .. of.title,
        gb_per_s = of.gb_per_s,
        rates = rates,
      }
    or nil
end

---@param file gpuhost.ExportPart|gpuhost.RunFile
---@return table page
---@return gpuhost.Report main
---@return gpuhost.RankTrace[]
local function of_run(file)
  local main, rank = build(file, "kernel", { findings = true })
  local footing, listed, points = notes.footing(main), {}, {}
  for _, by in ipairs(groupings.NAMES) do
    local grouping = groupings.get(by)
    local is_wanted = (
      not grouping.needs or run_file.has(file, "(" .. run_file.in_part(file, "SELECT 1 FROM " .. grouping.needs) .. ")")
    ) and not (file.within and grouping.is_untraced)
    local built = is_wanted and (grouping == main.grouping and main or build(file, by, {}))
    if built and built.rows[grouping.compares_ranks and 2 or 1] then
      listed[#listed + 1] = table_of(built, notes.footing(built), set_of(footing))
      points[by] = grouping.is_plotted and tables.map(built.rows, point_of) or nil
    end
  end
  return {
    title = shown(files.name_of(main.run.script or main.run.source_file or file.path)),
    file = shown(files.name_of(file.path)),
    heading = joined(notes.heading(main)),
    footing = joined(footing),
    totals = json.object(main.totals),
    roofs = roofs_of(main),
    tables = listed,
    points = json.object(points),
  },
    main,
    { rank }
end

---@param parts gpuhost.RunFile[] in order of rank
---@return table page
---@return gpuhost.Report main
---@return gpuhost.RankTrace[]
local function of_job(parts)
  local of_ranks, ranks = {}, {}
  for i, file in ipairs(parts) do
    of_ranks[i], ranks[i] = build(file, "kernel", { rank_row = true, rows = false })
  end
  local options = { top = MOST_ROWS, ["in"] = of_ranks[1].options["in"] }
  local main = job.build(of_ranks, options)
  local heading, footing = job.notes(main)
  local listed = { table_of(main, {}, {}) }
  for _, by in ipairs({ "critical", "collective" }) do
    local built = job.build(of_ranks, tables.merge(options, { by = by }), ranks)
    listed[#listed + 1] = built.rows[1] and table_of(built, select(2, job.notes(built)), set_of(footing))
  end
  listed[1].by = "rank"
  return {
    title = heading[1][2][1],
    ranks = tables.pluck(tables.pluck(ranks, "run"), "rank"),
    heading = joined(heading),
    footing = joined(footing),
    totals = json.object({}),
    tables = listed,
    points = json.object({}),
  },
    main,
    ranks
end

---@param parts gpuhost.RunFile[] one run, or the ranks of a job in order
---@return table page
---@return gpuhost.RankTrace[]
function reports.read(parts)
  local page, main, ranks
  if parts[2] then
    page, main, ranks = of_job(parts)
  else
    page, main, ranks = of_run(parts[1])
  end
  local run = ranks[1].run
  page.started_at, page.version, page.is_cpu = shown(run.started_at), shown(run.gpuhost_version), run.device == "cpu"
  page.timeline = run.timeline and shown(run.timeline)
  page.findings = tables.map(tables.map(main.findings, findings.sentence), shown)
  return page, ranks
end

return reports
