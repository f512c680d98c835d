-- Rows and columns as a text table, Markdown or CSV. Whatever a cell holds stays text in each.
local C = require("gpuhost.base.capi")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local grid = {}

---@class gpuhost.Column
---@field title string
---@field cell fun(row: table): string?
---@field is_text? boolean aligned left, and shortened if the table is still too wide
---@field wanted_width? integer of the first column: minor columns are dropped to show this much of it
---@field expendable? integer to fit the terminal, columns are dropped from the highest number down

local GAP, MIN_TEXT_WIDTH, COMFORTABLE_TEXT_WIDTH = 2, 12, 36
-- Columns from this rank up are dropped sooner than have two names look alike. So much of a difference is shown.
local MINOR_RANK, DIFFERENCE_WIDTH = 4, 14

---A value with all its digits; nil is blank.
---@param value any
---@return string
function grid.plain(value)
  if type(value) == "cdata" then
    return (tostring(value):gsub("LL$", ""))
  end
  return type(value) == "number" and text.exact(value) or value == nil and "" or tostring(value)
end

---The columns that some row fills.
---@param columns gpuhost.Column[]
---@param rows table[]
---@return gpuhost.Column[]
function grid.filled(columns, rows)
  return tables.filter(columns, function(column)
    return tables.find(rows, column.cell)
  end)
end

---The width to fit: the terminal's, or COLUMNS; output for a file or a pipe has no limit.
---@return number
local function available_width()
  local columns = tonumber(os.getenv("COLUMNS") or "") or C.gh_terminal_columns()
  return columns > 0 and columns or math.huge
end

---@param line string
---@return string
local function bold(line)
  local has_colour = C.gh_terminal_columns() > 0 and (os.getenv("NO_COLOR") or "") == "" and os.getenv("TERM") ~= "dumb"
  return has_colour and "\27[1m" .. line .. "\27[0m" or line
end

---@class gpuhost.FilledColumn: gpuhost.Column
---@field cells string[] the title at 0
---@field width integer

---@param columns gpuhost.Column[]
---@param rows table[]
---@param escape fun(cell: string): string
---@return gpuhost.FilledColumn[]
local function fill(columns, rows, escape)
  return tables.map(columns, function(column)
    local filled = tables.merge(column, { cells = {}, width = 3 })
    for i = 0, #rows do
      filled.cells[i] = escape(text.printable(i == 0 and column.title or column.cell(rows[i]) or ""))
      filled.width = math.max(filled.width, text.width(filled.cells[i]))
    end
    return filled
  end)
end

---@param columns gpuhost.FilledColumn[]
---@param text_limit number
---@return number
local function total_width(columns, text_limit)
  local width = -GAP
  for _, column in ipairs(columns) do
    width = width + GAP + math.min(column.width, column.is_text and text_limit or math.huge)
  end
  return width
end

---For each text, the byte at which it first differs from the one that is most like it.
---@param cells string[]
---@return table<string, integer>
local function first_differences(cells)
  local differs_at = {}
  for _, cell in ipairs(cells) do
    differs_at[cell] = 1
  end
  local sorted = tables.sorted_keys(differs_at)
  for i = 2, #sorted do
    local a, b, at = sorted[i - 1], sorted[i], 1
    while a:byte(at) == b:byte(at) do
      at = at + 1
    end
    differs_at[a], differs_at[b] = math.max(differs_at[a], at), at
  end
  return differs_at
end

