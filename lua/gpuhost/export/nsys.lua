-- The SQLite export of Nsight Systems, for `nsys stats`. The tables are in host/store/sql/nsys_export_schema.sql.
local database = require("gpuhost.export.database")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local log = require("gpuhost.base.log")
local output = require("gpuhost.export.output")
local run_file = require("gpuhost.runfile")
local tables = require("gpuhost.base.tables")
local text = require("gpuhost.base.text")

local nsys = {}

-- A process and a thread have 24 bits each.
local LARGEST_ID = 0xFFFFFF

-- Each copyKind, with the pattern of our names for it and its label. The first that matches counts.
local COPY_KINDS = {
  { 11, "Unified HtoD*", "Unified Host-to-Device" },
  { 12, "Unified DtoH*", "Unified Device-to-Host" },
  { 13, "Unified DtoD*", "Unified Device-to-Device" },
  { 1, "*HtoD*", "Host-to-Device" },
  { 2, "*DtoH*", "Device-to-Host" },
  { 3, "*HtoA*", "Host-to-Array" },
  { 4, "*AtoH*", "Array-to-Host" },
  { 5, "*AtoA*", "Array-to-Array" },
  { 6, "*AtoD*", "Array-to-Device" },
  { 7, "*DtoA*", "Device-to-Array" },
  { 8, "*DtoD*", "Device-to-Device" },
  { 9, "*HtoH*", "Host-to-Host" },
  { 10, "*PtoP*", "Peer-to-Peer" },
  { 0, "*", "Unknown" },
}

-- A name has the string 2 * id, and a kernel's short name the next one. Work without times lasts 0 ns, as in a report.
local NAME = "2 * coalesce(e.name_id, 0)"
local HOST = "e.start_ns AS start, coalesce(e.end_ns, e.start_ns) AS end, {globalTid}, " .. NAME .. " AS nameId"
local DEVICE = [[
  coalesce(e.start_ns, 0) AS start, coalesce(e.end_ns, e.start_ns, 0) AS end, coalesce(e.device, 0) AS deviceId,
  coalesce(e.stream, 0) AS streamId, coalesce(e.api_call_id, 0) AS correlationId, {globalPid},
  e.graph_node AS graphNodeId]]
local NAMED = " AS e LEFT JOIN names AS name ON name.id = e.name_id"
local IS_MEMSET = "coalesce(name.text GLOB 'Memset*', false)"

local QUERIES = {
  {
    "NVTX_EVENTS",
    [[SELECT e.start_ns AS start, e.end_ns AS end, iif(sites.kind = 2, 60, 59) AS eventType,
             iif(sites.kind = 2, e.id, NULL) AS rangeId, {globalTid}, 2 * coalesce(sites.name_id, 0) AS textId
      FROM range_events AS e LEFT JOIN sites ON sites.id = e.site_id ORDER BY e.start_ns, e.id]],
  },
  {
    "NVTX_EVENTS",
    "SELECT time_ns AS start, 34 AS eventType, {globalTid}, " .. NAME .. " AS textId FROM mark_events AS e",
  },
  {
    "CUPTI_ACTIVITY_KIND_RUNTIME",
    "SELECT "
      .. HOST
      .. ", name.text GLOB 'cu[A-Z]*' AS eventClass, e.id AS correlationId FROM api_call_events"
      .. NAMED,
  },
  { "PROFILER_OVERHEAD", "SELECT " .. HOST .. " FROM overhead_events AS e" },
  {
    "CUPTI_ACTIVITY_KIND_KERNEL",
    ([[SELECT %s, %s AS demangledName, %s + 1 AS shortName, registers AS registersPerThread, {grid}, {block},
              shared_bytes AS staticSharedMemory, 0 * shared_bytes AS dynamicSharedMemory
       FROM kernel_events AS e
       LEFT JOIN names AS grid ON grid.id = e.grid_id AND json_valid(grid.text)
       LEFT JOIN names AS block ON block.id = e.block_id AND json_valid(block.text)]]):format(DEVICE, NAME, NAME),
  },
  {
    "CUPTI_ACTIVITY_KIND_MEMCPY",
    ("SELECT %s, bytes, {copyKind} FROM transfer_events%s WHERE NOT %s"):format(DEVICE, NAMED, IS_MEMSET),
  },
  {
    "CUPTI_ACTIVITY_KIND_MEMSET",
    ("SELECT %s, bytes FROM transfer_events%s WHERE %s"):format(DEVICE, NAMED, IS_MEMSET),
  },
}

