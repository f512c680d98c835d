-- A prediction as text, in each output format.
local grid = require("gpuhost.base.grid")
local json = require("gpuhost.base.json")
local notes = require("gpuhost.report.notes")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local render = {}

-- If a smaller share of the saved time shortens the trace, the output says why.
local HIDDEN_BELOW = 0.8

local KEYS = tables.words("name factor calls matched_ns predicted_ns gain_ns gain_share")
local MEMBERS =
  tables.words("files measured_ns replayed_ns predicted_ns gain_ns speedup step_count assumptions caveats rows")

---@param key string
---@param format fun(value: any): string
---@return fun(row: table): string?
local function cell(key, format)
  return function(row)
    return row[key] and (type(row[key]) == "number" and row[key] < 0 and "-" .. format(-row[key]) or format(row[key]))
  end
end

---@param factor number|string
---@return string
local function factor_text(factor)
  return factor == "floor" and "ran at its floor"
    or factor == "inf" and "took no time"
    or ("were %sx as fast"):format(text.exact(factor --[[@as number]]))
end

local COLUMNS = {
  { title = "What", is_text = true, cell = cell("name", tostring) },
  { title = "If it", is_text = true, cell = cell("factor", factor_text) },
  { title = "Kernels", cell = cell("calls", text.number), expendable = 2 },
  { title = "Its time", cell = cell("matched_ns", text.duration), expendable = 1 },
  { title = "Predicted", cell = cell("predicted_ns", text.duration) },
  { title = "Wins", cell = cell("gain_ns", text.duration) },
  { title = "Wins %", cell = cell("gain_share", text.percent) },
}

---@param prediction gpuhost.Prediction
---@return gpuhost.Note[]
local function footing(prediction)
  local measured_ns, predicted_ns = prediction.measured_ns, prediction.predicted_ns
  local lines = {
    { "Measured", { text.duration(measured_ns) .. " from the first event to the last" } },
    { "Replayed", { text.duration(prediction.replayed_ns) .. " with nothing changed" } },
  }
  if prediction.has_changes then
    local gain_ns = prediction.replayed_ns - predicted_ns
    local phrases =
      { text.duration(predicted_ns), text.duration(math.abs(gain_ns)) .. (gain_ns < 0 and " more" or " less") }
    phrases[#phrases + 1] = predicted_ns > 0 and text.rounded(prediction.replayed_ns / predicted_ns) .. "x as fast"
      or nil
    if prediction.step_count > 1 then
      phrases[#phrases + 1] = ("%s in each of %d steps"):format(
        text.duration(math.abs(gain_ns) / prediction.step_count),
        prediction.step_count
      )
    end
    lines[#lines + 1] = { "Predicts", phrases }
    if prediction.removed_ns > 0 and gain_ns < HIDDEN_BELOW * prediction.removed_ns then
      local said = "that work gets %s shorter, but the host or other work then sets the pace (report --by critical)"
      lines[#lines + 1] = { "Limit", { said:format(text.duration(prediction.removed_ns)) } }
    end
  end
  lines[#lines + 1] = { "Assumes", prediction.assumptions }
  lines[#lines + 1] = prediction.caveats[1] and { "Beware", prediction.caveats }
  if not prediction.has_changes then
    lines[#lines + 1] =
      { "More", { "each row is one change alone", "--speedup WHAT=FACTOR tries your own, as in --speedup matmul=1.5" } }
  end
  return lines
end

---@param prediction gpuhost.Prediction
---@param format string
---@return string
function render.prediction(prediction, format)
  local reports = prediction.reports
  if format == "csv" then
    return grid.csv(KEYS, prediction.rows)
  elseif format == "json" then
    local members = tables.merge(prediction, {
      files = tables.pluck(tables.pluck(reports, "run"), "file"),
      gain_ns = prediction.replayed_ns - prediction.predicted_ns,
      speedup = prediction.replayed_ns / prediction.predicted_ns,
      rows = tables.map(prediction.rows, function(row)
        return json.object(row, KEYS)
      end),
    })
    return json.encode(json.object(members, MEMBERS), 2) .. "\n"
  end
  local heading = reports[2] and { { "Job", { text.counted(#reports, "rank") } } } or notes.heading(reports[1])
  local parts = { grid.notes(heading, format) }
  parts[2] = prediction.rows[1] and grid[format](grid.filled(COLUMNS, prediction.rows), prediction.rows)
  parts[#parts + 1] = grid.notes(footing(prediction), format)
  return table.concat(parts, "\n")
end

return render