---Shortens a name in its middle if cutting its end would lose what tells it from the others.
---@param name string
---@param differs_at integer
---@param width integer
---@return string
local function shorten_name(name, differs_at, width)
  if differs_at <= width - 3 or text.width(name) <= width or width < 2 * DIFFERENCE_WIDTH then
    return text.shorten(name, width)
  end
  local word_start = name:sub(math.max(1, differs_at - 8), differs_at - 1):match("[%w\128-\255]*$")
  local tail = text.shorten(text.valid_utf8(name:sub(differs_at - #word_start)), math.floor(width / 2))
  return text.shorten(name, width - text.width(tail)) .. tail
end

---@param columns gpuhost.FilledColumn[]
---@param width number
---@param text_width number how much of each text is to be seen
---@param least_rank integer
local function drop_columns(columns, width, text_width, least_rank)
  while total_width(columns, text_width) > width do
    local worst
    for i, column in ipairs(columns) do
      worst = (column.expendable or -1) >= least_rank
          and (not worst or column.expendable > columns[worst].expendable)
          and i
        or worst
    end
    if not worst then
      break
    end
    table.remove(columns, worst)
  end
end

---@param columns gpuhost.FilledColumn[]
---@param width number
local function fit(columns, width)
  drop_columns(columns, width, COMFORTABLE_TEXT_WIDTH, 0)
  local names = columns[1]
  local telling_width = names and names.wanted_width or 0
  local differs_at = names
    and names.is_text
    and total_width(columns, math.huge) > width
    and first_differences(names.cells)
  for _, at in pairs(differs_at or {}) do
    telling_width = math.max(telling_width, at > 1 and at + DIFFERENCE_WIDTH or 0)
  end
  drop_columns(columns, width, telling_width, MINOR_RANK)
  local text_limit = width
  while text_limit > MIN_TEXT_WIDTH and total_width(columns, text_limit) > width do
    text_limit = text_limit - 1
  end
  for _, column in ipairs(columns) do
    column.width = column.is_text and math.min(column.width, text_limit) or column.width
  end
  if differs_at then
    for i, name in ipairs(names.cells) do
      names.cells[i] = shorten_name(name, differs_at[name], names.width)
    end
  end
end

---@param columns gpuhost.FilledColumn[]
---@param row integer
---@return string[]
local function aligned(columns, row)
  return tables.map(columns, function(column)
    local cell = text.shorten(column.cells[row], column.width)
    local padding = (" "):rep(column.width - text.width(cell))
    return column.is_text and cell .. padding or padding .. cell
  end)
end

---@param columns gpuhost.Column[]
---@param rows table[]
---@return string
function grid.table(columns, rows)
  local filled, lines = fill(columns, rows, tostring), {}
  fit(filled, available_width())
  for row = 0, #rows do
    lines[row + 1] = table.concat(aligned(filled, row), (" "):rep(GAP)):match("^(.*%S)") or ""
  end
  lines[1] = bold(lines[1])
  return table.concat(lines, "\n") .. "\n"
end

---@param value string
---@return string
function grid.markdown_text(value)
  local escaped = value:gsub("[\\`*|<>%[%]&~#$]", "\\%0"):gsub("%f[%w_]_+", function(run)
    return (run:gsub("_", "\\_"))
  end)
  return (escaped:gsub("^ +", function(indent)
    return ("&nbsp;"):rep(#indent)
  end))
end

---@param columns gpuhost.Column[]
---@param rows table[]
---@return string
function grid.markdown(columns, rows)
  local filled, lines = fill(columns, rows, grid.markdown_text), {}
  for row = 0, #rows do
    lines[row + 1] = aligned(filled, row)
  end
  table.insert(
    lines,
    2,
    tables.map(filled, function(column)
      return ("-"):rep(column.width - 1) .. (column.is_text and "-" or ":")
    end)
  )
  return table.concat(tables.map(lines, function(cells)
    return "| " .. table.concat(cells, " | ") .. " |\n"
  end))
end

---Text that a spreadsheet would run as a formula gets a leading apostrophe.
---@param value any
---@return string
local function csv_cell(value)
  if type(value) ~= "string" then
    return grid.plain(value)
  end
  local safe = text.valid_utf8(value):gsub("[^%C\t\r\n]", text.printable):gsub("^[=+@\t\r-]", "'%0")
  return safe:find('[",\r\n]') and '"' .. safe:gsub('"', '""') .. '"' or safe
end

---@param keys string[]
---@param rows table[]
---@return string
function grid.csv(keys, rows)
  local lines = { table.concat(tables.map(keys, csv_cell), ",") }
  for i, row in ipairs(rows) do
    lines[i + 1] = table.concat(
      tables.map(keys, function(key)
        return csv_cell(row[key])
      end),
      ","
    )
  end
  return table.concat(lines, "\n") .. "\n"
end

---@alias gpuhost.Note [string, string[]] a label and its phrases

---Joins phrases with commas, starting a new line wherever the terminal would wrap: between phrases, or between the
---words of one that is too long for any line.
---@param label string
---@param phrases string[]
---@return string
function grid.phrases(label, phrases)
  label = ("%-9s"):format(label)
  local parts, used, width = { label }, #label, available_width()
  for i, phrase in ipairs(phrases) do
    local piece = text.printable(phrase) .. (i < #phrases and "," or "")
    for part in piece:gmatch(#label + 1 + text.width(piece) > width and "[^ ]+" or ".+") do
      if used > #label and used + 1 + text.width(part) > width then
        parts[#parts + 1], used = "\n" .. (" "):rep(#label), #label
      end
      parts[#parts + 1], used = " " .. part, used + 1 + text.width(part)
    end
  end
  return table.concat(parts) .. "\n"
end

---The lines above or below a table.
---@param notes gpuhost.Note[]
---@param format string "table" or "markdown"
---@return string
function grid.notes(notes, format)
  return table.concat(tables.map(notes, function(note)
    local label, phrases = note[1] .. ":", note[2]
    if format == "markdown" then
      return ("- **%s** %s\n"):format(label, grid.markdown_text(text.printable(table.concat(phrases, ", "))))
    end
    return grid.phrases(label, phrases)
  end))
end

return grid
