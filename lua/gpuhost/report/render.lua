-- A report as text, in each output format.
local columns = require("gpuhost.report.columns")
local findings = require("gpuhost.report.findings")
local grid = require("gpuhost.base.grid")
local json = require("gpuhost.base.json")
local notes = require("gpuhost.report.notes")
local order = require("gpuhost.report.order")
local overview = require("gpuhost.report.overview")
local tables = require("gpuhost.base.tables")
local usage = require("gpuhost.report.usage")

local render = { FORMATS = { "table", "json", "csv", "markdown" } }

local KERNELS_SHOWN = 8
local KERNEL_KEYS = tables.words("name short_name calls self_device_ns avg_device_ns self_device_share")

---The lines below a row that has `kernels`.
---@param row table
---@param top integer?
---@return table[]
local function kernels_below(row, top)
  local shown, rest = {}, {}
  for i, kernel in ipairs(row.kernels) do
    table.insert((i <= KERNELS_SHOWN or (top or 0) == 0) and shown or rest, tables.merge(kernel, { depth = 1 }))
  end
  shown[#shown + 1] = rest[1] and order.summary(rest)
  return shown
end

---The rows, with the summary of each cut after the last row that it follows.
---@param built gpuhost.Report
---@return table[]
local function rows_with_summaries(built)
  local rows = {}
  for i, row in ipairs(built.rows) do
    rows[#rows + 1] = row
    for _, kernel in ipairs(row.kernels and kernels_below(row, built.options.top) or {}) do
      rows[#rows + 1] = kernel
    end
    local next_depth, closing = built.rows[i + 1] and (built.rows[i + 1].depth or 0) or 0, row
    while closing and (closing.depth or 0) >= next_depth do
      rows[#rows + 1], closing = built.omitted[closing], closing.parent
    end
  end
  rows[#rows + 1] = built.omitted[built]
  return rows
end

---@param built gpuhost.Report
---@param format string
---@return string
local function for_people(built, format)
  local parts, none = { grid.notes(notes.heading(built), format) }, built.grouping.none
  if #built.rows > 0 then
    parts[2] = grid[format](columns.of(built), rows_with_summaries(built))
  else
    local said = built.options.match and "No row matches." or type(none) == "string" and none or none and none(built)
    parts[2] = said and said .. "\n"
  end
  parts[#parts + 1] = grid.notes(notes.footing(built), format)
  return table.concat(parts, "\n")
end

local RENDERERS = { table = for_people, markdown = for_people }

function RENDERERS.csv(built)
  return grid.csv(built.grouping.keys, built.rows)
end

---What `--format json` prints, for json.encode.
---@param built gpuhost.Report
---@return table
function render.object(built)
  local run = tables.merge(built.run)
  run.options, run.environment = json.object(run.options or {}), json.object(run.environment or {})
  run.tool = nil -- It guides the report, and is no finding of the run.
  return json.object({
    run = json.object(run, tables.sorted_keys(tables.merge(run, { file = true, device = true }))),
    totals = json.object(built.totals, overview.TOTAL_KEYS),
    devices = tables.map(built.devices, function(device)
      return json.object(device, usage.DEVICE_KEYS)
    end),
    findings = findings.as_json(built.findings),
    metrics = json.object(built.metrics, built.metric_names),
    rows = tables.map(built.rows, function(row)
      if not row.kernels then
        return json.object(row, built.grouping.keys)
      end
      local kernels = tables.map(row.kernels, function(kernel)
        return json.object(kernel, KERNEL_KEYS)
      end)
      return json.object(tables.merge(row, { kernels = kernels }), tables.join(built.grouping.keys, { "kernels" }))
    end),
  }, { "run", "totals", "devices", "findings", "metrics", "rows" })
end

function RENDERERS.json(built)
  return json.encode(render.object(built), 2) .. "\n"
end

---@param built gpuhost.Report
---@param format string one of render.FORMATS
---@return string
function render.report(built, format)
  return RENDERERS[format](built, format)
end

---Plain rows, as `sql` and `list` print them; JSON gives a list of objects.
---@param keys string[]
---@param rows table[]
---@param format string
---@return string
function render.rows(keys, rows, format)
  if format == "csv" then
    return grid.csv(keys, rows)
  elseif format == "json" then
    return json.encode(
      tables.map(rows, function(row)
        return json.object(row, keys)
      end),
      1
    ) .. "\n"
  end
  return grid[format](
    tables.map(keys, function(key)
      local column = { title = key }
      for _, row in ipairs(rows) do
        column.is_text = column.is_text or type(row[key]) == "string"
      end
      function column.cell(row)
        return grid.plain(row[key])
      end
      return column
    end),
    rows
  )
end

return render
