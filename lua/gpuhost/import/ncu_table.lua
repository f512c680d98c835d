-- Finds the table in Nsight Compute's CSV output, among ncu's own lines and the program's, and reads it launch by
-- launch. The details page has a row for each metric; the raw page has a column for each, and a row of units.
local C = require("gpuhost.base.capi")
local text = require("gpuhost.base.text")

local ncu_table = {}

local CHUNK_BYTES, MAX_ROW_BYTES, MAX_ROW_LINES = 2 ^ 20, 16 * 2 ^ 20, 1000

-- In lower case. A spreadsheet may have dropped the quotes, changed the separator or moved the columns.
local PROCESS_TITLE = '[,;\t\r\n\191] *"? *process id *"? *[,;\t\r\n]'

-- By their lower case, the titles that the readers look up.
local TITLES = {}
for title in ("ID,Process ID,Kernel Name,Stream,Block Size,Grid Size,Device,CC"):gmatch("[^,]+") do
  TITLES[title:lower()] = title
end
for _, title in ipairs({ "Section Name", "Metric Name", "Metric Unit", "Metric Value" }) do
  TITLES[title:lower()] = title
end

---@class gpuhost.NcuMetric
---@field section string?
---@field name string
---@field unit string
---@field value string as printed
---@field line integer

---@class gpuhost.NcuLaunch
---@field about table<string, string> the columns that are no metrics, by title
---@field metrics gpuhost.NcuMetric[]
---@field is_as_printed boolean false if something has rewritten the file, and perhaps its numbers

---@param path string
---@return boolean
function ncu_table.is_in(path)
  local file, tail, is_found = io.open(path, "rb"), "\n", false
  while file and not is_found do
    local chunk = file:read(CHUNK_BYTES)
    if not chunk then
      break
    end
    chunk = tail .. chunk:lower()
    is_found = chunk:find("process id", 1, true) ~= nil and chunk:find(PROCESS_TITLE) ~= nil
    tail = chunk:sub(-32)
  end
  if file then
    file:close()
  end
  return is_found
end

