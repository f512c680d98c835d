-- The SQLite export of Nsight Systems, for `nsys stats`. The tables are in schema.sql.
local check = require("gpuhost.base.check")
local database = require("gpuhost.export.nsys.database")
local errors = require("gpuhost.base.errors")
local files = require("gpuhost.files")
local json = require("gpuhost.base.json")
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
  { id = 11, pattern = "^Unified HtoD", label = "Unified Host-to-Device" },
  { id = 12, pattern = "^Unified DtoH", label = "Unified Device-to-Host" },
  { id = 13, pattern = "^Unified DtoD", label = "Unified Device-to-Device" },
  { id = 1, pattern = "HtoD", label = "Host-to-Device" },
  { id = 2, pattern = "DtoH", label = "Device-to-Host" },
  { id = 3, pattern = "HtoA", label = "Host-to-Array" },
  { id = 4, pattern = "AtoH", label = "Array-to-Host" },
  { id = 5, pattern = "AtoA", label = "Array-to-Array" },
  { id = 6, pattern = "AtoD", label = "Array-to-Device" },
  { id = 7, pattern = "DtoA", label = "Device-to-Array" },
  { id = 8, pattern = "DtoD", label = "Device-to-Device" },
  { id = 9, pattern = "HtoH", label = "Host-to-Host" },
  { id = 10, pattern = "PtoP", label = "Peer-to-Peer" },
  { id = 0, pattern = "", label = "Unknown" },
}

---Maps the ids that fit to themselves, and each of the others to a free one. An unknown id is 0.
---@param rows table[]
---@param column "process"|"thread"
---@return table<any, integer>
local function fitted(rows, column)
  local ids, misfits, free = { [0] = 0 }, {}, LARGEST_ID
  for _, row in ipairs(rows) do
    local id = row[column] or 0
    if check.is_integer(id) and id >= 0 and id <= LARGEST_ID then
      ids[id] = id
    else
      misfits[#misfits + 1] = id
    end
  end
  for _, id in ipairs(misfits) do
    while ids[free] == free do
      free = free - 1
    end
    if not ids[id] then
      ids[id], free = free, free - 1
    end
  end
  return ids
end

---@param name string
---@return integer
local function copy_kind(name)
  return assert(tables.find(COPY_KINDS, function(kind)
    return name:find(kind.pattern)
  end)).id
end

---A function's name without its type, scopes and arguments; any other name as it is.
---@param name string
---@return string
local function short_name(name)
  local bare = name:gsub("%b<>", ""):gsub("%b()", "")
  return name:find("%)$") and bare:reverse():match("^[%w_]*[%a_]%f[ :%z]") and bare:match("%f[%w_][%w_]+$") or name
end

---Adds the events, and only the names that they use, since a run also has names of files. A name is the string
---2 * id, and a kernel's short name is the next string.
---@param opened gpuhost.ExportDatabase
---@param file gpuhost.RunFile
---@param threads table[]
---@return table<integer, true> devices those that did any work
local function add_events(opened, file, threads)
  local process_ids, thread_ids = fitted(threads, "process"), fitted(threads, "thread")
  local is_kernel_name, devices = {}, {}
  local function add(event)
    local name_id = event.name_id or 0
    if not event.transfer_name then
      is_kernel_name[name_id] = is_kernel_name[name_id] or event.is_kernel == 1
    end
    event.nameId, event.textId, event.demangledName = 2 * name_id, 2 * name_id, 2 * name_id
    event.shortName, event.copyKind = 2 * name_id + 1, event.transfer_name and copy_kind(event.transfer_name)
    event.globalPid = 2 ^ 48 + 2 ^ 24 * process_ids[event.process or 0]
    event.globalTid = event.globalPid + thread_ids[event.thread or 0]
    if event.deviceId then
      devices[event.deviceId] = true
    end
    opened:add(event.destination, event)
  end
  run_file.each(file, "export/nsys/host_events", add)
  run_file.each(file, "export/nsys/device_events", add)
  run_file.each(file, "export/names", function(name)
    local valid = text.valid_utf8(name.text or "") -- nsys stats stops at text that is not UTF-8.
    opened:add("StringIds", { id = 2 * name.id, value = valid })
    if is_kernel_name[name.id] then
      opened:add("StringIds", { id = 2 * name.id + 1, value = short_name(valid) })
    end
  end, json.encode(tables.sorted_keys(is_kernel_name)))
  return devices
end

---@param job gpuhost.ExportJob
function nsys.write(job)
  local file, facts = job.file, job.file:facts()
  output.warn_of_timeline(job, facts)
  if not job.destination:gsub("%.gz$", ""):find("%.sqlite$") then
    log.warning("nsys stats reads only files whose names end in .sqlite, which '%s' does not", job.destination)
  end
  local threads = run_file.query(file, "export/nsys/threads")
  if #threads == 0 then
    errors.raise("'%s' has no range, mark, kernel or copy, so the export would be empty", file.path)
  end
  database.with(job, assert(files.embedded("lua/gpuhost/export/nsys/schema.sql")), function(opened)
    for device in pairs(add_events(opened, file, threads)) do
      opened:add("TARGET_INFO_GPU", { id = device, name = text.valid_utf8(facts.device_model or facts.device or "") })
    end
    for _, kind in ipairs(COPY_KINDS) do
      opened:add("ENUM_CUDA_MEMCPY_OPER", kind)
    end
    if facts.start_epoch_ns then
      opened:add("TARGET_INFO_SESSION_START_TIME", { utcEpochNs = facts.start_epoch_ns })
    end
  end)
end

return nsys
