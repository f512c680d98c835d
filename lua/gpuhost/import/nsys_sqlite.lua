-- Nsight Systems' SQLite export. Nothing is copied here: each of the stage's tables becomes a view of the source.
-- An export has only the tables that have rows, and columns come and go with the version. The tables that hold
-- the environment and the program's output are never read.
local guess = require("gpuhost.import.guess")
local tables = require("gpuhost.base.tables")

local nsys_sqlite = {}

nsys_sqlite.tool = {
  title = "Nsight Systems",
  unrecorded = "script operators shapes allocations device_peaks cpu_kernels capture_bounds drops",
}

---@param head string
---@return boolean
function nsys_sqlite.recognises(head)
  return head:sub(1, 16) == "SQLite format 3\0"
end

local KERNEL, RUNTIME = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME"
local NODES, EVENTS = "CUDA_GRAPH_NODE_EVENTS", "CUPTI_ACTIVITY_KIND_CUDA_EVENT"

-- One of these makes a database an export, together with StringIds.
local SIGNS =
  { "NVTX_EVENTS", KERNEL, RUNTIME, "META_DATA_EXPORT", "EXPORT_META_DATA", "ThreadNames", "ANALYSIS_DETAILS" }

-- In the SQL below, `e` is the source's table and {column} is NULL where that lacks the column.
local THREAD = "(e.globalTid >> 24) & 0xFFFFFF, e.globalTid & 0xFFFFFF"
local PROCESS = "(e.globalPid >> 24) & 0xFFFFFF"
local LAUNCH = PROCESS .. ", nullif({correlationId}, 0)"
-- deviceId counts the GPUs that one process sees, so two processes' device 0 need not be one GPU.
local GPU = ("(SELECT gpu FROM visible_gpus WHERE process = %s AND cuda = e.deviceId)"):format(PROCESS)
local PLACE = ("coalesce(%s, e.deviceId), {streamId}, e.start, e.end, nullif({graphNodeId}, 0)"):format(GPU)

---@param id string SQL
---@return string SQL
local function string_of(id)
  return ("(SELECT value FROM source.StringIds WHERE id = %s)"):format(id)
end

local NVTX_NAME = ([[
  coalesce((SELECT name || ':' FROM domains WHERE process = (e.globalTid >> 24) & 0xFFFFFF AND id = {domainId}), '')
  || coalesce(%s, {text}, '(unnamed)')]]):format(string_of("{textId}"))

-- Without the version in cudaMalloc_v3020, but with that in cuMemAlloc_v2.
local UNVERSIONED = [[INSERT OR IGNORE INTO unversioned
  SELECT id, substr(value, 1, length(rtrim(value, '0123456789')) - 2) FROM source.StringIds
  WHERE value GLOB '*_v[0-9][0-9][0-9][0-9]*' AND value GLOB '*[0-9]']]
local CALL_NAME = ("coalesce((SELECT name FROM unversioned WHERE id = e.nameId), %s)"):format(string_of("e.nameId"))
-- A launch that failed has no kernel to wait for.
local CALL_ID = ("iif({returnValue} AND %s LIKE '%%Launch%%', NULL, nullif({correlationId}, 0))"):format(CALL_NAME)

local COPY_NAME = [[CASE {copyKind}
  WHEN 1 THEN 'Memcpy HtoD' WHEN 2 THEN 'Memcpy DtoH' WHEN 8 THEN 'Memcpy DtoD' WHEN 9 THEN 'Memcpy HtoH'
  WHEN 10 THEN 'Memcpy PtoP' WHEN 11 THEN 'Unified HtoD' WHEN 12 THEN 'Unified DtoH' WHEN 13 THEN 'Unified DtoD'
  ELSE 'Memcpy' END]]

local COPY_DETAILS = "iif({copyKind} IN (1, 2) AND 0 IN ({srcKind}, {dstKind}), 'memory pageable', NULL)"

-- A column of the last record of the event that a call waits for.
local RECORDED = ([[(SELECT %%s FROM event_records
  WHERE process = %s AND event = {eventId} AND correlation < {correlationId} ORDER BY correlation DESC)]]):format(
  PROCESS
)