---Lines end in LF, CRLF or CR.
---@param job gpuhost.ImportJob
---@param file file*
---@return fun(): string?
local function lines_of(job, file)
  local buffer, at, has_ended = "", 1, false
  return function()
    local stop = buffer:find("\n", at, true)
    while not stop and not has_ended do
      local chunk = file:read(CHUNK_BYTES) or ""
      chunk, has_ended = chunk:sub(-1) == "\r" and chunk .. (file:read(1) or "") or chunk, chunk == ""
      buffer, at = buffer:sub(at) .. (chunk:find("\r", 1, true) and chunk:gsub("\r\n?", "\n") or chunk), 1
      stop = buffer:find("\n", 1, true)
      if (stop or #buffer) > MAX_ROW_BYTES then
        job.stage:refuse("it has a line of more than %d MiB", MAX_ROW_BYTES / 2 ^ 20)
      end
    end
    local first = at
    at = (stop or #buffer) + 1
    return first <= #buffer and buffer:sub(first, stop and stop - 1) or nil
  end
end

---@param line string
---@param separator string
---@param next_line fun(): string? for a field that goes on
---@return string[]? fields nil if a quote is not closed, or is followed by more of its field
local function split(line, separator, next_line)
  local fields, at, line_count = {}, 1, 1
  while at <= #line + 1 do
    local stop
    while line:sub(at, at) == " " do
      at = at + 1
    end
    if line:sub(at, at) == '"' then
      stop = line:find('"', at + 1, true)
      local searched = at
      while not stop or line:sub(stop + 1, stop + 1) == '"' do
        searched = stop and stop + 1 or #line
        if not stop then
          local more = next_line()
          line_count = line_count + 1
          if not more or line_count > MAX_ROW_LINES or #line > MAX_ROW_BYTES then
            return nil
          end
          line = line .. "\n" .. more
        end
        stop = line:find('"', searched + 1, true)
      end
      local field = line:sub(at + 1, stop - 1)
      fields[#fields + 1], stop = searched > at and field:gsub('""', '"') or field, stop + 1
      if stop <= #line and line:sub(stop, stop) ~= separator then
        return nil
      end
    else
      stop = line:find(separator, at, true) or #line + 1
      fields[#fields + 1] = line:sub(at, stop - 1)
    end
    at = stop + 1
  end
  return fields
end

---@class gpuhost.NcuHeader
---@field titles string[]
---@field at table<string, integer>
---@field units string[]? of the raw page
---@field needed integer how many fields a row has at least
---@field quote string
---@field separator string

local function no_more() end

---@param line string
---@return gpuhost.NcuHeader? header nil for any other line
local function header_of(line)
  local lower = line:lower()
  local separator = lower:find("process id", 1, true)
    and (lower:match('process id *"? *([,;\t])') or lower:match('([,;\t]) *"? *process id'))
  local titles, at = separator and split(line, separator, no_more) or {}, {}
  while titles[#titles] == "" do
    titles[#titles] = nil
  end
  for i, written in ipairs(titles) do
    local title = written:match("%S.*%S") or written
    titles[i] = TITLES[title:lower()] or title:find("^[^%l]*_[^%l]*$") and title:lower() or title
    at[titles[i]] = at[titles[i]] or i
  end
  if not (at.ID and at["Process ID"]) then
    return nil
  end
  local needed = not at["Metric Name"] and #titles or 0 -- The rows of the details page are shorter than its header.
  for _, title in pairs(TITLES) do
    needed = math.max(needed, at[title] or 0)
  end
  return { titles = titles, at = at, needed = needed, quote = line:match('^"?'), separator = separator }
end

---Tells the table's rows from other output.
---@param header gpuhost.NcuHeader
---@param line string
---@return string? id "" in the row of units
local function id_of(header, line)
  if header.quote ~= "" and not line:find('"', 1, true) then
    return nil
  elseif header.at.ID == 1 then
    return line:match('^"?(%d*)%.?0?"?' .. header.separator) -- pandas writes 1.0.
  end
  local fields = split(line, header.separator, no_more) or split(line .. '"', header.separator, no_more) or {}
  return (fields[header.at.ID] or "?"):match("^(%d*)%.?0?$")
end

---@param header gpuhost.NcuHeader
---@param fields string[]
---@param line integer
---@return gpuhost.NcuLaunch
local function launch_of(header, fields, line)
  local launch = { about = {}, metrics = {}, is_as_printed = header.quote ~= "" and header.separator == "," }
  for i, title in ipairs(header.titles) do
    if header.units and (title:find("__", 1, true) or title:find("^%l%S*$")) then
      launch.metrics[#launch.metrics + 1] = { name = title, unit = header.units[i], value = fields[i], line = line }
    else
      launch.about[title] = fields[i]
    end
  end
  return launch
end

---@param job gpuhost.ImportJob
---@param visit fun(launch: gpuhost.NcuLaunch)
function ncu_table.each_launch(job, visit)
  local file, problem = io.open(job.path, "rb")
  if not file then
    return job.stage:refuse("%s", tostring(problem))
  end
  local number, header, launch, read_line = 0, nil, nil, lines_of(job, file)
  local function next_line()
    number = number + 1
    return read_line()
  end
  local function fields_of(line, separator, needed)
    local first, fields = number, split(line, separator, next_line)
    if not fields or #fields < needed then
      job.stage:refuse("the row on line %d is cut short or damaged", first)
    end
    return fields --[[@as string[] ]]
  end
  local function end_launch()
    if C.gh_interrupt_signal() ~= 0 then
      job.stage:refuse("interrupted")
    elseif launch then
      visit(launch)
    end
    launch = nil
  end

  for line in next_line do
    line = text.without_bom(line) -- Files that were joined have one each.
    local id = header and id_of(header, line)
    local new_header = not id and header_of(line)
    if new_header then
      end_launch()
      header = new_header
      if
        not header.at["Kernel Name"]
        or header.at["Metric Name"] and not (header.at["Metric Value"] and header.at["Metric Unit"])
      then
        job.stage:refuse("the header on line %d lacks Kernel Name, Metric Unit or Metric Value", number)
      end
    elseif header and id then
      local fields, at = fields_of(line, header.separator, id == "" and 0 or header.needed), header.at
      if id == "" then
        header.units = header.units or not at["Metric Name"] and #fields >= header.needed and fields or nil
      elseif not (at["Metric Name"] or header.units) then
        job.stage:refuse("line %d is a launch, but the row of units has not come", number)
      else
        local about = launch and launch.about
        if header.units or about and (about.ID ~= fields[at.ID] or about["Process ID"] ~= fields[at["Process ID"]]) then
          end_launch()
        end
        launch = launch or launch_of(header, fields, number)
        if at["Metric Name"] and fields[at["Metric Name"]] ~= "" then
          local metric = { section = fields[at["Section Name"]], name = fields[at["Metric Name"]], line = number }
          metric.unit, metric.value = fields[at["Metric Unit"]], fields[at["Metric Value"]]
          table.insert(launch.metrics, metric)
        end
      end
    end
  end
  end_launch()
  file:close()
  if not header then
    job.stage:refuse("it has no whole header with the columns ID and Process ID, as ncu's CSV has")
  end
end

return ncu_table
