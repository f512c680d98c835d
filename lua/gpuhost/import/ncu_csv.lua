-- Finds the table in Nsight Compute's CSV output, among ncu's own lines and the program's, and reads it launch by
-- launch. The details page has a row for each metric; the raw page has a column for each, and a row of units.
local ncu_launches = require("gpuhost.import.ncu_launches")
local ncu_lines = require("gpuhost.import.ncu_lines")
local tables = require("gpuhost.base.tables")

local ncu_csv = { tool = ncu_launches.TOOL }

local split = ncu_lines.split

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

-- The same for the columns of ncu's advice, which a row of a metric does not reach.
local RULE_TITLES = {}
for title in ("Rule Name,Rule Type,Rule Description,Estimated Speedup Type,Estimated Speedup"):gmatch("[^,]+") do
  RULE_TITLES[title:lower()] = title
end

---@param head string
---@param path string
---@return boolean
function ncu_csv.recognises(head, path)
  return not head:find("%z") and ncu_lines.has(path, "process id", PROCESS_TITLE)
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
    titles[i] = TITLES[title:lower()]
      or RULE_TITLES[title:lower()]
      or title:find("^[^%l]*_[^%l]*$") and title:lower()
      or title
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
  local launch =
    { about = {}, metrics = {}, rules = {}, is_as_printed = header.quote ~= "" and header.separator == "," }
  for i, title in ipairs(header.titles) do
    if header.units and (title:find("__", 1, true) or title:find("^%l%S*$")) then
      launch.metrics[#launch.metrics + 1] = { name = title, unit = header.units[i], value = fields[i], line = line }
    else
      launch.about[title] = fields[i]
    end
  end
  return launch
end

---The names in an NVTX column, whose ranges read "DOMAIN:NAME:" and six more fields, the last being the name again.
---@param cell string
---@param names string[] to add to
local function add_range_names(cell, names)
  for range in (cell .. " "):gmatch('"(.-)" ') do
    local domain, rest = range:match("^([^:]*):(.*)$")
    local name = rest
      and (rest:match("^(.*):[^:]*:[^:]*:[^:]*:[^:]*:[^:]*:%1$") or rest:match("^(.-):none:") or rest:match("^[^:]*"))
    if name then
      names[#names + 1] = ncu_launches.range_name(domain, name)
    end
  end
end

---@param about table<string, string>
---@return string[] names start/end ranges go outside the pushed ones
local function range_names(about)
  local pushed, started = {}, {}
  for title, cell in pairs(about) do
    if title:lower():find("push/pop_range", 1, true) then
      add_range_names(cell, pushed)
    elseif title:lower():find("start/stop_range", 1, true) then
      add_range_names((cell:gsub('"%d+:', '"')), started)
    end
  end
  return tables.join(started, pushed)
end

---@param at table<string, integer>
---@param fields string[]
---@return gpuhost.NcuRule? rule nil for a row of a metric
local function rule_of(at, fields)
  local said = fields[at["Rule Description"]] or ""
  if said == "" then
    return nil
  end
  return {
    name = fields[at["Rule Name"]],
    kind = fields[at["Rule Type"]],
    text = said,
    speedup = fields[at["Estimated Speedup"]],
    is_local = fields[at["Estimated Speedup Type"]] == "local",
  }
end

---@param job gpuhost.ImportJob
---@param visit fun(launch: gpuhost.NcuLaunch)
function ncu_csv.each_launch(job, visit)
  local number, header, launch, read_line = 0, nil, nil, ncu_lines.open(job)
  local function next_line()
    local line
    line, number = read_line()
    return line
  end
  local function fields_of(line, separator, needed)
    local first, fields = number, split(line, separator, next_line)
    if not fields or #fields < needed then
      job.stage:refuse("the row on line %d is cut short or damaged", first)
    end
    return fields --[[@as string[] ]]
  end
  local function end_launch()
    if launch and #launch.metrics == 0 and not launch.about["Metric Name"] then
      job.stage:refuse("no column of its table is named like a metric")
    elseif launch then
      launch.ranges = range_names(launch.about)
      visit(launch)
    end
    launch = nil
  end

  for line in next_line do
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
        launch.rules[#launch.rules + 1] = rule_of(at, fields)
      end
    end
  end
  end_launch()
  if not header then
    job.stage:refuse("it has no whole header with the columns ID and Process ID, as ncu's CSV has")
  end
end

---@param job gpuhost.ImportJob
function ncu_csv.read(job)
  ncu_launches.add(job, ncu_csv.each_launch)
end

return ncu_csv
