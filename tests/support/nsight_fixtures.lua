-- Writes files in the layouts of Nsight Systems and Nsight Compute from made-up events.
local ffi = require("ffi")
local t = require("tests.support")

local fixtures = { SECRET = "TOKEN=hunter2" }

ffi.cdef([[
int fixture_open(const char *path, void **db) __asm__("sqlite3_open");
int fixture_exec(void *db, const char *sql, void *callback, void *argument, char **problem) __asm__("sqlite3_exec");
const char *fixture_message(void *db) __asm__("sqlite3_errmsg");
int fixture_close(void *db) __asm__("sqlite3_close");
]])

function fixtures.sqlite(path, sql)
  local db = ffi.new("void *[1]")
  assert(ffi.C.fixture_open(path, db) == 0)
  local result = ffi.C.fixture_exec(db[0], "PRAGMA synchronous = OFF;" .. sql, nil, nil, nil)
  local problem = ffi.string(ffi.C.fixture_message(db[0]))
  ffi.C.fixture_close(db[0])
  assert(result == 0, problem)
  return path
end

local function literal(value)
  return type(value) == "string" and ("'%s'"):format((value:gsub("'", "''"))) or value and ("%.0f"):format(value)
end

local Export = {}
Export.__index = Export

-- As in a real export, a table exists only if it has rows. Here a column exists only if some row has it.
function fixtures.export()
  local export = setmetatable({ tables = {}, string_ids = {}, last_correlation = {} }, Export)
  export:add("META_DATA_CAPTURE", { name = "PROCESS_0:ENVIRONMENT_VARIABLE", value = fixtures.SECRET })
  export:add("META_DATA_EXPORT", { name = "EXPORT_PRODUCT_VERSION", value = "2025.1" })
  export:add("META_DATA_EXPORT", { name = "EXPORT_PARAM_ARGUMENTS", value = fixtures.SECRET })
  export:string(fixtures.SECRET)
  return export
end

function Export:add(name, row)
  self.tables[name] = self.tables[name] or {}
  table.insert(self.tables[name], row)
end

function Export:string(value)
  if not self.string_ids[value] then
    self.string_ids[value] = #(self.tables.StringIds or {}) + 1
    self:add("StringIds", { id = self.string_ids[value], value = value })
  end
  return self.string_ids[value]
end

local function global_id(process, thread)
  return 2 ^ 48 + process * 2 ^ 24 + thread
end

-- `e` has process, thread, name, from and to; and may have type (59, pushed, by default), domain and is_registered.
function Export:nvtx(e)
  self:add("NVTX_EVENTS", {
    start = e.from,
    ["end"] = e.to,
    eventType = e.type or 59,
    text = not e.is_registered and e.name or nil,
    textId = e.is_registered and self:string(e.name) or nil,
    globalTid = global_id(e.process, e.thread),
    domainId = e.domain or 0,
  })
end

-- Each process counts its correlation ids from 1.
function Export:call(e)
  local correlation = e.correlation or (self.last_correlation[e.process] or 0) + 1
  self.last_correlation[e.process] = correlation
  self:add("CUPTI_ACTIVITY_KIND_RUNTIME", {
    start = e.from,
    ["end"] = e.to,
    globalTid = global_id(e.process, e.thread),
    correlationId = correlation,
    nameId = self:string(e.call or "cudaLaunchKernel_v7000"),
  })
  return correlation
end

-- A kernel that runs from `start` for `ns`. With `from` and `to` it gets a call of its own.
function Export:kernel(e)
  self:add("CUPTI_ACTIVITY_KIND_KERNEL", {
    start = e.start,
    ["end"] = e.start + e.ns,
    deviceId = e.device or 0,
    streamId = 7,
    correlationId = e.from and self:call(e) or e.correlation,
    globalPid = global_id(e.process, 0),
    demangledName = self:string(e.name),
    graphNodeId = e.node,
    gridX = 8,
    gridY = 2,
    gridZ = 1,
    registersPerThread = 32,
    staticSharedMemory = 100,
    dynamicSharedMemory = 28,
  })
end

