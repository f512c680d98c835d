-- A report as text, in each output format.
local bench = require("gpuhost.report.bench")
local columns = require("gpuhost.report.columns")
local findings = require("gpuhost.report.findings")
local grid = require("gpuhost.base.grid")
local json = require("gpuhost.base.json")
local notes = require("gpuhost.report.notes")
local report = require("gpuhost.report")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")
local usage = require("gpuhost.report.usage")

local render = { FORMATS = { "table", "json", "csv", "markdown" } }

---The rows, with the summary of each cut after the last row that it follows.
---@param built gpuhost.Report
---@return table[]
local function rows_with_summaries(built)
  local rows = {}
  for i, row in ipairs(built.rows) do
    rows[#rows + 1] = row
    local next_depth, closing = built.rows[i + 1] and (built.rows[i + 1].depth or 0) or 0, row
    while closing and (closing.depth or 0) >= next_depth do
      rows[#rows + 1], closing = built.omitted[closing], closing.parent
    end
  end
  rows[#rows + 1] = built.omitted[built]
  return rows
end

local NOTE_WRITERS = {}

function NOTE_WRITERS.table(label, phrases)
  return grid.phrases(("%-9s"):format(label .. ":"), phrases)
end

function NOTE_WRITERS.markdown(label, phrases)
  return ("- **%s:** %s"):format(label, grid.markdown_text(text.printable(table.concat(phrases, ", "))))
end

---@param items gpuhost.Note[]
---@param format string "table" or "markdown"
---@return string
function render.notes(items, format)
  return table.concat(tables.map(items, function(item)
    return NOTE_WRITERS[format](item[1], item[2]) .. "\n"
  end))
end

---@param built gpuhost.Report
---@param format string
---@return string
local function for_people(built, format)
  local parts, draw = { render.notes(notes.heading(built), format) }, grid[format]
  if #built.rows > 0 then
    parts[2] =
      draw(built.options.by == "bench" and bench.columns(built.rows) or columns.of(built), rows_with_summaries(built))
  elseif built.options.match then
    parts[2] = "No row matches.\n"
  elseif built.options.by == "bench" then
    parts[2] = "This run has no benchmark.\n"
  elseif built.options.by == "gap" then
    parts[2] = ("No gap is known: %s.\n"):format(
      usage.obstacle(built.run) or built.devices[1] and "the device was never idle" or "no kernel or copy was traced"
    )
  elseif built.options.by == "memory" then
    parts[2] = "No allocation was traced.\n"
  elseif built.options.by == "forward" and built.totals.op_count > 0 then
    parts[2] = ("No backward operator was traced; --by op shows the %s.\n"):format(
      text.counted(built.totals.op_count, "operator")
    )
  elseif built.options.by == "counter" then
    parts[2] = "This run has no hardware counter; run --ncu collects them.\n"
  elseif built.options.by == "latency" or built.options.by == "range" and built.run.source then
    parts[2] = built.run.source == "ncu" and "Nsight Compute does not time ranges.\n" or "No range was traced.\n"
  elseif
    built.options.by == "api" or built.options.by == "kernel" and (built.totals.op_count > 0 or built.run.source)
  then
    parts[2] = ("No %s was traced.\n"):format(built.options.by == "api" and "GPU API call" or "kernel")
  elseif built.totals.range_count > 0 and built.options.by ~= "metric" then
    parts[2] = ("No operator was traced; --by range shows the %s.\n"):format(
      text.counted(built.totals.range_count, "range")
    )
  end
  parts[#parts + 1] = render.notes(notes.footing(built), format)
  return table.concat(parts, "\n")
end

local RENDERERS = { table = for_people, markdown = for_people }

function RENDERERS.csv(built)
  return grid.csv(built.keys, built.rows)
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
    totals = json.object(built.totals, report.TOTAL_KEYS),
    devices = tables.map(built.devices, function(device)
      return json.object(device, usage.DEVICE_KEYS)
    end),
    findings = findings.as_json(built.findings),
    metrics = json.object(built.metrics, built.metric_names),
    rows = tables.map(built.rows, function(row)
      return json.object(row, built.keys)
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
