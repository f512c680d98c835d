-- What Nsight Compute prints by default: a line for each launch, and under it tables of a metric's name, unit and
-- value. A rule of dashes gives a table's columns, since a unit may be blank and one space may part two cells.
local ncu_launches = require("gpuhost.import.ncu_launches")
local ncu_lines = require("gpuhost.import.ncu_lines")

local ncu_text = { tool = ncu_launches.TOOL }

---@param head string
---@param path string
---@return boolean
function ncu_text.recognises(head, path)
  return not head:find("%z")
    and (
      ncu_lines.has(path, ", stream ", ", context %d+, stream %d+")
      or ncu_lines.has(path, ", invocations ", "%d, invocations %d")
    )
end

---@param cell string
---@return string
local function trimmed(cell)
  local first = cell:find("%S")
  return first and cell:match(".*%S", first) or ""
end

---A line without a terminal's colours, or a web page's no-break spaces. Between digits, those are a locale's.
---@param line string
---@return string
local function as_printed(line)
  return (
    line:gsub("\27%[[%d;]*m", ""):gsub("(%d?)\194\160(%d?)", function(before, after)
      return (before == "" or after == "") and before .. " " .. after or nil
    end)
  )
end

---From "NAME (grid)x(block), Context 1, Stream 7, Device 0, CC 8.0", or before 2022.3 "NAME, DATE, Context 1, Stream 7".
---@param line string
---@return table<string, string>? about nil for any other line
local function launch_in(line)
  local at, _, stream, rest = line:find(", Context %d+, Stream (%d+)(.*)$")
  if not at then
    return nil
  end
  local start = line:sub(1, at - 1)
  local sizes_at, _, grid, block = start:find(" (%(%d+, %d+, %d+%))x(%(%d+, %d+, %d+%))$")
  start = trimmed(start:sub(1, (sizes_at or start:find(", %d+%-%a+%-%d+ %d+:%d+:%d+$") or 0) - 1))
  return {
    ["Kernel Name"] = start,
    ["Grid Size"] = grid,
    ["Block Size"] = block,
    Stream = stream,
    Device = rest:match("Device (%d+)"),
    CC = rest:match("CC (%d+[.,]%d+)"),
  }
end

---The state of the reading under one launch's line.
---@class gpuhost.NcuPage
---@field launch gpuhost.NcuLaunch
---@field section string?
---@field ends integer[]? where the columns of the open table end; none for a table that is not of metrics
---@field title "metrics"|"other"|nil the last line was the titles of such a table
---@field domain string? in a list of NVTX ranges
---@field rule gpuhost.NcuRule? whose text the next line may go on with
---@field rule_indent integer? of that text

---@param page gpuhost.NcuPage
---@param line string
local function take_rule(page, line)
  local ends = {}
  for after in line:gmatch("%-+()") do
    ends[#ends + 1] = after - 1
  end
  local closes = page.ends and not page.title
  page.ends = not closes and (#ends == 3 and page.title ~= "other" and ends or {}) or nil
  page.title, page.domain = nil, nil
end

---A cell that is too wide goes on in the next line.
---@param job gpuhost.ImportJob
---@param page gpuhost.NcuPage
---@param line string
---@param number integer
local function take_row(job, page, line, number)
  local ends, metrics = assert(page.ends), page.launch.metrics
  local name, unit, value =
    trimmed(line:sub(1, ends[1])), trimmed(line:sub(ends[1] + 1, ends[2])), trimmed(line:sub(ends[2] + 1))
  local last = metrics[#metrics]
  if
    (unit ~= "" or value ~= "")
    and (#line < ends[3] or (line:sub(ends[1] + 1, ends[1] + 1) .. line:sub(ends[2] + 1, ends[2] + 1)) ~= "  ")
  then
    job.stage:refuse("the row on line %d is cut short, or does not fit its table's columns", number)
  elseif name ~= "" and value ~= "" then
    metrics[#metrics + 1] = { section = page.section, name = name, unit = unit, value = value, line = number }
  elseif last and last.line == number - 1 and value ~= "" then
    last.value = last.value .. " " .. value
  elseif last and last.line == number - 1 and last.name:find("__") then
    last.name = last.name .. name
  end
end

---Advice begins with its kind and perhaps an estimate, and goes on in lines that are indented further.
---@param page gpuhost.NcuPage
---@param line string
---@return boolean is_taken
local function take_advice(page, line)
  local kind, said = line:match("^ *(%u%u%u)   (%S.*)$")
  if kind == "OPT" or kind == "WRN" or kind == "INF" or kind == "ERR" then
    local scope, speedup, rest = said:match("^Est[%a.]* (%a*) ?Speedup: *(%S+)(.*)$")
    page.rule =
      { name = page.section, kind = kind, text = rest or said, speedup = speedup, is_local = scope == "Local" }
    page.rule_indent, page.ends = #line - #said, nil
    table.insert(page.launch.rules, page.rule)
  elseif page.rule and line:find("%S") == page.rule_indent + 1 then
    page.rule.text = page.rule.text .. " " .. line
  else
    page.rule = nil
  end
  return page.rule ~= nil
end

---@param job gpuhost.ImportJob
---@param page gpuhost.NcuPage
---@param line string
---@param number integer
local function take_line(job, page, line, number)
  local bare = trimmed(line)
  if take_advice(page, line) then
    return
  elseif bare:find("^%-%-%-[- ]*$") then
    take_rule(page, line)
  elseif bare:find("^Metric Name ") then
    page.title = bare:find("^Metric Name +Metric Unit +Metric Value$") and "metrics" or "other"
  elseif bare == "" or bare:find("^Section: ") or bare:find("^==%u+==") then
    page.ends, page.section = nil, bare:match("^Section: (.*)") or page.section
  elseif page.ends then
    return page.ends[1] and take_row(job, page, line, number)
  elseif bare:find("^NVTX .*:$") then
    page.domain = "<default domain>"
  elseif page.domain and bare:find("^<%d+,.*>$") then
    table.insert(page.launch.ranges, ncu_launches.range_name(page.domain, bare:match("^<%d+,(.*)>$")))
  elseif page.domain and #line:match("^ *") == 6 then
    page.domain = bare
  end
end

---@param job gpuhost.ImportJob
---@param visit fun(launch: gpuhost.NcuLaunch)
local function each_launch(job, visit)
  local page, process
  for saved, number in ncu_lines.open(job) do
    local line = as_printed(saved)
    local about = launch_in(line)
    if about then
      if page then
        visit(page.launch)
      end
      about["Process ID"] = process
      page = { launch = { about = about, metrics = {}, rules = {}, ranges = {}, is_as_printed = true } }
    elseif line:find("%d, Invocations %d+%s*$") then
      job.stage:refuse("line %d sums up several launches; run ncu without --print-summary", number)
    elseif line:find("^%[%d+%] .*@") then
      process = line:match("%d+")
    elseif page then
      take_line(job, page, line, number)
    end
  end
  if page then
    visit(page.launch)
  end
end

---@param job gpuhost.ImportJob
function ncu_text.read(job)
  ncu_launches.add(job, each_launch)
end

return ncu_text