function Export:write(path)
  local sql = { "BEGIN" }
  for name, rows in pairs(self.tables) do
    local columns, is_known = {}, {}
    for _, row in ipairs(rows) do
      for column in pairs(row) do
        columns[#columns + 1], is_known[column] = not is_known[column] and column or nil, true
      end
    end
    local definition = table.concat(columns, ", "):gsub("%f[%w]id%f[%W]", "id INTEGER PRIMARY KEY")
    sql[#sql + 1] = ("CREATE TABLE %s (%s)"):format(name, definition)
    for _, row in ipairs(rows) do
      local values = {}
      for i, column in ipairs(columns) do
        values[i] = literal(row[column]) or "NULL"
      end
      sql[#sql + 1] = ("INSERT INTO %s VALUES (%s)"):format(name, table.concat(values, ", "))
    end
  end
  os.remove(path)
  return fixtures.sqlite(path, table.concat(sql, ";") .. "; COMMIT")
end

-- Group separator and decimal mark.
fixtures.LOCALES = {
  C = { "", "." },
  en_US = { ",", "." },
  de_DE = { ".", "," },
  fr_FR = { "\226\128\175", "," },
  de_CH = { "'", "." },
}

local function localised(value, locale)
  local whole, fraction = value:match("^(%d+)%.?(%d*)$")
  if not whole then
    return value
  end
  local group, mark = unpack(fixtures.LOCALES[locale])
  local grouped = whole:reverse():gsub("(%d%d%d)", "%1 "):gsub(" $", ""):reverse():gsub(" ", group)
  return grouped .. (fraction ~= "" and mark .. fraction or "")
end

local function csv_line(...)
  local fields = {}
  for _, list in ipairs({ ... }) do
    for _, field in ipairs(list) do
      fields[#fields + 1] = ('"%s"'):format((tostring(field):gsub('"', '""')))
    end
  end
  return table.concat(fields, ",")
end

local NVTX_TITLE = "thread Domain:Push/Pop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg"
local TITLES = { "ID", "Process ID", NVTX_TITLE, "Kernel Name", "Stream", "Block Size", "Grid Size", "Device", "CC" }

-- A launch has a name and metrics, each { name, unit, value as in the C locale, section }; and may have ranges,
-- process and device. On the raw page all launches have the same metrics.
function fixtures.ncu_csv(path, page, locale, launches)
  local lines, names, units = {}, {}, {}
  for i, launch in ipairs(launches) do
    local ranges, values = "", {}
    for _, name in ipairs(launch.ranges or {}) do
      ranges = ('%s "<default domain>:%s:none:none:none:none:ASCII:%s" '):format(ranges, name, name)
    end
    local about = { i - 1, launch.process or 1, "1 " .. ranges, launch.name, 7, "(256, 1, 1)", "(4, 2, 1)" }
    about[8], about[9] = launch.device or 0, "9.0"
    for j, metric in ipairs(launch.metrics) do
      names[j], units[j], values[j] = metric[1], metric[2], localised(metric[3], locale)
      if page == "details" then
        lines[#lines + 1] = csv_line(about, { metric[4] or "Speed", names[j], units[j], values[j] }) .. ","
      end
    end
    lines[#lines + 1] = page == "raw" and csv_line(about, values) or csv_line(about, { "", "", "", "", "Two\nlines" })
  end
  local header = page == "raw" and csv_line(TITLES, names) .. "\n" .. ('"",'):rep(#TITLES) .. csv_line(units)
    or csv_line(TITLES, { "Section Name", "Metric Name", "Metric Unit", "Metric Value", "Rule Description" })
  local before = "==PROF== Connected to process 1\n1,2,\"the program's own\n"
  return t.write(path, before .. header .. "\n" .. table.concat(lines, "\n") .. "\n==PROF== Report written\n")
end

-- A details page with rules. A launch has a name, `ns`, and rules, each { name, type, text, scope, speedup }.
function fixtures.ncu_rules(path, launches)
  local titles = "Section Name,Metric Name,Metric Unit,Metric Value,Rule Name,Rule Type,Rule Description,"
    .. "Estimated Speedup Type,Estimated Speedup"
  local lines =
    { csv_line({ "ID", "Process ID", "Kernel Name" }, require("gpuhost.base.tables").words(titles, "[^,]+")) }
  for i, launch in ipairs(launches) do
    local about = { i - 1, 1, launch.name }
    lines[#lines + 1] = csv_line(about, { "Speed", "Duration", "ns", launch.ns }) .. ","
    for _, rule in ipairs(launch.rules or {}) do
      lines[#lines + 1] = csv_line(
        about,
        { "Speed", "", "", "" },
        { rule[1], rule[2], rule[3], rule[4] or "", rule[5] or "" }
      )
    end
  end
  return t.write(path, table.concat(lines, "\n") .. "\n")
end

local SOURCE_TITLES =
  { "Instructions Executed", "Address Space", "L2 Theoretical Sectors Global", "L2 Theoretical Sectors Global Ideal" }

local function source_cells(instruction)
  return { instruction[2], "-", instruction[3] or 0, instruction[4] or 0 }
end

-- The source page, where `view` is "sass" or "cuda,sass". A launch has a name, and lines in order of file. A line has
-- a file, a number, a text and instructions, each { address, executed, sectors, ideal }; without a file, only those.
-- As in ncu, a quote in the text is not doubled.
function fixtures.ncu_source(path, view, launches)
  local rows = {}
  local function add(...)
    rows[#rows + 1] = csv_line(...)
  end
  local function add_line(line)
    local sums = { 0, 0, 0, 0 }
    for _, instruction in ipairs(line) do
      for i = 2, 4 do
        sums[i] = sums[i] + (instruction[i] or 0)
      end
    end
    rows[#rows + 1] = ('"%d","%s","-","-",%s'):format(line.number, line.text, csv_line(source_cells(sums)))
    for _, instruction in ipairs(line) do
      add({ "", "", ("0x%x"):format(instruction[1]), "  NOP" }, source_cells(instruction))
      add({ "", "", "...", "...", "-", "-", "-", "-" })
    end
  end
  for _, launch in ipairs(launches) do
    local file, is_listed = nil, {}
    if view == "sass" then
      add({ "Kernel Name", launch.name })
      add({ "Address", "Source" }, SOURCE_TITLES)
    elseif not launch.lines[1].file then
      rows[#rows + 1] = ("==WARNING== No lineinfo available to show CUDA-C source related to '%s'."):format(launch.name)
    end
    for _, line in ipairs(launch.lines) do
      for _, instruction in ipairs(view == "sass" and line or {}) do
        if not is_listed[instruction[1]] then
          is_listed[instruction[1]] = true
          add({ ("0x%x"):format(instruction[1]), "  NOP" }, source_cells(instruction))
        end
      end
      if view ~= "sass" and line.file then
        if line.file ~= file then
          file = line.file
          add({ "File Path", file })
          add({ "Function Name", launch.name })
          add({ "Line No", "Source", "Address", "Source" }, SOURCE_TITLES)
        end
        add_line(line)
      end
    end
  end
  return t.write(path, table.concat(rows, "\n") .. "\n")
end

-- The same launches as ncu prints them without --csv.
function fixtures.ncu_text(path, locale, launches)
  local lines, row = { "==PROF== Connected to process 1", "the program's own line" }, "    %-52s %15s %14s"
  local rule = row:format(("-"):rep(52), ("-"):rep(15), ("-"):rep(14))
  local function add(...)
    lines[#lines + 1] = table.concat({ ... }, "\n")
  end
  for _, launch in ipairs(launches) do
    add(("[%d] program@host"):format(launch.process or 1))
    add(("  %s (4, 2, 1)x(256, 1, 1), Context 1, Stream 7, Device %d, CC 9.0"):format(launch.name, launch.device or 0))
    for i, name in ipairs(launch.ranges or {}) do
      add(
        (i == 1 and "    NVTX Push/Pop Stack for Thread 1:\n      <default domain>\n" or "")
          .. ("        <%d,%s>"):format(i - 1, name)
      )
    end
    add("    Section: Speed", rule, row:format("Metric Name", "Metric Unit", "Metric Value"), rule)
    for _, metric in ipairs(launch.metrics) do
      add(row:format(metric[1], metric[2], localised(metric[3], locale)))
    end
    add(rule, "", "    OPT   Advice, in two", "          lines of 1.5 words.")
  end
  return t.write(path, table.concat(lines, "\n") .. "\n")
end

return fixtures
