-- A report as text, in each output format.
local columns = require("gpuhost.report.columns")
local grid = require("gpuhost.report.grid")
local json = require("gpuhost.json")
local report = require("gpuhost.report")
local tables = require("gpuhost.tables")
local text = require("gpuhost.text")

local render = { FORMATS = { "table", "json", "csv", "markdown" } }

local CONTENDED_SHARE = 0.1

---The script and its arguments, as they could be typed again.
---@param run table<string, any>
---@return string
function render.command(run)
  local words = tables.map(tables.join({ run.script or "?" }, run.arguments or {}), tostring)
  return table.concat(tables.map(words, text.shell_word), " ")
end

---@alias gpuhost.Note [string, string[]] a label and its phrases

---What ran, and under which conditions.
---@param built gpuhost.Report
---@return gpuhost.Note[]
local function heading(built)
  local run = built.run
  local device = { (run.device or "unknown") .. (run.device_reason and " (" .. run.device_reason .. ")" or "") }
  device[#device + 1] = run.device_model
  device[#device + 1] = run.threads and text.counted(run.threads, "thread")
  for detail in (run.device_details or ""):gmatch("[^,%s][^,]*") do
    device[#device + 1] = detail
  end
  local notes = { { "Run", { render.command(run) } }, { "Device", device } }
  if run.status ~= "finished" then
    notes[#notes + 1] = { "Status", { (run.status or "unknown") .. "; this is what was recorded until then" } }
  end
  notes[#notes + 1] = #run.overrides > 0 and { "Replaced", tables.map(run.overrides, tostring) } or nil
  notes[#notes + 1] = built.options["in"] and { "Within", { built.options["in"] } } or nil
  return notes
end

---@param built gpuhost.Report
---@return gpuhost.Note[]
local function footing(built)
  local totals, notes = built.totals, {}
  if totals.capture_count > 0 then
    local captures = totals.capture_count > 1 and " in " .. text.counted(totals.capture_count, "capture") or ""
    notes[1] = {
      "Traced",
      {
        text.duration(totals.wall_ns) .. (built.options["in"] and "" or captures),
        ("%s in %s"):format(text.duration(totals.op_ns), text.counted(totals.op_count, "operator")),
        ("%s in %s"):format(text.duration(totals.kernel_ns), text.counted(totals.kernel_count, "kernel")),
        "peak memory " .. text.bytes(totals.peak_bytes or 0),
      },
    }
  end
  local losses = {}
  losses[#losses + 1] = totals.dropped > 0 and text.counted(totals.dropped, "event") .. " dropped" or nil
  losses[#losses + 1] = totals.unattributed_ns > 0 and text.duration(totals.unattributed_ns) .. " unattributed" or nil
  losses[#losses + 1] = totals.overhead_ns > 0
      and text.duration(totals.overhead_ns) .. " spent waiting for the recorder"
    or nil
  if (built.run.cpu_wait_share or 0) > CONTENDED_SHARE then
    losses[#losses + 1] = ("threads waited for a core %s of the time"):format(text.percent(built.run.cpu_wait_share))
    losses[#losses + 1] = "so times are inflated"
  end
  notes[#notes + 1] = #losses > 0 and { "Beware", losses } or nil
  if #built.metric_names > 0 and built.options.by ~= "metric" then
    notes[#notes + 1] = {
      "Metrics",
      tables.map(built.metric_names, function(name)
        return name .. " = " .. text.number(built.metrics[name])
      end),
    }
  end
  notes[#notes + 1] = built.run.file and { "File", { built.run.file } }
  return notes
end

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

---@param built gpuhost.Report
---@param draw fun(columns: gpuhost.Column[], rows: table[]): string
---@param note fun(label: string, phrases: string[]): string
---@return string
local function for_people(built, draw, note)
  local function block(notes)
    return table.concat(tables.map(notes, function(item)
      return note(item[1], item[2]) .. "\n"
    end))
  end
  local parts = { block(heading(built)) }
  if #built.rows > 0 then
    parts[2] = draw(columns.of(built.options), rows_with_summaries(built))
  elseif built.options.match then
    parts[2] = "No row matches.\n"
  elseif built.totals.range_count > 0 and built.options.by ~= "metric" then
    parts[2] = ("No operator was traced; --by range shows the %s.\n"):format(
      text.counted(built.totals.range_count, "range")
    )
  end
  parts[#parts + 1] = block(footing(built))
  return table.concat(parts, "\n")
end

local RENDERERS = {}

function RENDERERS.table(built)
  return for_people(built, grid.table, function(label, phrases)
    return grid.phrases(("%-9s"):format(label .. ":"), phrases)
  end)
end

function RENDERERS.markdown(built)
  return for_people(built, grid.markdown, function(label, phrases)
    return ("- **%s:** %s"):format(label, grid.markdown_text(text.printable(table.concat(phrases, ", "))))
  end)
end

function RENDERERS.csv(built)
  return grid.csv(built.keys, built.rows)
end

function RENDERERS.json(built)
  local run = tables.merge(built.run)
  run.options, run.environment = json.object(run.options or {}), json.object(run.environment or {})
  return json.encode(
    json.object({
      run = json.object(run, tables.sorted_keys(tables.merge(run, { file = true, device = true }))),
      totals = json.object(built.totals, report.TOTAL_KEYS),
      metrics = json.object(built.metrics, built.metric_names),
      rows = tables.map(built.rows, function(row)
        return json.object(row, built.keys)
      end),
    }, { "run", "totals", "metrics", "rows" }),
    2
  ) .. "\n"
end

---@param built gpuhost.Report
---@param format string one of render.FORMATS
---@return string
function render.report(built, format)
  return RENDERERS[format](built)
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