---An expression that keeps the ids that fit, and gives each of the others a free one.
---@param rows table[]
---@param column "process"|"thread"
---@return string
local function fitted(rows, column)
  local is_taken, cases, free = {}, { "WHEN NULL THEN 0" }, LARGEST_ID
  for _, row in ipairs(rows) do
    is_taken[tonumber(row[column]) or 0] = true
  end
  for _, row in ipairs(rows) do
    local id = row[column] or 0
    if (id < 0 or id > LARGEST_ID) and not is_taken[tostring(id)] then
      while is_taken[free] do
        free = free - 1
      end
      cases[#cases + 1], is_taken[free], is_taken[tostring(id)] = ("WHEN %d THEN %d"):format(id, free), true, true
    end
  end
  return ("CASE e.%s %s ELSE coalesce(e.%s, 0) END"):format(column, table.concat(cases, " "), column)
end

---@param name "grid"|"block"
---@return string
local function sides(name)
  return (
    ("json_extract(N.text, '$[0]') AS NX, json_extract(N.text, '$[1]') AS NY, json_extract(N.text, '$[2]') AS NZ"):gsub(
      "N",
      name
    )
  )
end

---What stands for each word in braces in QUERIES.
---@param threads table[]
---@return table<string, string>
local function query_parts(threads)
  local process = ("((1 << 48) + (%s << 24))"):format(fitted(threads, "process"))
  local kinds = tables.map(COPY_KINDS, function(kind)
    return ("WHEN coalesce(name.text, '') GLOB '%s' THEN %d"):format(kind[2], kind[1])
  end)
  return {
    globalPid = process .. " AS globalPid",
    globalTid = ("%s + %s AS globalTid"):format(process, fitted(threads, "thread")),
    copyKind = ("CASE %s END AS copyKind"):format(table.concat(kinds, " ")),
    grid = sides("grid"),
    block = sides("block"),
  }
end

---A function's name without its type, scopes and arguments; any other name as it is.
---@param name string
---@return string
local function short_name(name)
  local bare = name:gsub("%b<>", ""):gsub("%b()", "")
  return name:find("%)$") and bare:reverse():match("^[%w_]*[%a_]%f[ :%z]") and bare:match("%f[%w_][%w_]+$") or name
end

---@param opened gpuhost.ExportDatabase
---@param file gpuhost.RunFile
local function add_strings(opened, file)
  local add = opened:prepare("INSERT INTO export.StringIds VALUES (?, ?)")
  run_file.each(file, "nsys_export_names", function(name)
    local valid = text.valid_utf8(name.text) -- nsys stats stops at any other.
    add(2 * name.id, valid)
    if name.is_kernel == 1 then
      add(2 * name.id + 1, short_name(valid))
    end
  end)
end

---@param opened gpuhost.ExportDatabase
---@param facts table<string, any>
local function add_facts(opened, facts)
  local add_label = opened:prepare("INSERT INTO export.ENUM_CUDA_MEMCPY_OPER VALUES (?, ?)")
  for _, kind in ipairs(COPY_KINDS) do
    add_label(kind[1], kind[3])
  end
  opened:prepare([[INSERT INTO export.TARGET_INFO_GPU SELECT deviceId, ? FROM (
    SELECT deviceId FROM CUPTI_ACTIVITY_KIND_KERNEL UNION SELECT deviceId FROM CUPTI_ACTIVITY_KIND_MEMCPY
    UNION SELECT deviceId FROM CUPTI_ACTIVITY_KIND_MEMSET)]])(
    text.valid_utf8(facts.device_model or facts.device or "")
  )
  opened:prepare("INSERT INTO export.TARGET_INFO_SESSION_START_TIME SELECT ?1 WHERE ?1 NOT NULL")(facts.start_epoch_ns)
end

---@param job gpuhost.ExportJob
function nsys.write(job)
  local file, facts = job.file, job.file:facts()
  output.warn_of_timeline(job, facts)
  if not job.destination:gsub("%.gz$", ""):find("%.sqlite$") then
    log.warning("nsys stats reads only files whose names end in .sqlite, which '%s' does not", job.destination)
  end
  local threads = run_file.query(file, "nsys_export_threads")
  if #threads == 0 then
    errors.raise("'%s' has no range, mark, kernel or copy, so the export would be empty", file.path)
  end
  local parts = query_parts(threads)
  database.with(job, function(opened)
    opened:execute(assert(files.embedded("sql/nsys_export_schema.sql")))
    for _, query in ipairs(QUERIES) do
      opened:copy_rows(query[1], (query[2]:gsub("{(%a+)}", parts)))
    end
    add_strings(opened, file)
    add_facts(opened, facts)
  end)
end

return nsys