-- For each table of the stage: the source's tables that feed it, with the columns and the condition.
---@type table<string, [string, string[], string?][]>
local FEEDS = {
  ranges = {
    {
      "NVTX_EVENTS",
      { THREAD, "e.start, {end}, e.eventType IN (59, 70)", NVTX_NAME },
      "e.eventType IN (59, 60, 70, 71)",
    },
  },
  marks = { { "NVTX_EVENTS", { THREAD, "e.start", NVTX_NAME }, "e.eventType IN (34, 69)" } },
  calls = { { RUNTIME, { THREAD, "e.start, e.end", CALL_NAME, CALL_ID } } },
  overheads = {
    { "PROFILER_OVERHEAD", { THREAD, "e.start, e.end", string_of("{nameId}") } },
    { "CUPTI_ACTIVITY_KIND_OVERHEAD", { THREAD, "e.start, e.end", string_of("{nameId}") } },
  },
  kernels = {
    {
      KERNEL,
      {
        LAUNCH,
        string_of("coalesce({demangledName}, {shortName}, {mangledName})"),
        PLACE,
        "'[' || {gridX} || ',' || {gridY} || ',' || {gridZ} || ']'",
        "'[' || {blockX} || ',' || {blockY} || ',' || {blockZ} || ']'",
        "{registersPerThread}, {staticSharedMemory} + {dynamicSharedMemory}, NULL",
      },
    },
  },
  transfers = {
    { "CUPTI_ACTIVITY_KIND_MEMCPY", { LAUNCH, COPY_NAME, PLACE, "{bytes}", COPY_DETAILS } },
    { "CUPTI_ACTIVITY_KIND_MEMSET", { LAUNCH, "'Memset'", PLACE, "{bytes}, NULL" } },
  },
  syncs = {
    {
      "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION",
      { LAUNCH, "nullif({streamId}, 0xFFFFFFFF)", RECORDED:format("stream"), RECORDED:format("correlation") },
    },
  },
}

---@alias gpuhost.SourceTables table<string, table<string, true>> the columns of each table

---@param staged gpuhost.Stage
---@return gpuhost.SourceTables
local function probe(staged)
  local found = {}
  local sql = [[SELECT t.name AS owner, c.name FROM source.sqlite_master AS t, pragma_table_info(t.name, 'source') AS c
                WHERE t.type = 'table' AND t.rootpage > 0]]
  for _, column in ipairs(staged:query(sql)) do
    found[column.owner] = found[column.owner] or {}
    found[column.owner][column.name] = true
  end
  return found
end

---@param found gpuhost.SourceTables
---@param name string
---@param columns string[]
---@param condition string?
---@return string? sql nil if the source has no such table
local function select_from(found, name, columns, condition)
  local sql = ("SELECT %s FROM source.%s AS e WHERE %s"):format(table.concat(columns, ", "), name, condition or "1")
  return found[name]
    and (sql:gsub("{(%w+)}", function(column)
      return found[name][column] and "e." .. column or "NULL"
    end))
end

