-- Finds the table in Nsight Compute's CSV output, among ncu's own lines and the program's, and reads it launch by
-- launch. The details page has a row for each metric; the raw page has a column for each, and a row of units.
local C = require("gpuhost.capi")

local ncu_table = {}

local SEARCH_CHUNK_BYTES = 2 ^ 20

-- At the start of a line. A spreadsheet may have dropped the quotes, or changed the separator.
local HEADER = '("?)ID"?([,;\t])"?Process ID'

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
    local chunk = file:read(SEARCH_CHUNK_BYTES)
    if not chunk then
      break
    end
    chunk = tail .. chunk
    is_found = chunk:find("Process ID", 1, true) ~= nil and chunk:find("[\n\191]" .. HEADER) ~= nil
    tail = chunk:sub(-32)
  end
  if file then
    file:close()
  end
  return is_found
end

---@param line string
---@param separator string
---@param next_line fun(): string? for a field that goes on
---@return string[]? fields nil if a quote is not closed, or is followed by more of its field
local function split(line, separator, next_line)
  local fields, at = {}, 1
  while at <= #line + 1 do
    local stop
    if line:sub(at, at) == '"' then
      stop = line:find('"', at + 1, true)
      local searched = at
      while not stop or line:sub(stop + 1, stop + 1) == '"' do
        searched = stop and stop + 1 or #line
        if not stop then
          local more = next_line()
          if not more then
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

---@param titles string[]
---@param quote string
---@param separator string
---@return gpuhost.NcuHeader
local function header_of(titles, quote, separator)
  local at = {}
  while titles[#titles] == "" do
    titles[#titles] = nil
  end
  for i, title in ipairs(titles) do
    at[title] = at[title] or i
  end
  return { titles = titles, at = at, needed = at["Metric Value"] or #titles, quote = quote, separator = separator }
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
  local number, header, launch = 0, nil, nil
  local function next_line()
    local line = file:read("*l")
    number = number + 1
    return line and line:sub(-1) == "\r" and line:sub(1, -2) or line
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
    line = line:sub(1, 3) == "\239\187\191" and line:sub(4) or line
    local quote, separator = line:match("^" .. HEADER)
    local id = header and line:match(("^%s(%%d*)%s%s"):format('"?', '"?', header.separator))
    if quote then
      end_launch()
      header = header_of(fields_of(line, separator, 0), quote, separator)
      if
        not header.at["Kernel Name"]
        or header.at["Metric Name"] and not (header.at["Metric Value"] and header.at["Metric Unit"])
      then
        job.stage:refuse("the header on line %d lacks Kernel Name, Metric Unit or Metric Value", number)
      end
    elseif header and id and (header.quote == "" or line:find('"', 1, true)) then
      local fields, at = fields_of(line, header.separator, id == "" and 0 or header.needed), header.at
      if id == "" then
        header.units = header.units or not at["Metric Name"] and #fields >= header.needed and fields or nil
      elseif not (at["Metric Name"] or header.units) then
        job.stage:refuse("line %d is a launch, but the row of units has not come", number)
      else
        if header.units or launch and (launch.about.ID ~= id or launch.about["Process ID"] ~= fields[2]) then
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
end

return ncu_table
