-- Reads Nsight Compute's source page as CSV. With --print-source sass it has a table for each launch, and a row for
-- each instruction. With cuda,sass it has a table for each launch and file, and each line's row comes before those of
-- its instructions; an inlined instruction may be under several lines.
local C = require("gpuhost.base.capi")
local ncu_lines = require("gpuhost.import.ncu_lines")

local ncu_source_page = {}

-- The counts, by their titles in lower case. Reports made before 2021 have the shorter titles.
local COUNT_OF = {
  ["instructions executed"] = "instructions",
  ["divergent branches"] = "divergent_branches",
  ["l2 theoretical sectors global"] = "sectors",
  ["l2 theoretical sectors global ideal"] = "ideal_sectors",
  ["l1 wavefronts shared"] = "wavefronts",
  ["l1 wavefronts shared ideal"] = "ideal_wavefronts",
  ["l2 sectors global"] = "sectors",
  ["l2 sectors global ideal"] = "ideal_sectors",
  ["l1 sectors shared"] = "wavefronts",
  ["l1 sectors shared ideal"] = "ideal_wavefronts",
}
local LABELS =
  { ["kernel name"] = "kernel", ["function name"] = "kernel", ["file path"] = "file", ["file name"] = "file" }
local NO_TEXT, MOST_DIGITS, MOST_TEXT_BYTES = "<Unable to open source file>", 15, 1000

---@class gpuhost.NcuPlace
---@field file string?
---@field line integer?
---@field text string?

---@class gpuhost.NcuInstruction
---@field address string
---@field place gpuhost.NcuPlace?
---@field counts table<string, number> those that its table has

---@class gpuhost.NcuSourceTable
---@field kernel string
---@field file string?
---@field instructions gpuhost.NcuInstruction[]

---@class gpuhost.NcuSourceHeader
---@field width integer
---@field separator string
---@field at table<string, integer> by a title in lower case, its first column
---@field count_at table<string, integer>

local function no_more() end

---@param line string
---@return gpuhost.NcuSourceHeader? header nil for any other line
local function header_of(line)
  local separator = line:lower():match('address *"? *([,;\t]) *"? *source')
  local titles = separator and ncu_lines.split(line, separator, no_more) or {}
  local header = { width = #titles, separator = separator, at = {}, count_at = {} }
  for i, written in ipairs(titles) do
    local title = written:lower():match("%S.*%S") or written
    header.at[title] = header.at[title] or i
    if title == "source" and ((titles[i - 1] or "") .. (titles[i + 1] or "")):lower():find("line no", 1, true) then
      header.at.source = i -- The other column of this title has the SASS.
    end
    if COUNT_OF[title] then
      header.count_at[COUNT_OF[title]] = i
    end
  end
  return header.at.address and header.at.source and header or nil
end

---@param line string such as "File Path","a.cu"
---@return "kernel"|"file"|nil label
---@return string? value
local function label_of(line)
  local title, separator = line:match('^"?(%a+ %a+)"?([,;\t])')
  local label = title and LABELS[title:lower()]
  local fields = label and ncu_lines.split(line, separator, no_more)
  return label, label and (fields and fields[2] or line:match('","(.*)"'))
end

---ncu does not double the quotes in a line of source, so such a row is split from its end.
---@param row string
---@param width integer
---@return string[]? fields nil if the row goes on
local function split_as_printed(row, width)
  local pieces = {}
  for piece in ((row:match('^"(.*)",?$') or "") .. '","'):gmatch('(.-)","') do
    pieces[#pieces + 1] = piece
  end
  local text_end = #pieces - width + 2
  if text_end < 2 then
    return nil
  end
  return { pieces[1], table.concat(pieces, '","', 2, text_end), unpack(pieces, text_end + 1) }
end

---@param header gpuhost.NcuSourceHeader
---@param line string
---@param next_line fun(): string?
---@return string[]? fields nil if the row is damaged
local function fields_of(header, line, next_line)
  local fields = ncu_lines.split(line, header.separator, no_more)
  if fields and #fields == header.width then
    return fields
  elseif not line:find('^"%d+","') then
    fields = fields or ncu_lines.split(line, header.separator, next_line)
    return fields and #fields >= header.width and fields or nil
  end
  -- The text ends in a carriage return if its file's lines do.
  local rest = not split_as_printed(line, header.width) and next_line() or ""
  return (rest == "" or rest:find('^",')) and split_as_printed(line .. rest, header.width) or nil
end

---Counts are whole, so any mark before three digits only groups them.
---@param cell string
---@return integer?
local function count_in(cell)
  if cell == "-" or cell == "" then
    return 0
  end
  local digits = cell:match("^%d+$") or cell:match("^ *(%d+)[.,]?0?0? *$")
  if not digits and cell:gsub("[.,' \128-\255]+%d%d%d%f[%D]", ""):find("^%d%d?%d?$") then
    digits = cell:gsub("%D", "")
  end
  return digits and #digits <= MOST_DIGITS and tonumber(digits) or nil
end

---@param line string
---@param header gpuhost.NcuSourceHeader
---@return boolean
local function is_row(line, header)
  if header.at["line no"] then
    return line:find('^"?[%d.]*"? *' .. header.separator) ~= nil and line:find("%x") ~= nil
  end
  return line:find('^"?0x%x') ~= nil
end

---@param job gpuhost.ImportJob
---@param header gpuhost.NcuSourceHeader
---@param fields string[]
---@param number integer of the row's line
---@return table<string, number>
local function counts_of(job, header, fields, number)
  local counts = {}
  for key, column in pairs(header.count_at) do
    counts[key] = count_in(fields[column]) or job.stage:refuse("'%s' on line %d is no count", fields[column], number)
  end
  return counts
end

---@param job gpuhost.ImportJob
---@param visit fun(found: gpuhost.NcuSourceTable)
function ncu_source_page.each_table(job, visit)
  local read_line, number, labels = ncu_lines.open(job), 0, {}
  local header, open, place
  local function next_line()
    local line
    line, number = read_line()
    return line
  end
  local function end_table()
    if C.gh_interrupt_signal() ~= 0 then
      job.stage:refuse("interrupted")
    elseif open then
      visit(open)
    end
    header, open, place = nil, nil, nil
  end

  for line in next_line do
    if header and open and is_row(line, header) then
      local first = number
      local fields = fields_of(header, line, next_line)
        or job.stage:refuse("the row on line %d is cut short or damaged", first) --[[@as string[] ]]
      local address, line_number = fields[header.at.address], count_in(fields[header.at["line no"]] or "")
      if address:find("^0x%x+$") then
        table.insert(
          open.instructions,
          { address = address, place = place, counts = counts_of(job, header, fields, first) }
        )
      elseif line_number and line_number > 0 then
        local code = fields[header.at.source]:sub(1, MOST_TEXT_BYTES):match("%S.*") or ""
        place = { file = open.file, line = line_number, text = code ~= NO_TEXT and code:match(".*%S") or nil }
      elseif address ~= "..." then
        place = nil
      end
    else
      local label, value = label_of(line)
      local new_header = not label and header_of(line)
      if label then
        end_table()
        labels[label] = value
      elseif new_header then
        end_table()
        header, open = new_header, { kernel = labels.kernel, file = labels.file, instructions = {} }
        if not open.kernel then
          job.stage:refuse("the table on line %d has no Function Name or Kernel Name above it", number)
        end
      end
    end
  end
  end_table()
end

return ncu_source_page