---@param staged gpuhost.Stage
---@param found gpuhost.SourceTables
local function create_views(staged, found)
  staged:execute([[
    CREATE TABLE unversioned (id INTEGER PRIMARY KEY, name);
    CREATE TABLE domains (process INTEGER, id INTEGER, name, PRIMARY KEY (process, id)) WITHOUT ROWID;
    CREATE TABLE event_records (process INTEGER, event INTEGER, correlation INTEGER, stream,
                                PRIMARY KEY (process, event, correlation)) WITHOUT ROWID;
    CREATE TABLE visible_gpus (process INTEGER, cuda INTEGER, gpu, PRIMARY KEY (process, cuda)) WITHOUT ROWID]])
  staged:execute(UNVERSIONED)
  local domain =
    { "(e.globalTid >> 24) & 0xFFFFFF, {domainId}", ("coalesce({text}, %s)"):format(string_of("{textId}")) }
  for name, sql in pairs({
    domains = select_from(found, "NVTX_EVENTS", domain, "e.eventType = 75"),
    event_records = select_from(found, EVENTS, { PROCESS, "{eventId}, {correlationId}, {streamId}" }),
    visible_gpus = select_from(found, "TARGET_INFO_CUDA_DEVICE", { "{pid}, {cudaId}, {gpuId}" }),
  }) do
    staged:execute(("INSERT OR IGNORE INTO %s %s"):format(name, sql))
  end
  for name, feeds in pairs(FEEDS) do
    local selects = { "SELECT * FROM main." .. name } -- Empty; it names the columns.
    for _, feed in ipairs(feeds) do
      selects[#selects + 1] = select_from(found, feed[1], feed[2], feed[3])
    end
    staged:execute(("CREATE TEMP VIEW %s AS %s"):format(name, table.concat(selects, " UNION ALL ")))
  end
end

---@param staged gpuhost.Stage
---@param found gpuhost.SourceTables
local function add_facts(staged, found)
  local function rows(...)
    local sql = select_from(found, ...)
    return sql and staged:query(sql) or {}
  end
  local start = { "CAST({utcEpochNs} AS TEXT) AS start_epoch_ns" }
  start[2] = "strftime('%Y-%m-%dT%H:%M:%SZ', {utcEpochNs} / 1000000000, 'unixepoch') AS started_at"
  local version, is_version = { "{value} AS source_version" }, "{name} = 'EXPORT_PRODUCT_VERSION'"
  local graphs = { "nullif(count(*), 0) AS graph_launch_count, sum(e.end - e.start) AS graph_launch_ns" }
  staged:set_facts({ source = "nsys" })
  staged:set_facts(rows("TARGET_INFO_SESSION_START_TIME", start)[1] or {})
  staged:set_facts(
    rows("META_DATA_EXPORT", version, is_version)[1] or rows("EXPORT_META_DATA", version, is_version)[1] or {}
  )
  staged:set_facts(rows("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", graphs)[1] or {})

  -- Adapters without SMs are no CUDA devices, though they claim to be the first.
  local gpu = {
    "coalesce({id}, {deviceId}) AS id, {cuDevice} AS cuda, CAST({name} AS TEXT) AS model",
    "{smCount} AS sms, {totalMemory} AS memory_bytes",
  }
  local by_id, by_cuda = {}, {}
  for _, row in ipairs(rows("TARGET_INFO_GPU", gpu, "{smCount} IS NOT 0")) do
    by_id[row.id or false], by_cuda[row.cuda or false] = row, row
  end
  staged:set_devices(function(device)
    return not found.TARGET_INFO_CUDA_DEVICE and by_cuda[device] or by_id[device]
  end)
end

-- Instantiating a graph clones its nodes, and a clone may be cloned again. It counts as made where its original was.
local GRAPH_NODES = [[CREATE INDEX by_original ON node_events (process, original);
  INSERT INTO graph_nodes WITH RECURSIVE made (process, thread, time_ns, node, depth) AS (
    SELECT process, thread, min(time_ns), node, 0 FROM node_events GROUP BY process, node HAVING max(original) IS NULL
    UNION SELECT made.process, made.thread, made.time_ns, clone.node, depth + 1
    FROM made JOIN node_events AS clone ON clone.process = made.process AND clone.original = made.node WHERE depth < 8
  ) SELECT process, thread, time_ns, node FROM made]]

---@param staged gpuhost.Stage
---@param found gpuhost.SourceTables
local function add_graph_nodes(staged, found)
  local sql = select_from(found, NODES, { THREAD, "e.start, {graphNodeId}, nullif({originalGraphNodeId}, 0)" })
  if sql then
    staged:execute(
      "CREATE TABLE node_events (process, thread, time_ns, node, original); INSERT INTO node_events " .. sql
    )
    staged:execute(GRAPH_NODES)
  end
end

---Counts the rows of the tables of events that feed nothing. nsys's own have names in capitals.
---@param staged gpuhost.Stage
---@param found gpuhost.SourceTables
local function count_skipped(staged, found)
  local is_read = { [NODES] = true, [EVENTS] = true, DIAGNOSTIC_EVENT = true }
  for _, feeds in pairs(FEEDS) do
    for _, feed in ipairs(feeds) do
      is_read[feed[1]] = true
    end
  end
  for name, columns in pairs(found) do
    if (columns.start or columns.timestamp) and not is_read[name] and name:find("^%u[%u%d_]*$") then
      staged:execute(("INSERT INTO skipped SELECT '%s', count(*) FROM source.[%s]"):format(name, name))
    end
  end
end

---@param job gpuhost.ImportJob
function nsys_sqlite.read(job)
  job.stage:attach(job.path)
  local found = probe(job.stage)
  if found.StringTable and not found.StringIds then
    job.stage:refuse("it is an nvprof database, which gpuhost does not read; record with nsys instead")
  end
  local signs = tables.map(SIGNS, function(name)
    return found[name] ~= nil
  end)
  if not (found.StringIds and tables.contains(signs, true)) then
    job.stage:refuse("this SQLite database is %s", guess.UNKNOWN_FORMAT)
  end
  create_views(job.stage, found)
  add_graph_nodes(job.stage, found)
  add_facts(job.stage, found)
  count_skipped(job.stage, found)
end

return nsys_sqlite
